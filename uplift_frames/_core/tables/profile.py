"""Who is selected, by a ranking or by a rule, and whether the arms are alike among them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table, null_unless
from uplift_frames._core.cuts import Cuts, cut_at_mass, cut_at_shares
from uplift_frames._core.data import Row, Stratifier, TraitSums, TrialData
from uplift_frames._core.guards.people import arm_counts, is_known
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import PerModel, Result, typed
from uplift_frames._core.slices import People, Slice
from uplift_frames._core.tables.columns import MODEL
from uplift_frames._core.tally import Tally, has_both_arms

_COLUMNS = typed("share") | typed("column label", str) | typed("top rest standardized imbalance")


@dataclass(frozen=True)
class Profile(PerModel):
    share: float

    columns = MODEL | _COLUMNS

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False, cuts=self.cuts, located=True)

    def cuts(self, tally: Tally) -> list[Cuts]:
        return [cut_at_shares(tally, np.array([self.share]))]

    def table(self, data: TrialData, tally: Tally) -> Table:
        (cut,) = self.cuts(tally)
        self._warn_of_small_top(data, cut)
        return _of_top(data, cut, np.full(tally.segments, self.share))

    def _warn_of_small_top(self, data: TrialData, cut: Cuts) -> None:
        sums, tally = cut.sums, cut.tally
        data.findings.caution(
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
    """Those whom a choice selects. The choice's own part is passed on, as the table "choice"."""

    choice: Result

    columns = Profile.columns

    def needs(self, uncertain: bool) -> Needs:
        return replace(self.choice.needs(uncertain), located=True)

    def parts(self, data: TrialData) -> Iterator[Table]:
        (chosen,) = self.choice.parts(data)
        yield chosen | {"table": "choice"}
        for model in np.unique(chosen["winner"]).tolist():
            tally = data.ranked(model)
            share = np.where(chosen["winner"] == model, np.nan_to_num(chosen["share"]), 0.0)
            cut = cut_at_mass(tally, np.arange(data.segments), share * tally.total["N"])
            yield {"model": tally.name} | _of_top(data, cut, share)


@dataclass(frozen=True)
class ProfileOfRule:
    """Those whom a fixed rule gives any treatment."""

    factor: str

    columns = _COLUMNS

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def parts(self, data: TrialData) -> Iterator[Table]:
        """It is a ranking of two blocks in each segment: the selected, and then the rest."""
        strata: Stratifier = (lambda row: row.when(row.arm(self.factor) > 0, 0, 1), 2)
        tally = data.unranked(lambda _: {}, Needs(False), self.factor, strata)
        share = tally.through(tally.starts[:-1])["N"] / tally.total["N"]
        yield _described(
            data, tally, np.tile([1.0, 0.0], data.segments), share, tally.has_both_arms
        )


def _is_known(cut: Cuts) -> Flags:
    return is_known(cut.tally, cut.segment, People.of(Slice(cut)))


def _of_top(data: TrialData, cut: Cuts, share: Floats) -> Table:
    """Those above one cut in each segment."""
    block = np.arange(len(cut.tally))
    segment = cut.tally.segment_of(block)
    taken = np.where(block == cut.block[segment], cut.fraction[segment], block < cut.block[segment])
    return _described(data, cut.tally, taken, share, _is_known(cut))


def _described(
    data: TrialData, tally: Tally, taken: Floats, share: Floats, has_arms: Flags
) -> Table:
    """`taken` is the part of each block that is selected. The others are per segment."""
    traits = list(data.traits(tally, {"taken": taken}, _groups))

    def each(values: list[Any]) -> np.ndarray:
        return np.tile(np.array(values, dtype=object), tally.segments)

    means = [_means(trait) for trait in traits]
    for found in means:
        found["imbalance"] = null_unless(has_arms, found["imbalance"])
    return {
        "segment": np.repeat(np.arange(tally.segments), len(traits)),
        "share": np.repeat(share, len(traits)),
        "column": each([trait.column for trait in traits]),
        "label": each([trait.label for trait in traits]),
        "holds": each([trait.holds for trait in traits]),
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
