"""Numbers as readers want them: rounded, with thousands separators and a true minus sign."""

import math

MINUS = "\N{MINUS SIGN}"


def plain_number(value: float, _position: object = None) -> str:
    sign = MINUS if value < 0 else ""
    return "0" if abs(value) < 1e-15 else f"{sign}{abs(value):,.10g}"


def percent(share: float, _position: object = None) -> str:
    return f"{plain_number(100 * share)}%"


def percentage_points(difference: float, _position: object = None) -> str:
    return plain_number(100 * difference)


def places_for(size: float, digits: int) -> int:
    """The decimal places that show this many digits of `size`; negative for tens and above."""
    return digits - 1 - math.floor(math.log10(abs(size))) if size and math.isfinite(size) else 0


def places_within(estimate: float, low: float | None, high: float | None) -> int:
    """The decimal places that an interval leaves meaningful."""
    if low is None or high is None or not 0 < high - low < math.inf:
        return places_for(estimate, 3)
    return places_for(high - low, 2)


def fixed(value: float, places: int) -> str:
    size = round(abs(value), places)
    text = "\N{INFINITY}" if math.isinf(value) else f"{size:,.{max(places, 0)}f}"
    return MINUS + text if value < 0 < size else text


def rounded(value: float, digits: int = 3) -> str:
    """To that many significant digits, without zeros after the last one."""
    if not math.isfinite(value):
        return fixed(value, 0)
    return plain_number(round(value, places_for(value, digits)))


def rounded_percent(share: float) -> str:
    """Never 100% for a share that leaves some out."""
    digits = 2 if share < 0.01 else 3  # a whole number of people is often just under 1%
    return "over 99.9%" if 0.9995 <= share < 1 else f"{rounded(100 * share, digits)}%"
