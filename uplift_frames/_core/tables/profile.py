"""Who is at the top of the ranking, and whether the arms are alike there."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table, null_unless
from uplift_frames._core.cuts import Cuts, cut_at_shares
from uplift_frames._core.data import Row, TraitSums, TrialData
from uplift_frames._core.guards.people import arm_counts, is_known
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import PerModel, typed
from uplift_frames._core.slices import People, Slice
from uplift_frames._core.tables.columns import MODEL
from uplift_frames._core.tally import Tally, has_both_arms


@dataclass(frozen=True)
class Profile(PerModel):
    share: float

    columns = (
        MODEL
        | typed("share")
        | typed("column label", str)
        | typed("top rest standardized imbalance")
    )

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False, cuts=self.cuts, located=True)

    def cuts(self, tally: Tally) -> list[Cuts]:
        return [cut_at_shares(tally, np.array([self.share]))]

    def table(self, data: TrialData, tally: Tally) -> Table:
        (cut,) = self.cuts(tally)
        has_arms = is_known(tally, cut.segment, People.of(Slice(cut)))
        self._warn_of_small_top(data, cut, has_arms)
        block, segment = np.arange(len(tally)), tally.segment_of(np.arange(len(tally)))
        taken = np.where(
            block == cut.block[segment], cut.fraction[segment], block < cut.block[segment]
        )
        traits = list(data.traits(tally, {"taken": taken}, _groups))

        def each(values: list[Any], kind: type = object) -> np.ndarray:
            return np.tile(np.array(values, dtype=kind), tally.segments)

        means = [_means(trait) for trait in traits]
        for found in means:
            found["imbalance"] = null_unless(has_arms, found["imbalance"])
        return {
            "segment": np.repeat(np.arange(tally.segments), len(traits)),
            "share": each([self.share] * len(traits), float),
            "column": each([trait.column for trait in traits]),
            "label": each([trait.label for trait in traits]),
            "holds": each([trait.holds for trait in traits]),
        } | {name: np.column_stack([m[name] for m in means]).ravel() for name in means[0]}

    def _warn_of_small_top(self, data: TrialData, cut: Cuts, known: Flags) -> None:
        sums, tally = cut.sums, cut.tally
        data.findings.caution(
            "Some results are null: {}. Raise k.",
            known & ~has_both_arms(sums),
            lambda s: (
                f"the top k={self.share:g} by {tally.name!r} has "
                f"{arm_counts(sums['Nt'][s], sums['Nc'][s])}"
            ),
        )


def _groups(row: Row) -> dict[str, Any]:
    """A row's weight in each group. The arms are weighted as they are in an effect."""
    top, treated = row["w"] * row["taken"], row["t"]
    return {
        "top": top,
        "rest": row["w"] - top,
        "treated": top * row["ipw"] * treated,
        "control": top * row["ipw"] * (1.0 - treated),
    }


def _means(trait: TraitSums) -> dict[str, Floats]:
    top, rest, treated, control = (
        trait.sums[group] / trait.known[group] for group in ("top", "rest", "treated", "control")
    )
    known, first, second = (s["top"] + s["rest"] for s in (trait.known, trait.sums, trait.squares))
    variance = second / known - (first / known) ** 2
    deviation = np.sqrt(null_unless(variance > 0, variance))
    return {
        "top": top + trait.centre,
        "rest": rest + trait.centre,
        "standardized": (top - rest) / deviation,
        "imbalance": (treated - control) / deviation,
    }
