"""`check`: diagnostics of the data, each with a value and one sentence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from uplift_frames._checks.messages import OVERLAP_REMEDY
from uplift_frames._checks.models import ranked
from uplift_frames._checks.ranking import in_words
from uplift_frames._checks.treatment_rate import trend_p_value
from uplift_frames._core.arrays import Flags, Floats, Table, null_unless, safe_divide, sum_by
from uplift_frames._core.diagnostics import Diagnostics
from uplift_frames._core.estimate import NOBODY, Estimate, overall_effect
from uplift_frames._core.intervals import critical, quantile
from uplift_frames._core.sums import Sums
from uplift_frames._core.tally import Tally
from uplift_frames._inference.covariance import covariance_of
from uplift_frames._inference.jackknife import FEW_CLUSTERS, FEW_CLUSTERS_IN_ARM
from uplift_frames._inference.measure import measure
from uplift_frames._ranking.rank import LARGE_TIE, largest_tie, unranked
from uplift_frames._run.method import method
from uplift_frames._run.metric import Question, typed
from uplift_frames._study.columns import DEFAULTS
from uplift_frames._study.keywords import StudyArguments
from uplift_frames._study.study import make_study
from uplift_frames._trial.trial import Needs, Row, Trial

FEW_RESPONDERS = 100
FEW_EFFECTIVE_ROWS = 100
EXTREME_PROPENSITY = 0.02
POWER = 0.8
TREND_LEVEL = 0.001
MISMATCH_REMEDY = (
    "that biases every effect, so give each row's chance of being treated, and keep all rows"
)


@method
def check(**study: Unpack[StudyArguments]) -> Question:
    """Diagnostics of an A/B test: sample ratio mismatch, overlap, ties and statistical power.

    On a frame with no score, it runs the checks that need none, and `model` is null.

    Returns:
        `model, check, detail, value, status`. `status` is "ok" or "warn", and `detail` is one
        sentence with the remedy. The checks are `responders`, `treated_share_drift`, `ties`,
        `outcome_concentration`, `detectable_effect` (unless `level` is None) and, with their
        arguments, `clusters` and `propensity`, which tests for a sample ratio mismatch. Without
        `propensity`, the row `sample_ratio` says that this was not tested. The last is `overlap`.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.check()["status"].unique().to_list()
        ['ok']
    """
    if study.get("score", DEFAULTS["score"]) is None:
        return Question(make_study(study, score=None), TrialChecks())
    return Question(make_study(study), Checks())


check.score_is_optional = True


class Check(NamedTuple):
    name: str
    value: Floats
    warns: Flags
    found: Callable[[int], str]
    remedy: str | Callable[[int], str]
    needs_rows: bool = False
    """Sums and squares alone cannot give this check."""

    def remedy_in(self, segment: int) -> str:
        return self.remedy if isinstance(self.remedy, str) else self.remedy(segment)


@dataclass(frozen=True)
class Checks:
    columns = typed("model check detail", str) | typed("value") | typed("status", str)

    def needs(self, uncertain: bool) -> Needs:
        return Needs(uncertain, counts=("hits_t", "hits_c"), slices=False, diagnostic=True)

    def parts(self, trial: Trial) -> Iterator[Table]:
        of_trial: list[Check] = []
        extremes: Check | None = None
        for model in range(len(trial.models)):
            tally = ranked(trial, model)
            of_trial = of_trial or list(_trial_checks(trial, tally))
            checks = [_ties(tally), *of_trial]
            if trial.design.propensity:
                extremes = extremes or _extreme_propensities(trial)
                checks.append(_propensity(extremes, tally.diagnostics))
            if not trial.design.effects:
                checks = [_responders(trial, tally), _rate_trend(trial, tally), *checks]
                checks.append(_overlap(trial, tally))
            yield from (_rows(tally, check) for check in checks)


@dataclass(frozen=True)
class TrialChecks(Checks):
    """The checks that read no score."""

    def parts(self, trial: Trial) -> Iterator[Table]:
        tally = unranked(trial, self.needs(trial.level is not None), "")
        checks = [] if trial.design.effects else [_responders(trial, tally)]
        checks += _trial_checks(trial, tally)
        if trial.design.propensity:
            checks.append(_propensity(_extreme_propensities(trial), tally.diagnostics))
        no_model = {"model": np.full(trial.segments, None)}
        return (_rows(tally, check) | no_model for check in checks)


def _trial_checks(trial: Trial, tally: Tally) -> Iterator[Check]:
    yield _concentration(trial, tally.total)
    if trial.level is not None:
        yield _detectable_effect(trial, tally, trial.level)
    if tally.design.clustered:
        yield _clusters(trial)
    if not (trial.design.effects or trial.study.has("propensity")):
        yield _untested_sample_ratio(tally.total)


def _rows(tally: Tally, check: Check) -> Table:
    usable = tally.has_both_arms
    labels = {"segment": np.arange(tally.segments), "model": tally.name, "check": check.name}
    if check.needs_rows and tally.design.summarised:
        unknown = "Sums and squares do not show this; it needs Totals with each=."
        status = np.full(tally.segments, None)
        return labels | {"status": status, "value": check.value * np.nan, "detail": unknown}
    details = [
        f"{check.found(s)}{'; ' + check.remedy_in(s) if check.warns[s] else ''}."
        if usable[s]
        else "This segment lacks an arm; merge it with another or leave it out."
        for s in range(tally.segments)
    ]
    return labels | {
        "status": np.where(check.warns | ~usable, "warn", "ok").astype(object),
        "value": null_unless(usable, check.value),
        "detail": np.array(details, dtype=object),
    }


def _responders(trial: Trial, tally: Tally) -> Check:
    total = tally.total
    counts = [total["hits_t"], total["hits_c"]]
    if tally.design.binary:
        counts += [total["rows_t"] - total["hits_t"], total["rows_c"] - total["hits_c"]]
    kinds = ("treated responders", "control responders")
    kinds += ("treated non-responders", "control non-responders")  # type: ignore[assignment]
    if trial.study.mirrors_outcome and tally.design.binary:
        counts = counts[2:] + counts[:2]
    fewest, which = np.min(counts, axis=0), np.argmin(counts, axis=0)
    return Check(
        "responders",
        fewest,
        fewest < FEW_RESPONDERS,
        lambda s: f"The rarest group is the {fewest[s]:,.0f} {kinds[which[s]]}",
        "estimates for parts of the ranking will be noisy, so use fewer bins, a larger k, a more "
        "common outcome or more rows",
        needs_rows=True,
    )


def _rate_trend(trial: Trial, tally: Tally) -> Check:
    depth = tally.diagnostics.sound_depth
    from_top = depth is not None and not depth.all()
    if depth is not None:  # test only where the arms overlap, unless the top lacks an arm
        depth = np.where(depth > 0, depth, tally.total["N"])
    p_values = trend_p_value(trial, tally, depth)
    steady, weighted = p_values < TREND_LEVEL, tally.design.propensity
    reasons = tally.diagnostics.evidence("rate_varies", "groups")
    varies = steady | tally.diagnostics.has("rate_varies", "groups")

    def found(s: int) -> str:
        if varies[s] and not steady[s]:
            return f"The treatment rate is uneven, though it shows no trend: {reasons[s]}"
        if not np.isfinite(p_values[s]):
            return "There are too few rows with overlap to test the treatment rate"
        return (
            f"The treatment rate{', weighted by propensity,' if weighted else ''} "
            f"{'varies' if varies[s] else 'does not vary significantly'} with the score "
            f"(p {in_words(p_values[s], 2)})"
        )

    return Check(
        "treated_share_drift",
        p_values,
        varies,
        found,
        "the lack of overlap at the top of the ranking can cause that, so deal with the overlap "
        "first"
        if from_top and tally.segments == 1
        else "check that the propensities are the ones used to assign treatment"
        if weighted
        else "that biases the estimates, so if it was by design, pass strata= or propensity=",
    )


def _overlap(trial: Trial, tally: Tally) -> Check:
    diagnostics = tally.diagnostics
    ranges = diagnostics.one_arm_ranges
    share = sum_by(ranges.segment, ranges.end - ranges.start, tally.segments) / tally.total["N"]
    return Check(
        "overlap",
        share,
        ~diagnostics.whole,
        lambda s: (
            f"One arm is missing from {share[s]:.1%} of the ranking"
            if share[s]
            else "Both arms occur all along the ranking"
        ),
        f"estimates that include those people are null, so {OVERLAP_REMEDY}",
    )


def _ties(tally: Tally) -> Check:
    share = largest_tie(tally)
    return Check(
        "ties",
        share,
        share > LARGE_TIE,
        lambda s: (
            f"The largest tie holds {share[s]:.1%} of the ranking" if share[s] else "No scores tie"
        ),
        "a cut inside it picks people at random, so cut at its edge or use a finer score",
    )


def _concentration(trial: Trial, total: Sums) -> Check:
    """Kish's effective number of rows, applied to each row's part of the variance."""
    size = total["T"] if trial.design.effects else total["T"] + total["C"]
    unit = safe_divide(1.0, size)
    mean = (total["raw_t"] + total["raw_c"]) * unit

    def powers(row: Row) -> dict[str, Any]:
        x = row["w*ipw"] * row.per_segment(unit) * (row["raw"] - row.per_segment(mean))
        return {"second": x * x, "fourth": x * x * (x * x)}

    found = trial.totals(powers)
    squares, effective = found["second"], found["second"] ** 2 / found["fourth"]
    return Check(
        "outcome_concentration",
        effective,
        (effective < FEW_EFFECTIVE_ROWS) & (not trial.design.binary),
        lambda s: (
            f"The outcome's variance rests on about {effective[s]:,.0f} rows"
            if squares[s]
            else "The outcome never varies"
        ),
        "confidence intervals for small groups will be approximate, so winsorize the outcome or "
        "confirm with a binary one",
        needs_rows=True,
    )


def _detectable_effect(trial: Trial, tally: Tally, level: float) -> Check:
    def statistic(other: Tally) -> list[Estimate]:
        """The overall effect, never null for lack of overlap, which has its own check."""
        return [replace(overall_effect(other, np.arange(other.segments)), people=NOBODY)]

    overall = measure(trial, tally, statistic)
    errors = covariance_of(trial, overall)
    critical_value = critical(level, errors.dof) + quantile(POWER, errors.dof)
    # The overall effect reads no score, so folds do not inflate its variance.
    smallest = critical_value * errors.std_error() / np.sqrt(trial.design.inflation)
    return Check(
        "detectable_effect",
        smallest,
        ~(np.abs(overall.value) > smallest),
        lambda s: (
            f"The trial detects an overall effect of {smallest[s]:.3g} with {POWER:.0%} power, "
            f"and the effect seen is {overall.value[s]:.3g}"
            if smallest[s] > 0
            else "The trial is too small or too uniform to estimate a standard error"
        ),
        "differences along the ranking are harder still to detect, so add rows or pass adjust=",
    )


def _clusters(trial: Trial) -> Check:
    clusters, in_arm = trial.clusters
    return Check(
        "clusters",
        clusters,
        in_arm < FEW_CLUSTERS_IN_ARM,
        lambda s: (
            f"There are {clusters[s]:,.0f} clusters, {in_arm[s]:,.0f} in the smaller arm"
            + (", so standard errors come from the jackknife" if clusters[s] < FEW_CLUSTERS else "")
        ),
        "confidence intervals are only approximate, so randomise more clusters",
    )


def _untested_sample_ratio(total: Sums) -> Check:
    rate = total["Nt"] / total["N"]
    return Check(
        "sample_ratio",
        rate,
        np.zeros(len(rate), dtype=bool),
        lambda s: (
            f"The treatment rate is {rate[s]:.1%}, but the planned split is unknown, so a sample "
            "ratio mismatch was not tested; pass that split, as in propensity=0.5, or with arms= "
            "as a dict of each arm's planned share"
        ),
        "",
    )


def _propensity(extremes: Check, diagnostics: Diagnostics) -> Check:
    """Report a sample ratio mismatch if there is one, since it matters more than extreme values."""
    mismatches = diagnostics.evidence("propensity")

    def found(s: int) -> str:
        if s not in mismatches:
            return extremes.found(s)
        return f"There is a sample ratio mismatch with the propensity: {mismatches[s]}"

    def remedy(s: int) -> str:
        return MISMATCH_REMEDY if s in mismatches else extremes.remedy_in(s)

    warns = extremes.warns | diagnostics.has("propensity")
    return extremes._replace(warns=warns, found=found, remedy=remedy)


def _extreme_propensities(trial: Trial) -> Check:
    def distance(row: Row) -> Any:
        own = 1.0 / row["ipw"]
        return row.when(own < 0.5, own, 1.0 - own)

    found = trial.totals(
        lambda row: {"extreme": distance(row) < EXTREME_PROPENSITY * (1 - 1e-9)},
        lambda row: {"distance": distance(row)},
    )
    extreme, closest = found["extreme"], found["low_distance"]
    return Check(
        "propensity",
        closest,
        extreme > 0,
        lambda s: (
            f"The propensity comes within {closest[s]:.2g} of 0 or 1, and {extreme[s]:,.0f} rows "
            f"are within {EXTREME_PROPENSITY}"
        ),
        "they can dominate every estimate, so leave out people who could hardly be in one arm",
    )
