"""The table of uplift@k: the effect at the top of the ranking, and what the ranking adds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table, null_unless
from uplift_frames._core.cuts import ROUNDING, Cuts, cut_at_shares, cut_at_sizes, window
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands import gains
from uplift_frames._core.guards.people import Asked
from uplift_frames._core.measure import Measurement, measure
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import PerModel, typed
from uplift_frames._core.slices import Slice
from uplift_frames._core.tables.columns import ARMS, INTERVAL, MODEL, arms
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.chooser import Intervals
from uplift_frames._core.variance.influence import Estimate
from uplift_frames._errors import UpliftError


@dataclass(frozen=True)
class Top(PerModel):
    depths: Floats
    are_shares: bool = True
    by_group: bool = False
    interval: str = "auto"
    contrast: gains.Contrast = gains.DIFFERENCE

    metric = "at_k"
    columns = (
        MODEL
        | typed("share n threshold")
        | ARMS
        | INTERVAL
        | typed("overall advantage")
        | typed("advantage_low advantage_high", uncertain=True)
        | typed("strategy", str)
    )

    def needs(self, uncertain: bool) -> Needs:
        return Needs(
            uncertain,
            self.contrast.features,
            cuts=self.cuts,
            span=None if self.by_group else self.span,
        )

    def cuts(self, tally: Tally) -> list[Cuts]:
        """One set of cuts for both arms, or one for the treated and one for the controls."""
        cut = cut_at_shares if self.are_shares else cut_at_sizes
        return [
            cut(tally, self.depths, axis) for axis in (("Nt", "Nc") if self.by_group else ("N",))
        ]

    def span(self, rows: Floats) -> tuple[Floats, Floats]:
        """The first and last share that an unweighted answer reads: the cuts and their windows."""
        shares = np.minimum(self.depths[:, None] / (1.0 if self.are_shares else rows), 1.0)
        reach = window(rows, shares) + 3 / rows
        return (shares - reach).min(axis=0), (shares + reach).max(axis=0)

    def measure(
        self, data: TrialData, tally: Tally, cuts: Sequence[Cuts] = (), *, overall: bool = False
    ) -> Measurement:
        """Uplift@k and, if wanted, the `overall` effect beside it."""
        cuts = cuts or self.cuts(tally)
        depths, argument = self._depths(tally), "k" if self.are_shares else "n"
        fits = self._fits(data, cuts, depths)

        def statistic(other: Tally) -> list[Estimate]:
            here = [each.on(other) for each in cuts]
            if self.by_group:
                top = gains.effect_in(Slice(here[0]), self.contrast, controls=Slice(here[1]))
            else:
                top = gains.rate(here[0], self.contrast)
            rest = [gains.overall_effect(other, top.segment, self.contrast)] if overall else []
            return [top.only(fits), *rest]

        asked = Asked(
            lambda i: f"the top {argument}={depths[i]:,.12g} by {tally.name!r}", f"raise {argument}"
        )
        return measure(data, tally, statistic, asked)

    def table(self, data: TrialData, tally: Tally) -> Table:
        if self.interval == "newcombe" and not tally.design.binary:
            raise UpliftError(
                f"interval='newcombe' needs a binary outcome, and column "
                f"{data.name('outcome')} holds other values than 0 and 1. "
                "Use interval='wald'."
            )
        cuts, depths = self.cuts(tally), self._depths(tally)
        measured, total = self.measure(data, tally, cuts, overall=True), cuts[0].total
        top, overall = (estimate.value for estimate in measured.estimates)
        advantage = top - overall
        if not self.contrast.relative:
            advantage = gains.without_noise(advantage, total)
        described = {
            "share": depths if self.are_shares else depths * len(cuts) / total["N"],
            "threshold": np.full(len(depths), np.nan) if self.by_group else cuts[0].threshold(),
            **arms(cuts[0].sums, cuts[-1].sums),
        }
        if not self.are_shares:
            fits = self._fits(data, cuts, depths)
            described = {name: null_unless(fits, values) for name, values in described.items()}
        table = described | {
            "segment": measured.segment,
            "n": sum(each.mass for each in cuts) if self.are_shares else depths * len(cuts),
            "estimate": top,
            "overall": overall,
            "advantage": advantage,
            "strategy": "by_group" if self.by_group else "overall",
        }
        if data.level is None:
            return table
        intervals = Intervals(data, measured, method=self.interval)
        low, high = intervals.of_advantage(0, 1, advantage)
        return table | intervals.of(0) | {"advantage_low": low, "advantage_high": high}

    def _depths(self, tally: Tally) -> Floats:
        """What was asked of each cut."""
        return self.depths[None].repeat(tally.segments, axis=0).ravel()

    def _fits(self, data: TrialData, cuts: Sequence[Cuts], depths: Floats) -> Flags:
        """Whether a segment has the `n` rows that were asked for. If not, that is refused."""
        fits = np.ones(len(depths), dtype=bool)
        for each in () if self.are_shares else cuts:
            who = {"N": "rows", "Nt": "treated rows", "Nc": "control rows"}[each.axis]
            size = each.total[each.axis]
            too_deep = depths > size * (1 + ROUNDING)
            data.findings.refuse(
                fits & too_deep & each.tally.has_both_arms[each.segment],
                lambda i, who=who, size=size: (  # type: ignore[misc]
                    f"n={depths[i]:,.12g} is past the {size[i]:,.12g} {who} analysed; lower n, or "
                    "give a share as k="
                ),
                each.segment,
            )
            fits &= ~too_deep
        return fits
