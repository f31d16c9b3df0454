"""`plan`: power analysis and sample size, from a pilot."""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Unpack

import numpy as np

from uplift_frames._checks.models import ranked
from uplift_frames._core.arrays import Flags, Floats, Table, null_unless, safe_divide
from uplift_frames._core.cuts import cut_at_shares
from uplift_frames._core.estimate import overall_effect
from uplift_frames._core.influence import Influence, added
from uplift_frames._core.intervals import FEW_EVENTS, quantile
from uplift_frames._core.sums import Coefficients, Sums
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError, counted
from uplift_frames._inference.covariance import influence_gram
from uplift_frames._inference.jackknife import FEW_CLUSTERS_IN_ARM
from uplift_frames._inference.measure import with_nulls
from uplift_frames._inference.rowwise import gram_matrix, in_rows
from uplift_frames._inference.small_samples import SMALL_ARM
from uplift_frames._methods.at_k import Top
from uplift_frames._methods.effect import Effect
from uplift_frames._methods.qini import Area
from uplift_frames._ranking.rank import unranked
from uplift_frames._run.method import method
from uplift_frames._run.metric import MODEL, Question, typed
from uplift_frames._study import arguments as valid
from uplift_frames._study.keywords import Name, StudyArguments
from uplift_frames._study.study import Study, make_study
from uplift_frames._trial.trial import Needs, Trial

_SLICES = ("at_k", "effect")
"""The metrics that are the effect in one slice."""
_ARMS = (("T", "Yt"), ("C", "Yc"))
_NULL = "Some plans are null: {}. Check the scores, the outcome and k."
_CANCELLED = 1e-12
"""A variance this small beside the sums that it was taken from is rounding."""
_GROWTH = np.geomspace(1, 2**12, 2_000)
"""The multiples of the large-sample size that are tried for a trial with a small arm."""


@method
def plan(
    metric: Literal["qini", "auuc", "at_k", "advantage", "effect"] = "qini",
    *,
    k: float | Sequence[float] | None = None,
    reference: Name | None = None,
    n: float | Sequence[float] | None = None,
    effect: float | Sequence[float] | None = None,
    power: float = 0.8,
    treated_share: float | Sequence[float] | None = None,
    **study: Unpack[StudyArguments],
) -> Question:
    """Power analysis and sample size for the next A/B test, with this frame as its pilot.

    Given `effect`, it finds the sample size; given `n`, the minimum detectable effect. The test is
    two-sided, at `level`. With `cluster`, `n` counts rows, in clusters like the pilot's. `weight`,
    `propensity`, `strata` and `fold` are refused.

    Args:
        metric: "qini", "auuc", "at_k", "advantage", or "effect", which needs no score.
        k: For "at_k" and "advantage", a share or a list of them.
        reference: One of the `score` columns. The plan is then for the paired difference of each
            other model from it.
        n: Rows in the next trial, or a list, to learn the smallest `effect` that it detects.
        effect: The metric's true size, per person, or a list, to learn the `n` that detects it.
        power: The chance of detecting that effect.
        treated_share: The share to be treated, or a list. By default, the pilot's.

    Returns:
        `model, treated_share, reference, metric, share, std_error, power, effect, n`. `std_error`
        is what the planned trial would report, and `share` is `k`.

    Examples:
        >>> pilot = uplift_frames.datasets.make_campaign()
        >>> sizes = pilot.uplift.plan("qini", effect=0.005, treated_share=[0.5, 0.9])["n"]
        >>> round(sizes[1] / sizes[0])
        3
    """
    valid.choice("metric", metric, "qini", "auuc", "at_k", "advantage", "effect")
    checked = make_study(study, score=None) if metric == "effect" else make_study(study)
    if metric == "effect":
        checked.refuse("plan('effect')", "it ranks nobody", "within", "fold")
    alike = (
        "it sizes a trial in which everyone has the same weight and the same chance of treatment"
    )
    checked.refuse("plan", alike, "weight", "propensity", "strata")
    checked.refuse("plan", "the next trial tests a model that is already fitted", "fold")
    if treated_share is not None:
        checked.require_arms("treated_share=")
    if checked.level is None:
        raise UpliftError("plan needs the level of the test; pass level=0.95, not None.")
    if (metric in ("at_k", "advantage")) == (k is None):
        raise UpliftError("k= goes with metric='at_k' or 'advantage': pass both, or neither.")
    shares = [math.nan] if k is None else valid.shares(k)
    if metric == "advantage" and 1 in shares:
        raise UpliftError("The advantage at k=1 is always 0; lower k, or plan for 'at_k'.")
    if (n is None) == (effect is None):
        raise UpliftError(
            "Give one of n=, to learn the effect that it detects, and effect=, to learn n."
        )
    sizes = [valid.count("n", each, sys.maxsize) for each in _each("n", n)]
    effects = [valid.number("effect", each) for each in _each("effect", effect)]
    effects = [valid.within_range("effect", each) for each in effects]
    if 0 in effects:
        raise UpliftError("No trial detects effect=0; give the smallest effect that matters.")
    power = _between("power", power, 1 - checked.level)
    treated = [_between("treated_share", p, 0) for p in _each("treated_share", treated_share)]
    place = _place_of(reference, checked)
    return Question(checked, Plan(metric, shares, place, sizes, effects, power, treated))


