"""The best model and depth in each segment, as a rule, and the campaign's total profit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uplift_frames._checks.models import ranked
from uplift_frames._core.arrays import Table
from uplift_frames._errors import UpliftError
from uplift_frames._methods.choose.candidates import Depths, Search
from uplift_frames._methods.choose.contest import EVERYBODY, NOBODY, RANDOM
from uplift_frames._methods.choose.cutoff import Cutoff, best_depths, contests, segment_row
from uplift_frames._methods.choose.rankings import with_returns_on_cost
from uplift_frames._methods.choose.selections import selections
from uplift_frames._methods.choose.total import CAMPAIGN, Total
from uplift_frames._methods.policy.own_rows import trial_totals
from uplift_frames._rules.forms import MOST_SEGMENTS
from uplift_frames._trial.trial import Needs, Trial

MOST_MODELS = 200
_MOST_CURVES = 20_000
"""The limit on models times segments. Each curve takes milliseconds, and its knots memory."""
_SUMMED = ("n", "incremental", "total_cost")


@dataclass(frozen=True)
class Choice:
    """The metric behind `choose`. It yields one table, with a row for each segment.

    Beside `cutoff`'s columns, the table has those of `selections`; `by_profit`, which is true where
    the winner ranks by return on cost; and the totals over all segments, in columns that begin with
    `campaign_` and are the same in every row.
    """

    search: Search
    by_profit: bool = False
    """Each model also competes with its return on cost."""

    columns = Cutoff.columns

    def needs(self, uncertain: bool) -> Needs:
        return self.search.needs

    def rankings(self, trial: Trial) -> Trial:
        """The trial with every ranking that competes. `winner` is an index into its models."""
        return with_returns_on_cost(trial, self.search.prices) if self.by_profit else trial

    def parts(self, trial: Trial) -> list[Table]:
        scores, trial = trial.study.role("score"), self.rankings(trial)
        _refuse_too_many(trial)
        search, rivals = self.search, len(trial.models) - 1
        models = [Depths(trial, search, ranked(trial, m), rivals) for m in range(rivals + 1)]
        if trial.segments == 1:
            rows = [segment_row(trial, each, each.with_models) for each in contests(trial, models)]
            table = best_depths(trial, search, models, rows)
            campaign = {name: table[name][0] for name in CAMPAIGN}
        else:
            table, campaign = _over_segments(trial, search, models)
        table["by_profit"], winner = table["winner"] >= len(scores), table["winner"] % len(scores)
        table["model"] = np.array(trial.models, dtype=object)[winner]
        read = [scores[each] for each in np.unique(winner[table["uses_model"]])]
        keys = {str(each.label): each.key for each in read if not each.computed}
        campaign |= _sums(table, models[0].people.sum())
        campaign |= {"pays": campaign["conf_low"] > 0, "trial_totals": trial_totals(trial, keys)}
        table |= {f"campaign_{n}": np.full(trial.segments, v) for n, v in campaign.items()}
        return [table | selections(trial, models, table)]


def _over_segments(
    trial: Trial, search: Search, models: Sequence[Depths]
) -> tuple[Table, dict[str, Any]]:
    """The campaign as a whole is judged as each segment is: models, else baselines, else nobody."""
    total, with_models, without = Total(trial, search, models), [], []
    for contest in contests(trial, models):
        total.add(contest)
        pick, simple = contest.with_models, contest.without_models
        with_models.append(row := segment_row(trial, contest, pick))
        without.append(row if pick == simple else segment_row(trial, contest, simple))
    table = best_depths(trial, search, models, with_models if total.uses_models else without)
    if not total.treats:
        _treat_nobody(table)
    return table, total.columns(any(each in (EVERYBODY, RANDOM) for each in table["baseline"]))


def _refuse_too_many(trial: Trial) -> None:
    if trial.segments > MOST_SEGMENTS:
        raise UpliftError(
            f"by= gives {trial.segments:,} segments, and a rule has {MOST_SEGMENTS:,} at most. "
            "Merge the small ones, or give the model that column and leave out by=."
        )
    if trial.segments * len(trial.models) > _MOST_CURVES:
        raise UpliftError(
            f"{len(trial.models)} models in each of {trial.segments:,} segments are "
            f"{trial.segments * len(trial.models):,} rankings, and choose takes {_MOST_CURVES:,} "
            "at most. Pass fewer models, or merge segments."
        )


def _treat_nobody(table: Table) -> None:
    treats = table["place"] >= 0
    for name in ("share", *_SUMMED, *CAMPAIGN, "std_error", "share_low"):
        table[name][treats] = 0.0
    table["place"][treats], table["pays"][treats], table["baseline"][treats] = -1, False, NOBODY


def _sums(table: Table, people: float) -> dict[str, Any]:
    """`naive` is what the rule seems to earn; for nobody, what the best rule seemed to."""
    treats = table["place"] >= 0
    sums = {name: table[name][treats].sum() for name in _SUMMED}
    naive = np.nansum(table["naive"][treats] if treats.any() else table["naive"])
    return sums | {"people": people, "share": sums["n"] / people, "naive": naive}
