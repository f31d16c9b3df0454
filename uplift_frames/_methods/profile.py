"""`profile`: covariate means and balance among the people selected."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import polars as pl

from uplift_frames._backends.base import Backend, Expr, Named, per_segment
from uplift_frames._checks.models import ranked
from uplift_frames._core.arrays import Flags, Floats, Table, null_unless
from uplift_frames._core.cuts import Cuts, cut_at_mass, cut_at_shares
from uplift_frames._core.estimate import People, Slice
from uplift_frames._core.tally import Tally, has_both_arms
from uplift_frames._errors import UpliftError
from uplift_frames._inference.measure import has_overlap
from uplift_frames._ranking.rank import arm_counts, tie_map, unranked
from uplift_frames._run.method import method
from uplift_frames._run.metric import MODEL, Metric, PerModel, Question, typed
from uplift_frames._study import arguments as valid
from uplift_frames._study.columns import InputColumn
from uplift_frames._study.keywords import NamedColumns, StudyArguments
from uplift_frames._study.study import make_study
from uplift_frames._trial.labels import Labels, find_categories
from uplift_frames._trial.trial import Needs, Row, Stratifier, Trial


@method
def profile(columns: NamedColumns, k: float = 0.2, **study: Unpack[StudyArguments]) -> Question:
    """Covariate profile and balance: who is in the top of the ranking, and are the arms alike.

    It reads the score and the treatment, and no outcome. It gives no intervals, so `level` and
    `adjust` are refused.

    Args:
        columns: A column, list or dict. Numbers and booleans give one row, whose means leave out
            nulls. Text gives a row for each category, 50 at most, whose means are shares; its
            nulls are a category with a null `label`.
        k: The share at the top, below 1.

    Returns:
        `model, column, label, share, top, rest, standardized, imbalance`. `standardized` is
        `top - rest` over the column's standard deviation in the segment. `imbalance` is treated
        less control inside the top, on the same scale and weighted by any `propensity`; it should
        be near 0. Both are null for a column that does not vary.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> who = df.uplift.profile("segment")
        >>> [(label, round(top, 2)) for label, top in who.select("label", "top").rows()]
        [('lapsed', 0.36), ('loyal', 0.16), ('new', 0.47)]
    """
    checked = make_study(study, outcome=None, profile=columns)
    checked.refuse("profile", "it reads no outcome to adjust", "adjust")
    if study.get("level") is not None:
        raise UpliftError("profile does not take level=: it gives no intervals. Pass level=None.")
    if not checked.has("profile"):
        raise UpliftError("profile needs a column to describe, or a list of them.")
    (share,) = valid.shares(valid.number("k", k))
    if share == 1:
        raise UpliftError("profile sets the top against the rest, and k=1 leaves none; lower k.")
    # Its numbers are observed means, which bias does not make wrong.
    return Question(replace(checked, keep_biased=True), Profile(share))


@dataclass(frozen=True)
class CovariateSums:
    """For each weight and segment, the sums of 1, x and x^2 over the rows that have a value.

    x is a profiled column less its `centre`, or the flag of one of its categories.
    """

    column: str
    label: str | None
    holds: str
    """One of "numbers", "flags" or "categories"."""
    known: Mapping[str, Floats]
    sums: Mapping[str, Floats]
    squares: Mapping[str, Floats]
    centre: Floats


class Covariates:
    """Finds each column's categories or range once, for all models."""

    def __init__(self, trial: Trial) -> None:
        self._rows, self._segments, self._design = trial.rows, trial.segments, trial.design
        self._inputs = trial.study.role("profile")
        self._numeric = [
            column for column in self._inputs if trial.rows.kinds[column.key] != "text"
        ]

    def sums(self, tally: Tally, taken: Floats) -> Iterator[CovariateSums]:
        """`taken` is the selected fraction of each tie group.

        All the numbers take one pass, and each text column another.
        """
        row = Row(tie_map(tally).attach(self._rows, {"taken": taken}), self._design)
        frequency = row.rows.col("frequency") if self._design.has_frequencies else 1.0
        rows, weights = row.rows, {name: each * frequency for name, each in _groups(row).items()}
        categories = self._categories
        rows = rows.with_columns({f"weight_{name}": each for name, each in weights.items()})
        rows = rows.materialize(
            ["segment", *(s.key for s in self._inputs), *(f"weight_{n}" for n in weights)]
        )
        weights = {name: rows.col(f"weight_{name}") for name in weights}
        numbers = dict(self._of_numbers(rows, weights)) if self._numeric else {}
        for column in self._inputs:
            if column.key in numbers:
                yield numbers[column.key]
            else:
                table = rows.aggregate(["segment", column.key], sums=weights).collect()
                yield from self._of_categories(table, categories[column.key], list(weights))

    @cached_property
    def _categories(self) -> dict[str, Labels]:
        texts = [column for column in self._inputs if column not in self._numeric]
        return {column.key: find_categories(self._rows, column) for column in texts}

    @cached_property
    def _ranges(self) -> dict[str, Floats]:
        """Per segment, a column's `low_` and `high_`, and how many are `other_` than 0 or 1."""
        rows = self._rows
        values = {s.key: _unless_missing(rows, s, rows.lit(None)) for s in self._numeric}
        filled = {s.key: _unless_missing(rows, s, rows.lit(0.0)) for s in self._numeric}
        ends = rows.aggregate(
            ["segment"],
            counts={f"other_{key}": (x != 0) & (x != 1) for key, x in filled.items()},
            lows={f"low_{key}": each for key, each in values.items()},
            highs={f"high_{key}": each for key, each in values.items()},
        )
        return dict(per_segment(ends.collect().fill_null(0), self._segments))

    @cached_property
    def _centres(self) -> dict[str, Floats]:
        """The point of each range nearest to 0, so that squares keep their digits."""
        found, keys = self._ranges, [column.key for column in self._numeric]
        return {key: np.clip(0.0, found[f"low_{key}"], found[f"high_{key}"]) for key in keys}

    def _of_numbers(self, rows: Backend, weights: Named) -> Iterator[tuple[str, CovariateSums]]:
        rows = rows.lookup("segment", {f"centre_{key}": c for key, c in self._centres.items()})
        wanted: dict[str, Expr] = {}
        for column in self._numeric:
            centre = rows.col(f"centre_{column.key}")
            x = _unless_missing(rows, column, centre) - centre
            for power, factor in enumerate((rows.real(~_is_missing(rows, column)), x, x * x)):
                wanted |= {
                    f"{column.key}_{power}_{name}": w * factor for name, w in weights.items()
                }
        found = per_segment(rows.aggregate(["segment"], sums=wanted).collect(), self._segments)
        for column in self._numeric:
            powers = (
                {name: found[f"{column.key}_{p}_{name}"] for name in weights} for p in range(3)
            )
            known, sums, squares = powers
            holds = "numbers" if self._ranges[f"other_{column.key}"].any() else "flags"
            centre = self._centres[column.key]
            yield (
                column.key,
                CovariateSums(str(column.name), None, holds, known, sums, squares, centre),
            )

    def _of_categories(
        self, table: pl.DataFrame, labels: Labels, names: Sequence[str]
    ) -> Iterator[CovariateSums]:
        """Nulls and blanks are a last category, which has no label."""
        shown: list[str | None] = [str(each[0]).strip() for each in labels.spellings.values()]
        place = {text: i for i, each in enumerate(labels.spellings.values()) for text in each}
        category = np.array([place.get(text, len(shown)) for text in table[labels.column.key]], int)
        shown += [None] * bool((category == len(shown)).any())
        cell, shape = table["segment"].to_numpy() * len(shown) + category, (-1, len(shown))
        sums: dict[str, np.ndarray] = {
            name: np.bincount(cell, table[name].to_numpy(), self._segments * len(shown)).reshape(
                shape
            )
            for name in names
        }
        known, column = {name: each.sum(axis=1) for name, each in sums.items()}, labels.column.name
        for number, label in enumerate(shown):
            own = {name: each[:, number] for name, each in sums.items()}
            yield CovariateSums(str(column), label, "categories", known, own, own, np.zeros(1))


