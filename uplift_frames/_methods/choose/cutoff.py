"""`cutoff`: the most profitable depth, corrected for the winner's curse."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from uplift_frames._core.arrays import Table, null_unless
from uplift_frames._core.draws import normal_draws
from uplift_frames._core.tally import Tally
from uplift_frames._inference.covariance import dof
from uplift_frames._methods.choose.candidates import Depths, Search
from uplift_frames._methods.choose.contest import NOBODY, Contest, Pick
from uplift_frames._methods.choose.joint_draws import knot_gram, paired_draws
from uplift_frames._methods.choose.optimism import Confidence, described, with_limits, with_verdicts
from uplift_frames._methods.money import Prices, people
from uplift_frames._methods.profit import AT_DEPTH, study_and_prices
from uplift_frames._run.method import method
from uplift_frames._run.metric import (
    ESTIMATE,
    INTERVAL,
    MODEL,
    STD_ERROR,
    PerModel,
    Question,
    typed,
)
from uplift_frames._study import arguments as valid
from uplift_frames._study.keywords import Name, StudyArguments
from uplift_frames._study.study import refuse_kept_bias
from uplift_frames._trial.trial import Needs, Trial

NEEDS_LEVEL = (
    "A rule records a confidence interval, so choose needs a level such as 0.95, not None."
)


@method
def cutoff(
    *,
    value: float | Name,
    cost: float | Name = 0,
    incurred: Name | None = None,
    budget: float | None = None,
    population: float | None = None,
    points: int = 100,
    **study: Unpack[StudyArguments],
) -> Question:
    """The most profitable cutoff in the ranking, with its profit corrected for the winner's curse.

    The candidates are the grid of depths, and the depth at which the budget runs out, each moved
    to the edge of a tie. With `incurred`, they are the grid depths whose `total_cost` fits the
    budget. The best is returned only if its corrected profit is above that of the baseline, which
    needs no model: everybody if that earns a profit and fits the budget, and otherwise nobody.
    Each model gets a row of its own; to pick among models, or for a rule to deploy, use `choose`.

    Args:
        value: The worth of one unit of outcome: a number, or a column.
        cost: The cost of treating a person, known beforehand in both arms: a number, or a column.
        incurred: A column of money spent because of what happened, such as a coupon redeemed,
            as recorded in both arms.
        budget: The most to spend, on the campaign's scale. With `by`, it is divided among the
            segments in proportion to their size.
        population: The size of the campaign, as in `profit`.
        points: The number of even shares to consider.

    Returns:
        `model, share, n, threshold, share_low, share_high, incremental, total_cost, naive,
        treat_all, baseline, gain, gain_low, gain_high, std_error, pays, estimate, conf_low,
        conf_high`. `score >= threshold` selects exactly the rows counted. `naive` is the
        uncorrected profit, and `treat_all` the profit from treating everyone. `pays` is `conf_low >
        0`. That bound allows for all the depths and models tried, and is null where responders are
        too few for a test. The depths that are not significantly worse than the best lie between
        `share_low` and `share_high`. `gain` is the profit beyond that of the `baseline`: "nobody",
        "everybody" or, where everybody is profitable but over budget, a "random" pick of the same
        cost. It is 0 where the baseline itself is returned.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> best = df.uplift.cutoff(value=40, cost=1.5)
        >>> best["pays"].item(), best["estimate"].item() < best["naive"].item()
        (True, True)
    """
    refuse_kept_bias("cutoff", study)
    checked, prices = study_and_prices("cutoff", study, value, cost, incurred)
    return Question(checked, Cutoff(search_of("cutoff", prices, budget, population, points)))


def search_of(
    caller: str, prices: Prices, budget: object, population: object, points: object
) -> Search:
    points = valid.count("points", points, valid.MOST_JOINT_POINTS, f" in {caller}")
    budget = None if budget is None else valid.amount("budget", budget)
    return Search(prices, people(population), points, budget)


_OF_CHOICE = typed("naive") | INTERVAL
_AS_GOOD = typed("share_low share_high", uncertain=True)
_GAIN = typed("gain") | typed("gain_low gain_high", uncertain=True)
OF_PICK = (*AT_DEPTH, *_OF_CHOICE, *_AS_GOOD, *_GAIN, "band_low", "share_low_if_paying")
"""The numbers that describe a pick. For nobody they are 0, unless `described` gives them."""


@dataclass(frozen=True)
class Cutoff(PerModel):
    search: Search

    columns = (
        MODEL
        | typed("share n threshold")
        | _AS_GOOD
        | typed("incremental total_cost naive treat_all")
        | typed("baseline", str)
        | _GAIN
        | STD_ERROR
        | typed("pays", bool, uncertain=True)
        | ESTIMATE
    )

    def needs(self, uncertain: bool) -> Needs:
        return self.search.needs

    def table(self, trial: Trial, tally: Tally) -> Table:
        models = [Depths(trial, self.search, tally)]
        rows = [
            segment_row(
                trial, each, each.with_models, len(trial.models) * max(len(trial.study.family), 1)
            )
            for each in contests(trial, models)
        ]
        return best_depths(trial, self.search, models, rows)


def _by_name(models: Sequence[Depths]) -> list[int]:
    """The order of the draws and of ties, which must not depend on how the models were listed."""
    return sorted(range(len(models)), key=lambda number: models[number].name)


def contests(trial: Trial, models: Sequence[Depths]) -> Iterator[Contest]:
    gram = knot_gram(trial, [each.knots for each in models]) if models[1:] else np.empty(0)
    order = _by_name(models)
    for segment, found in enumerate(zip(*(each.curves() for each in models), strict=True)):
        curves = {m: curve for m in order if (curve := found[m])}
        covariances = [curve.covariance for curve in curves.values()]
        if len(curves) > 1:
            knots, rows = [], []
            for m, curve in curves.items():
                places = models[m].knots.place[segment]
                _, on_curve, nth = np.intersect1d(curve.table["place"], places, return_indices=True)
                knots.append(on_curve)
                rows.append(m * len(places) + nth)
            kept = np.concatenate(rows)
            noise = paired_draws(covariances, knots, gram[segment][np.ix_(kept, kept)])
        elif curves:
            noise = normal_draws(covariances[0], zeros=1)
        else:
            continue
        yield Contest(list(curves.values()), noise, segment, list(curves))


def segment_row(trial: Trial, contest: Contest, pick: Pick, rivalries: int = 1) -> dict[str, Any]:
    """One segment's row. Its bounds allow for `rivalries` contests on the same rows."""
    confidence = Confidence(trial.level, dof(trial)[contest.segment], rivalries)
    keys = {"segment": contest.segment, "winner": contest.models[contest.best]}
    return keys | described(contest, pick, confidence)


