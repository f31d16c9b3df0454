"""The confidence intervals of a profit and a gain that were picked as the best of many.

An interval is centred on the corrected estimate. Its lower bound is then widened to that of a
simultaneous band over all the candidates, so that a bound above 0 is a valid test.
"""

from typing import Any, NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table
from uplift_frames._core.draws import normal_draws, simultaneous_critical
from uplift_frames._core.intervals import critical
from uplift_frames._inference.covariance import Covariance, dof
from uplift_frames._inference.intervals import Intervals
from uplift_frames._inference.measure import Measurement
from uplift_frames._methods.choose.contest import NOBODY, Contest, Pick
from uplift_frames._trial.trial import Trial


class Confidence(NamedTuple):
    level: float | None
    dof: float
    contests: int = 1
    """How many contests on the same rows a band must hold for, by Bonferroni's correction."""

    @property
    def pointwise(self) -> float:
        assert self.level is not None
        return float(critical(self.level, np.array([self.dof]))[0])

    def band(self, noise: Floats, errors: Floats) -> float:
        """The critical value that covers every column at once, but for those with no error."""
        from scipy.special import ndtr

        assert self.level is not None
        tails = 2 * ndtr(-simultaneous_critical(noise, errors, self.level, np.inf))
        return self._replace(level=float(1 - tails / self.contests)).pointwise


def described(contest: Contest, pick: Pick, confidence: Confidence) -> dict[str, Any]:
    """The pick's columns. `with_limits` and `with_verdicts` complete them.

    The candidates' tables need two factors of 1 or more on an error in a band, which are null
    where responders are too few for one: `widening` for a profit, and `gain_widening` for a gain
    over a baseline that treats everyone.
    """
    row: dict[str, Any] = {"baseline": pick.baseline, "gain": pick.gain}
    row["naive"] = contest.profit[pick.column or contest.peak]
    row["uses_model"] = pick.reference is not None
    if pick.column:
        table, place = contest.curves[contest.best].table, contest.place(pick.column) - 1
        row |= {name: values[place] for name, values in table.items()}
        row["estimate"] = pick.estimate
    if confidence.level is None:
        return row
    row |= _as_good_as_peak(contest, pick, confidence)
    if pick.column:
        error = np.sqrt(contest.variance[pick.column])
        band = _band_of_profits(contest, pick, confidence) * row["widening"]
        row |= {"std_error": error, "band_low": row["naive"] - band * error}
    return row | (_gain_bounds(contest, pick, confidence) if row["uses_model"] else {})


def _band_of_profits(contest: Contest, pick: Pick, confidence: Confidence) -> float:
    """The critical value for the pick's profit. A baseline competed only with other baselines."""
    tested = np.isfinite(contest.column("widening")) & np.isfinite(contest.affordable)
    errors = np.sqrt(contest.variance) * tested
    if pick.reference is not None:
        return confidence.band(contest.noise, errors)
    if len(columns := contest.fitting) == 2:
        return confidence.pointwise
    return confidence._replace(contests=1).band(contest.noise[:, columns], errors[columns])


def _gain_bounds(contest: Contest, pick: Pick, confidence: Confidence) -> dict[str, float]:
    """The baseline was picked on these rows too, so the lower bound must hold against each one.

    `with_verdicts` adds nobody, against whom the bounds are the profit's.
    """
    bounds = {"gain_low": np.inf, "gain_high": np.nan}
    for other in list(contest.baselines)[1:]:
        low, error = _against(contest, pick.column, other, confidence)
        if other == pick.reference:
            margin = confidence.pointwise * error
            bounds["gain_high"] = pick.gain + margin
            low = np.minimum(low, pick.gain - margin)
        elif np.isnan(low):
            continue
        bounds["gain_low"] = np.minimum(bounds["gain_low"], low)
    return bounds


def _against(
    contest: Contest, column: int, baseline: int, confidence: Confidence
) -> tuple[float, float]:
    """The simultaneous lower bound of a candidate's gain over one baseline, and its error."""
    fractions = contest.fractions(baseline)
    widening = contest.column("gain_widening" if baseline in contest.fitting else "widening")
    noise = contest.noise - contest.noise[:, baseline, None] * fractions
    errors = np.sqrt(np.einsum("ij,ij->j", noise, noise) / len(noise))
    band = confidence.band(noise, errors * (contest.needs_model & np.isfinite(widening)))

    pair = [contest.place(column), contest.place(baseline)]
    contrast = np.array([1.0, -fractions[column]])
    variance = contrast @ contest.own_covariance[np.ix_(pair, pair)] @ contrast
    error = np.sqrt(max(variance, 0.0)) * widening[column]
    return contrast @ contest.profit[[column, baseline]] - band * error, error


def _as_good_as_peak(contest: Contest, pick: Pick, confidence: Confidence) -> dict[str, Any]:
    """The best curve's shares that are not significantly below its peak, by a simultaneous band."""
    assert confidence.level is not None
    own, covariance, peak = contest.own, contest.own_covariance, contest.place(contest.peak)
    # The range is about one curve, so it takes the draws that the curve would have alone.
    noise = normal_draws(covariance[1:, 1:], zeros=1) if contest.curves[1:] else contest.noise
    profit, variance = contest.affordable[own], contest.variance[own]
    error = np.sqrt((variance + variance[peak] - 2 * covariance[peak]).clip(min=0))
    error *= np.isfinite(profit)
    band = simultaneous_critical(noise, error, confidence.level, confidence.dof, less=peak)
    as_good: Flags = profit[peak] - profit <= band * error
    as_good[contest.place(pick.column)] = True
    share = contest.column("share")[own]
    treating = share[1:][as_good[1:]]
    return {
        "share_low": share[as_good].min(),
        "share_high": share[as_good].max(),
        "share_low_if_paying": treating.min(initial=1.0),
    }


def with_limits(trial: Trial, choice: Table, own: Measurement, scale: Floats | float) -> Table:
    """The bounds of corrected profits.

    A corrected profit keeps the distances to the limits of the chosen slice's `own` profit, which
    `scale` takes to the campaign's size. So it has a score interval if that slice has.
    """
    variance = (choice["std_error"] / scale)[None, None] ** 2
    bounds = Intervals(trial, own, covariance=Covariance(variance, dof(trial)[own.segment])).of()
    down, up = ((bounds[end] - own.value) * scale for end in ("conf_low", "conf_high"))
    return {
        "conf_low": np.minimum(choice["estimate"] + down, choice["band_low"]),
        "conf_high": choice["estimate"] + up,
    }


def with_verdicts(table: Table) -> Table:
    """Add `pays`, and the bounds of the gain and the share that follow from the profit's."""
    pays, over_nobody = table["conf_low"] > 0, table["baseline"] == NOBODY
    gain_low = np.minimum(table["gain_low"], table["conf_low"])
    return table | {
        "pays": pays,
        "share_low": np.where(pays, table["share_low_if_paying"], table["share_low"]),
        "gain_low": np.where(table["uses_model"], gain_low, table["gain"]),
        "gain_high": np.where(over_nobody, table["conf_high"], table["gain_high"]),
    }
