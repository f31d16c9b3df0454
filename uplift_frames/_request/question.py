"""A study, and the result that is wanted of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from uplift_frames._core.result import Result
from uplift_frames._errors import UpliftError
from uplift_frames._request.study import Study


class Guards(NamedTuple):
    """How the guards act."""

    look: bool = True
    nulls: bool = True
    """What needs people in a gap is null. Otherwise a gap only warns."""
    tests: int | None = None
    """How many drift tests share one level, if not those of this call."""
    horizon: int | None = None
    """The level is shared by this many periods, however few of them the frame holds yet."""
    splits: int = 1
    """The level is also shared by this many ways of splitting the same rows."""


@dataclass(frozen=True)
class Question:
    study: Study
    result: Result
    most_segments: int | None = None
    guards: Guards = Guards()  # noqa: RUF009 (immutable)

    def __post_init__(self) -> None:
        for slot in self.study.role("by"):
            if slot.name in self.schema:
                raise UpliftError(
                    f"by={slot.name!r} would clash with the result's own name {slot.name!r}; "
                    "rename that column first."
                )

    @cached_property
    def schema(self) -> dict[str, type]:
        """The result's columns after those of `by`."""
        uncertain = self.study.level is not None
        kinds = [
            (n, c.kind) for n, c in self.result.columns.items() if uncertain or not c.uncertain
        ]
        if self.study.lists_outcomes:
            kinds.insert(kinds[0][0] in ("model", "rule"), ("outcome", str))
        return dict(kinds)
