"""Which numbers are known: those whose people have both arms, and lie clear of any gap."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Index
from uplift_frames._core.data import TrialData
from uplift_frames._core.slices import Arms, People
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.influence import Estimate
from uplift_frames._errors import UpliftError

_LIGHTEST = 1e-60


class Asked(NamedTuple):
    """How the caller named a slice, for the message that it lacks an arm."""

    name: Callable[[int], str]
    remedy: str


def is_known(tally: Tally, segment: Index, people: People) -> Flags:
    """For each estimate: whether its segment has both arms, and its people meet no gap."""
    if not (people.everyone or people.slices):
        return np.ones(len(segment), dtype=bool)
    known, flaws = tally.has_both_arms[segment], tally.flaws
    if not len(flaws.segment):
        return known
    # An arm's own top is a share of all that arm's rows, wherever they lie.
    if people.everyone or any(arms.treated is not arms.control for arms in people.slices):
        return known & flaws.whole[segment]
    for rows, _ in people.slices:
        end, start = (0.0 if cuts is None else cuts.depth for cuts in (rows.end, rows.start))
        known &= flaws.clear(segment, np.asarray(end), start)
    return known


def require_arms_in_slices(
    data: TrialData, people: People, known: Flags, asked: Asked | None
) -> None:
    for arms in people.slices:
        name, remedy = asked or _by_its_shares(arms)
        treated, control = arms.treated.sums["Nt"], arms.control.sums["Nc"]
        if data.design.ratio:
            treated, control = arms.counts
        data.findings.refuse(
            known & ~arms.present,
            lambda i, name=name, remedy=remedy, counts=(treated, control): (  # type: ignore[misc]
                f"{name(i)} has {arm_counts(counts[0][i], counts[1][i])}{_counted(data)}; an "
                f"effect needs both arms, so {remedy}"
            ),
            arms.segment,
        )


def _counted(data: TrialData) -> str:
    """An arm whose denominator sums to 0 is as good as absent."""
    return f" with column {data.name('denominator')} above 0" if data.design.ratio else ""


def _by_its_shares(arms: Arms) -> Asked:
    end, start = arms.treated.end, arms.treated.start

    def name(i: int) -> str:
        top = 0.0 if start is None else start.share[i]
        return f"the slice from {top:.1%} to {end.share[i]:.1%} of {end.tally.name!r}"

    return Asked(name, "take a larger one")


def warn_of_no_baseline(data: TrialData, lift: Estimate, known: Flags) -> None:
    for arms in lift.people.slices:
        known = known & arms.present
    data.findings.caution(
        "Some relative effects are null: {}. Use larger slices, or the difference of the means.",
        known & np.isnan(lift.value),
        lambda _: f"an arm's mean of column {data.name('outcome')} is not above 0",
        lift.segment,
    )


def arm_counts(treated: float, control: float) -> str:
    def count(number: float) -> str:
        return f"{number:,.6g}" if 0 < number < 1000 else f"{number:,.0f}" if number else "no"

    return f"{count(treated)} treated, {count(control)} control" if treated + control else "no rows"


def refuse_light_weights(data: TrialData, tally: Tally) -> None:
    if not tally.design.weighted:
        return
    lightest = np.minimum(tally.total["Nt"], tally.total["Nc"])
    if ((lightest > 0) & (lightest < _LIGHTEST)).any():
        raise UpliftError(
            f"column {data.name('weight')} has weights too close to 0 to square, in a whole "
            "arm; multiply them by a large constant, which changes no estimate per person."
        )


def require_both_arms(data: TrialData, tally: Tally) -> None:
    total = tally.total
    refuse_light_weights(data, tally)
    if tally.design.effects:
        data.findings.refuse(~tally.has_both_arms, lambda _: "there are no rows to analyse")
        return
    treatment = data.name("treatment")
    data.findings.refuse(
        ~tally.has_both_arms,
        lambda s: (
            f"column {treatment} has {arm_counts(total['counted_t'][s], total['counted_c'][s])}"
            f"{_counted(data)} among the rows analysed; an effect needs both arms, so check the "
            "filters and control= / treated="
        ),
    )