def _each(name: str, value: object) -> list[object]:
    return [] if value is None else valid.several(name, value)


def _between(name: str, value: object, low: float) -> float:
    share = valid.number(name, value)
    if not low < share < 1:
        hint = f" For {share:g}% pass {name}={share / 100:g}." if 1 < share < 100 else ""
        raise UpliftError(f"{name} must lie between {low:g} and 1, not {share:g}.{hint}")
    return valid.within_range(name, share)


def _place_of(reference: Name | None, study: Study) -> int | None:
    if reference is None:
        return None
    place = study.model_number("reference", reference)
    if len(study.models) < 2:
        raise UpliftError("reference= needs another model beside it; pass score= a list.")
    return place


@dataclass(frozen=True)
class Plan:
    metric: str
    shares: Sequence[float]
    """The depths of `at_k` and `advantage`; for an area, one NaN."""
    reference: int | None
    sizes: Sequence[float]
    effects: Sequence[float]
    power: float
    treated_shares: Sequence[float]
    """Empty for the pilot's own."""

    columns = (
        MODEL
        | typed("treated_share")
        | typed("reference metric", str)
        | typed("share std_error power effect n")
    )

    def _measured(self, shares: Sequence[float]) -> Area | Top | Effect:
        whole: dict[str, Area | Effect] = {
            "qini": Area("qini"),
            "auuc": Area("uplift"),
            "effect": Effect(),
        }
        return whole.get(self.metric) or Top(np.array(shares))

    def needs(self, uncertain: bool) -> Needs:
        counts = ("hits_t", "hits_c", "YYt", "YYc")
        needs = replace(self._measured(self.shares).needs(True), counts=counts)
        return needs if self.reference is None else replace(needs, paired=True, span=None)

    def parts(self, trial: Trial) -> Iterator[Table]:
        if trial.design.binary and abs(effect := max(self.effects, key=abs, default=0)) >= 1:
            raise UpliftError(
                "The outcome is yes/no, so effect= is a difference of rates, and cannot be "
                f"{effect:g}. For {counted(effect, 'percentage point')} pass "
                f"effect={effect / 100:g}."
            )
        numbers = range(max(len(trial.models), 1))
        base = None if self.reference is None else self._pilot(trial, self.reference)[1]
        for model in (number for number in numbers if number != self.reference):
            total, pilots = self._pilot(trial, model)
            _warn_of_small_pilot(trial, total)
            name = trial.models[model] if trial.models else ""
            reference = None if self.reference is None else trial.models[self.reference]
            for place, share in enumerate(self.shares):
                squares = _squares(trial, pilots[place], base[place] if base else None)
                trial.warnings.caution(
                    _NULL,
                    squares.sum(axis=0) == 0,
                    lambda _, name=name: (  # type: ignore[misc]
                        f"{self.metric} of {name or 'outcome'!r} has no variance to plan from"
                    ),
                )
                labels = {
                    "segment": np.arange(trial.segments),
                    "model": name or np.full(trial.segments, None),
                    "reference": reference or np.full(trial.segments, None),
                    "power": np.full(trial.segments, self.power),
                    "metric": self.metric,
                    "share": np.full(trial.segments, share),
                }
                squares = null_unless(squares.sum(axis=0) > 0, squares)
                events = self._events(pilots[place].tally, share)
                for sized in self._trials(
                    trial, total, squares, events, np.nan_to_num(share, nan=1.0)
                ):
                    yield labels | sized

    def _pilot(self, trial: Trial, model: int) -> tuple[Sums, list["_Pilot"]]:
        """One model's totals, and at each depth its metric's influence in each arm."""
        tally = ranked(trial, model) if trial.models else unranked(trial, trial.needs, "effect")
        pilots = []
        # A constant score still serves as a reference: it is random targeting.
        needs_an_order = self.metric not in _SLICES and self.reference is None
        is_constant = (
            _is_constant(tally) if needs_an_order else np.zeros(trial.segments, dtype=bool)
        )
        warnings = trial.warnings
        report = warnings.refuse if self.metric == "advantage" else partial(warnings.caution, _NULL)
        report(
            is_constant & tally.has_both_arms,
            lambda _: (
                f"the score {tally.name!r} is constant, so its {self.metric} is 0 in any trial, "
                "and has no variance to plan from"
            ),
        )
        for share in self.shares:
            estimate = self._measured([share]).measure(trial, tally).estimates[0]
            if self.metric == "advantage":
                estimate = estimate - overall_effect(tally, estimate.segment)
            estimate, influence = estimate.only(~is_constant), estimate.influence()
            sides = _ARMS[:1] if tally.design.effects else _ARMS
            arms = [_within_arm(influence, *arm) for arm in sides]
            pilots.append(_Pilot(tally, with_nulls(tally, estimate), arms))
        return tally.total, pilots

    def _trials(
        self, trial: Trial, total: Sums, squares: Floats, events: Floats, depth: float
    ) -> Iterator[Table]:
        """SE^2 = V_1 / (n p) + V_0 / (n (1 - p)), where V_a = n_a sum f^2 over arm a.

        A trial with few `events` takes a score interval, whose test pools the arms' variances.
        A continuous outcome needs more people where an arm of the top `depth` is small.
        """
        assert trial.level is not None
        ones = np.ones(trial.segments)
        z, z_power = quantile(np.array([(1 + trial.level) / 2, self.power]), np.full(2, np.inf))
        own = total["T"] / total["N"]
        sparse = trial.distribution.is_sparse(trial.design, np.arange(trial.segments))
        widening = partial(_small_arm_widening, trial.level, self.power)
        for share in [share * ones for share in self.treated_shares] or [own]:
            split, by_arm = np.array([share, 1 - share]), squares * [total["T"], total["C"]]
            variance, pooled = (by_arm / split).sum(axis=0), (by_arm / split[::-1]).sum(axis=0)
            if trial.design.effects:
                share, variance = np.nan * ones, by_arm[0]
            usual = (z + z_power) * np.sqrt(variance)
            scarce = z * np.sqrt(pooled) + z_power * np.sqrt(variance)
            enough = FEW_EVENTS / (events * split).min(axis=0)
            in_arm = depth * (ones if trial.design.effects else split.min(axis=0))
            in_arm[sparse] = np.inf
            for given in self.sizes or self.effects:
                size = effect = given * ones
                if self.sizes:
                    effect = np.where(size < enough, scarce, usual) / np.sqrt(size)
                    effect *= widening(size * in_arm)
                else:
                    small, large = (np.ceil((each / given) ** 2) for each in (scarce, usual))
                    size = np.where(small < enough, small, np.maximum(large, np.ceil(enough)))
                    tried = np.ceil(size * _GROWTH[:, None])
                    suffices = tried >= size * widening(tried * in_arm) ** 2
                    size = np.fmin.reduce(np.where(suffices, tried, np.nan))
                error = np.sqrt(variance / size)
                yield {"treated_share": share, "n": size, "effect": effect, "std_error": error}

    def _events(self, tally: Tally, share: float) -> Floats:
        """[arm, segment]: the top's rarer kind of outcome, per row of that arm in the trial.

        It is infinite if the interval is always Wald's, and 0 if never (a zero-inflated outcome).
        """
        design, events = tally.design, np.full((2, tally.segments), np.inf)
        if self.metric not in _SLICES or self.reference is not None:
            return events
        if not design.binary or design.folded:
            return np.where(
                tally.distribution.is_zero_inflated(np.arange(tally.segments)), 0.0, events
            )
        top = cut_at_shares(tally, np.array([1.0 if self.metric == "effect" else share]))
        hits, rows = (np.array([top.sums[f"{n}_{arm}"] for arm in "tc"]) for n in ("hits", "rows"))
        fewest: Floats = np.minimum(hits, rows - hits)
        return safe_divide(fewest, np.array([top.total["T"], top.total["C"]]))


