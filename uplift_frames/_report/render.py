"""The report as text, and as HTML."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from uplift_frames._plots.numbers import MINUS
from uplift_frames._report.blocks import Finding
from uplift_frames._report.contents import Contents
from uplift_frames._report.outline import outline
from uplift_frames._report.wording import headcount, people, printable

_LONG_WORD = re.compile(r"\w{18,}")


class Page:
    """Its pictures are drawn once, when HTML is first asked for."""

    def __init__(self, contents: Contents) -> None:
        self._contents, self.outline = contents, outline(contents)

    def text(self) -> str:
        page = self.outline
        blocks = [list(_lines(each.title, page.findings(each))) for each in page.sections]
        title = "All treatments" if self._contents.arms else "All segments"
        last = list(_lines(title, page.totals())) if self._contents.subject.split else []
        if found := page.cautions():
            last.append("Read with care:")
        for caution in found:
            last.append(f"  {caution.said}")
            last += [f"    {warning}" for warning in caution.warnings if caution.withholds]
        text = "\n\n".join("\n".join(lines) for lines in (*blocks, last) if lines)
        return text.replace(MINUS, "-")  # which a Windows log cannot encode

    def html(self, *, whole: bool) -> str:
        """A whole document, or the part that a notebook puts inside its own."""
        from jinja2 import Environment, PackageLoader, StrictUndefined

        environment = Environment(
            loader=PackageLoader("uplift_frames._report", "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["breakable"] = _breakable
        template = environment.get_template("page.html" if whole else "body.html")
        return printable(template.render(self._parts))

    @cached_property
    def _parts(self) -> dict[str, Any]:
        page, split = self.outline, self._contents.subject.split
        return {
            "report": self._contents,
            "people": _people(self._contents),
            "totals": page.totals() if split else [],
            "segments": page.segments() if split else None,
            "rule": page.rule(),
            "campaign_grids": page.campaign_grids(),
            "cautions": page.cautions(),
            "sections": [
                {
                    "title": each.title,
                    "findings": list(page.findings(each)),
                    "pictures": list(page.pictures(each)),
                    "grids": page.grids(each),
                }
                for each in page.sections
            ],
            "advises": self._contents.campaign is not None or any(s.choice for s in page.sections),
            # A notebook may hold several reports, whose links must not lead into each other.
            "anchor": "segment-" + hashlib.sha256(printable(self.text()).encode()).hexdigest()[:6],
        }


def _breakable(text: str) -> Any:
    """Escaped, and with leave to break a long name after its underscores, and not mid-word."""
    from markupsafe import Markup, escape

    return Markup(_LONG_WORD.sub(lambda word: word[0].replace("_", "_<wbr>"), str(escape(text))))


def _lines(title: str | None, findings: Iterable[Finding]) -> Iterator[str]:
    if (findings := list(findings)) and title:
        yield title
    indent = "  " * bool(title)
    for finding in findings:
        yield indent + finding.answer
        yield from (f"{indent}  {line}" for line in (*finding.details, finding.rule) if line)


def _people(contents: Contents) -> str:
    """Who was analysed."""
    table = contents.tables["headcount"]
    once = table.unique("by_segment")  # the arms of a segment share its control group
    size, control = (float(once[name].sum()) for name in ("trial", "n_control"))
    treated = float(table["n_treated"].sum())
    arms = f": {headcount(treated)} treated and {headcount(control)} in the control group"
    return people(size) + arms * bool(treated or control)