def best_depths(
    trial: Trial, search: Search, models: Sequence[Depths], rows: Iterable[dict[str, Any]]
) -> Table:
    """`cutoff`'s columns for every segment, from the `segment_row` of those that had a contest.

    Beside them are the `winner`, the number of the model with the highest profit; its chosen
    candidate's `place`, or -1 for nobody; `uses_model`; and the segment's `budget`.
    """
    segment, order = np.arange(trial.segments), np.array(_by_name(models))
    sound = ~np.array([each.diagnostics.nulled | each.diagnostics.unpriced for each in models])
    nobody = null_unless(models[0].has_both_arms, np.zeros(trial.segments))
    table: Table = {name: nobody.copy() for name in OF_PICK}
    table["threshold"][:] = np.nan
    table |= {"winner": order[sound[order].argmax(axis=0)], "place": np.full(trial.segments, -1)}
    table["baseline"] = np.full(trial.segments, NOBODY, dtype=object)
    table["uses_model"], judged = np.zeros((2, trial.segments), dtype=bool)
    for row in rows:
        judged[row["segment"]] = True
        for name in row.keys() & table.keys():
            table[name][row["segment"]] = row[name]
    if trial.level is not None:
        _set_limits(trial, table, models)

    lost = np.any([each.lost for each in models], axis=0) & ~judged
    trial.warnings.refuse(
        lost,
        lambda _: (
            "leaving out a single cluster leaves one arm, so there is no standard error; more "
            "clusters are needed"
        ),
    )
    for each in models:  # a ranking whose top lacks overlap has no depth to judge
        if each.diagnostics.sound_depth is not None:
            lost |= (each.diagnostics.sound_depth == 0) & ~judged
    lost |= ~sound.any(axis=0)
    table |= {name: null_unless(~lost, table[name]) for name in OF_PICK}
    table["baseline"][np.isnan(table["share"])] = None

    table["budget"] = models[0].budgets
    table["total_cost"] = np.minimum(table["total_cost"], table["budget"])  # rounding only
    treat_all = np.array([each.treat_all for each in models])[table["winner"], segment]
    return with_verdicts(table) | {"segment": segment, "treat_all": treat_all}


def _set_limits(trial: Trial, table: Table, models: Sequence[Depths]) -> None:
    for number, model in enumerate(models):
        if (won := (table["winner"] == number) & (table["place"] >= 0)).any():
            chosen = {name: values[won] for name, values in table.items()}
            own = model.measure_at(chosen["place"])
            for name, values in with_limits(trial, chosen, own, model.people[won]).items():
                table[name][won] = values