def _small_arm_widening(level: float, power: float, people: Floats) -> Floats:
    """The factor on the detectable effect, with so many people in the smaller arm.

    Its quantiles are Student's, and the larger of its own variance and the pooled one exceeds the
    true one by 1 / sqrt(pi dof) on average.
    """
    dof = np.where(people < SMALL_ARM, np.maximum(people - 1, 1), np.inf)
    tails = (1 + level) / 2, power
    t, t_power = (quantile(tail, dof) for tail in tails)
    normal = quantile(np.array(tails), np.full(2, np.inf)).sum()
    factor: Floats = (t * np.sqrt(1 + (np.pi * dof) ** -0.5) + t_power) / normal
    return factor


@dataclass(frozen=True)
class _Pilot:
    tally: Tally
    value: Floats
    arms: list[Influence]


def _is_constant(tally: Tally) -> Flags:
    first, last = tally.starts[:-1], tally.starts[1:] - 1
    constant: Flags = (first == last) & (tally.scores.highest(first) == tally.scores.lowest(last))
    return constant


def _within_arm(influence: Influence, count: str, outcome: str) -> Influence:
    """The influence on one arm's rows, and 0 on the other's. Unweighted, N is T + C."""

    def own(part: Coefficients) -> Coefficients:
        kept = {name: part[name] for name in (count, outcome) if name in part}
        return added(kept, {count: part["N"]} if "N" in part else {})

    whole = influence.by_tie
    return replace(
        influence,
        everywhere=own(influence.everywhere),
        prefixes=tuple((cuts, own(part)) for cuts, part in influence.prefixes),
        by_tie=whole and (lambda chunk, factor: own(whole(chunk, factor))),
    )


