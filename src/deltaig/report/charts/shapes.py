"""The three kinds of chart, as plain data: rows of bars, points on two axes, and counts."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from deltaig.arrays import Floats
from deltaig.errors import InputError

# A and B are Okabe and Ito's blue and orange. Where other colours meet, they differ in lightness.
COLOURS = {
    "a": "#0072b2",
    "b": "#e08a00",
    "change": "#5b4a9e",
    "faint": "#b7aedb",
    "other": "#98a1ad",
    "gain": "#4db6a0",
    "harm": "#b3263e",
    "ink": "#1c2430",
}


class NoChart(InputError):
    """A chart does not apply. The message says why, and how to get it, in one line."""


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    ticks: dict[float, str]

    def at(self, value: Any) -> Any:
        """How far along the axis a number or an array is, from 0 to 1."""
        return (value - self.low) / (self.high - self.low)


class Key(NamedTuple):
    """One entry of a legend. shape: "bar", "dot", "line" or "limit"."""

    label: str
    colour: str
    shape: str = "bar"


class Bar(NamedTuple):
    end: float
    colour: str
    start: float = 0.0
    interval: tuple[float, float] | None = None
    text: str = ""


@dataclass(frozen=True)
class Line:
    """One row of a bar chart. A bar with no length is a dot if the line is a `total`.

    remark: a few quieter words beside the label. apart: whether a rule is drawn above it.
    """

    label: str
    bars: list[Bar]
    remark: str = ""
    limit: float | None = None
    apart: bool = False
    total: bool = False


@dataclass(frozen=True)
class Bars:
    """linked: each bar starts where the last one ended, as in a waterfall."""

    title: str
    axis: Axis
    lines: list[Line]
    legend: list[Key] = field(default_factory=list)
    note: str = ""
    subtitle: str = ""
    linked: bool = False


class Series(NamedTuple):
    """shape: "dots" for single rows, "line" or "marks" for means, and "guide" for a reference."""

    x: Floats
    y: Floats
    colour: str
    shape: str


@dataclass(frozen=True)
class Plot:
    title: str
    x: Axis
    y: Axis
    series: list[Series]
    legend: list[Key] = field(default_factory=list)
    note: str = ""
    subtitle: str = ""


@dataclass(frozen=True)
class Counts:
    """A square of counts. shades: from 0 to 1. heads: the labels, or numbers for long ones."""

    title: str
    down: str
    across: str
    labels: list[str]
    heads: list[str]
    counts: list[list[int]]
    shades: list[list[float]]
    colour: str
    note: str = ""
    subtitle: str = ""
    legend: list[Key] = field(default_factory=list)


Chart: TypeAlias = Bars | Plot | Counts

NOISE_LIMIT = Key("Noise limit", "ink", "limit")
A_AND_B = [Key("A", "a"), Key("B", "b")]
