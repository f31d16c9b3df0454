"""The guards that a `Rule` allows, and a yes/no column does not.

They look along its score in each of its own segments, and at the treated share between those.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, sum_by
from uplift_frames._core.data import Row, RuleSegments, TrialData
from uplift_frames._core.flaws import Flaws
from uplift_frames._core.guards.groups import uneven_groups

_SIDES = ("those left out", "the selected")


def depth_of(data: TrialData, score: str, flag: str) -> Floats:
    """In each segment, the weight down to the lowest score among the rows with that flag."""
    lowest = data.totals(
        lambda _: {}, lambda row: {"score": row.when(row[flag] == 1, row[score], np.inf)}
    )["low_score"]
    return data.totals(
        lambda row: {"depth": row.when(row[score] >= row.per_segment(lowest), row["w"], 0.0)}
    )["depth"]


def guard_rule(
    data: TrialData, factor: str, gives: Callable[[Row], Any], selected: Floats, flaws: Flaws
) -> tuple[Flaws, Flags]:
    """Look along the `Rule` whose answers are in `factor`. A plain column has nothing to show.

    Args:
        gives: Each row's answer from the rule being judged, of which that may be the reference.
        selected: The weight that it selects in each segment.
        flaws: Of its strata, in which the selected come first. They have no gap so far.

    Returns:
        Those flaws with any more, and where the reference's people meet no gap found here.
    """
    parts = None if data.design.effects else data.rule_segments(factor, gives)
    if parts is None:
        return flaws, np.ones(data.segments, dtype=bool)

    def in_any(flags: Flags) -> Flags:
        return sum_by(parts.outer, flags.astype(float), data.segments) > 0

    def meets_gap(flag: str) -> Flags:
        if found.whole.all():
            return ~found.whole
        return ~found.clear(np.arange(len(parts.outer)), depth_of(parts.data, "score0", flag))

    found = parts.data.flaws(parts.data.models[0])
    has_gap, selected_in_gap = in_any(~found.whole), meets_gap("selected")
    # In a log, the left out of every segment lack an arm, though only some show it as a gap.
    warned = (found.biased | has_gap[parts.outer], found.biased | selected_in_gap)
    biased = in_any(found.biased | _uneven(parts, warned))
    flaws = flaws.with_bias(biased, lambda _: "it differs along the rule's score or segments")

    # Among strata, a gap lies either in the selected, or in all that comes after them.
    gaps = np.flatnonzero(has_gap)
    start, end = (selected * ~in_any(selected_in_gap))[gaps], np.full(len(gaps), np.inf)
    in_gap = selected_in_gap | (bool(data.names("reference")) and meets_gap("reference0"))
    return replace(flaws, segment=gaps, start=start, end=end), ~in_any(in_gap)


def _uneven(parts: RuleSegments, warned: tuple[Flags, Flags]) -> Flags:
    """Which of the rule's segments differ from the others in their treated share.

    The left out and the selected are tested apart. In a deployment's log only the selected are
    ever treated, so whole segments rightly differ by how many they select.
    """
    uneven, alone = np.zeros(len(parts.outer), dtype=bool), -1 - np.arange(len(parts.outer))
    for (data, total), skipped, people in zip(parts.sides, warned, _SIDES, strict=False):
        # A segment that has had its warning is compared only with itself.
        pools = np.unique(np.where(skipped, alone, parts.outer), return_inverse=True)[1]
        uneven |= uneven_groups(data, total, pools, lambda _, people=people: people)  # type: ignore[misc]
    return uneven
