"""An axis that covers some values, with round ticks. The report needs no Matplotlib for it."""

import math
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from deltaig.report.charts.shapes import Axis, Line

_NARROWEST = 26
_SUFFIXES = ((9, "bn"), (6, "M"), (3, "k"))


def axis(
    label: str,
    values: ArrayLike,
    *,
    whole: bool = False,
    upright: bool = False,
    write: Callable[[float], str] | None = None,
) -> Axis:
    """An axis that covers these values, with round ticks that are few enough to fit a phone."""
    finite = np.asarray(values, dtype=float)
    finite = finite[np.isfinite(finite)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
    if high - low <= 1e-12 * max(abs(low), abs(high)):
        low, high = (low - abs(low) / 2, high + abs(high) / 2) if low else (0.0, 1.0)
    margin = (high - low) * 0.03
    low, high = low - margin * (low != 0), high + margin * (high != 0)
    power = 10.0 ** math.floor(math.log10((high - low) / 6))
    ticks: list[tuple[float, str]] = []
    for step in (power * factor for factor in (1, 2, 5, 10, 20)):
        step = max(step, 1.0) if whole else step
        places = [step * at for at in range(math.ceil(low / step), math.floor(high / step) + 1)]
        if ticks and len(places) < 2:
            ticks = [ticks[0], ticks[-1]]
            break
        texts = list(map(write, places)) if write else _tick_texts(places, step)
        ticks = list(zip(places, texts, strict=True))
        # The distance between two ticks, in characters, on the narrowest axis.
        needed = 3.5 if upright else max([4, *(len(text) + 1 for text in texts)])
        if step / (high - low) * _NARROWEST >= needed:
            break
    return Axis(label, low, high, dict(ticks))


def bar_axis(
    label: str,
    lines: Iterable[Line],
    write: Callable[[float], str] | None = None,
    *,
    whole: bool = False,
) -> Axis:
    reach: list[float] = []
    for line in lines:
        reach += [] if line.limit is None else [line.limit]
        for bar in line.bars:
            reach += [bar.start, bar.end, *(bar.interval or ())]
    return axis(label, reach, whole=whole, write=write)


def _tick_texts(places: list[float], step: float) -> list[str]:
    power, widest = math.floor(math.log10(step) + 1e-9), max(map(abs, places), default=0.0)
    if not -6 < power < 12:
        texts = [_scientific(place) for place in places]
    elif power >= 3 and widest >= 1e4:
        size, suffix = next(unit for unit in _SUFFIXES if max(widest, step) >= 10 ** unit[0])
        texts = [f"{place / 10**size:,.12g}{suffix}" for place in places]
    else:
        separator = "," if widest >= 1e4 else ""
        texts = [f"{place:{separator}.{max(0, -power)}f}" for place in places]
    return [
        text.replace("-", "−") if place else "0" for place, text in zip(places, texts, strict=True)
    ]


def _scientific(place: float) -> str:
    mantissa, _, exponent = f"{place:.11e}".partition("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"
