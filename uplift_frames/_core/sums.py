"""What is summed over rows, and the names by which formulas read those sums.

A *term* is a product of row columns, which a backend sums:

    t, c   the row is treated, is a control       w     sampling weight
    y      outcome, adjusted and centred          ipw   1 / chance of the row's own arm
    raw    outcome as observed                    hit   the observed outcome is not 0
    cost0  cost of treating the row               d     centred score
    value0 the row's own worth of a unit of outcome
    chance the propensity: of being treated      explained  what adjustment took off y
    frequency  the row's frequency weight; with `Totals`, a factor of every term
    revenue, paid   the outcome's worth, and the money incurred; both adjusted like y
    denominator     of a `Ratio`, whose numerator is y; 1 for any other outcome
    positive, negative   1 where the observed outcome has that sign, and otherwise 0
    counted         the denominator is above 0
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import combinations_with_replacement
from typing import TypeAlias

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, safe_divide

Term: TypeAlias = tuple[str, ...]
Coefficients: TypeAlias = dict[str, Floats]
Centre: TypeAlias = Floats | None

MOST_ARMS = 50
"""The treated arms that a call may keep apart. Each may have its own cost."""

Z = ("N", "T", "C", "Yt", "Yc")
TERMS: dict[str, Term] = {
    "N": ("w",),
    "T": ("t", "w", "ipw"),
    "C": ("c", "w", "ipw"),
    "Yt": ("t", "w", "ipw", "y"),
    "Yc": ("c", "w", "ipw", "y"),
    "Dt": ("t", "w", "ipw", "denominator"),
    "Dc": ("c", "w", "ipw", "denominator"),
    "counted_t": ("t", "counted"),
    "counted_c": ("c", "counted"),
    "YYt": ("t", "w", "ipw", "y", "y"),
    "YYc": ("c", "w", "ipw", "y", "y"),
    "Nt": ("t", "w"),
    "Nc": ("c", "w"),
    "Nyt": ("t", "w", "y"),
    "Nyc": ("c", "w", "y"),
    "raw_t": ("t", "w", "ipw", "raw"),
    "raw_c": ("c", "w", "ipw", "raw"),
    "surprise": ("log_ipw",),
    "expected": ("w", "chance"),
    "rows": (),
    "rows_t": ("t",),
    "rows_c": ("c",),
    "hits_t": ("t", "hit"),
    "hits_c": ("c", "hit"),
    "people": ("w", "first"),  # this and the next serve allocate/upgrades.py
    "steps": ("steps",),
    "value": ("w", "value0"),
    "ddN": ("d", "d", "w"),
}
TERMS |= {f"d{name}": ("d", *TERMS[name]) for name in Z}
TERMS |= {f"cost{arm}": ("w", f"cost{arm}") for arm in range(MOST_ARMS)}
TERMS |= {
    f"{name}_{arm}": (arm, "w", "ipw", *factors)
    for arm in "tc"
    for name, factors in {
        "cost": ["cost0"],
        "paid": ["paid"],
        "paid_by_y": ["paid", "y"],
        "revenue": ["revenue"],
        "revenue_squares": ["revenue", "revenue"],
    }.items()
}

_ALWAYS = (*Z, "Nt", "Nc", "rows", "rows_t", "rows_c", "Dt", "Dc", "counted_t", "counted_c")
_OUTCOMES = {"y", "raw", "revenue"}
# The sum of an outcome, and the sum of weights that its centring took away from it.
_CENTRED_ON = {"Yt": "T", "Yc": "C", "dYt": "dT", "dYc": "dC"}
_UNADJUSTED = {"raw_t": "Yt", "raw_c": "Yc"}


@dataclass(frozen=True)
class Design:
    """How the trial was run and what kind of outcome it has. It decides which terms are summed."""

    weighted: bool = False
    propensity: bool = False
    clustered: bool = False
    adjusted: bool = False
    binary: bool = False
    has_frequencies: bool = False
    """Rows carry frequency weights."""
    summarised: bool = False
    """Only sums and sums of squares are known, not who responded."""
    effects: bool = False
    """Each row is its own treated person, against a control whose outcome is 0."""
    grouped: bool = False
    """Scores are ranked inside groups, so no one score marks a cut."""
    folded: bool = False
    """The groups are folds, whose models were fitted on each other's rows."""
    zero_inflated: bool = False
    """True if any segment is; see `Distribution.zero_inflated`."""
    signed: bool = False
    """A zero-inflated outcome has negative values, so each sign takes its own score limits."""
    boolean: bool = False
    """The outcome's type says that it is yes or no, even if only one of the two occurs."""
    complemented: bool = False
    """y is 1 less the binary outcome that was given. Revenue is then (y - 1) times the value."""
    ratio: bool = False
    """An arm's mean is its sum of y over its sum of a denominator, and not over its size."""

    @property
    def divisors(self) -> tuple[str, str]:
        """The sums by which the arms' outcomes are divided, as an influence names them."""
        return ("Dt", "Dc") if self.ratio else ("T", "C")

    @property
    def plain(self) -> bool:
        """Whether each arm is a simple random sample."""
        designed = self.weighted or self.propensity or self.clustered or self.adjusted
        return not (designed or self.folded)

    @property
    def counts_responders(self) -> bool:
        """Whether each arm is a plain binomial sample."""
        return self.plain and self.binary

    @property
    def takes_score_limits(self) -> bool:
        """Whether slices may need score intervals, which Newcombe's cannot replace here."""
        designed = self.binary and not self.counts_responders
        return designed or self.zero_inflated

    @property
    def inflation(self) -> float:
        """The factor on a variance across folds, where each pair of rows meets twice, not once."""
        return 2.0 if self.folded else 1.0

    @cached_property
    def flags(self) -> frozenset[str]:
        """The row columns that are true or false, and so equal their own square."""
        outcome = ["y"] if self.binary and not self.adjusted else []
        counted = ["counted"] if self.ratio else []
        return frozenset(("t", "c", "hit", *outcome, *counted))

    @cached_property
    def _ones(self) -> frozenset[str]:
        """The factors that are 1 in every row, and so have no column."""
        present = {"w": self.weighted, "ipw": self.propensity}
        present |= {"denominator": self.ratio, "counted": self.ratio}
        return frozenset(name for name, is_present in present.items() if not is_present)

    def simplify(self, term: Term) -> Term:
        """One spelling for terms that are equal in this design, so each is summed once."""
        return self.spellings[term]

    @cached_property
    def spellings(self) -> _Spellings:
        return _spellings_of(self)

    def terms(self, names: Iterable[str] = (), squared: Iterable[str] = ()) -> list[Term]:
        """The terms behind the usual sums, `names`, and all pairwise products of `squared`."""
        return list(_terms(self, tuple(names), tuple(squared)))


