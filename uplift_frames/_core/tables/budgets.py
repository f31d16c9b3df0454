"""The table of `allocate`: what each budget buys among several arms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from uplift_frames._core.arrays import Floats, Table
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands.allocation import Path, People
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import Column, Columns, typed
from uplift_frames._core.tables.columns import INTERVAL
from uplift_frames._core.variance.covariance import Units, units_of
from uplift_frames._core.variance.freedom import freedom
from uplift_frames._core.variance.intervals import critical, wald
from uplift_frames._core.variance.jackknife import jackknifed


@dataclass(frozen=True)
class Budgets:
    arms: Sequence[object]
    """The labels as typed, in the order of the scores."""
    prices: Mapping[str, float | str]
    """By arm: an amount, or the factor that holds each row's."""
    budgets: Floats | None
    points: int
    population: float | None

    @property
    def _shares(self) -> list[str]:
        return [f"share_{arm}" for arm in self.arms]

    @property
    def columns(self) -> Columns:
        shares = dict.fromkeys(self._shares, Column(float, uncertain=False))
        return typed("budget total_cost threshold") | INTERVAL | typed("random") | shares

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def parts(self, data: TrialData) -> Iterator[Table]:
        labels = ["control", *map(repr, self.arms)]
        counts = data.totals(
            lambda row: {"N": row["w"]} | {f"arm{i}": row["arm"] == i for i in range(len(labels))}
        )
        absent = np.array([counts[f"arm{i}"] == 0 for i in range(len(labels))])
        usable = absent.sum(axis=0) == 0
        data.findings.refuse(
            ~usable,
            lambda s: (
                f"column {data.name('treatment')} has no rows left in arm "
                f"{labels[absent[:, s].argmax()]}; every arm needs some"
            ),
        )
        for arm, name in enumerate(data.models, start=1):
            usable &= data.against_control(arm).flaws(name).whole
        scale = 1.0 if self.population is None else self.population / counts["N"].sum()
        units = None if data.level is None else units_of(data, counts["rows"], usable)
        for segment, rows in enumerate(data.rows_by_segment()):
            if usable[segment]:
                table = self._table(data, self._people(data, rows, scale), units, segment)
            else:
                null = np.full(
                    self.points + 1 if self.budgets is None else len(self.budgets), np.nan
                )
                table = dict.fromkeys(self.columns, null)
                table["budget"] = null if self.budgets is None else self.budgets
            yield table | {"segment": np.full(len(table["budget"]), segment)}

    def _people(self, data: TrialData, rows: Mapping[str, Floats], scale: float) -> People:
        ones, prices = np.ones(len(rows["y"])), [self.prices[arm] for arm in data.arms[1:]]
        return People(
            arm=rows["arm"].astype(np.int32),
            outcome=rows["y"],
            weight=rows.get("w", ones) * rows.get("copies", 1.0) * scale,
            copies=rows.get("copies", ones),
            clustered="cluster" in rows,
            inverse_propensity=rows.get("ipw"),
            unit=rows.get("cluster", np.arange(len(ones))).astype(np.int64),
            scores=np.array([rows[f"score{i}"] for i in range(len(prices))]),
            costs=np.array([rows[p] if isinstance(p, str) else p * ones for p in prices]),
        )

    def _table(self, data: TrialData, people: People, units: Units | None, segment: int) -> Table:
        path, budgets = Path(people, people.scores, data.accumulate), self.budgets
        if budgets is None:
            budgets = np.linspace(0, path.total_cost, self.points + 1)
        table: Table = dict.fromkeys(self.columns, np.zeros(len(budgets))) | {
            "budget": budgets,
            "total_cost": np.minimum(budgets, path.total_cost),
            "estimate": path.at("gain", budgets),
        }
        if path.total_cost:
            table["threshold"] = path.thresholds(budgets)
            table |= zip(self._shares, path.shares(budgets), strict=True)
        if path.total_cost and units and data.level:
            count, variance = units.size[segment], np.full(len(budgets), np.nan)
            if units.closed[segment]:
                variance = path.squared_influence(budgets) * count / (count - 1)
            elif units.few[segment]:
                variance = jackknifed(path.jackknife_changes(budgets), count)[0, 0]
            multiplier = critical(data.level, freedom(data)[[segment]])
            table |= wald(table["estimate"], np.sqrt(variance.clip(min=0)), multiplier)
        del path
        means, _ = people.evaluation()
        overall = np.broadcast_to((means[1:] - means[0])[:, None], people.scores.shape)
        return table | {"random": Path(people, overall, data.accumulate).at("gain", budgets)}
