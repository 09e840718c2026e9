"""One feature's contribution against its value, with A and B overlaid."""

from dataclasses import replace
from typing import Any

import numpy as np

from deltaig.arrays import Floats, Mask
from deltaig.compare.result import Result
from deltaig.compare.verdict_records import SMALLEST_GROUP
from deltaig.errors import InputError, listing
from deltaig.report.charts import clouds
from deltaig.report.charts.axes import axis, bar_axis
from deltaig.report.charts.outputs import shown_weights
from deltaig.report.charts.shapes import A_AND_B, Axis, Bar, Bars, Key, Line, NoChart, Plot, Series
from deltaig.tables.table import Table
from deltaig.text import cell_value, count, largest, not_shown, shorten, signed, units

_MOST_LEVELS = 8
_FEW_VALUES = 3


def dependence(
    result: Result, feature: Any, output: Any = None, *, rows: bool = True
) -> Bars | Plot:
    """Of several outputs it shows `output`, else the anchor, else the one that changed most."""
    a, b = result.sample.a, result.sample.b
    if str(feature) not in a.feature_names:
        raise InputError(
            f"There is no feature {feature!r}. Choose from {listing(a.feature_names)}."
        )
    position = a.feature_names.index(str(feature))
    phi_a, phi_b = a.cube[:, position], b.cube[:, position]
    weights, subtitle = _output(result, phi_b - phi_a, output)
    phi = {"a": (phi_a * weights).sum(axis=1), "b": (phi_b * weights).sum(axis=1)}
    values = a.table.values[:, position]
    label = f"Contribution ({units(result.provenance.units)})"
    chart: Bars | Plot
    if a.table.categories[position] or len(np.unique(values[np.isfinite(values)])) <= _FEW_VALUES:
        chart = _by_level(a.table, position, phi, label, rows)
    else:
        chart = _by_number(values, phi, label, rows)
    return replace(chart, title=shorten(feature), subtitle=subtitle)


def value_text(table: Table, row: int, position: int) -> str:
    """One cell of the user's table."""
    column, value = table.columns[position], float(table.values[row, position])
    if np.isnan(value) or not column.is_category:
        return cell_value(value)
    return cell_value(bool(value) if column.levels is None else column.levels[int(value)])


def _output(result: Result, delta: Floats, output: Any) -> tuple[Floats, str]:
    """Weights over the outputs, and the same in words."""
    explanation, source = result.sample.a, result.provenance
    if output is None and (explanation.output_names is None or source.anchor is not None):
        words = "" if source.anchor is None else f"for {shorten(source.anchor, 140)}"
        return shown_weights(result.sample), words
    most_changed = int(np.abs(delta).sum(axis=0).argmax())
    at = most_changed if output is None else explanation.output_position(output)
    noun = "class" if source.task == "multiclass" else "output"
    name = shorten((explanation.output_names or [])[at], 60)
    return np.eye(delta.shape[1])[at], f"for {noun} {name}"


def _by_level(table: Table, position: int, phi: dict[str, Floats], label: str, rows: bool) -> Bars:
    """The levels that hold the most change, and gaps, each with its mean under A and B."""
    _, first, level, sizes = np.unique(
        table.values[:, position], return_index=True, return_inverse=True, return_counts=True
    )
    least = 1 if rows else SMALLEST_GROUP
    gaps = np.isnan(table.values[first, position])
    change = np.bincount(level, np.abs(phi["b"] - phi["a"]))
    ranked = [at for at in np.lexsort((-sizes, -change, ~gaps)) if sizes[at] >= least]
    shown = ranked[: _MOST_LEVELS - (len(sizes) > _MOST_LEVELS)]
    names = {at: value_text(table, first[at], position) for at in shown}
    if table.categories[position]:
        shown.sort(key=lambda at: (gaps[at], -sizes[at], names[at]))
    else:
        shown.sort()
    groups: list[tuple[str, Mask]] = [(names[at], level == at) for at in shown]
    others = ~np.isin(level, shown)
    if others.sum() >= least:
        groups.append((f"({count(len(sizes) - len(shown), 'other value')})", others))
    if not groups:
        raise NoChart(clouds.TOO_FEW)
    size = largest(values[group].mean() for _, group in groups for values in phi.values())

    def bar(values: Floats, colour: str) -> Bar:
        return Bar(values.mean(), colour, text=signed(values.mean(), size))

    lines = [
        Line(
            name,
            [bar(values[group], side) for side, values in phi.items()],
            count(group.sum(), "row"),
        )
        for name, group in groups
    ]
    return Bars("", bar_axis(f"Mean {label[0].lower()}{label[1:]}", lines), lines, A_AND_B)


def _by_number(values: Floats, phi: dict[str, Floats], label: str, rows: bool) -> Plot:
    gaps, inside = np.isnan(values), _without_outliers(values)
    x = values[inside]
    series = [clouds.dots(x, y[inside], side) for side, y in phi.items() if rows]
    series += [clouds.means(x, y[inside], side) for side, y in phi.items()]
    drawn = np.concatenate([one.x for one in series])
    if not len(drawn):
        raise NoChart(clouds.TOO_FEW)
    across = axis("Value of the feature", drawn, whole=_are_whole(x))
    if gaps.sum() >= (1 if rows else SMALLEST_GROUP):
        across, in_slot = _with_gap_slot(across, {side: y[gaps] for side, y in phi.items()}, rows)
        series += in_slot
    up = axis(label, np.concatenate([[0.0], *(one.y for one in series)]), upright=True)
    zero = Series(np.array([across.low, across.high]), np.zeros(2), "other", "guide")
    outside = int((~inside & ~gaps).sum())
    note = not_shown(outside, "row", " with an extreme value") if rows else ""
    return Plot(
        "", across, up, [zero, *series], [Key("A", "a", "line"), Key("B", "b", "line")], note
    )


def _without_outliers(values: Floats) -> Mask:
    """A few far values would squeeze all the others into a corner."""
    finite = np.isfinite(values)
    low, high = np.quantile(values[finite], [0.02, 0.98])
    reach = (high - low) / 2 if high > low else np.inf
    reach = max(reach, 3) if _are_whole(values[finite]) else reach
    return finite & (values >= low - reach) & (values <= high + reach)


def _are_whole(values: Floats) -> bool:
    return bool((values == np.round(values)).all())


def _with_gap_slot(across: Axis, phi: dict[str, Floats], rows: bool) -> tuple[Axis, list[Series]]:
    """Gaps get a place of their own, to the right of the numbers."""
    width = across.high - across.low
    middle = across.high + 0.17 * width
    series = []
    for (side, y), offset in zip(phi.items(), (-0.04, 0.04), strict=True):
        centre = middle + offset * width
        if rows:
            scatter = 0.02 * width * np.sin(np.arange(len(y)) * 2.4)
            series.append(clouds.dots(centre + scatter, y, side))
        series.append(Series(np.array([centre]), np.array([y.mean()]), side, "marks"))
    ticks = {at: text for at, text in across.ticks.items() if at < across.high - 0.06 * width}
    return Axis(
        across.label, across.low, middle + 0.11 * width, {**ticks, middle: "missing"}
    ), series
