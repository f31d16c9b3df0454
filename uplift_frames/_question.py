"""What a method asks of the data, and the shape of its answer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from uplift_frames._core.arrays import Floats, Table
from uplift_frames._core.cuts import Cuts
from uplift_frames._core.evidence import Evidence
from uplift_frames._core.sums import Design, Term, Z
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError
from uplift_frames._study import Study

_TEXT = {"model", "reference", "kind", "normalize", "metric", "strategy", "term"}
_TEXT |= {"check", "status", "detail", "verdict"}
_TYPES: dict[str, type] = dict.fromkeys(_TEXT, str) | {"bin": int, "identified": bool, "pays": bool}

_UNCERTAIN = {"std_error", "conf_low", "conf_high", "p_value", "p_adjusted", "pays", "verdict"}
_UNCERTAIN |= {"advantage_low", "advantage_high", "qini_low", "qini_high", "p_behind_best"}
_UNCERTAIN |= {"at_k_low", "at_k_high"}


@dataclass(frozen=True)
class Needs:
    """What the tallies must hold. The less is needed, the faster the path an engine may take."""

    variance: bool
    features: tuple[str, ...] = Z
    """The sums on which the estimates and their influence rest."""
    counts: tuple[str, ...] = ()
    """Further sums that are only read."""
    paired: bool = False
    """Models are set against each other, row by row."""
    cuts: Callable[[Tally], Sequence[Cuts]] | None = None
    """Where the ranking must stay exact when it is pooled."""
    span: Callable[[Floats], tuple[Floats, Floats]] | None = None
    """From each segment's rows, the shares between which alone the order is read, if any."""
    ranking: bool = True

    def terms(self, design: Design) -> list[Term]:
        squared: tuple[str, ...] = ()
        if self.variance and not design.clustered:
            squared = self.features
        elif design.weighted or design.propensity:
            squared = ("T", "C")  # for the drift test
        return design.terms((*self.features, *self.counts), squared)

    def revisits_rows(self, design: Design) -> bool:
        return design.clustered or (self.paired and self.variance)


@dataclass(frozen=True)
class Question:
    study: Study
    columns: Sequence[str]
    """After the `by` columns. Those that hold uncertainty go when `level` is None."""
    needs: Needs
    answer: Callable[[Any], Iterable[Table]]
    """From evidence to the parts of the result. Within a segment, parts keep their order."""
    uncertain: Sequence[str] = ()
    """More columns that hold uncertainty."""
    most_segments: int | None = None
    schema: dict[str, type] = field(init=False)

    def __post_init__(self) -> None:
        gone = {*_UNCERTAIN, *self.uncertain} if self.study.level is None else set()
        schema = {name: _TYPES.get(name, float) for name in self.columns if name not in gone}
        object.__setattr__(self, "schema", schema)
        for slot in self.study.role("by"):
            if slot.name in schema:
                raise UpliftError(
                    f"by={slot.name!r} would clash with the result's own name {slot.name!r}; "
                    "rename that column first."
                )


def per_model(table: Callable[[Evidence, Tally], Table]) -> Callable[[Evidence], list[Table]]:
    return lambda evidence: [{"model": t.name} | table(evidence, t) for t in evidence.tallies]
