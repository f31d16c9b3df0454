"""The core's view of a checked trial: its tallies, and second looks at the rows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Flags, Floats, Index
from uplift_frames._core.data import (
    ClusterSums,
    Formulas,
    Row,
    RuleSegments,
    Stratifier,
    TraitSums,
    Upgrades,
)
from uplift_frames._core.findings import Findings
from uplift_frames._core.flaws import Flaws
from uplift_frames._core.guards.people import refuse_light_weights, require_both_arms
from uplift_frames._core.guards.ranking import Look, find_flaws
from uplift_frames._core.needs import Needs
from uplift_frames._core.sums import TERMS, Design, Sums, Term
from uplift_frames._core.tally import Tally
from uplift_frames._core.upgrades import Offers
from uplift_frames._core.variance.influence import Influence
from uplift_frames._core.variance.knots import Knots
from uplift_frames._engines.rows import Expr, Named, Rows, per_segment, term_column
from uplift_frames._request.question import Guards
from uplift_frames._rules.forms import Targeting
from uplift_frames._run.products import BlockMap, block_map, in_rows, knot_products, products
from uplift_frames._run.rule_segments import along_rule, sums_by_side
from uplift_frames._run.spanning import products_between
from uplift_frames._run.tallies import STRATUM, tally_of, tally_of_strata, with_cells, with_room_for
from uplift_frames._run.traits import Traits
from uplift_frames._trial.trial import Trial
from uplift_frames._trial.upgrades import RETURN_ON_COST, pair_sums, upgrades_of

_GLANCE = Needs(False, span=lambda rows: (0 * rows, 0 * rows))
"""For a result that reads no ranking of its own."""
_FINEST = 65_536
"""Cells in which a suspected gap is looked for."""


class _Row:
    """Implements `Row`. `rows` gains the constants that the formulas ask for."""

    def __init__(self, rows: Rows, design: Design) -> None:
        self.rows, self._design, self._constants = rows, design, 0

    def __getitem__(self, product: str) -> Expr:
        term = replace(self._design, copied=False).simplify(tuple(product.split("*")))
        # Polars would sum a bare constant once, not once for each row.
        values = (
            self.rows.term(term, self._design) if term else ~self.rows.is_null(self.rows.col("t"))
        )
        return self.rows.real(values)

    def arm(self, factor: str) -> Expr:
        return self.rows.col(factor)

    def per_segment(self, values: Floats) -> Expr:
        self._constants += 1
        self.rows = self.rows.lookup("segment", {f"constant{self._constants}": values})
        return self.rows.col(f"constant{self._constants}")

    def when(self, condition: Expr, then: Expr, otherwise: Expr) -> Expr:
        return self.rows.when(condition, then, otherwise)

    def log(self, values: Expr) -> Expr:
        return self.rows.log(values)

    def place_among(self, values: Expr, edges: Floats) -> Expr:
        return self.rows.place_among(values, edges)


class EngineData:
    """Implements `TrialData`, which documents the methods."""

    def __init__(self, trial: Trial, needs: Needs, guards: Guards) -> None:
        self._trial, self._needs, self._guards = trial, needs, guards
        self._flaws: dict[str, Flaws] = {}
        self.design, self.findings, self.level = trial.design, trial.findings, trial.study.level
        self.segments, self.models, self.arms = len(trial.segments), trial.study.models, trial.arms
        self.entry_limit, self.nesting = trial.rows.entry_limit, trial.segments.nesting
        self.tests = np.full(self.segments, float(guards.tests or self.segments * guards.splits))
        if self.nesting and guards.horizon:
            self.tests = self.nesting.outer_so_far * float(guards.horizon)

    def name(self, role: str) -> str:
        return repr(self._trial.study.role(role)[0].column)

    def names(self, role: str) -> dict[str, str]:
        return {slot.key: repr(slot.column) for slot in self._trial.study.role(role)}

    def _tally(self, trial: Trial, name: str, needs: Needs) -> Tally:
        slot = trial.study.role("score")[self.models.index(name)]
        return tally_of(trial, replace(slot, role="rank") if self.design.grouped else slot, needs)

    def ranked(self, model: int) -> Tally:
        name = self.models[model]
        tally = self._tally(self._trial, name, self._needs)
        require_both_arms(self, tally)
        self._inspect(tally)
        return tally.with_flaws(self._flaws[name])

    def flaws(self, name: str) -> Flaws:
        if name not in self._flaws and self._trial.study.separate_arms:
            self._flaws[name] = self._against_control(self.models.index(name) + 1).flaws(name)
        if name not in self._flaws:
            # Only the guards read this tally, so it can be as coarse as the engine needs.
            trial = with_room_for(self._trial, max(self.segments, int(self.tests.max())))
            tally = self._tally(trial, name, _GLANCE)
            refuse_light_weights(self, tally)
            self._inspect(tally)
        return self._flaws[name]

    def _inspect(self, tally: Tally) -> None:
        def finer() -> Tally:
            finest = with_cells(self._trial, _FINEST)
            is_finest = finest is self._trial and finest.study.resolution is not None
            return tally if is_finest else self._tally(finest, tally.name, Needs(False))

        found = self._trial.flaws or Flaws(np.zeros(self.segments, dtype=bool))
        if self._guards.look:
            score = f"{'rank' if self.design.grouped else 'score'}{self.models.index(tally.name)}"
            findings = Findings(None) if self._needs.diagnostic else self.findings
            seen = find_flaws(self, Look(tally, finer, score, findings, self._guards.nulls), found)
            found = seen if self._guards.nulls else found
        self._flaws[tally.name] = found

    def upgrades(self, offers: Offers, needs: Needs) -> Upgrades:
        trial = upgrades_of(self._trial, offers)
        data, tally = EngineData(trial, needs, self._guards), tally_of(trial, RETURN_ON_COST, needs)
        return Upgrades(data, tally, partial(pair_sums, self._trial, offers))

    def _against_control(self, arm: int) -> "EngineData":
        trial, rows = self._trial, self._trial.rows
        if self.design.propensity:
            own = rows.col(f"chance{arm}")
            rows = rows.with_columns({"chance": own / (own + rows.col("chance0"))})
        pair = replace(
            trial,
            study=replace(trial.study, separate_arms=False),
            rows=rows.filter(~rows.col("t") | (rows.col("arm") == arm)).settled(trial.columns),
            arms=[self.arms[0], self.arms[arm]],
        )
        return EngineData(pair, self._needs, self._guards)

    def rule_segments(self, factor: str, selected: Callable[[Row], Any]) -> RuleSegments | None:
        rules = [slot for slot in self._trial.study.slots if slot.rule is not None]
        slot = next((slot for slot in rules if slot.key == factor), None)
        if slot is None or not isinstance(form := slot.rule, Targeting):
            return None
        if not (form.by or form.scores):
            return None
        flag = selected(_Row(self._trial.rows, self.design))
        trial, outer = along_rule(self._trial, slot, form, flag)

        def data_of(rows: Rows) -> EngineData:
            data = EngineData(replace(trial, rows=rows), self._needs, self._guards)
            # All the call's rules share one level, and so do the tests along and between.
            data.tests = (self.tests * np.bincount(outer, minlength=self.segments))[outer]
            data.tests *= len(rules) * (3 if form.by else 1)
            return data

        rows, sides = trial.rows, []
        if form.by:
            sums = sums_by_side(trial, _GLANCE)
            sides = [(data_of(rows.filter(rows.col("selected") == n)), sums[n]) for n in (0, 1)]
        return RuleSegments(data_of(rows), outer, sides)

    def _in_cells(self, tally: Tally, edges: Index) -> Rows:
        """The rows, with their `cell` in place of their segment."""
        if block_map(tally).locate is None:
            tally = self._tally(self._trial, tally.name, Needs(False, located=True))
        cells = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
        rows = block_map(tally).attach(self._trial.rows, {"cell": cells})
        return rows.with_columns({"segment": rows.col("cell")})

    def sums_in_cells(self, tally: Tally, edges: Index, terms: Sequence[Term]) -> Sums:
        table = self._in_cells(tally, edges).sum_terms(["segment"], terms, self.design).collect()
        found = per_segment(table, len(edges) - 1)
        return Sums(self.design, lambda term: found[term_column(term)])

    def clusters_in_cells(self, tally: Tally, edges: Index, spans: Index) -> tuple[Floats, Floats]:
        rows = self._in_cells(tally, edges).lookup("cell", {"span": spans})
        clusters = rows.aggregate(
            ["span", "cluster"],
            counts={"treated": rows.col("t")},
            lows={"segment": rows.col("cell")},
        )
        arms = {"t": rows.col("treated") > 0, "c": rows.col("treated") < rows.col("rows")}
        found = per_segment(clusters.aggregate(["segment"], counts=arms).collect(), len(spans))
        return found["t"], found["c"]

    def _by_segment(self, rows: Rows, **columns: Named) -> dict[str, Floats]:
        return dict(per_segment(rows.aggregate(["segment"], **columns).collect(), self.segments))

    def totals(
        self, sums: Formulas, ends: Formulas | None = None, *, squared: bool = False
    ) -> dict[str, Floats]:
        row = _Row(self._trial.rows, self.design)
        summed, ranged = sums(row), ends(row) if ends else {}
        summed = {name: row.rows.real(values) for name, values in summed.items()}
        if squared and not self.design.clustered:
            summed = {name: values * values for name, values in summed.items()}
        if self.design.copied:
            copies = row.rows.col("copies")
            summed = {name: values * copies for name, values in summed.items()} | {"people": copies}
        if squared and self.design.clustered:
            row.rows = row.rows.aggregate(["segment", "cluster"], sums=summed)
            summed = {name: row.rows.col(name) * row.rows.col(name) for name in summed}
        found = self._by_segment(
            row.rows,
            sums=summed,
            lows={f"low_{name}": values for name, values in ranged.items()},
            highs={f"high_{name}": values for name, values in ranged.items()},
        )
        return found | {"rows": found.get("people", found["rows"])}

    def unranked(
        self,
        factors: Formulas,
        needs: Needs,
        name: str,
        strata: Stratifier | None = None,
        *,
        along: str | None = None,
    ) -> Tally:
        stratum, size = strata or (lambda _: self._trial.rows.lit(0), 1)

        def with_stratum(rows: Rows) -> Rows:
            row = _Row(rows, self.design)
            columns = {**factors(row), STRATUM: stratum(row)}
            return row.rows.with_columns(columns)

        def locate(rows: Rows, block: str) -> Rows:
            number = rows.col("segment") * rows.lit(size) + rows.col(STRATUM)
            return with_stratum(rows).with_columns({block: number})

        trial = replace(self._trial, rows=with_stratum(self._trial.rows))
        origin = BlockMap(locate, np.arange(0), needs.features)
        tally = replace(tally_of_strata(trial, size, needs, name), origin=origin)
        require_both_arms(self, tally)
        return tally.with_flaws(self._trial.flaws if along is None else self.flaws(along))

    @cached_property
    def _traits(self) -> Traits:
        return Traits(self._trial)

    def traits(
        self, tally: Tally, of_blocks: Mapping[str, Floats], weights: Formulas
    ) -> Iterator[TraitSums]:
        row = _Row(block_map(tally).attach(self._trial.rows, of_blocks), self.design)
        copies = row.rows.col("copies") if self.design.copied else 1.0
        of_people = {name: weight * copies for name, weight in weights(row).items()}
        return self._traits.sums(row.rows, of_people)

    def in_rows(self, influence: Influence) -> object:
        return in_rows(self._trial, influence)

    def products(self, influences: Sequence[Any]) -> Floats:
        return products(self._trial, influences)

    def products_between(
        self, estimates: Sequence[Sequence[Any]], sets: Sequence[slice]
    ) -> Iterator[Floats]:
        return products_between(self._trial.rows, estimates, sets)

    def knot_products(self, knots: Sequence[Knots]) -> Floats:
        return knot_products(self._trial, knots)

    @cached_property
    def clusters(self) -> tuple[Floats, Floats]:
        rows, apart = self._trial.rows, self._trial.study.separate_arms
        arm = rows.col("arm") if apart else rows.real(rows.col("t"))
        numbers = range(self.design.effects, len(self.arms))
        arms = {f"arm{number}": arm == number for number in numbers}
        clusters = rows.aggregate(["segment", "cluster"], counts=arms)
        found = self._by_segment(clusters, counts={name: rows.col(name) > 0 for name in arms})
        return found["rows"], np.min([found[name] for name in arms], axis=0)

    def _cluster_cells(
        self, tally: Tally, edges: Index, segments: Flags, terms: Sequence[Term]
    ) -> Rows:
        cells = np.where(segments[tally.segment_of(edges[:-1])], np.arange(len(edges) - 1), -1)
        rows = block_map(tally).attach(self._trial.rows, {"cell": np.repeat(cells, np.diff(edges))})
        rows = rows.filter(rows.col("cell") >= 0)
        return rows.sum_terms(["segment", "cluster", "cell"], terms, self.design)

    def cluster_sums(
        self, tally: Tally, edges: Index, segments: Flags, terms: Sequence[Term] | None = None
    ) -> ClusterSums:
        terms = terms or self.design.terms(block_map(tally).features)
        terms = sorted({self.design.simplify(term) for term in terms})
        return self._by_cluster(self._cluster_cells(tally, edges, segments, terms).collect(), terms)

    def cluster_stand_ins(self, tally: Tally, edges: Index, segments: Flags) -> ClusterSums:
        # Unweighted, N is read as the two arms' counts added up.
        features = [*block_map(tally).features, *([] if self.design.weighted else ["Nt", "Nc"])]
        terms = sorted({self.design.simplify(TERMS[name]) for name in features} - {()})
        cells = self._cluster_cells(tally, edges, segments, terms)
        starts, columns = np.searchsorted(edges, tally.starts), [*map(term_column, terms)]
        return self._by_cluster(cells.collect_clusters(starts, columns), terms)

    def _by_cluster(self, table: pl.DataFrame, terms: Sequence[Term]) -> ClusterSums:
        table = table.sort("segment", "cluster", "cell")
        cluster = table.select(pl.struct("segment", "cluster").rle_id()).to_series()
        segment, cell = (table[name].cast(pl.Int64).to_numpy() for name in ("segment", "cell"))
        sums = Sums(self.design, lambda term: table[term_column(term)].cast(pl.Float64).to_numpy())
        return ClusterSums(segment, cluster.cast(pl.Int64).to_numpy(), cell, sums, terms)
