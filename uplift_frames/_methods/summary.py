"""`summary`: each model against random targeting and against the best."""

from dataclasses import dataclass
from typing import Unpack

import numpy as np

from uplift_frames._checks.models import ranked
from uplift_frames._core.arrays import Flags, Floats, Index, Table, null_unless
from uplift_frames._core.draws import normal_draws, simultaneous_critical
from uplift_frames._core.intervals import holm, p_value
from uplift_frames._core.means import rounding_noise
from uplift_frames._inference.covariance import Covariance, Pairing
from uplift_frames._inference.intervals import paired_interval
from uplift_frames._methods.at_k import Top
from uplift_frames._methods.calibration import measure_calibration
from uplift_frames._methods.compare import differences, pairs_of
from uplift_frames._methods.qini import Area
from uplift_frames._run.method import method
from uplift_frames._run.metric import MODEL, Question, typed
from uplift_frames._study import arguments as valid
from uplift_frames._study.keywords import StudyArguments
from uplift_frames._study.study import make_study
from uplift_frames._trial.trial import Needs, Trial

AGAINST_RANDOM = {
    "better": "better than random",
    "worse": "worse than random",
    "same": "not significantly different from random",
    "no_overlap": "no verdict: a stretch of the ranking lacks an arm",
    "biased": "no verdict: the arms are not comparable",
    "unknown": "",
}
AGAINST_BEST = {
    "highest": "has the highest Qini",
    "tied": "ties for the highest Qini",
    "close": "not significantly behind the best",
    "behind": "behind the best",
    "unknown": "",
}
"""The two halves of a verdict, by the codes that the report reads."""

_FROM_TOP = {
    "share": "share",
    "estimate": "at_k",
    "conf_low": "at_k_low",
    "conf_high": "at_k_high",
    "overall": "overall",
}


@method
def summary(k: float = 0.2, **study: Unpack[StudyArguments]) -> Question:
    """Model comparison table: each model's Qini coefficient, uplift@k and verdict, best first.

    Args:
        k: The share at which uplift@k is reported.

    Returns:
        `model, share, at_k, overall, at_k_low, at_k_high, slope, behind_best, p_behind_best,
        p_value, qini_low, qini_high, qini, verdict`. `behind_best` is the best Qini less this one.
        Its p-value is adjusted over all pairs, since the best was picked from the same data.
        `slope` is from `calibration`, and null for a constant or infinite score. The verdict
        against random allows for the number of models, so it can disagree with `p_value` and
        `qini_low`, which are each model's own. `choose` corrects for the winner's curse.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.summary(score=["weak_score", "score"])["verdict"].to_list()
        ['better than random; has the highest Qini', 'better than random; behind the best']
    """
    checked, top = make_study(study), Top(np.array(valid.shares(valid.number("k", k))))
    return Question(checked, Summary(top, len(checked.models)))


@dataclass(frozen=True)
class Summary:
    top: Top
    models: int

    columns = (
        MODEL
        | typed("share at_k overall")
        | typed("at_k_low at_k_high", uncertain=True)
        | typed("slope behind_best")
        | typed("p_behind_best p_value qini_low qini_high", uncertain=True)
        | typed("qini")
        | typed("verdict", str, uncertain=True)
    )

    def needs(self, uncertain: bool) -> Needs:
        return Needs(uncertain, paired=self.models > 1, cuts=self.top.cuts)

    def parts(self, trial: Trial) -> list[Table]:
        pairing, level = Pairing(trial, alone=self.models == 1), trial.level
        own = [self._one_model(trial, model, pairing) for model in range(self.models)]
        # Every array below is [model, segment].
        columns = {name: np.array([each[name] for each in own]) for name in own[0]}
        qini = columns["qini"] = np.array(pairing.values)
        order, behind = np.argsort(-qini, axis=0, kind="stable"), np.fmax.reduce(qini) - qini
        columns["behind_best"] = np.where(behind <= columns["noise"], 0.0, behind)
        if level is not None:
            errors, arms = pairing.covariance(), max(len(trial.study.family), 1)
            bounds = [paired_interval(trial, own, errors, model) for model, own in enumerate(qini)]
            columns |= {
                "qini_low": np.array([each["conf_low"] for each in bounds]),
                "qini_high": np.array([each["conf_high"] for each in bounds]),
                "p_value": np.array([each["p_value"] for each in bounds]),
                "p_behind_best": (_p_behind(trial, columns, errors, order[0]) * arms).clip(max=1),
            }
            columns["unlike_random"] = _unlike_random(columns, errors, trial.verdict_level)
            columns |= _verdicts(columns, 1 - level)
        in_order = {
            name: np.take_along_axis(v, order, axis=0).T.ravel() for name, v in columns.items()
        }
        return [in_order | {"segment": np.repeat(np.arange(trial.segments), self.models)}]

    def _one_model(self, trial: Trial, model: int, pairing: Pairing) -> Table:
        tally = ranked(trial, model)
        pairing.add(Area("qini").measure(trial, tally))
        top = self.top.table(trial, tally)
        return {new: top[old] for old, new in _FROM_TOP.items() if old in top} | {
            "model": np.full(tally.segments, tally.name, dtype=object),
            "slope": measure_calibration(trial, model, uncertain=False)[0].value,
            "biased": tally.diagnostics.biased,
            "whole": tally.diagnostics.whole,
            "noise": rounding_noise(tally.total),
        }


