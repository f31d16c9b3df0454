"""The table of an area."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from uplift_frames._core.arrays import Table, null_unless
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands import areas, gains
from uplift_frames._core.guards.areas import (
    warn_of_late_arm,
    warn_of_offset,
    warn_of_zero_denominator,
)
from uplift_frames._core.measure import Measurement, measure
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import PerModel, typed
from uplift_frames._core.sums import Z
from uplift_frames._core.tables.columns import INTERVAL, MODEL, rescaled
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.chooser import Intervals
from uplift_frames._core.variance.influence import Estimate
from uplift_frames._errors import UpliftError


@dataclass(frozen=True)
class Area(PerModel):
    gain: gains.Gain | Literal["autoc"]
    normalize: str = "per_person"

    columns = (
        MODEL
        | typed("n")
        | INTERVAL
        | typed("p_value", uncertain=True)
        | typed("metric normalize", str)
    )

    @property
    def metric(self) -> str:
        return "auuc" if self.gain == "uplift" else self.gain

    def needs(self, uncertain: bool) -> Needs:
        features = (*Z, *areas.PERFECT_SUMS) if self.normalize == "perfect" else Z
        return Needs(uncertain, features, slices=False)

    def measure(self, data: TrialData, tally: Tally) -> Measurement:
        """The area per person or as a ratio; for `final`, its two parts."""
        if self.normalize == "perfect" and not tally.design.binary:
            raise UpliftError(
                f"normalize='perfect' needs a binary outcome, and column "
                f"{data.name('outcome')} holds other values than 0 and 1. "
                "Use normalize='per_person'."
            )
        warn_of_late_arm(data, tally)
        if self.gain != "autoc":
            warn_of_offset(data, tally, self.gain)
        if self.normalize == "perfect" and self.gain != "autoc":
            perfect = areas.perfect_area(self.gain, tally).value
            warn_of_zero_denominator(data, tally, "perfect", perfect)
        return measure(data, tally, self._estimates)

    def _estimates(self, tally: Tally) -> list[Estimate]:
        if self.gain == "autoc":
            return [areas.autoc(tally)]
        area = areas.area(self.gain, tally)
        if self.normalize == "final":
            return [area, gains.final_height(self.gain, tally, area.segment)]
        if self.normalize == "perfect":
            return [area.divided_by(areas.perfect_area(self.gain, tally))]
        return [
            gains.per_person(self.gain, tally, area) if self.normalize == "per_person" else area
        ]

    def table(self, data: TrialData, tally: Tally) -> Table:
        measured = self.measure(data, tally)
        top, *bottom = (estimate.value for estimate in measured.estimates)
        if bottom:
            warn_of_zero_denominator(data, tally, "final", bottom[0])
        estimate = top / bottom[0] if bottom else top
        columns = {"estimate": null_unless(np.isfinite(estimate), estimate)}
        if data.level is not None:
            intervals = Intervals(data, measured)
            columns |= intervals.of_ratio(0, 1) if bottom else intervals.of()
            # For `final` this tests the area itself, and so agrees with Fieller's bounds.
            columns["p_value"] = null_unless(np.isfinite(estimate), intervals.p_value())
        if self.normalize == "none":
            columns = rescaled(columns, tally.total["N"])
        return {
            "segment": measured.segment,
            "n": tally.total["N"],
            **columns,
            "metric": self.metric,
            "normalize": self.normalize,
        }