def _is_missing(rows: Backend, column: InputColumn) -> Expr:
    return rows.is_null(rows.col(column.key), or_nan=rows.kinds[column.key] == "real")


def _unless_missing(rows: Backend, column: InputColumn, filler: Expr) -> Expr:
    return rows.when(_is_missing(rows, column), filler, rows.real(rows.col(column.key)))


_COLUMNS = typed("column label", str) | typed("share top rest standardized imbalance")


@dataclass(frozen=True)
class Profile(PerModel):
    share: float

    columns = MODEL | _COLUMNS

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False, cuts=self.cuts, located=True)

    def cuts(self, tally: Tally) -> list[Cuts]:
        return [cut_at_shares(tally, np.array([self.share]))]

    def parts(self, trial: Trial) -> Iterator[Table]:
        columns = Covariates(trial)
        for model, name in enumerate(trial.models):
            (cut,) = self.cuts(ranked(trial, model))
            self._warn_of_small_top(trial, cut)
            yield {"model": name} | _of_top(columns, cut, np.full(trial.segments, self.share))

    def _warn_of_small_top(self, trial: Trial, cut: Cuts) -> None:
        sums, tally = cut.sums, cut.tally
        trial.warnings.caution(
            "Some results are null: {}. Raise k.",
            _is_known(cut) & ~has_both_arms(sums),
            lambda s: (
                f"the top k={self.share:g} by {tally.name!r} has "
                f"{arm_counts(sums['Nt'][s], sums['Nc'][s])}"
            ),
            kind="no_answer",
        )


