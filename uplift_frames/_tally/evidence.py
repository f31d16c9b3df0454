"""The core's view of a checked trial: its tallies, and second looks at the rows."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Flags, Floats, Index, null_unless, over
from uplift_frames._core.evidence import ClusterSums
from uplift_frames._core.guards import require_both_arms, warn_of_flat_segments
from uplift_frames._core.sums import TERMS, Coefficients, Sums, Term
from uplift_frames._core.tally import Tally
from uplift_frames._question import Needs
from uplift_frames._tally.accumulate import Ranking, to_tally
from uplift_frames._tally.rows import Named, Rows, per_segment, term_column
from uplift_frames._tally.stand_ins import MOST_CELLS, stand_in_clusters
from uplift_frames._tally.trial import Trial


class _Origin(NamedTuple):
    """How the rows of the trial map to the blocks of a tally."""

    locate: Callable[[Rows, str], Rows] | None
    padding: Index
    """Blocks that stand in for empty segments, which `locate` does not count."""
    features: Sequence[str]


class TrialEvidence:
    """Implements `_core.evidence.Evidence`, which documents the methods."""

    def __init__(self, trial: Trial, needs: Needs) -> None:
        self.trial, self._needs = trial, needs
        self.design, self.findings = trial.design, trial.findings
        self.outcome = repr(trial.study.role("outcome")[0].name)
        self.entry_limit = trial.rows.entry_limit
        self.tallies: list[Tally] = []
        self._origins: dict[Tally, _Origin] = {}

    def add(self, blocks: pl.DataFrame, ranking: Ranking) -> None:
        terms = self._needs.terms(self.design)
        tally, padding = to_tally(blocks, ranking, terms, self.design, len(self.trial.segments))
        self._register(tally, _Origin(ranking.locate, padding, self._needs.features))
        self.tallies.append(tally)
        if self._needs.variance and not (self.design.clustered or self.design.binary):
            warn_of_flat_segments(self, tally)

    def _register(self, tally: Tally, origin: _Origin) -> None:
        if not self._origins:
            require_both_arms(self, tally, repr(self.trial.study.role("treatment")[0].name))
        self._origins[tally] = origin

    def _by_segment(self, rows: Rows, **columns: Named) -> dict[str, Floats]:
        table = rows.aggregate(["segment"], **columns).collect()
        return dict(per_segment(table, len(self.trial.segments)))

    def _attach(self, rows: Rows, tally: Tally, per_block: dict[str, np.ndarray]) -> Rows:
        locate, padding, _ = self._origins[tally]
        assert locate is not None
        if len(padding):
            per_block = {name: np.delete(values, padding) for name, values in per_block.items()}
        return locate(rows, "block").lookup("block", per_block)

    @cached_property
    def _cluster_counts(self) -> dict[str, Floats]:
        rows = self.trial.rows
        clusters = rows.aggregate(["segment", "cluster"], counts={"t": rows.col("t")})
        arms = {"treated": rows.col("t") > 0, "control": rows.col("t") < rows.col("rows")}
        return self._by_segment(clusters, counts=arms)

    @property
    def clusters(self) -> Floats:
        return self._cluster_counts["rows"]

    def clusters_by_arm(self) -> tuple[Floats, Floats]:
        return self._cluster_counts["treated"], self._cluster_counts["control"]

    def _cluster_cells(
        self, tally: Tally, edges: Index, segments: Flags, terms: Sequence[Term]
    ) -> Rows:
        cells = np.where(segments[tally.segment_of(edges[:-1])], np.arange(len(edges) - 1), -1)
        rows = self._attach(self.trial.rows, tally, {"cell": np.repeat(cells, np.diff(edges))})
        rows = rows.filter(rows.col("cell") >= 0)
        return rows.sum_terms(["segment", "cluster", "cell"], terms, self.design)

    def cluster_sums(self, tally: Tally, edges: Index, segments: Flags) -> ClusterSums:
        terms = self.design.terms(self._origins[tally].features)
        table = self._cluster_cells(tally, edges, segments, terms).collect()
        table = table.sort("segment", "cluster", "cell")
        cluster = table.select(pl.struct("segment", "cluster").rle_id()).to_series()
        segment, cell = (table[name].cast(pl.Int64).to_numpy() for name in ("segment", "cell"))
        sums = Sums(self.design, lambda term: table[term_column(term)].cast(pl.Float64).to_numpy())
        return ClusterSums(segment, cluster.cast(pl.Int64).to_numpy(), cell, sums, terms)

    def cluster_stand_ins(self, tally: Tally, edges: Index, segments: Flags) -> ClusterSums:
        starts = np.searchsorted(edges, tally.starts)
        if not self.trial.rows.remote or np.diff(starts).max() > MOST_CELLS:
            return self.cluster_sums(tally, edges, segments)
        # Unweighted, N is read as the two arms' counts added up.
        features = [*self._origins[tally].features, *([] if self.design.weighted else ["Nt", "Nc"])]
        terms = sorted({self.design.simplify(TERMS[name]) for name in features} - {()})
        cells = self._cluster_cells(tally, edges, segments, terms)
        return stand_in_clusters(cells, starts, terms, self.design)

    def products(self, influences: Sequence[tuple[Tally, Coefficients]]) -> Floats:
        rows, design = self.trial.rows, self.design
        names = [f"f{number}" for number in range(len(influences))]
        for name, (tally, coefficients) in zip(names, influences, strict=True):
            per_block = {f"k{i}": values for i, values in enumerate(coefficients.values())}
            rows = self._attach(rows, tally, per_block)
            terms = (rows.term(design.simplify(TERMS[feature]), design) for feature in coefficients)
            parts = (
                rows.col(k) * rows.real(term) for k, term in zip(per_block, terms, strict=True)
            )
            rows = rows.with_columns({name: sum(parts, 0.0)})
        if design.clustered:
            rows = rows.aggregate(
                ["segment", "cluster"], sums={name: rows.col(name) for name in names}
            )
        pairs = list(combinations_with_replacement(range(len(names)), 2))
        wanted = {f"p{a}_{b}": rows.col(names[a]) * rows.col(names[b]) for a, b in pairs}
        sums = self._by_segment(rows, sums=wanted)
        products = np.empty((len(names), len(names), len(self.trial.segments)))
        for a, b in pairs:
            products[a, b] = products[b, a] = sums[f"p{a}_{b}"]
        return products

    def score_moments(
        self, model: int, names: Sequence[str], *, uncertain: bool
    ) -> tuple[Tally, Floats, Floats]:
        rows, design, slot = self.trial.rows, self.design, self.trial.study.role("score")[model]
        score, weight = rows.real(rows.col(slot.key)), rows.col("w") if design.weighted else None
        sums = {"score": score} if weight is None else {"score": score * weight, "weight": weight}
        found = self._by_segment(rows, sums=sums, lows={"low": score}, highs={"high": score})
        scale = found["high"] - found["low"]
        mean = (found["score"] / found.get("weight", found["rows"])).clip(
            found["low"], found["high"]
        )
        finite = np.isfinite(scale) & np.isfinite(mean)
        per_unit = {
            "mean": np.where(finite, mean, 0.0),
            "unit": np.where(finite, over(1.0, scale), 0.0),
        }

        def with_score(rows: Rows, name: str) -> Rows:
            rows = rows.lookup("segment", per_unit)
            centred = (score - rows.col("mean")) * rows.col("unit")
            d = rows.when(rows.col("unit") > 0, centred, rows.lit(0.0))
            return rows.with_columns({"d": d, name: rows.col("segment")})

        terms = design.terms(names, names if uncertain and not design.clustered else ())
        table = with_score(rows, "block").sum_terms(["segment"], terms, design).collect()
        totals = per_segment(table, len(scale))
        cumulative = {term: totals[term_column(term)] for term in terms}
        tally = Tally(design, np.arange(len(scale) + 1), cumulative, str(slot.name))
        self._register(tally, _Origin(with_score, np.arange(0), names))
        return tally, null_unless(finite, mean), null_unless(finite, scale)

    def outcome_moments(self) -> tuple[Floats, Floats]:
        rows, total = self.trial.rows, self.tallies[0].total
        mean = over(total["raw_t"] + total["raw_c"], total["T"] + total["C"])
        rows = rows.lookup("segment", {"mean": mean, "unit": over(1.0, total["T"] + total["C"])})
        observed = rows.real(rows.col("y")) if "y" in self.design.flags else rows.col("raw")
        weight = rows.real(rows.term(self.design.simplify(("w", "ipw")), self.design))
        deviation = weight * rows.col("unit") * (observed - rows.col("mean"))
        square = deviation * deviation
        sums = self._by_segment(rows, sums={"second": square, "fourth": square * square})
        return sums["second"], sums["fourth"]

    def propensity_extremes(self, bound: float) -> tuple[Floats, Floats]:
        rows = self.trial.rows
        own = 1.0 / rows.col("ipw")
        distance = rows.when(own < 0.5, own, 1.0 - own)
        extreme = distance < bound * (1 - 1e-9)
        found = self._by_segment(rows, counts={"extreme": extreme}, lows={"closest": distance})
        return found["extreme"], found["closest"]
