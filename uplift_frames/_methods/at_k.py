"""`at_k`: the treatment effect at the top of the ranking (uplift@k)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, Unpack

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table, null_unless
from uplift_frames._core.cuts import ROUNDING, Cuts, cut_at_shares, cut_at_sizes, window
from uplift_frames._core.estimate import Estimate, Slice, overall_effect, top_slice
from uplift_frames._core.means import DIFFERENCE, Contrast, without_noise
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError, shown
from uplift_frames._inference.intervals import Intervals
from uplift_frames._inference.measure import Asked, Measurement, measure
from uplift_frames._run.method import method
from uplift_frames._run.metric import (
    ARMS,
    ESTIMATE,
    MODEL,
    STD_ERROR,
    PerModel,
    Question,
    arms,
    typed,
)
from uplift_frames._study import arguments as valid
from uplift_frames._study.keywords import StudyArguments
from uplift_frames._study.study import Study, make_study
from uplift_frames._trial.trial import Needs, Trial

_NEEDS_NO_SCORE = " For the effect on everyone, call effect(), which needs no score."


@method
def at_k(
    k: float | Sequence[float] | None = None,
    *,
    n: float | Sequence[float] | None = None,
    strategy: Literal["overall", "by_group"] = "overall",
    interval: Literal["auto", "wald", "newcombe"] = "auto",
    relative: bool = False,
    **study: Unpack[StudyArguments],
) -> Question:
    """Uplift@k: the treatment effect among the people ranked highest, with a confidence interval.

    Args:
        k: A share in (0, 1], or a list of them. `k=1` is everyone.
        n: A number of rows, or a list of them, in place of `k`.
        strategy: "overall" takes one top from all rows. "by_group" takes each arm's own top,
            with `n` rows from each.
        interval: "auto" is a score interval, such as Newcombe's, where a binary outcome is rare in
            the slice or the outcome is zero-inflated, and otherwise Wald's.
        relative: Give the estimate, its interval, `overall` and the advantage as relative lift,
            `mean_treated / mean_control - 1`. They are null where a mean is not above 0.

    Returns:
        `model, share, n, threshold, n_treated, n_control, mean_treated, mean_control, strategy,
        advantage, advantage_low, advantage_high, std_error, overall, estimate, conf_low,
        conf_high`. `advantage` is `estimate - overall`: what the ranking adds. `threshold` is the
        lowest score reached, or null where filtering by it would select other people.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> top = df.uplift.at_k(0.2)
        >>> top["n"].item(), top["advantage_low"].item() > 0
        (4000.0, True)
    """
    checked = make_study(study, ratios=True)
    if k is not None and n is None and set(valid.shares(k)) == {1}:
        checked = checked.amended("score", if_absent=_NEEDS_NO_SCORE)
    valid.choice("strategy", strategy, "overall", "by_group")
    _check_interval(interval, checked)
    if (k is None) == (n is None):
        raise UpliftError("Give either k, a share such as 0.2, or n, a number of rows.")
    depths = valid.shares(k) if n is None else _sizes(n, checked)
    if by_group := strategy == "by_group":
        checked.require_arms("strategy='by_group'")
    checked, contrast = with_contrast(checked, relative)
    if relative and interval == "newcombe":
        raise UpliftError(
            "interval='newcombe' is for a difference; leave it out with relative=True."
        )
    return Question(checked, Top(np.array(depths), n is None, by_group, interval, contrast))


def with_contrast(study: Study, relative: object) -> tuple[Study, Contrast]:
    """A relative effect divides by the control group's mean as observed, which is not mirrored."""
    if not isinstance(relative, bool | np.bool_):
        raise UpliftError(f"relative must be True or False, not {shown(relative)}.")
    if not relative:
        return study, DIFFERENCE
    study.require_arms("relative=True")
    return replace(study, mirrors_outcome=False), Contrast(relative=True)


def _sizes(n: object, study: Study) -> list[float]:
    sizes = [valid.amount("n", each, positive=True) for each in valid.several("n", n)]
    for size in sizes:
        if size != int(size) and not study.has("weight"):
            raise UpliftError(f"n is a whole number of rows, not {size:g}. For a share, pass k=.")
    return sizes


def _check_interval(interval: str, study: Study) -> None:
    valid.choice("interval", interval, "auto", "wald", "newcombe")
    if interval != "auto" and study.level is None:
        raise UpliftError(f"interval={interval!r} needs a level, not level=None.")
    if interval == "newcombe":
        study.require_arms("interval='newcombe'")
    if interval == "newcombe" and "ratio" in study.forms:
        raise UpliftError("interval='newcombe' is for a binary outcome, not a Ratio; use 'wald'.")
    for role in ("weight", "propensity", "strata", "cluster", "adjust", "fold"):
        if interval == "newcombe" and study.has(role):
            raise UpliftError(
                f"interval='newcombe' is for plain counts and cannot allow for {role}=; "
                "use interval='wald'."
            )


