"""Apply a statistic, and null the estimates whose rows lack an arm or lack overlap."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index
from uplift_frames._core.estimate import Arms, Estimate, People, Statistic
from uplift_frames._core.tally import Tally
from uplift_frames._ranking.rank import arm_counts, counted_rows
from uplift_frames._trial.trial import Trial


class Asked(NamedTuple):
    """How the caller named a slice, for the message that it lacks an arm."""

    name: Callable[[int], str]
    remedy: str


def is_known(tally: Tally, segment: Index, people: People) -> Flags:
    """For each estimate: whether its people have both arms, overlap, and no bias was found."""
    known, diagnostics = has_overlap(tally, segment, people), tally.inspected
    if diagnostics is None or not diagnostics.findings:
        return known
    if people.everyone or people.slices:
        known = known & ~diagnostics.nulled[segment]
    return known & ~diagnostics.unpriced[segment] if people.priced else known


def has_overlap(tally: Tally, segment: Index, people: People) -> Flags:
    """For each estimate: whether its segment has both arms, and its people have overlap."""
    if not (people.everyone or people.slices):
        return np.ones(len(segment), dtype=bool)
    known, diagnostics = tally.has_both_arms[segment], tally.inspected
    if diagnostics is None or not len(diagnostics.one_arm_ranges.segment):
        return known
    # An arm's own top is a share of all that arm's rows, wherever they lie.
    if people.everyone or any(arms.treated is not arms.control for arms in people.slices):
        return known & diagnostics.whole[segment]
    for rows in (arms.treated for arms in people.slices):
        end, start = (0.0 if cuts is None else cuts.depth for cuts in (rows.end, rows.start))
        known &= diagnostics.clear(segment, np.asarray(end), start)
    return known


def require_arms_in_slices(trial: Trial, people: People, known: Flags, asked: Asked | None) -> None:
    for arms in people.slices:
        name, remedy = asked or _by_its_shares(arms)
        treated, control = arms.treated.sums["Nt"], arms.control.sums["Nc"]
        if trial.design.ratio:
            treated, control = arms.counts
        trial.warnings.refuse(
            known & ~arms.present,
            lambda i, name=name, remedy=remedy, counts=(treated, control): (  # type: ignore[misc]
                f"{name(i)} has {arm_counts(counts[0][i], counts[1][i])}{counted_rows(trial)}; an "
                f"effect needs both arms, so {remedy}"
            ),
            arms.segment,
        )


def _by_its_shares(arms: Arms) -> Asked:
    end, start = arms.treated.end, arms.treated.start

    def name(i: int) -> str:
        top = 0.0 if start is None else start.share[i]
        return f"the slice from {top:.1%} to {end.share[i]:.1%} of {end.tally.name!r}"

    return Asked(name, "take a larger one")


def warn_of_no_baseline(trial: Trial, lift: Estimate, known: Flags) -> None:
    for arms in lift.people.slices:
        known = known & arms.present
    trial.warnings.caution(
        "Some relative effects are null: {}. Use larger slices, or the difference of the means.",
        known & np.isnan(lift.value),
        lambda _: f"an arm's mean of column {trial.name('outcome')} is not above 0",
        lift.segment,
    )


@dataclass(frozen=True)
class Measurement:
    """A statistic, and its checked estimates on a tally. The first is its subject."""

    tally: Tally
    statistic: Statistic
    estimates: list[Estimate]

    @property
    def value(self) -> Floats:
        return self.estimates[0].value

    @property
    def segment(self) -> Index:
        return self.estimates[0].segment


def measure(
    trial: Trial,
    tally: Tally,
    statistic: Statistic,
    asked: Asked | None = None,
    *,
    required: bool = True,
) -> Measurement:
    """Apply a statistic, and null each estimate whose `people` lack overlap or an arm.

    A slice that lacks an arm is refused, in the words of `asked` if given. Where that is to be
    expected, as at the top of a curve, slices are not `required`, and are just null.
    """
    found = statistic(tally)
    known = [is_known(tally, each.segment, each.people) for each in found]
    for estimate, flags in zip(found, known, strict=True):
        if required:
            require_arms_in_slices(trial, estimate.people, flags, asked)
        if found[0].kind == estimate.kind == "lift":
            warn_of_no_baseline(trial, estimate, flags)

    def repeated(other: Tally) -> list[Estimate]:
        """Repeat on a jackknife replicate, which may have lost an arm of a slice."""
        each = zip(statistic(other), found, known, strict=True)
        return [again.only(flags & _keeps_its_arms(again, first)) for again, first, flags in each]

    with_nulls = [estimate.only(flags) for estimate, flags in zip(found, known, strict=True)]
    return Measurement(tally, repeated, with_nulls)


def with_nulls(tally: Tally, estimate: Estimate) -> Floats:
    """Null a secondary column as `measure` would, without warning."""
    return estimate.only(is_known(tally, estimate.segment, estimate.people)).value


def _keeps_its_arms(again: Estimate, first: Estimate) -> Flags | bool:
    kept: Flags | bool = True
    for now, before in zip(again.people.slices, first.people.slices, strict=True):
        kept = kept & (now.present | ~before.present)
    return kept
