"""The area between a gain curve and its diagonal, the same for a perfect ranking, and AUTOC."""

import numpy as np

from uplift_frames._core.arrays import Floats, Index, null_unless, safe_divide
from uplift_frames._core.estimate import Estimate
from uplift_frames._core.gains import (
    Gain,
    arm_ratio,
    arm_ratio_gradient,
    gain,
    gain_gradient,
    pseudo_outcome,
    takes_empty_arm_as_zero,
)
from uplift_frames._core.influence import Influence, added, scaled
from uplift_frames._core.means import without_noise
from uplift_frames._core.sums import TERMS, Coefficients, Design, Distribution, Sums, Z
from uplift_frames._core.tally import Chunk, Tally

PERFECT_SUMS = ("Nt", "Nyt", "Nyc")
"""The sums beyond z that the perfect area's influence needs."""
_MADE_UP = Design(weighted=True, propensity=True)
"""The design of the perfect ranking's tally, which keeps the five sums apart."""
_MADE_UP_TERMS = [_MADE_UP.simplify(TERMS[name]) for name in Z]


def _trapezoid(chunk: Chunk, factor: Floats | float = 1.0) -> Floats:
    """c_b = (n_b + n_{b+1}) / 2. Taking W/2 off the last one subtracts the diagonal."""
    weights = chunk.weight_with_next()
    weights[chunk.closers] -= chunk.tally.total["N"][chunk.segments][: len(chunk.closers)]
    weights *= factor / 2
    return weights


def _finished(tally: Tally, value: Floats) -> Floats:
    return null_unless(tally.has_both_arms, without_noise(value, tally.total))


def area(kind: Gain, tally: Tally) -> Estimate:
    """theta = sum_b c_b g_b / W^2."""
    total, segment = tally.total, np.arange(tally.segments)
    ratio, as_zero = arm_ratio(total), takes_empty_arm_as_zero(kind, tally)
    theta = tally.summed(
        lambda c: _trapezoid(c) * gain(kind, c.through, c.broadcast(ratio), c.broadcast(as_zero))
    )
    theta /= total["N"] ** 2

    def by_tie(chunk: Chunk, factor: Floats) -> Coefficients:
        # A row counts in every prefix from its tie group on: K_j = sum_{b >= j} c_b D_b.
        # It also widens its tie group, which adds the curve's mean height there.
        here, factor = chunk.broadcast(ratio), chunk.broadcast(factor)
        empty = chunk.broadcast(as_zero)
        heights = gain(kind, chunk.through, here, empty)
        heights = chunk.with_previous(heights, gain(kind, chunk.above, here[:1], empty[:1]))
        heights *= factor / 2
        steps = gain_gradient(kind, chunk.through, here, empty, _trapezoid(chunk, factor))
        return added(chunk.tail_sums(steps), {"N": heights})

    def influence() -> Influence:
        everywhere = {"N": -gain(kind, total, ratio) / 2 - 2 * theta * total["N"]}
        if kind == "qini_global":
            control_area = tally.summed(lambda chunk: _trapezoid(chunk) * chunk.through["Yc"])
            everywhere |= scaled(arm_ratio_gradient(total), -control_area)
        return Influence(tally, segment, everywhere, (), by_tie).times(1 / total["N"] ** 2)

    return Estimate(segment, _finished(tally, theta), influence)


def perfect_places(
    kind: Gain, control_responders: Floats, treated_non_responders: Floats
) -> dict[str, Index]:
    """Per segment, the tie group of each kind of row under the `perfect` score.

    Qini ranks by y (2t - 1). Uplift ranks by 2 [y = t], then by y if control responders outnumber
    treated non-responders and otherwise by t.
    """
    first = np.zeros(len(control_responders), dtype=np.intp)
    if kind != "uplift":
        return {"t1": first, "c0": first + 1, "t0": first + 1, "c1": first + 2}
    by_outcome = control_responders > treated_non_responders
    return {"t1": first, "c0": first + 1, "t0": 2 + by_outcome, "c1": 3 - by_outcome}