class _Spellings(dict[Term | str, Term]):
    """From any term, or the name of a sum, to its simplest spelling. It fills as it is read."""

    def __init__(self, design: Design) -> None:
        self._design = design

    def __missing__(self, asked: Term | str) -> Term:
        design, term = self._design, asked
        if isinstance(term, str):
            term = TERMS[term if design.adjusted else _UNADJUSTED.get(term, term)]
        self[asked] = _simplify(
            term, design._ones, design.has_frequencies, design.effects, design.flags
        )
        return self[asked]


_spellings_of = cache(_Spellings)


@cache
def _terms(design: Design, names: tuple[str, ...], squared: tuple[str, ...]) -> list[Term]:
    wanted = [TERMS[name] for name in (*_ALWAYS, *names)]
    wanted += [TERMS[name] for name in _UNADJUSTED if design.adjusted]
    if design.binary or design.zero_inflated:
        wanted += [TERMS["hits_t"], TERMS["hits_c"]]
    pairs = (_product(a, b) for a, b in combinations_with_replacement(squared, 2))
    wanted += [term for term in pairs if term is not None]
    return sorted({design.simplify(term) for term in wanted} - {()})


@dataclass(frozen=True, eq=False)
class Distribution:
    """What the design does not tell of the outcome. Each array has one value per segment."""

    centres: Floats | None = None
    """Taken off the outcome, so that squares of a value far from 0 keep their digits."""
    zero_inflated: Flags | None = None
    """Where the outcome is mostly 0, so takes score intervals."""
    orders: Floats | None = None
    """Sum y^2 / sum |y|, signed as sum y is; 0 where y has shown no scale."""
    skewness: Floats | None = None
    """Of the outcome as observed, over both arms; 0 where it does not vary."""
    signed: bool = False
    """See `Design.signed`."""
    swamped: Flags | None = None
    """Where the outcome cannot be centred, and is too far from 0 for squares to show its noise."""
    overfit: Floats | None = None
    """The share p / n of the noise that covariate adjustment has fitted."""
    residual_dof: Floats | None = None
    """The degrees of freedom that the adjustment leaves, where they are few."""
    published: bool = False
    """Gains follow the published convention for an empty arm, whatever the outcome."""
    binary: Flags | None = None
    """Where the outcome is only 0 or 1, if each segment must act as a separate call."""

    def centre_of(self, segment: Index) -> Centre:
        return None if self.centres is None else self.centres[segment]

    def is_zero_inflated(self, segment: Index) -> Flags:
        return (
            np.zeros(len(segment), dtype=bool)
            if self.zero_inflated is None
            else self.zero_inflated[segment]
        )

    def order_of(self, segment: Index) -> Floats:
        return np.ones(len(segment)) if self.orders is None else self.orders[segment]

    def is_sparse(self, design: Design, segment: Index) -> Flags:
        """Where the outcome is binary or zero-inflated, so that its noise comes from events."""
        return self.is_zero_inflated(segment) | self.is_binary(segment) | design.binary

    def is_binary(self, segment: Index) -> Flags:
        return np.zeros(len(segment), dtype=bool) if self.binary is None else self.binary[segment]


PLAIN = Distribution()
"""The default, for outcomes that need no special handling."""


def observed_term(design: Design, arm: str, power: int, *factors: str) -> Term:
    """The outcome as observed, under that power of the arm's weight."""
    observed = ("raw" if name == "y" and design.adjusted else name for name in factors)
    return design.simplify((arm, *("w", "ipw") * power, *observed))


