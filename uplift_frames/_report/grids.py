"""The tables of the page, as text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from uplift_frames._plots.numbers import fixed, percent, rounded, rounded_percent
from uplift_frames._plots.subject import trait_name
from uplift_frames._report.section import Section
from uplift_frames._report.wording import NO_ESTIMATE, Amount, Row, people, plain, quoted


class Cell(NamedTuple):
    text: str
    below: str = ""


class Grid(NamedTuple):
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    words: int = 1
    """How many columns, from the left, hold words and not numbers."""


def grids(section: Section) -> Iterator[Grid]:
    yield _models(section)
    if section.rows("cutoff"):
        yield _money(section)
    yield _slices(section)
    if section.rows("profile"):
        yield _profile(section)


def _amount(amount: Amount) -> Cell:
    return Cell(amount.value, amount.bounds)


def _units(section: Section) -> str:
    unit = "in percentage points" if section.binary else "per person"
    return f"Effects are {unit}, each above its {percent(section.level)} interval."


def _models(section: Section) -> Grid:
    def cells(row: Row) -> list[Cell]:
        verdict = (row["verdict"] or "no verdict").split(":")[0].split("; ")
        top = section.rows("at_k", row["model"])[0]
        return [
            Cell(row["model"]),
            Cell(*verdict[:2]),
            _amount(Amount.of(row, "qini")),
            _amount(section.effect(top)),
            _amount(section.effect(top, "advantage")),
        ]

    depth = rounded_percent(section.rows("at_k")[0]["share"])
    header = [
        "Model",
        "Verdict",
        "Qini score",
        f"Effect in the top {depth}",
        "Above the overall effect",
    ]
    return Grid("The models", _units(section), header, [cells(row) for row in section.models], 2)


def _money(section: Section) -> Grid:
    def cells(row: Row) -> list[Cell]:
        if not row["share"]:
            whom = NO_ESTIMATE if row["share"] is None else "nobody"
            return [Cell(row["model"]), Cell(whom), *[Cell("")] * 5]
        lowest = "" if row["threshold"] is None else f"scores from {rounded(row['threshold'], 6)}"
        shown = row["pays"] if section.is_sound(row["model"]) else None
        pays = {True: "yes", False: "no", None: "unknown"}[shown]
        return [
            Cell(row["model"]),
            Cell(
                "everyone" if row["share"] == 1 else f"top {rounded_percent(row['share'])}", lowest
            ),
            Cell(people(row["n"])),
            Cell(plain(row["incremental"])),
            Cell(plain(row["total_cost"])),
            _amount(Amount.of(row)),
            Cell(pays),
        ]

    extra = f"Extra {section.subject.outcomes[0]}"
    return Grid(
        "How many to treat",
        "Profit is lowered to allow for having picked the best depth, so it is less than the "
        "peak of the curve.",
        ["Model", "Treat", "People", extra, "Cost", "Profit", "Shown to pay"],
        [cells(section.rows("cutoff", row["model"])[0]) for row in section.models],
        2,
    )


def _slices(section: Section) -> Grid:
    slices = {row["model"]: section.rows("bins", row["model"]) for row in section.models}
    edges = [(100 * row["share_from"], row["share_to"]) for row in slices[section.leader]]
    return Grid(
        "The effect in each fifth of the ranking",
        _units(section),
        [
            "Model",
            *(
                f"{fixed(a, 0)}\N{EN DASH}{percent(b)}" if a else f"Top {percent(b)}"
                for a, b in edges
            ),
        ],
        [
            [Cell(name), *(_amount(section.effect(r)) for r in rows)]
            for name, rows in slices.items()
        ],
    )


def _profile(section: Section) -> Grid:
    def cells(row: Row) -> list[Cell]:
        write = rounded if row["holds"] == "numbers" else rounded_percent
        means = ("" if row[side] is None else write(row[side]) for side in ("top", "rest"))
        gaps = ("" if row[n] is None else fixed(row[n], 2) for n in ("standardized", "imbalance"))
        return [Cell(text) for text in (trait_name(row), *means, *gaps)]

    rows = section.rows("profile", section.leader)
    return Grid(
        f"Who is in the top {rounded_percent(rows[0]['share'])} by {quoted(section.leader)}",
        "Difference is the top less the rest, and imbalance is the treated less the controls "
        "inside the top, which should be near 0. Both are in standard deviations.",
        ["Column", "Top", "Rest", "Difference", "Imbalance"],
        [cells(row) for row in rows],
    )
