"""Who is selected: the profile in a sentence and in a table."""

from collections.abc import Iterator
from typing import NamedTuple

from uplift_frames._plots.numbers import fixed, places_for, rounded, rounded_percent
from uplift_frames._report.blocks import Entry, Finding, Grid
from uplift_frames._report.section import Section
from uplift_frames._report.wording import Row, joined, quoted

_NOTABLE = 0.2
"""In standard deviations: Cohen's small difference."""
_NO_LABEL = "empty or missing"


class _Profiled(NamedTuple):
    who: str
    rows: list[Row]


def _profiled(section: Section) -> _Profiled:
    """Those to be treated. Where that is nobody, everybody or unknown, the top of the ranking."""
    if section.contents.confirms:
        return _Profiled("those selected", section.rows("selected"))
    if (choice := section.choice) and 0 < choice["share"] < 1:
        model, rows = choice["model"], section.rows("selected", choice["model"])
    elif section.leader in section.constant:
        return _Profiled("", [])
    else:
        model, rows = section.leader, section.rows("profile", section.leader)
    top = rounded_percent(rows[0]["share"]) if rows else ""
    return _Profiled(f"those in the top {top}{section.by_model(model)}", rows)


def covariate_findings(section: Section) -> Iterator[Finding]:
    who, rows = _profiled(section)
    if not (rows := [row for row in rows if row["standardized"] is not None]):
        return
    # Of a column's categories, the one that is most over-represented.
    marked: dict[str, Row] = {}
    for row in sorted(rows, key=lambda row: -abs(row["standardized"])):
        size = row["standardized"] if row["holds"] == "categories" else abs(row["standardized"])
        if size >= _NOTABLE:
            marked.setdefault(row["column"], row)
    covariates = [_covariate(row) for row in list(marked.values())[:3]]
    said = (
        f"differs from the rest most in {joined(covariates)}"
        if covariates
        else "looks much like the rest in the columns profiled"
    )
    group = "the group selected" if section.contents.confirms else who.removeprefix("those in ")
    yield Finding("neutral", f"In this trial {group} {said}.")


def covariate_grids(section: Section) -> Iterator[Grid]:
    def entries(row: Row) -> list[Entry]:
        name = row["column"] + f": {_label(row)}" * (row["holds"] == "categories")
        gaps = ("" if row[n] is None else fixed(row[n], 2) for n in ("standardized", "imbalance"))
        return [Entry(text) for text in (name, *_means(row), *gaps)]

    who, rows = _profiled(section)
    if any(row["top"] is not None for row in rows):
        yield Grid(
            f"About {who}",
            "Difference is these people less the rest. Imbalance is the treated less the controls "
            "among them, and should be near 0. Both are in standard deviations.",
            ["Column", "These", "The rest", "Difference", "Imbalance"],
            [entries(row) for row in rows],
        )


def _label(row: Row) -> str:
    return f"({_NO_LABEL})" if row["label"] is None else str(row["label"])


def _covariate(row: Row) -> str:
    top, rest = _means(row)
    if row["holds"] == "numbers":
        return f"{row['column']} (mean {top} against {rest})"
    category = _NO_LABEL if row["label"] is None else quoted(row["label"])
    return (
        f"{row['column']} ({top}{f' {category}' * (row['holds'] == 'categories')} against {rest})"
    )


def _means(row: Row) -> list[str]:
    """Those of the top and of the rest, with the digits to tell apart any notable difference."""
    means = [row["top"], row["rest"]]
    is_share = row["holds"] != "numbers"
    if is_share or not row["standardized"]:
        return [
            "" if m is None else rounded_percent(m) if is_share else rounded(m, 6) for m in means
        ]
    deviation = (row["top"] - row["rest"]) / row["standardized"]
    return [fixed(mean, max(places_for(deviation, 3), 0)) for mean in means]
