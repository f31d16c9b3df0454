"""The upper-left concave hull of each row's points (cost, score), for `Backend.with_hull`.

From the origin, each step leads to the point of the steepest slope. Of equally steep points it
takes the cheapest, or if they are free the best; and then the first.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Floats, Index, chunks

FREE = 1e250
"""The slope of a step that costs nothing: above any other, yet safe to add up."""
STEPS_AT_A_TIME = 6
"""Check for the end after this many steps: few hulls are longer, however many the points."""
_VALUES_AT_A_TIME = 2**16
_ENDS = {"row": "row", "old": "new", "cost_before": "cost", "from": "to"}
"""Each column of an edge's start, and the column of the last edge that it is taken from."""


def walk_in_expressions(
    rows: Any, scores: Sequence[Any], costs: Sequence[Any], most_steps: int
) -> tuple[Any, int]:
    """Every row takes every step, so that each is one expression."""
    col, zero, arms = rows.col, rows.lit(0.0), range(len(scores))
    origin = {"arm_0": rows.lit(0), "score_0": zero}
    # Polars divides a column by a constant inexactly, which would part equal ratios. So every
    # cost reached includes this 0, which polars holds as a constant only if the scores are too.
    rows = rows.with_columns(origin | {"cost_0": sum((0.0 * score for score in scores), 0.0)})
    for k in range(1, most_steps + 1):
        extras = [cost - col(f"cost_{k - 1}") for cost in costs]
        rises = [score - col(f"score_{k - 1}") for score in scores]
        slopes = (
            rows.when(extra > 0, rise / extra, rows.real(rise > 0) * FREE if k == 1 else 0.0)
            for rise, extra in zip(rises, extras, strict=True)
        )
        rows = rows.with_columns({f"slope_{a}": slope for a, slope in enumerate(slopes)})
        rows = rows.with_columns({"steepest": rows.greatest([col(f"slope_{a}") for a in arms])})

        # Of the steepest arms take the cheapest, or if they are free the best; then the first.
        steepest = col("steepest")
        merits = [rows.when(extras[a] > 0, -extras[a], rises[a]) for a in arms]
        near = {
            f"near_{a}": rows.when(col(f"slope_{a}") == steepest, merits[a], -np.inf) for a in arms
        }
        rows = rows.with_columns(near)
        rows = rows.with_columns({"nearest": rows.greatest([col(name) for name in near])})
        arm = rows.lit(len(arms))
        for a in reversed(arms[:-1]):
            arm = rows.when(col(f"near_{a}") == col("nearest"), rows.lit(a + 1), arm)

        ratio = rows.when(steepest > 0, steepest, 0.0)
        if k > 1:  # rounding must not make a later step the better one
            ratio = rows.when(ratio < col(f"ratio_{k - 1}"), ratio, col(f"ratio_{k - 1}"))
        arm = rows.when(steepest > 0, arm, col(f"arm_{k - 1}"))
        rows = rows.with_columns({f"arm_{k}": arm, f"ratio_{k}": ratio})
        score, cost = (_pick(rows, col(f"arm_{k}"), [zero, *each]) for each in (scores, costs))
        rows = rows.with_columns({f"score_{k}": score, f"cost_{k}": cost + col("cost_0")})
        if k < most_steps and k % STEPS_AT_A_TIME == 0:
            moving = rows.aggregate([], counts={"moving": col(f"ratio_{k}") > 0})
            if not moving.collect()["moving"].item():
                break
    return rows, k


def _pick(rows: Any, place: Any, values: Sequence[Any]) -> Any:
    """For each row, `values[place]`."""
    picked = values[0]
    for number, each in enumerate(values[1:], start=1):
        picked = rows.when(place == number, each, picked)
    return picked


def walk_in_arrays(
    scores: Sequence[Floats], costs: Sequence[Floats], steps: int
) -> dict[str, np.ndarray]:
    """The same columns. A row is dropped at its hull's end, which most reach in a step or two."""
    size = len(scores[0])
    arms, (spent, ratios) = np.zeros((steps, size), np.int64), np.zeros((2, steps, size))
    for at, points in _in_chunks(scores, costs):
        for k, (rows, _, arm, cost, ratio) in zip(range(steps), _steps(*points), strict=False):
            arms[k, at][rows], spent[k, at][rows], ratios[k, at][rows] = arm + 1, cost, ratio
    found = {"arm": arms, "cost": spent, "ratio": ratios}
    return {f"{name}_{k + 1}": values[k] for k in range(steps) for name, values in found.items()}