def _squares(trial: Trial, pilot: _Pilot, base: _Pilot | None) -> Floats:
    """[arm, segment]: each arm's part of the sum of f^2, less `base`'s f if there is one.

    An arm's part is the sum of f_arm f. That is its own sum of squares, unless a cluster holds
    both arms: what such a cluster's arms share then cancels, as it does in the estimate.
    """
    arms = len(pilot.arms)
    if base is None:
        usable = pilot.tally.has_both_arms
        if trial.design.clustered:
            gram = influence_gram(trial, pilot.arms, usable)
        else:
            alone = [influence_gram(trial, [arm], usable)[0] for arm in pilot.arms]
            gram = np.array(alone) * np.eye(arms)[:, :, None]
        squares, known = gram.sum(axis=1), np.isfinite(pilot.value)
    else:
        rows = [in_rows(trial, arm) for arm in (*pilot.arms, *base.arms)]
        gram = gram_matrix(trial, rows)
        with_paired = gram[:, :arms].sum(axis=1) - gram[:, arms:].sum(axis=1)
        squares, known = (
            with_paired[:arms] - with_paired[arms:],
            np.isfinite(pilot.value + base.value),
        )
    floor = _CANCELLED * np.trace(gram)
    return null_unless(known, np.where(squares > floor, squares, 0.0))


def _warn_of_small_pilot(trial: Trial, total: Sums) -> None:
    template = "The pilot is too small to plan from with confidence: {}. Use a larger one."
    responders = not trial.design.effects
    counts = [total[f"{'hits' if responders else 'rows'}_{arm}"] for arm in "tc"]
    if trial.design.binary:
        counts += [total["rows_t"] - total["hits_t"], total["rows_c"] - total["hits_c"]]
    fewest, which = np.min(counts, axis=0), np.argmin(counts, axis=0)
    usable = (total["T"] > 0) & (total["C"] > 0)
    trial.warnings.caution(
        template,
        usable & (fewest < FEW_EVENTS),
        lambda s: (
            f"the {('treated', 'control')[which[s] % 2]} arm has {fewest[s]:.0f} "
            f"{'non-' if which[s] > 1 else ''}{'responders' if responders else 'people'}, where "
            f"{FEW_EVENTS} are needed"
        ),
    )
    if trial.design.clustered:
        in_arm = trial.clusters[1]
        trial.warnings.caution(
            template,
            usable & (in_arm < FEW_CLUSTERS_IN_ARM),
            lambda s: (
                f"an arm has {in_arm[s]:.0f} clusters, where {FEW_CLUSTERS_IN_ARM} are needed"
            ),
        )
