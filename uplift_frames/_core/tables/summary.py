"""One row per model: is it better than random targeting, and is it behind the best?"""

import numpy as np

from uplift_frames._core.arrays import Floats, Table, null_unless
from uplift_frames._core.evidence import Evidence
from uplift_frames._core.gains import without_noise
from uplift_frames._core.guards import warn_of_drift, warn_of_lost_errors
from uplift_frames._core.intervals import critical, holm, p_value
from uplift_frames._core.tables.areas import Area
from uplift_frames._core.tables.calibration import measure_calibration
from uplift_frames._core.tables.comparison import differences, pairs_of
from uplift_frames._core.tables.top import Top
from uplift_frames._core.uncertainty import Measurement, Spread, spread

_FROM_TOP = {
    "share": "share",
    "estimate": "at_k",
    "conf_low": "at_k_low",
    "conf_high": "at_k_high",
    "overall": "overall",
}


def summary_table(evidence: Evidence, top: Top, level: float | None) -> Table:
    tallies, segments = evidence.tallies, evidence.tallies[0].segments
    names = np.array([tally.name for tally in tallies], dtype=object)
    drifts = np.array([warn_of_drift(evidence, tally) for tally in tallies])
    measured = [Area("qini").measure(evidence, tally) for tally in tallies]
    tops = [top.table(evidence, tally, level) for tally in tallies]
    slopes = [measure_calibration(evidence, m, uncertain=False)[0] for m in range(len(tallies))]

    # Every array below is [model, segment].
    qini = np.array([each.value for each in measured])
    order = np.argsort(-qini, axis=0, kind="stable")
    best = order[0]
    columns = {
        "model": np.broadcast_to(names[:, None], qini.shape),
        "qini": qini,
        "behind_best": without_noise(qini.max(axis=0) - qini, tallies[0].total),
        "slope": np.array([slope.value for slope in slopes]),
    }
    columns |= {
        new: np.array([t[old] for t in tops]) for old, new in _FROM_TOP.items() if old in tops[0]
    }
    if level is not None:
        errors = spread(evidence, *measured)
        error = np.array([errors.std_error(model) for model in range(len(tallies))])
        warn_of_lost_errors(evidence, np.arange(segments), qini[0], error[0])
        margin = critical(level, errors.freedom) * error
        p_values, p_behind = p_value(qini, error, errors.freedom), _p_behind(measured, errors, best)

        def verdict(model: int, s: int) -> str | None:
            if np.isnan(p_values[model, s]):
                return None
            if drifts[model, s]:
                return "no verdict: the treated share drifts along the ranking; pass propensity="
            direction = "better" if qini[model, s] > 0 else "worse"
            clear = p_values[model, s] < 1 - level
            words = f"{direction} than random" if clear else "cannot be told from random"
            if len(tallies) == 1 or drifts[best[s], s]:
                return words
            if model == best[s]:
                return f"{words}; has the highest Qini"
            behind = p_behind[model, s] < 1 - level
            return f"{words}; {'behind' if behind else 'cannot be told from'} the best"

        verdicts = [[verdict(model, s) for s in range(segments)] for model in range(len(tallies))]
        columns |= {
            "qini_low": qini - margin,
            "qini_high": qini + margin,
            "p_value": p_values,
            "p_behind_best": p_behind,
            "verdict": np.array(verdicts, dtype=object),
        }
    ranked = {name: np.take_along_axis(v, order, axis=0).T.ravel() for name, v in columns.items()}
    return ranked | {"segment": np.repeat(np.arange(segments), len(tallies))}


def _p_behind(measured: list[Measurement], errors: Spread, best: np.ndarray) -> Floats:
    """Adjusted over all pairs, since the best was picked from these same data."""
    models, segment = len(measured), np.arange(len(best))
    adjusted, pairs = np.ones((models, models, len(best))), pairs_of(models)
    if pairs:
        a, b = np.array(pairs).T
        adjusted[a, b] = adjusted[b, a] = holm(differences(measured, pairs, errors)["p_value"]).T
    return null_unless(np.isfinite(measured[0].value), adjusted[:, best, segment])
