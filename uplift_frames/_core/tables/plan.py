"""The size of the next trial, from the noise of this one in each arm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table, null_unless, over
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands import gains
from uplift_frames._core.measure import guarded
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import typed
from uplift_frames._core.sums import Coefficients, Sums
from uplift_frames._core.tables.areas import Area
from uplift_frames._core.tables.top import Top
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.covariance import influence_products
from uplift_frames._core.variance.influence import Influence, added
from uplift_frames._core.variance.intervals import FEW_EVENTS, quantile
from uplift_frames._core.variance.jackknife import FEW_CLUSTERS_IN_ARM

_ARMS = (("T", "Yt"), ("C", "Yc"))
_NULL = "Some plans are null: {}. Check the scores, the outcome and k."
_CANCELLED = 1e-12
"""A variance this small beside the sums that it was taken from is rounding."""


@dataclass(frozen=True)
class Plan:
    metric: str
    shares: Sequence[float]
    """The depths of `at_k` and `advantage`; for an area, one NaN."""
    reference: int | None
    sizes: Sequence[float]
    effects: Sequence[float]
    """Given in place of `sizes`."""
    power: float
    treated_shares: Sequence[float]
    """Empty for the pilot's own."""

    columns = (
        typed("model reference", str)
        | typed("treated_share n effect power std_error")
        | typed("metric", str)
        | typed("share")
    )

    def _measured(self, shares: Sequence[float]) -> Area | Top:
        areas = {"qini": Area("qini"), "auuc": Area("uplift")}
        return areas.get(self.metric) or Top(np.array(shares))

    def needs(self, uncertain: bool) -> Needs:
        counts = ("hits_t", "hits_c", "YYt", "YYc")
        needs = replace(self._measured(self.shares).needs(True), counts=counts)
        return needs if self.reference is None else replace(needs, paired=True, span=None)

    def parts(self, data: TrialData) -> Iterator[Table]:
        numbers = range(len(data.models))
        base = None if self.reference is None else self._pilot(data, self.reference)[1]
        for model in (number for number in numbers if number != self.reference):
            total, pilots = self._pilot(data, model)
            self._warn_of_sums(data, total)
            _warn_of_small_pilot(data, total)
            name = data.models[model]
            reference = None if self.reference is None else data.models[self.reference]
            for place, share in enumerate(self.shares):
                squares = _squares(data, pilots[place], base[place] if base else None)
                data.findings.caution(
                    _NULL,
                    squares.sum(axis=0) == 0,
                    lambda _, name=name: (  # type: ignore[misc]
                        f"{self.metric} of {name!r} shows no noise to plan from"
                    ),
                )
                labels = {
                    "segment": np.arange(data.segments),
                    "model": name,
                    "reference": reference or np.full(data.segments, None),
                    "power": np.full(data.segments, self.power),
                    "metric": self.metric,
                    "share": np.full(data.segments, share),
                }
                squares = null_unless(squares.sum(axis=0) > 0, squares)
                events = self._events(pilots[place].tally, share)
                for trial in self._trials(data, total, squares, events):
                    yield labels | trial

    def _pilot(self, data: TrialData, model: int) -> tuple[Sums, list["_Pilot"]]:
        """One model's totals, and at each depth its metric's influence in each arm."""
        tally, pilots = data.ranked(model), []
        # A constant score still serves as a reference: it is random targeting.
        needs_an_order = self.metric != "at_k" and self.reference is None
        unranked = needs_an_order & _is_constant(tally)
        findings = data.findings
        report = findings.refuse if self.metric == "advantage" else partial(findings.caution, _NULL)
        report(
            unranked & tally.has_both_arms,
            lambda _: (
                f"the score {tally.name!r} is constant, so its {self.metric} is 0 in any trial, "
                "and has no noise to plan from"
            ),
        )
        for share in self.shares:
            estimate = self._measured([share]).measure(data, tally).estimates[0]
            if self.metric == "advantage":
                estimate = estimate.minus(gains.overall_effect(tally, estimate.segment))
            estimate, influence = estimate.only(~unranked), estimate.influence()
            arms = [_within_arm(influence, *arm) for arm in _ARMS[: 2 - tally.design.effects]]
            pilots.append(_Pilot(tally, guarded(tally, estimate), arms))
        return tally.total, pilots

    def _warn_of_sums(self, data: TrialData, total: Sums) -> None:
        if not data.design.summarised or self.metric != "at_k" or self.reference is not None:
            return
        # Spend is mostly 0 and never negative, so its standard deviation is above its mean.
        summed, squares = total["Yt"] + total["Yc"], total["YYt"] + total["YYc"]
        data.findings.caution(
            "The plan may be too small: {}. From sum= and squares= the trial is sized for Wald's "
            "interval, which is then too narrow. Group by the outcome as well, and pass Totals "
            "with each=.",
            (summed > 0) & (total["N"] * squares > 2 * summed**2),
            lambda _: f"column {data.name('outcome')} may be mostly 0, as spend is",
        )

    def _trials(
        self, data: TrialData, total: Sums, squares: Floats, events: Floats
    ) -> Iterator[Table]:
        """SE^2 = V_1 / (n p) + V_0 / (n (1 - p)), where V_a = n_a sum f^2 over arm a.

        A trial with few `events` takes a score interval, whose test pools the arms' variances.
        """
        assert data.level is not None
        ones = np.ones(data.segments)
        z, z_power = quantile(np.array([(1 + data.level) / 2, self.power]), np.full(2, np.inf))
        own = total["T"] / total["N"]
        for share in [share * ones for share in self.treated_shares] or [own]:
            split, by_arm = np.array([share, 1 - share]), squares * [total["T"], total["C"]]
            variance, pooled = (by_arm / split).sum(axis=0), (by_arm / split[::-1]).sum(axis=0)
            if data.design.effects:
                share, variance = np.nan * ones, by_arm[0]
            usual = (z + z_power) * np.sqrt(variance)
            scarce = z * np.sqrt(pooled) + z_power * np.sqrt(variance)
            enough = FEW_EVENTS / (events * split).min(axis=0)
            for given in self.sizes or self.effects:
                size = effect = given * ones
                if self.sizes:
                    effect = np.where(size < enough, scarce, usual) / np.sqrt(size)
                else:
                    small, large = (np.ceil((each / given) ** 2) for each in (scarce, usual))
                    size = np.where(small < enough, small, np.maximum(large, np.ceil(enough)))
                error = np.sqrt(variance / size)
                yield {"treated_share": share, "n": size, "effect": effect, "std_error": error}

    def _events(self, tally: Tally, share: float) -> Floats:
        """[arm, segment]: the top's rarer kind of outcome, per row of that arm in the trial.

        Infinite where the interval is Wald's at any size, and 0 on spend, where it never is.
        """
        design, events = tally.design, np.full((2, tally.segments), np.inf)
        if self.metric != "at_k" or self.reference is not None:
            return events
        if not design.binary or design.folded:
            return np.where(tally.distribution.is_spend(np.arange(tally.segments)), 0.0, events)
        top = Top(np.array([share])).cuts(tally)[0]
        hits, rows = (np.array([top.sums[f"{n}_{arm}"] for arm in "tc"]) for n in ("hits", "rows"))
        fewest: Floats = np.minimum(hits, rows - hits)
        return over(fewest, np.array([top.total["T"], top.total["C"]]))