def signs_of(design: Design) -> dict[float, Term]:
    """The parts of the outcome that take score limits: each sign, with the factor that picks it."""
    return {1.0: ("positive",), -1.0: ("negative",)} if design.signed else {1.0: ()}


def score_limit_terms(design: Design) -> set[Term]:
    of_outcome = (("hit",), ("y",), ("y", "y"))
    parts = [(), *signs_of(design).values()]
    factors = [(), *((*each, *part) for each in of_outcome for part in parts)]
    terms = {observed_term(design, a, p, *each) for a in "tc" for p in (1, 2) for each in factors}
    beside = [(), ("denominator",), *(("y", *part) for part in parts)]
    terms |= {observed_term(design, a, 2, "denominator", *each) for a in "tc" for each in beside}
    if design.binary and design.adjusted:  # for the events that the adjustment leaves unexplained
        terms |= set(design.terms(squared=("T", "Yt", "C", "Yc"))) - set(design.terms())
    return terms


def centred(coefficients: Coefficients, centre: Centre) -> Coefficients:
    """The same linear form, on the centred sums: a + b y = (a + b centre) + b (y - centre)."""
    if centre is None:
        return coefficients
    shifted = dict(coefficients)
    for outcome, weight in _CENTRED_ON.items():
        if outcome in coefficients:
            shifted[weight] = shifted.get(weight, 0.0) + centre * coefficients[outcome]
    return shifted


def _simplify(
    term: Term, ones: frozenset[str], has_frequencies: bool, effects: bool, flags: frozenset[str]
) -> Term:
    factors = [
        "y" if name in ("hit", "raw") and "y" in flags else name
        for name in term
        if name not in ones and name != "frequency"
    ]
    if has_frequencies:
        factors.append("frequency")
    if effects:  # both arms hold everyone, and only the treated one has outcomes
        empty = "c" in factors and not _OUTCOMES.isdisjoint(factors)
        factors = ["c", "y"] if empty else ["t", *(f for f in factors if f not in ("c", "hit"))]
    return tuple(sorted([*flags.intersection(factors), *(f for f in factors if f not in flags)]))


@cache
def _product(a: str, b: str) -> Term | None:
    """None where the product is always 0: no row is in both arms."""
    term = TERMS[a] + TERMS[b]
    return None if "t" in term and "c" in term else term


class Sums:
    """Sums over several sets of rows at once, each read when first asked for."""

    _reads_rows = False
    """Whether `read` can give the empty term, or else the two arms' rows are added up."""

    def __init__(
        self, design: Design, read: Callable[[Term], Floats], centre: Centre = None
    ) -> None:
        self.design, self.centre = design, centre
        self._read, self._spellings = read, design.spellings
        self._known: dict[Term, Floats] = {}
        self._quotients: dict[tuple[str, str], Floats] = {}

    def alike(self, read: Callable[[Term], Floats]) -> Sums:
        return Sums(self.design, read, self.centre)

    def __getitem__(self, asked: str | Term) -> Floats:
        """The sum of a term; or a sum by its name in `TERMS`, with any centring undone."""
        term = self._spellings[asked]
        found = self._known.get(term)
        if found is None:
            can_read = term or self._reads_rows
            found = self._read(term) if can_read else self["rows_t"] + self["rows_c"]
            self._known[term] = found
        if self.centre is None or not isinstance(asked, str):
            return found
        name = asked if self.design.adjusted else _UNADJUSTED.get(asked, asked)
        return found + self.centre * self[_CENTRED_ON[name]] if name in _CENTRED_ON else found

    term = __getitem__

    def per(self, top: str, bottom: str) -> Floats:
        if (top, bottom) not in self._quotients:
            self._quotients[top, bottom] = safe_divide(self[top], self[bottom])
        return self._quotients[top, bottom]

    def __sub__(self, other: Sums) -> Sums:
        return self.alike(lambda term: self.term(term) - other.term(term))

    def take(self, index: Index | slice) -> Sums:
        centre = None if self.centre is None else self.centre[index]
        return Sums(self.design, lambda term: self.term(term)[index], centre)

    def dot(self, coefficients: Coefficients) -> Floats:
        return reduce(operator.iadd, (value * self[name] for name, value in coefficients.items()))

    def products(self, left: Coefficients, right: Coefficients) -> Floats:
        """The sum over rows of (left . z)(right . z), from their second moments."""
        square, left = left is right, centred(left, self.centre)
        rights = list((left if square else centred(right, self.centre)).items())
        total = None
        for place, (a, value) in enumerate(left.items()):
            # In a square, each pair of different sums comes twice.
            others = rights[place + 1 :] if square else rights
            inner = None
            for b, k in others:
                if (term := _product(a, b)) is not None:
                    inner = k * self[term] if inner is None else inner + k * self[term]
            if square:
                own = value * self[TERMS[a] * 2]
                inner = own if inner is None else own + 2 * inner
            if inner is not None:
                total = value * inner if total is None else total + value * inner
        return np.zeros(1) if total is None else total