def edges_in_arrays(scores: Sequence[Floats], costs: Sequence[Floats]) -> dict[str, np.ndarray]:
    """The columns of `Backend.hull_edges`, and each edge's `row`."""
    parts = [_at_origin(np.arange(0, dtype=np.uint32))]
    for at, points in _in_chunks(scores, costs):
        rows = np.arange(at.start, at.stop, dtype=np.uint32)
        last: dict[str, np.ndarray] = {}
        for k, (_, moving, point, cost, ratio) in enumerate(_steps(*points)):
            edges: dict[str, np.ndarray] = {
                "new": point.astype(np.int8) + 1,
                "cost": cost,
                "ratio": ratio,
            }
            edges["to"] = np.full(len(cost), k + 1, np.int8)
            if not last:
                edges = _at_origin(rows.take(moving)) | edges
                parts.append(_at_origin(np.delete(rows, moving)))
            else:
                edges |= {start: last[end].take(moving) for start, end in _ENDS.items()}
                # Equally steep steps make one edge, from the start of the first.
                if len(joins := np.flatnonzero(ratio == last["ratio"].take(moving))):
                    for start in _ENDS:
                        edges[start][joins] = last[start][moving[joins]]
                    last = {name: np.delete(each, moving[joins]) for name, each in last.items()}
                parts.append(last)
            last = edges
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _at_origin(rows: Index) -> dict[str, np.ndarray]:
    whole = dict.fromkeys(("old", "new", "from", "to"), np.zeros(len(rows), np.int8))
    reals = dict.fromkeys(("cost_before", "cost", "ratio"), np.zeros(len(rows)))
    return {"row": rows} | whole | reals


def _in_chunks(
    scores: Sequence[Floats], costs: Sequence[Floats]
) -> Iterator[tuple[slice, list[Floats]]]:
    for at in chunks(len(scores[0]), max(_VALUES_AT_A_TIME // len(scores), 2_048)):
        yield at, [np.array([each[at] for each in side]) for side in (scores, costs)]


def _steps(scores: Floats, costs: Floats) -> Iterator[tuple[Index, Index, Index, Floats, Floats]]:
    """The rows that take each step, their places among those of the last step, the point that they
    reach, its cost, and the slope to it.

    The arguments are [point, row]. They are then measured from each row's last point.
    """
    rows, rises, extras, last = np.arange(scores.shape[1]), scores, costs, None
    places = np.arange(len(scores), dtype=np.uint8)[:, None]
    while len(rows):
        paid = extras > 0
        slopes = rises * paid
        with np.errstate(over="ignore"):
            slopes /= np.maximum(extras, np.finfo(np.float64).tiny)
        if last is None and not paid.all():
            slopes[~paid & (rises > 0)] = FREE
        steepest = slopes.max(axis=0)
        is_steepest = slopes == steepest
        point = (is_steepest * places).max(axis=0).astype(np.intp)
        moves = steepest > 0
        if len(tied := np.flatnonzero(moves & (is_steepest.sum(axis=0, dtype=np.uint8) > 1))):
            merits = np.where(paid[:, tied], -extras[:, tied], rises[:, tied])
            point[tied] = np.where(is_steepest[:, tied], merits, -np.inf).argmax(axis=0)
        # Rounding must not make a later step the better one.
        last = steepest if last is None else np.minimum(steepest, last)
        moving = np.flatnonzero(moves)
        rows, point, last = rows.take(moving), point.take(moving), last.take(moving)
        scores, costs = scores.take(moving, axis=1), costs.take(moving, axis=1)
        reached = point * len(rows) + np.arange(len(rows))
        cost = costs.take(reached)
        yield rows, moving, point, cost, last
        rises, extras = scores - scores.take(reached), costs - cost