def perfect_area(kind: Gain, tally: Tally) -> Estimate:
    """The `perfect` score's area. The outcome is binary, so the totals determine it."""
    total, segment = tally.total, np.arange(tally.segments)
    kinds_of_row = {
        "t1": {"N": total["Nyt"], "T": total["Yt"], "Yt": total["Yt"]},
        "t0": {"N": total["Nt"] - total["Nyt"], "T": total["T"] - total["Yt"]},
        "c1": {"N": total["Nyc"], "C": total["Yc"], "Yc": total["Yc"]},
        "c0": {"N": total["Nc"] - total["Nyc"], "C": total["C"] - total["Yc"]},
    }
    places = perfect_places(kind, kinds_of_row["c1"]["N"], kinds_of_row["t0"]["N"])
    none = np.zeros(tally.segments)
    own = np.array([[sums.get(name, none) for sums in kinds_of_row.values()] for name in Z])
    reached = np.array([places[row] for row in kinds_of_row])[..., None] <= np.arange(4)
    through = (own[..., None] * reached).sum(axis=1)  # [sum, segment, tie group]
    cumulative = dict(zip(_MADE_UP_TERMS, through.reshape(len(Z), -1), strict=True))
    starts = np.arange(0, 4 * tally.segments + 1, 4)
    made_up = Tally(_MADE_UP, starts, cumulative, distribution=Distribution(published=True))
    ideal = area(kind, made_up)

    def influence() -> Influence:
        by_tie = ideal.influence().per_tie()

        def k(name: str, row: str) -> Floats:
            return by_tie[name][4 * segment + places[row]]  # type: ignore[no-any-return]

        # K depends on the arm and the outcome alone, so it is linear in the sums of each.
        everywhere = {
            "N": k("N", "c0"),
            "Nt": k("N", "t0") - k("N", "c0"),
            "Nyt": k("N", "t1") - k("N", "t0"),
            "Nyc": k("N", "c1") - k("N", "c0"),
            "T": k("T", "t0"),
            "C": k("C", "c0"),
            "Yt": k("T", "t1") + k("Yt", "t1") - k("T", "t0"),
            "Yc": k("C", "c1") + k("Yc", "c1") - k("C", "c0"),
        }
        return Influence(tally, segment, everywhere)

    return Estimate(segment, ideal.value, influence)


def autoc(tally: Tally) -> Estimate:
    """theta = sum_b gamma_b (O(u_b) - O(u_{b-1})), with O(u) = -u ln u."""
    total, segment = tally.total, np.arange(tally.segments)
    pseudo = pseudo_outcome(total)

    def mean_pseudo(chunk: Chunk, sums: Sums) -> Floats:
        return safe_divide(
            sums.dot({name: chunk.broadcast(v) for name, v in pseudo.items()}), sums["N"]
        )

    def depth_and_rise(chunk: Chunk) -> tuple[Floats, Floats]:
        lower, upper = (s["N"] / chunk.broadcast(total["N"]) for s in (chunk.before, chunk.through))
        return upper, _operator(upper) - _operator(lower)

    def steps(chunk: Chunk, depth: Floats) -> Floats:
        """d_b = (gamma_b - gamma_{b+1}) O'(u_b): the effect of moving the edge after b."""
        fall = mean_pseudo(chunk, chunk.within) - mean_pseudo(chunk, chunk.after - chunk.through)
        fall[chunk.closers] = 0.0
        fall *= -np.log(depth) - 1
        return fall

    theta = tally.summed(lambda chunk: mean_pseudo(chunk, chunk.within) * depth_and_rise(chunk)[1])

    def by_tie(chunk: Chunk, factor: Floats) -> Coefficients:
        within, (depth, rise), factor = chunk.within, depth_and_rise(chunk), chunk.broadcast(factor)
        mean_rise = safe_divide(rise * (factor * chunk.broadcast(total["N"])), within["N"])
        own = {name: mean_rise * chunk.broadcast(value) for name, value in pseudo.items()}
        own["N"] -= mean_rise * mean_pseudo(chunk, within)
        return added(chunk.tail_sums({"N": steps(chunk, depth) * factor}), own)

    def moved(chunk: Chunk) -> Floats:
        depth = chunk.through["N"] / chunk.broadcast(total["N"])
        return steps(chunk, depth) * depth

    def influence() -> Influence:
        shift = tally.summed(moved)
        return Influence(tally, segment, {"N": -shift}, (), by_tie).times(1 / total["N"])

    return Estimate(segment, _finished(tally, theta), influence)


def _operator(depth: Floats) -> Floats:
    return np.where(depth > 0, -depth * np.log(depth), 0.0)