def _p_behind(trial: Trial, columns: Table, errors: Covariance, best: Index) -> Floats:
    """Holm-adjust over all pairs, since the best model was picked from the same data."""
    qini, segment = columns["qini"], np.arange(len(best))
    adjusted, pairs = np.ones((len(qini), len(qini), len(best))), pairs_of(len(qini))
    if pairs:
        a, b = np.array(pairs).T
        found = differences(trial, qini, columns["noise"][0], pairs, errors)
        adjusted[a, b] = adjusted[b, a] = holm(found["p_value"]).T
    return null_unless(np.isfinite(qini), adjusted[:, best, segment])


def _unlike_random(columns: Table, errors: Covariance, level: float) -> Flags:
    """Which models' Qini lies outside a simultaneous band about 0.

    The band allows for correlation, so a duplicate model changes nothing.
    """
    qini, p_values, alpha = columns["qini"], columns["p_value"], 1 - level
    clear: Flags = p_values < alpha / len(qini)  # Bonferroni's band is the widest there can be
    in_doubt = (p_values < alpha) & ~clear
    for segment in np.flatnonzero(in_doubt.any(axis=0)):
        known = np.flatnonzero(np.isfinite(p_values[:, segment]))
        covariance = errors.matrix[:, :, segment][np.ix_(known, known)]
        error = np.sqrt(np.diag(covariance).clip(min=0))
        band = simultaneous_critical(normal_draws(covariance), error, level, errors.dof[segment])
        # As a p-value, the band's limit also holds for errors that allow for small samples.
        limit = p_value(np.array([band]), np.ones(1), errors.dof[[segment]])
        clear[known, segment] |= p_values[known, segment] < limit
    return clear


def _verdicts(columns: Table, alpha: float) -> Table:
    """Each model's standing against random targeting and against the best, and both in words."""
    qini, biased, highest = columns["qini"], columns["biased"], columns["behind_best"] == 0
    cases = {
        "no_overlap": ~columns["whole"],
        "biased": biased,
        "unknown": np.isnan(columns["p_value"]),
        "same": ~columns["unlike_random"],
        "better": qini > 0,
    }
    against_random = np.select([*cases.values()], [*cases], "worse")
    judged = np.isin(against_random, ["better", "worse", "same"])
    cases = {
        "unknown": ~judged | (len(qini) == 1),
        "tied": highest & (highest.sum(axis=0) > 1),
        "highest": highest,
        "behind": columns["p_behind_best"] < alpha,
    }
    against_best = np.select([*cases.values()], [*cases], "close")
    words = [
        "; ".join(filter(None, [AGAINST_RANDOM[random], AGAINST_BEST[rank]])) or None
        for random, rank in zip(against_random.flat, against_best.flat, strict=True)
    ]
    return {
        "against_random": against_random.astype(object),
        "against_best": against_best.astype(object),
        "verdict": np.array(words, dtype=object).reshape(qini.shape),
    }
