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


def _profiled(section: Section) -> Iterator[_Profiled]:
    """Those to be treated. Where that is nobody, everybody or unknown, the top of the ranking."""
    selected = section.rows("selected")
    if "arms" in section.contents.tables:
        for arm in dict.fromkeys(row["given_arm"] for row in selected if 0 < row["share"] < 1):
            rows = [row for row in selected if row["given_arm"] == arm]
            yield _Profiled(f"the group that gets {quoted(arm)}", rows)
    elif section.contents.confirms:
        yield _Profiled("the group selected", selected)
    elif section.models and section.leader not in section.constant:
        model, rows = section.leader, section.rows("profile", section.leader)
        if section.uses_model and (choice := section.choice):
            model, rows = choice["model"], section.rows("selected", choice["model"])
        top = rounded_percent(rows[0]["share"]) if rows else ""
        yield _Profiled(f"the top {top}{section.by_model(model)}", rows)


def covariate_findings(section: Section) -> Iterator[Finding]:
    said = [text for each in _profiled(section) for text in _differences(*each)]
    if said:
        yield Finding("neutral", said[0], said[1:])


def _differences(who: str, rows: list[Row]) -> Iterator[str]:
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
    yield f"In this trial {who} {said}."


def covariate_grids(section: Section) -> Iterator[Grid]:
    def entries(row: Row) -> list[Entry]:
        name = row["column"] + f": {_label(row)}" * (row["holds"] == "categories")
        gaps = ("" if row[n] is None else fixed(row[n], 2) for n in ("standardized", "imbalance"))
        return [Entry(text) for text in (name, *_means(row), *gaps)]

    for who, rows in _profiled(section):
        if any(row["top"] is not None for row in rows):
            yield Grid(
                f"About {who}",
                "Difference is these people less the rest. Imbalance is the treated less the "
                "control group among them, and should be near 0. Both are in standard deviations.",
                ["Column", "These", "The rest", "Difference", "Imbalance"],
                [entries(row) for row in rows],
            )
    if not section.contents.ranks and (rows := section.rows("profile")):
        yield Grid(
            "About the people in the trial",
            "Imbalance is the treated less the control group, in standard deviations. It should "
            "be near 0.",
            ["Column", "Mean", "Imbalance"],
            [[name, mean, imbalance] for name, mean, _, _, imbalance in map(entries, rows)],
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
            ""
            if m is None
            else rounded_percent(m)
            if is_share
            else rounded(m, 6 if row["rest"] is not None else 4)
            for m in means
        ]
    deviation = (row["top"] - row["rest"]) / row["standardized"]
    return [fixed(mean, max(places_for(deviation, 3), 0)) for mean in means]
