"""Waterfalls: from one score to another, a feature at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from deltaig.arrays import Floats
from deltaig.compare.result import Explained
from deltaig.report.charts.axes import bar_axis
from deltaig.report.charts.dependence import value_text
from deltaig.report.charts.shapes import Bar, Bars, Line
from deltaig.tables.table import Table
from deltaig.text import count, largest, number, shorten, signed, units


class Step(NamedTuple):
    """For a waterfall's two ends, `value` is a score and not a change."""

    label: str
    value: float
    colour: str
    remark: str = ""


def from_a_to_b(explained: Explained, row: int, weights: Floats, title: str, most: int) -> Bars:
    """A's score, the shift and each feature's Δφ add up to B's. `weights` picks the output."""
    a, b = explained.a, explained.b

    def picked(array: Floats) -> float:
        return float(np.atleast_1d(array[row]) @ weights)

    shift = picked(b.base_values) - picked(a.base_values)
    delta = (b.cube[row] - a.cube[row]) @ weights
    steps = feature_steps(delta, a.feature_names, values_of(a.table, row), most)
    return waterfall(
        title,
        f"Score ({units(a.scale)})",
        Step("A's score", picked(a.scores), "a"),
        [Step("Baseline shift", shift, "other"), *steps],
        Step("B's score", picked(b.scores), "b"),
        adds_up=a.method != "occlusion",
    )


def values_of(table: Table, row: int) -> Callable[[int], str]:
    return lambda position: f"= {value_text(table, row, position)}"


def feature_steps(
    values: Floats, names: list[str], remark: Callable[[int], str], most: int
) -> list[Step]:
    """The largest contributions, and the others as one."""
    order = np.argsort(-np.abs(values), kind="stable")[: np.count_nonzero(values)]
    shown = order if len(order) <= most + 1 else order[:most]
    parts = [(shorten(names[at]), values[at], remark(at)) for at in shown]
    if len(rest := order[len(shown) :]):
        parts.append((count(len(rest), "other feature"), values[rest].sum(), ""))
    return [
        Step(label, float(value), "change" if value > 0 else "faint", words)
        for label, value, words in parts
    ]


def waterfall(
    title: str, label: str, first: Step, steps: list[Step], last: Step, *, adds_up: bool
) -> Bars:
    if not adds_up:
        rest = last.value - first.value - sum(step.value for step in steps)
        steps = [*steps, Step("Not accounted for", rest, "other")]
    size = largest(step.value for step in steps)

    def end(step: Step) -> Line:
        dot = Bar(step.value, step.colour, step.value, text=number(step.value, size))
        return Line(step.label, [dot], total=True)

    lines, reached = [end(first)], first.value
    for step in steps:
        bar = Bar(reached + step.value, step.colour, reached, text=signed(step.value, size))
        lines.append(Line(step.label, [bar], step.remark))
        reached = bar.end
    lines.append(end(last))
    return Bars(title, bar_axis(label, lines), lines, linked=True)
