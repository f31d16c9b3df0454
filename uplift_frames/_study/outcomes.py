"""Outcomes that are not one person's own: a group's totals, a ready effect, or a ratio."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

from uplift_frames._errors import UpliftError

OutcomeForm: TypeAlias = Literal["own", "successes", "each", "sum", "effects", "ratio"]


@dataclass(frozen=True, eq=False)
class Totals:
    """`outcome=Totals(...)`: each row stands for several people, as a `GROUP BY` gives them.

    Results equal those of the frame with a row per person. Other columns, such as a weight or a
    cost, hold for each person of the row. Give `count`, and one of the three forms below.

    Args:
        count: Column with the number of people. A row with 0 is left out.
        successes: Column with how many of them responded.
        each: Column with the outcome that all of them had.
        sum: Column with the sum of their outcomes. It needs `squares`. Where the two allow it,
            a row is read as `sum**2 / squares` equal buyers, and people whose outcome is 0.
        squares: Column with the sum of their squared outcomes.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign().with_columns(pl.col("score").round(2))
        >>> totals = df.group_by("score", "treatment").agg(n=pl.len(), won=pl.sum("outcome"))
        >>> totals.uplift.qini(outcome=uplift_frames.Totals(count="n", successes="won"))["n"][0]
        20000.0
    """

    count: Any
    _: KW_ONLY
    successes: Any = None
    each: Any = None
    sum: Any = None
    squares: Any = None

    __module__ = "uplift_frames"

    def __post_init__(self) -> None:
        given = [name for name, column in vars(self).items() if column is not None]
        if given not in (["count", "successes"], ["count", "each"], ["count", "sum", "squares"]):
            raise UpliftError(
                "Totals takes count= with successes=, with each=, or with both sum= and "
                f"squares=; it was given {', '.join(f'{name}=' for name in given) or 'nothing'}."
            )


@dataclass(frozen=True, eq=False)
class Effects:
    """`outcome=Effects("column")`: each row holds its own effect, and no arms are read.

    The effect is the true one in a simulation, or a doubly robust score. The four arm columns of
    a result are null, confidence intervals are Wald's, and options that need arms are refused.

    Args:
        column: Column with each row's effect.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.qini(outcome=uplift_frames.Effects("true_effect"))["conf_low"].item() > 0
        True
    """

    column: Any

    __module__ = "uplift_frames"


@dataclass(frozen=True, eq=False)
class Ratio:
    """`outcome=Ratio(numerator, denominator)`: order value, clicks per view and the like.

    Each arm's mean is its sum of the numerator over its sum of the denominator, and the standard
    error allows for both varying (the delta method). `at_k`, `bins` and `across` take it. The other
    methods refuse it, since a ratio does not add up over people, and so does `adjust`. A treatment
    that brings in small orders lowers order value though it harms nobody, so read it beside the
    numerator itself.

    Args:
        numerator: Column with each person's total, such as their spend. Where the denominator is
            0, a missing value counts as 0.
        denominator: Column with what that is divided among, such as their orders. At least 0.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> top = df.uplift.at_k(0.2, outcome=uplift_frames.Ratio("spend", "outcome"))
        >>> top["conf_low"].item() < 0 < top["conf_high"].item()  # more orders, not larger ones
        True
    """

    numerator: Any
    denominator: Any

    __module__ = "uplift_frames"
