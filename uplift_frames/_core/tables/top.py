"""The table of uplift@k: the effect at the top of the ranking, and what the ranking adds."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table, null_unless
from uplift_frames._core.cuts import ROUNDING, Cuts, cut_at_shares, cut_at_sizes, window
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands import gains
from uplift_frames._core.guards.misc import (
    arm_counts,
    warn_of_lost_errors,
    warn_of_no_baseline,
    warn_of_no_variation,
)
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import PerModel, typed
from uplift_frames._core.slices import Slice
from uplift_frames._core.sums import Sums
from uplift_frames._core.tables.columns import ARMS, INTERVAL, MODEL, arms
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.covariance import Measurement, covariance_of, measure
from uplift_frames._core.variance.influence import Estimate, Influence
from uplift_frames._core.variance.intervals import (
    critical,
    has_few_events,
    log_wald,
    wald,
    with_newcombe,
)
from uplift_frames._core.variance.spend import (
    has_few_buyers,
    is_sparse,
    parts_of,
    with_spend_lift,
    with_spend_limits,
)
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
            slices=True,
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

    def measure(self, data: TrialData, tally: Tally, cuts: Sequence[Cuts] = ()) -> Measurement:
        """Uplift@k alone, null where it is refused."""
        cuts = cuts or self.cuts(tally)
        answerable = self._answerable(data, cuts)

        def statistic(other: Tally) -> list[Estimate]:
            here = [each.on(other) for each in cuts]
            if self.by_group:
                return [_each_arms_top(here[0], here[1], self.contrast).only(answerable)]
            return [gains.rate(here[0], self.contrast).only(answerable)]

        return measure(tally, statistic)

    def table(self, data: TrialData, tally: Tally) -> Table:
        level = data.level
        if self.interval == "newcombe" and not tally.design.binary:
            raise UpliftError(
                f"interval='newcombe' needs a binary outcome, and column "
                f"{data.name('outcome')} holds other values than 0 and 1. "
                "Use interval='wald'."
            )
        cuts = self.cuts(tally)
        top, segment = self.measure(data, tally, cuts), cuts[0].segment
        mass = np.sum([each.mass for each in cuts], axis=0)
        asked, total = np.tile(self.depths, tally.segments), cuts[0].total
        whole = data.flaws(tally.name).whole[segment]
        overall = null_unless(whole, self.contrast.value(total, total))
        if self.contrast.relative:
            effect = gains.effect(cuts[0].sums, cuts[-1].sums)
            answered = self._answerable(data, cuts)
            warn_of_no_baseline(data, segment, null_unless(answered, effect), top.value)
            effect = null_unless(whole, gains.effect(total, total))
            warn_of_no_baseline(data, segment, effect, overall)
        table = {
            "segment": segment,
            "share": asked if self.are_shares else asked * len(cuts) / total["N"],
            "n": mass if self.are_shares else asked * len(cuts),
            "threshold": np.full(len(mass), np.nan) if self.by_group else cuts[0].threshold(),
            **arms(cuts[0].sums, cuts[-1].sums),
            "estimate": top.value,
            "overall": overall,
            "advantage": top.value - overall
            if self.contrast.relative
            else gains.without_noise(top.value - overall, total),
            "strategy": "by_group" if self.by_group else "overall",
        }
        fits = ~np.any([self._too_deep(each) for each in cuts], axis=0)
        for name in ("share", "threshold", *arms(total, total)):
            table[name] = null_unless(fits, table[name])
        return table if level is None else table | self._bounds(data, top, cuts, table, level)

    def _too_deep(self, cuts: Cuts) -> Flags:
        asked = np.tile(self.depths, cuts.tally.segments)
        return (asked > cuts.total[cuts.axis] * (1 + ROUNDING)) & (not self.are_shares)

    def _answerable(self, data: TrialData, cuts: Sequence[Cuts]) -> Flags:
        tally, segment = cuts[0].tally, cuts[0].segment
        asked = np.tile(self.depths, tally.segments)
        answerable = tally.has_both_arms[segment]
        for each in cuts:
            who = {"N": "rows", "Nt": "treated rows", "Nc": "control rows"}[each.axis]
            size = each.total[each.axis]
            data.findings.refuse(
                answerable & self._too_deep(each),
                lambda i, who=who, size=size: (  # type: ignore[misc]
                    f"n={asked[i]:,.12g} is past the {size[i]:,.12g} {who} analysed; lower n, or "
                    "give a share as k="
                ),
                segment,
            )
            answerable &= ~self._too_deep(each)
        answerable &= data.flaws(tally.name).above(cuts[0])
        treated, control = cuts[0].sums["Nt"], cuts[-1].sums["Nc"]
        both, argument = (treated > 0) & (control > 0), "k" if self.are_shares else "n"
        data.findings.refuse(
            answerable & ~both,
            lambda i: (
                f"the top {argument}={asked[i]:,.12g} by {tally.name!r} has "
                f"{arm_counts(treated[i], control[i])}; an effect needs both arms, "
                f"so raise {argument}"
            ),
            segment,
        )
        return answerable & both

    def _bounds(
        self, data: TrialData, top: Measurement, cuts: list[Cuts], table: Table, level: float
    ) -> Table:
        def with_overall(tally: Tally) -> list[Estimate]:
            return [*top.statistic(tally), gains.overall_effect(tally, top.segment, self.contrast)]

        both = measure(top.tally, with_overall)
        errors, relative = covariance_of(data, both), self.contrast.relative
        warn_of_lost_errors(data, top.segment, top.value, errors.std_error())
        multiplier, treated, control = critical(level, errors.freedom), cuts[0].sums, cuts[-1].sums
        auto = self.interval == "auto" and not relative
        few = has_few_events(treated, control)
        newcombe = few if auto else np.full(len(few), self.interval == "newcombe")
        slices = [Slice(each) for each in cuts]
        sparse = is_sparse(slices) & auto
        bounds = (log_wald if relative else wald)(top.value, errors.std_error(), multiplier)
        bounds = with_newcombe(bounds, newcombe, multiplier, slices)
        wald_error = null_unless(~newcombe & ~sparse, errors.std_error())
        if relative:  # on the outcome's own scale
            wald_error = wald_error * control["raw_c"] / control["C"]
        warn_of_no_variation(data, top.tally, top.segment, wald_error, (treated, control), treated)

        advantage, everyone = table["advantage"], (cuts[0].share == 1) & (cuts[-1].share == 1)
        centre, error = advantage, errors.difference_error(0, 1) * ~everyone
        if (newcombe & few).any():
            smoothed, smoothed_error = _smoothed_advantage(cuts[0], cuts[-1])
            centre = np.where(newcombe & few, smoothed, centre)
            error = np.where(newcombe & few, smoothed_error, error)
        gained = wald(centre, error, multiplier)
        if relative and self.interval == "auto":
            bounds = with_spend_lift(bounds, top.value, multiplier, slices)
            # Nearly all the advantage's noise is then the top's, so it is as lopsided.
            thin, scale = has_few_buyers(slices) & ~everyone, error / errors.std_error()
            for end in ("conf_low", "conf_high"):
                gained[end] = np.where(
                    thin, centre + (bounds[end] - top.value) * scale, gained[end]
                )
        elif sparse.any():
            own, overall = both.estimates
            bounds = with_spend_limits(
                bounds, top.value, multiplier, parts_of(own.influence()), sparse
            )
            parts = parts_of(own.minus(overall).influence())
            gained = with_spend_limits(gained, centre, multiplier, parts, sparse & ~everyone)
        return bounds | {
            "advantage_low": np.minimum(gained["conf_low"], advantage),
            "advantage_high": np.maximum(gained["conf_high"], advantage),
        }


def _each_arms_top(treated: Cuts, control: Cuts, contrast: gains.Contrast) -> Estimate:
    def influence() -> Influence:
        one, zero = contrast.gradients(treated.sums, control.sums)
        return Influence(treated.tally, treated.segment, {}, ((treated, one), (control, zero)))

    return Estimate(treated.segment, contrast.value(treated.sums, control.sums), influence)


def _smoothed_advantage(treated: Cuts, control: Cuts) -> tuple[Floats, Floats]:
    """(1 - k)(top - rest) and its error, with half a success and half a failure in each cell."""

    def cell(sums: Sums, outcome: str, count: str) -> tuple[Floats, Floats]:
        rate = (sums[outcome] + 0.5) / (sums[count] + 1)
        return rate, rate * (1 - rate) / (sums[count] + 1)

    def arm(cuts: Cuts, outcome: str, count: str) -> tuple[Floats, Floats]:
        top, rest = (cell(sums, outcome, count) for sums in (cuts.sums, cuts.total - cuts.sums))
        return (1 - cuts.share) * (top[0] - rest[0]), (1 - cuts.share) ** 2 * (top[1] + rest[1])

    one, zero = arm(treated, "Yt", "T"), arm(control, "Yc", "C")
    return one[0] - zero[0], np.sqrt(one[1] + zero[1])
