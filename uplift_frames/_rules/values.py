"""The values that a rule holds for its user: keys, labels and the names of columns.

JSON has null, booleans, integers, finite floats and text. Any other value is saved as an object
with one field, which names its type: {"date": "2026-03-09"}.
"""

import base64
import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Literal, NamedTuple, TypeAlias
from uuid import UUID

import numpy as np
import pandas as pd

from uplift_frames._errors import UpliftError

KeyType: TypeAlias = Literal[
    "text", "numbers", "long integers", "dates", "zoned times", "times of day", "durations", "bytes"
]
"""Keys of one such type can match each other, whatever the dtypes that hold them."""

SPACES = "".join(c for c in map(chr, range(0x3001)) if c.isspace() and not "\x1c" <= c <= "\x1f")
"""Unicode's white space, which polars trims."""
_MICROSECOND = timedelta(microseconds=1)


class _Tagged(NamedTuple):
    kind: type
    write: Callable[[Any], Any]
    read: Callable[[Any], Any]


def _decimal(text: str) -> Decimal:
    if not isinstance(text, str) or Decimal(text).is_nan():
        raise ValueError(text)
    return Decimal(text)


def _tuple(items: list[Any]) -> tuple[Any, ...]:
    if not isinstance(items, list):
        raise TypeError(items)
    return (*map(from_json, items),)


_TAGS = {
    "float": _Tagged(float, repr, lambda text: {"inf": math.inf, "-inf": -math.inf}[text]),
    "decimal": _Tagged(Decimal, str, _decimal),
    "datetime": _Tagged(datetime, datetime.isoformat, datetime.fromisoformat),
    "date": _Tagged(date, date.isoformat, date.fromisoformat),
    "time": _Tagged(time, time.isoformat, time.fromisoformat),
    "microseconds": _Tagged(timedelta, lambda v: v // _MICROSECOND, lambda n: n * _MICROSECOND),
    "base64": _Tagged(
        bytes, lambda v: base64.b64encode(v).decode(), lambda t: base64.b64decode(t, validate=True)
    ),
    "uuid": _Tagged(UUID, str, UUID),
    "tuple": _Tagged(tuple, lambda v: [*map(to_json, v)], _tuple),
    "period": _Tagged(pd.Period, lambda v: [str(v), v.freqstr], lambda v: pd.Period(*v)),
    "interval": _Tagged(
        pd.Interval,
        lambda v: [to_json(plain(v.left)), to_json(plain(v.right)), v.closed],
        lambda v: pd.Interval(_end(v[0]), _end(v[1]), v[2]),
    ),
}


def _end(saved: object) -> Any:
    """pandas wants its own times at the ends of an interval."""
    end = from_json(saved)
    if isinstance(end, datetime):
        return pd.Timestamp(end)
    return pd.Timedelta(end) if isinstance(end, timedelta) else end


def plain(value: Any) -> Any:
    """Python's own value for one of NumPy or pandas. Every missing value is None."""
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, pd.Timestamp | np.datetime64):
        return pd.Timestamp(value).to_pydatetime(warn=False)
    if isinstance(value, pd.Timedelta | np.timedelta64):
        return pd.Timedelta(value).to_pytimedelta()
    return value.item() if isinstance(value, np.generic) else value


def to_json(value: object) -> Any:
    value = plain(value)
    if value is None or type(value) in (bool, int, str):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value + 0.0
    for tag, (kind, write, _) in _TAGS.items():
        if isinstance(value, kind):
            return {tag: write(value)}
    raise UpliftError(
        f"A rule cannot hold {value!r}, of type {type(value).__name__}, as a key, label or name. "
        "Turn it into text first."
    )


def from_json(saved: object) -> Any:
    if not isinstance(saved, dict | list):
        return saved
    try:
        ((tag, content),) = saved.items()  # type: ignore[union-attr]
        return _TAGS[tag].read(content)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        raise UpliftError(f"{str(saved)[:60]} is no value that a rule can hold") from None


def key_type(keys: Iterable[Hashable]) -> KeyType | None:
    """What one column's keys are matched as. Mixed keys are text, and null alone has no type."""
    types = {_type_of(key) for key in keys if key is not None}
    if types == {"numbers", "long integers"}:
        return "long integers"
    return "text" if len(types) > 1 else next(iter(types), None)


def _type_of(key: Any) -> KeyType:
    if isinstance(key, int | float | Decimal):
        is_long = not isinstance(key, float) and not -(2**53) < key < 2**53
        return "long integers" if is_long else "numbers"
    if isinstance(key, date):
        return "zoned times" if getattr(key, "tzinfo", None) else "dates"
    others: dict[type, KeyType] = {time: "times of day", timedelta: "durations", bytes: "bytes"}
    return others.get(type(key), "text")


def other_precisions(keys: Iterable[Any]) -> dict[Any, list[Any]]:
    """Each of one column's keys, with all the values that match it.

    A Float32 0.1 is 0.10000000149 as a Float64. A fraction matches in either precision, unless
    that would confuse two keys.
    """

    def twins(key: Any) -> set[float]:
        if not (isinstance(key, float) and abs(key) < 2**23 and key % 1):
            return set()
        narrow = np.float32(key)
        return {float(narrow) if float(narrow) != key else float(str(narrow))} - {key}

    found = {key: twins(key) for key in keys}
    claims = Counter([*found, *(twin for each in found.values() for twin in each)])
    return {key: [key, *(t for t in each if claims[t] == 1)] for key, each in found.items()}


def comparable(key: Any, kind: KeyType | None) -> Any:
    """The one form in which a key of that type is matched."""
    if key is None:
        return None
    if kind == "text":
        return unicodedata.normalize("NFC", str(key).strip(SPACES))
    if kind in ("numbers", "long integers"):
        return float(key) + 0.0 if kind == "numbers" else Decimal(key)
    if kind == "dates" and not isinstance(key, datetime):
        return datetime.combine(key, time())
    return key.astimezone(UTC) if kind == "zoned times" else key