@dataclass(frozen=True)
class ProfileOfChoice:
    """Profiles the people that `choice` selects, and passes its part on as the table "choice"."""

    choice: Metric
    rankings: Callable[[Trial], Trial]
    """Gives the trial whose models the choice's `winner` counts through."""

    columns = Profile.columns

    def needs(self, uncertain: bool) -> Needs:
        return replace(self.choice.needs(uncertain), located=True)

    def parts(self, trial: Trial) -> Iterator[Table]:
        (chosen,) = self.choice.parts(trial)
        yield chosen | {"table": "choice"}
        columns, trial = Covariates(trial), self.rankings(trial)
        for model in np.unique(chosen["winner"]).tolist():
            tally, won = ranked(trial, model), chosen["winner"] == model
            share = np.where(won, np.nan_to_num(chosen["share"]), 0.0)
            cut = cut_at_mass(tally, np.arange(trial.segments), share * tally.total["N"])
            table = _of_top(columns, cut, share)
            own = won[table["segment"]]
            yield {"model": chosen["model"][won][0]} | {n: v[own] for n, v in table.items()}


@dataclass(frozen=True)
class ProfileOfRule:
    """Profiles the people that a fixed rule treats."""

    factor: str
    arm: int | None = None
    """With a rule of arms, the number of the one whose people are profiled."""

    columns = _COLUMNS

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def parts(self, trial: Trial) -> Iterator[Table]:
        """Treat the rule as a ranking of two tie groups: the selected, then the rest."""

        def stratum(row: Row) -> Any:
            given = row.arm(self.factor)
            return row.when(given > 0 if self.arm is None else given == self.arm, 0, 1)

        strata: Stratifier = (stratum, 2)
        tally = unranked(trial, Needs(False), self.factor, strata)
        share = tally.through(tally.starts[:-1])["N"] / tally.total["N"]
        yield _described(
            Covariates(trial),
            tally,
            np.tile([1.0, 0.0], trial.segments),
            share,
            tally.has_both_arms,
        )


def _is_known(cut: Cuts) -> Flags:
    return has_overlap(cut.tally, cut.segment, People.of(Slice(cut)))


def _of_top(columns: Covariates, cut: Cuts, share: Floats) -> Table:
    tie = np.arange(len(cut.tally))
    segment = cut.tally.segment_of(tie)
    taken = np.where(tie == cut.tie[segment], cut.fraction[segment], tie < cut.tie[segment])
    return _described(columns, cut.tally, taken, share, _is_known(cut))


def _described(
    columns: Covariates, tally: Tally, taken: Floats, share: Floats, has_arms: Flags
) -> Table:
    """`taken` is the selected fraction of each tie group; other arrays are per segment."""
    covariates = list(columns.sums(tally, taken))

    def each(values: list[Any]) -> np.ndarray:
        return np.tile(np.array(values, dtype=object), tally.segments)

    means = [_means(covariate) for covariate in covariates]
    for found in means:
        found["imbalance"] = null_unless(has_arms, found["imbalance"])
    return {
        "segment": np.repeat(np.arange(tally.segments), len(covariates)),
        "share": np.repeat(share, len(covariates)),
        "column": each([covariate.column for covariate in covariates]),
        "label": each([covariate.label for covariate in covariates]),
        "holds": each([covariate.holds for covariate in covariates]),
    } | {name: np.column_stack([m[name] for m in means]).ravel() for name in means[0]}


def _groups(row: Row) -> dict[str, Any]:
    """A row's weight in each group. The arms are weighted as they are in an effect."""
    top, treated = row["w"] * row["taken"], row["t"]
    return {
        "top": top,
        "rest": row["w"] - top,
        "treated": top * row["ipw"] * treated,
        "control": top * row["ipw"] * (1.0 - treated),
    }


def _means(covariate: CovariateSums) -> dict[str, Floats]:
    top, rest, treated, control = (
        covariate.sums[group] / covariate.known[group]
        for group in ("top", "rest", "treated", "control")
    )
    known, first, second = (
        s["top"] + s["rest"] for s in (covariate.known, covariate.sums, covariate.squares)
    )
    variance = second / known - (first / known) ** 2
    deviation = np.sqrt(null_unless(variance > 0, variance))
    return {
        "top": top + covariate.centre,
        "rest": rest + covariate.centre,
        "standardized": (top - rest) / deviation,
        "imbalance": (treated - control) / deviation,
    }
