"""What a result asks of a tally."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from uplift_frames._core.arrays import Floats
from uplift_frames._core.cuts import Cuts
from uplift_frames._core.sums import Design, Term, Z, spend_terms
from uplift_frames._core.tally import Tally


@dataclass(frozen=True)
class Needs:
    """What a tally must hold. The less is needed, the faster the path an engine may take."""

    variance: bool
    """Standard errors are wanted, so the products of the `features` are summed too."""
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
    located: bool = False
    """Each row's block is wanted, whatever the design."""
    slices: bool = True
    """Intervals may be given for slices, whose score limits need sums of their own."""
    diagnostic: bool = False
    """The result itself reports gaps and drift, so they raise no warning."""

    def terms(self, design: Design) -> list[Term]:
        squared: tuple[str, ...] = ()
        if self.variance and not design.clustered:
            squared = self.features
        elif design.weighted or design.propensity or design.ratio:
            squared = ("T", "C", "Dt", "Dc")  # for the drift test, and the arms' effective sizes
        counts = (*self.counts, *["surprise", "expected"] * design.propensity)
        terms = design.terms((*self.features, *counts), squared)
        if design.weighted and design.propensity:  # for the test of the treated share
            terms = sorted({*terms, *design.terms(squared=("Nt", "Nc"))})
        if self.variance and self.slices and design.takes_score_limits:
            return sorted({*terms, *spend_terms(design)})
        return terms

    def revisits_rows(self, design: Design) -> bool:
        return self.located or design.clustered or (self.paired and self.variance)