@dataclass(frozen=True)
class Top(PerModel):
    depths: Floats
    are_shares: bool = True
    by_group: bool = False
    interval: str = "auto"
    contrast: Contrast = DIFFERENCE
    estimate_alone: bool = False

    metric = "at_k"
    columns = (
        MODEL
        | typed("share n threshold")
        | ARMS
        | typed("strategy", str)
        | typed("advantage")
        | typed("advantage_low advantage_high", uncertain=True)
        | STD_ERROR
        | typed("overall")
        | ESTIMATE
    )

    def needs(self, uncertain: bool) -> Needs:
        return Needs(
            uncertain,
            self.contrast.features,
            cuts=self.cuts,
            span=None if self.by_group else self.span,
        )

    def for_estimate_alone(self) -> Self:
        return replace(self, estimate_alone=True)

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
        self, trial: Trial, tally: Tally, cuts: Sequence[Cuts] = (), *, overall: bool = False
    ) -> Measurement:
        cuts = cuts or self.cuts(tally)
        depths, argument = self._depths(tally), "k" if self.are_shares else "n"
        fits = self._fits(trial, cuts, depths)

        def statistic(other: Tally) -> list[Estimate]:
            here = [each.on(other) for each in cuts]
            if self.by_group:
                top = Slice(here[0]).effect(self.contrast, controls=Slice(here[1]))
            else:
                top = top_slice(here[0]).effect(self.contrast)
            rest = [overall_effect(other, top.segment, self.contrast)] if overall else []
            return [top.only(fits), *rest]

        asked = Asked(
            lambda i: f"the top {argument}={depths[i]:,.12g} by {tally.name!r}", f"raise {argument}"
        )
        return measure(trial, tally, statistic, asked)

    def table(self, trial: Trial, tally: Tally) -> Table:
        if self.interval == "newcombe" and not tally.design.binary:
            raise UpliftError(
                f"interval='newcombe' needs a binary outcome, and column "
                f"{trial.name('outcome')} holds other values than 0 and 1. "
                "Use interval='wald'."
            )
        if self.estimate_alone:
            measured = self.measure(trial, tally)
            return {"segment": measured.segment, "estimate": measured.value}
        cuts, depths = self.cuts(tally), self._depths(tally)
        measured, total = self.measure(trial, tally, cuts, overall=True), cuts[0].total
        top, overall = (estimate.value for estimate in measured.estimates)
        advantage = top - overall
        if not self.contrast.relative:
            advantage = without_noise(advantage, total)
        described = {
            "share": depths if self.are_shares else depths * len(cuts) / total["N"],
            "threshold": np.full(len(depths), np.nan) if self.by_group else cuts[0].threshold(),
            **arms(cuts[0].sums, cuts[-1].sums),
        }
        if not self.are_shares:
            fits = self._fits(trial, cuts, depths)
            described = {name: null_unless(fits, values) for name, values in described.items()}
        table = described | {
            "segment": measured.segment,
            "n": sum(each.mass for each in cuts) if self.are_shares else depths * len(cuts),
            "estimate": top,
            "overall": overall,
            "advantage": advantage,
            "strategy": "by_group" if self.by_group else "overall",
        }
        if trial.level is None:
            return table
        intervals = Intervals(trial, measured, method=self.interval)
        low, high = intervals.of_advantage(0, 1, advantage)
        bounds = intervals.of(0)
        if trial.design.folded and (everyone := np.asarray(table["share"]) >= 1).any():
            # The effect on everyone rests on no model, so cross-fitting adds no variance to it.
            unfolded = replace(trial, design=replace(trial.design, folded=False))
            plain = Intervals(unfolded, measured, method=self.interval).of(0)
            bounds = {name: np.where(everyone, plain[name], bounds[name]) for name in bounds}
        return table | bounds | {"advantage_low": low, "advantage_high": high}

    def _depths(self, tally: Tally) -> Floats:
        return self.depths[None].repeat(tally.segments, axis=0).ravel()

    def _fits(self, trial: Trial, cuts: Sequence[Cuts], depths: Floats) -> Flags:
        """Whether each segment has `n` rows. Those with fewer are refused."""
        fits = np.ones(len(depths), dtype=bool)
        for each in () if self.are_shares else cuts:
            who = {"N": "rows", "Nt": "treated rows", "Nc": "control rows"}[each.axis]
            size = each.total[each.axis]
            too_deep = depths > size * (1 + ROUNDING)
            trial.warnings.refuse(
                fits & too_deep & each.tally.has_both_arms[each.segment],
                lambda i, who=who, size=size: (  # type: ignore[misc]
                    f"n={depths[i]:,.12g} is past the {size[i]:,.12g} {who} analysed; lower n, or "
                    "give a share as k="
                ),
                each.segment,
            )
            fits &= ~too_deep
        return fits
