"""Numbers and users' text as every output shows them."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

UNDEFINED = "–"
MISSING = "(missing)"
# An apostrophe in front keeps a spreadsheet from running text such as `=1+1`.
FORMULA_START, GUARDED_FORMULA = r"^(\s*[=+\-@]|[\t\r])", r"'\1"

# Characters that move a cursor, reorder a line or cannot be encoded.
_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_UNITS = {
    "prediction": "prediction units",
    "margin": "margin units",
    "standardized": "standard deviations",
    "log_loss": "nats",
    "squared_error": "squared prediction units",
}


def visible(text: object) -> str:
    """The text as typed, with any control character spelled out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def shorten(text: object, most: int = 80) -> str:
    """Cut the middle out of a long name, because names that start alike often end differently."""
    whole = visible(text)
    tail = most // 3
    return whole if len(whole) <= most else f"{whole[: most - tail - 1]}…{whole[-tail:]}"


def units(scale: str) -> str:
    return _UNITS.get(scale, scale)


def number(value: float | None, like: float | None = None, *, sign: bool = False) -> str:
    """Three significant digits, or as many decimals as give `like` three."""
    if value is None or math.isnan(value):
        return UNDEFINED
    if value == 0 and not like:
        return "0"
    if math.isinf(value):
        text = "-∞" if value < 0 else "+∞"
    else:
        text = _signed_digits(value, abs(like or value))
    if not re.search("[1-9∞]", text):
        return text[1:]
    return text.replace("-", "−") if sign or value < 0 else text[1:]


def _signed_digits(value: float, size: float) -> str:
    power = int(f"{size:.2e}".partition("e")[2])
    if -5 < power < 13 and abs(value) < 1e15:
        unit, suffix = (9, "bn") if power > 8 else (6, "M") if power > 6 else (0, "")
        return f"{value / 10**unit:+,.{max(0, 2 - power + unit)}f}{suffix}"
    if value == 0:
        return "+0"
    digits = min(15, 2 + max(0, math.floor(math.log10(abs(value))) - power))
    mantissa, _, exponent = f"{value:+.{digits}e}".partition("e")
    return f"{mantissa}e{int(exponent)}"


def signed(value: float | None, like: float | None = None) -> str:
    return number(value, like, sign=True)


def span(bounds: tuple[float, float] | None, write: Callable[[float], str]) -> str:
    return UNDEFINED if bounds is None else " to ".join(map(write, bounds))


def largest(values: Iterable[float | None]) -> float:
    """The size that sets the decimals of a column."""
    return max((abs(v) for v in values if v is not None and math.isfinite(v)), default=0.0)


def percent(share: float | None) -> str:
    """For shares only, never for scores. A share never rounds to none or to all."""
    if share is None or math.isnan(share):
        return UNDEFINED
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1 - 1e-12:
        return ">99.9%"
    return f"{share:.0%}" if round(share, 12) in (0, 1) else f"{share:.1%}".replace("-", "−")


def count(how_many: int, noun: str, plural: str | None = None) -> str:
    return f"{how_many:,} {noun if how_many == 1 else plural or noun + 's'}"


def not_shown(how_many: int, noun: str, detail: str = "") -> str:
    return f"Not shown: {count(how_many, noun)}{detail}." if how_many > 0 else ""


def cell_value(value: Any) -> str:
    """A value from the user's table. A year or a code keeps its digits, with no separator."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return MISSING
    if isinstance(value, float):
        whole = 1e4 <= abs(value) < 1e15
        return (f"{value:.0f}" if whole else f"{value:.5g}").replace("-", "−")
    return shorten(value, 60)
