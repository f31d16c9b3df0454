"""A user's expressions are worked out by their own library. This names the one that fails."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from uplift_frames._errors import UpliftError
from uplift_frames._request.study import Slot, Study

_LONGEST_CAUSE = 300


def computed(
    study: Study,
    is_native: Callable[[object], bool],
    native: str,
    literal: Callable[[float], object] | None = None,
) -> list[Slot]:
    """The slots that hold an expression, which must be of the frame's own kind.

    On a host other than polars, `literal` makes the expression for a constant.
    """
    slots = [
        replace(slot, source=literal(slot.constant)) if literal and slot.constant else slot
        for slot in study.slots
        if slot.computed
    ]
    for slot in (slot for slot in slots if not is_native(slot.source)):
        kind = type(slot.source)
        raise UpliftError(
            f"On this frame {slot.role}= takes a column's name or {native}, not "
            f"{kind.__module__.partition('.')[0]}'s {kind.__name__}."
        )
    return slots


@contextmanager
def evaluating(slot: Slot) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        cause = cause[:_LONGEST_CAUSE] + "..." * (len(cause) > _LONGEST_CAUSE)
        kind = "" if isinstance(error, UpliftError) else f"{type(error).__name__}: "
        raise UpliftError(
            f"The expression for {slot} must give one column with a value for every row. "
            f"It failed with {kind}{cause}"
        ) from error


@contextmanager
def blaming(
    slots: list[Slot], errors: type[Exception], evaluate: Callable[[Slot], object]
) -> Iterator[None]:
    """If a lazy plan fails as it runs, try its expressions one at a time."""
    try:
        yield
    except errors:
        for slot in slots:
            with evaluating(slot):
                evaluate(slot)
        raise
