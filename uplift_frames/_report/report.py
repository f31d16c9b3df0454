"""The report itself: as text, as a page, and as a file."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from uplift_frames._errors import UpliftError, counted
from uplift_frames._files import write_file
from uplift_frames._plots.numbers import MINUS
from uplift_frames._plots.subject import Subject, Tables
from uplift_frames._report.findings import findings
from uplift_frames._report.grids import grids
from uplift_frames._report.section import Section
from uplift_frames._report.wording import joined, quoted

_OTHER_FORMATS = (".pdf", ".png", ".jpg", ".svg", ".docx", ".pptx", ".xlsx", ".csv", ".md", ".txt")


class FailedCheck(NamedTuple):
    name: str
    where: str
    detail: str


@dataclass(frozen=True)
class Contents:
    title: str
    tables: Tables
    subject: Subject
    level: float
    warnings: Sequence[str]
    settings: Mapping[str, str]
    """The arguments of the call that bear on the numbers, by name."""
    version: str


class Report:
    """What `report` found. Print it for a few sentences; a notebook shows the whole page."""

    __module__ = "uplift_frames"

    def __init__(self, contents: Contents) -> None:
        self._contents, split = contents, contents.subject.split
        self._sections = [
            Section(contents.tables, contents.subject, contents.level, segment)
            for segment in range(len(split.keys) if split else 1)
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page as one HTML file, with no scripts and nothing to fetch.

        A file that is already there is replaced, or left whole if the writing fails.
        """
        target = Path(path)
        if target.suffix.lower() in _OTHER_FORMATS:
            raise UpliftError(
                f"A report is saved as HTML, not {target.suffix}; name it {target.stem}.html. "
                "For a PDF, print that from a browser."
            )
        write_file(path, self._render(whole=True).encode(), "review.html")

    def __repr__(self) -> str:
        blocks = ["\n".join(_lines(section)) for section in self._sections]
        warnings, failed = self._contents.warnings, self._failed_checks
        cautions = [counted(len(warnings), "warning")] if warnings else []
        if names := list(dict.fromkeys(check.name for check in failed)):
            cautions.append(f"{counted(len(failed), 'failed check')} ({', '.join(names)})")
        if cautions:
            blocks.append(f"Read with care: the page lists {joined(cautions)}.")
        return "\n\n".join(blocks).replace(MINUS, "-")  # which a Windows log cannot encode

    def _repr_html_(self) -> str:
        return self._render(whole=False)

    def _render(self, *, whole: bool) -> str:
        from jinja2 import Environment, PackageLoader, StrictUndefined

        environment = Environment(
            loader=PackageLoader("uplift_frames._report", "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        return environment.get_template("page.html" if whole else "body.html").render(self._parts)

    @cached_property
    def _parts(self) -> dict[str, Any]:
        from uplift_frames._report.pictures import pictures

        contents = self._contents
        drawn = pictures(contents.tables, contents.subject)
        return {
            "report": contents,
            "failed": self._failed_checks,
            "people": _people(contents.tables),
            "sections": [
                {"title": s.title, "findings": findings(s), "grids": list(grids(s)), "pictures": p}
                for s, p in zip(self._sections, drawn, strict=True)
            ],
        }

    @cached_property
    def _failed_checks(self) -> list[FailedCheck]:
        return [check for section in self._sections for check in _failed_checks(section)]


def _lines(section: Section) -> Iterator[str]:
    if section.title:
        yield section.title
    indent = "  " * bool(section.title)
    for finding in findings(section):
        yield indent + finding.answer
        yield from (f"{indent}  {detail}" for detail in finding.details)


def _failed_checks(section: Section) -> Iterator[FailedCheck]:
    """Each once, naming its models unless it holds for all of them."""
    found: dict[str, tuple[str, dict[str, None]]] = {}
    for row in section.rows("check"):
        if row["status"] == "warn":
            found.setdefault(row["detail"], (row["check"], {}))[1][quoted(row["model"])] = None
    for detail, (name, models) in found.items():
        where = [section.title] if section.title else []
        where += [", ".join(models)] * (len(models) < len(section.models))
        yield FailedCheck(name.replace("_", " "), "; ".join(where), detail)


def _people(tables: Tables) -> str:
    """Who was analysed, from the rows of `at_k` that take in everyone."""
    everyone = tables["at_k"].filter(share=1).unique("segment")
    size, treated, control = (everyone[name].sum() for name in ("n", "n_treated", "n_control"))
    arms = f": {treated:,.0f} treated and {control:,.0f} controls" if treated or control else ""
    return f"{size:,.0f} people{arms}"