@dataclass(frozen=True)
class _Pilot:
    tally: Tally
    value: Floats
    arms: list[Influence]


def _is_constant(tally: Tally) -> Flags:
    """For each segment: whether all its rows have the same score."""
    first, last = tally.starts[:-1], tally.starts[1:] - 1
    constant: Flags = (first == last) & (tally.scores.highest(first) == tally.scores.lowest(last))
    return constant


def _within_arm(influence: Influence, count: str, outcome: str) -> Influence:
    """The influence on one arm's rows, and 0 on the other's. Unweighted, N is T + C."""

    def own(part: Coefficients) -> Coefficients:
        kept = {name: part[name] for name in (count, outcome) if name in part}
        return added(kept, {count: part["N"]} if "N" in part else {})

    whole = influence.blockwise
    return replace(
        influence,
        everywhere=own(influence.everywhere),
        prefixes=tuple((cuts, own(part)) for cuts, part in influence.prefixes),
        blockwise=whole and (lambda chunk, factor: own(whole(chunk, factor))),
    )


def _squares(data: TrialData, pilot: _Pilot, base: _Pilot | None) -> Floats:
    """[arm, segment]: each arm's part of the sum of f^2, less `base`'s f if there is one.

    An arm's part is the sum of f_arm f. That is its own sum of squares, unless a cluster holds
    both arms: what such a cluster's arms share then cancels, as it does in the estimate.
    """
    arms = len(pilot.arms)
    if base is None:
        usable = pilot.tally.has_both_arms
        if data.design.clustered:
            products = influence_products(data, pilot.arms, usable)
        else:
            alone = [influence_products(data, [arm], usable)[0] for arm in pilot.arms]
            products = np.array(alone) * np.eye(arms)[:, :, None]
        squares, known = products.sum(axis=1), np.isfinite(pilot.value)
    else:
        rows = [data.in_rows(arm) for arm in (*pilot.arms, *base.arms)]
        products = data.products(rows)
        against_gap = products[:, :arms].sum(axis=1) - products[:, arms:].sum(axis=1)
        squares, known = (
            against_gap[:arms] - against_gap[arms:],
            np.isfinite(pilot.value + base.value),
        )
    floor = _CANCELLED * np.trace(products)
    return null_unless(known, np.where(squares > floor, squares, 0.0))


def _warn_of_small_pilot(data: TrialData, total: Sums) -> None:
    template = "The pilot is too small to plan from with confidence: {}. Use a larger one."
    responders = not (data.design.effects or data.design.summarised)
    counts = [total[f"{'hits' if responders else 'rows'}_{arm}"] for arm in "tc"]
    if data.design.binary:
        counts += [total["rows_t"] - total["hits_t"], total["rows_c"] - total["hits_c"]]
    fewest, which = np.min(counts, axis=0), np.argmin(counts, axis=0)
    usable = (total["T"] > 0) & (total["C"] > 0)
    data.findings.caution(
        template,
        usable & (fewest < FEW_EVENTS),
        lambda s: (
            f"the {('treated', 'control')[which[s] % 2]} arm has {fewest[s]:.0f} "
            f"{'non-' * int(which[s] > 1)}{'responders' if responders else 'people'}, where "
            f"{FEW_EVENTS} are needed"
        ),
    )
    if data.design.clustered:
        in_arm = data.clusters[1]
        data.findings.caution(
            template,
            usable & (in_arm < FEW_CLUSTERS_IN_ARM),
            lambda s: (
                f"an arm has {in_arm[s]:.0f} clusters, where {FEW_CLUSTERS_IN_ARM} are needed"
            ),
        )
