"""The one place where a result's estimates meet the guards."""

from dataclasses import dataclass

from uplift_frames._core.arrays import Flags, Floats, Index
from uplift_frames._core.data import TrialData
from uplift_frames._core.guards.people import (
    Asked,
    is_known,
    require_arms_in_slices,
    warn_of_no_baseline,
)
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.influence import Estimate, Statistic


@dataclass(frozen=True)
class Measurement:
    """A statistic, and the guarded estimates that it gives on a tally. The first is its subject."""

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
    data: TrialData,
    tally: Tally,
    statistic: Statistic,
    asked: Asked | None = None,
    *,
    required: bool = True,
) -> Measurement:
    """Apply a statistic, and null each estimate whose `people` meet a gap or lack an arm.

    A slice that lacks an arm is refused, in the words of `asked` if given. Where that is to be
    expected, as at the top of a curve, slices are not `required`, and are just null.
    """
    found = statistic(tally)
    known = [is_known(tally, each.segment, each.people) for each in found]
    for estimate, flags in zip(found, known, strict=True):
        if required:
            require_arms_in_slices(data, estimate.people, flags, asked)
        if found[0].kind == estimate.kind == "lift":
            warn_of_no_baseline(data, estimate, flags)

    def repeated(other: Tally) -> list[Estimate]:
        """On the tally of a jackknife, which may have left out all of a slice's arm."""
        each = zip(statistic(other), found, known, strict=True)
        return [again.only(flags & _keeps_its_arms(again, first)) for again, first, flags in each]

    guarded = [estimate.only(flags) for estimate, flags in zip(found, known, strict=True)]
    return Measurement(tally, repeated, guarded)


def guarded(tally: Tally, estimate: Estimate) -> Floats:
    """The same nulls, without a word, for a column that stands beside the result's subject."""
    return estimate.only(is_known(tally, estimate.segment, estimate.people)).value


def _keeps_its_arms(again: Estimate, first: Estimate) -> Flags | bool:
    kept: Flags | bool = True
    for now, before in zip(again.people.slices, first.people.slices, strict=True):
        kept = kept & (now.present | ~before.present)
    return kept
