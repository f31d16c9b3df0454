"""`Report`: what `report` returns."""

import os
from pathlib import Path

from uplift_frames._api.rule import Rule
from uplift_frames._errors import UpliftError
from uplift_frames._files import write_file
from uplift_frames._report.render import Page

_OTHER_FORMATS = (".pdf", ".png", ".jpg", ".svg", ".docx", ".pptx", ".xlsx", ".csv", ".md", ".txt")


class Report:
    """What `report` found. Print it for a few sentences; a notebook shows the whole page.

    Attributes:
        rule: The `Rule` that is advised, or the one given. It is None without `value`, where any
            advice is withheld, for a yes/no column, and if the rule would read an expression.
    """

    __module__ = "uplift_frames"

    def __init__(self, page: Page, rule: Rule | None) -> None:
        self._page, self._rule = page, rule

    @property
    def rule(self) -> Rule | None:
        return self._rule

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
        write_file(path, self._page.html(whole=True).encode(), "review.html")

    def __repr__(self) -> str:
        return self._page.text()

    def _repr_html_(self) -> str:
        return self._page.html(whole=False)
