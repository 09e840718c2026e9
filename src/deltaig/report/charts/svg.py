"""The marks of a chart as SVG, which the report's template places among its text."""

import numpy as np
from markupsafe import Markup

from deltaig.report.charts.shapes import Axis, Bars, Plot, Series


def at(axis: Axis, value: float) -> str:
    return f"{axis.at(value):.1%}"


def marks(chart: Bars, position: int) -> Markup:
    """One line's SVG. It holds no text, and is built here because a report has thousands."""
    line, axis = chart.lines[position], chart.axis

    def stroke(kind: str, start: float, end: float, top: int = 50, bottom: int = 50) -> str:
        across = f'x1="{at(axis, start)}" x2="{at(axis, end)}"'
        return f'<line class="{kind}" {across} y1="{top}%" y2="{bottom}%"/>'

    def circle(kind: str, place: float, radius: int) -> str:
        return f'<circle class="{kind}" cx="{at(axis, place)}" cy="50%" r="{radius}"/>'

    parts = [] if chart.linked else [stroke("zero", 0, 0, 0, 100)]
    for bar in line.bars:
        if chart.linked and position:
            parts.append(stroke("link", bar.start, bar.start, 0, 50))
        if chart.linked and position + 1 < len(chart.lines):
            parts.append(stroke("link", bar.end, bar.end, 50, 100))
        if chart.linked and line.total:
            parts.append(circle(bar.colour, bar.end, 6))
        else:
            parts.append(stroke(f"bar {bar.colour}", bar.start, bar.end))
        if bar.interval is not None:
            parts.append(stroke("interval", *bar.interval))
    if line.limit is not None:
        parts.append(circle("limit", line.limit, 4))
    return Markup("".join(parts))


def path(plot: Plot, series: Series) -> Markup:
    """A series on a square of 1,000 units. A dot is a stroke of no length with a round cap."""
    known = np.isfinite(series.x) & np.isfinite(series.y)
    x = np.rint(plot.x.at(series.x[known]) * 1000).astype(int).tolist()
    y = np.rint(1000 - plot.y.at(series.y[known]) * 1000).astype(int).tolist()
    points = [f"{across} {down}" for across, down in zip(x, y, strict=True)]
    if series.shape in ("line", "guide"):
        return Markup("M" + "L".join(points) if points else "")
    return Markup("".join(f"M{point}h0" for point in points))
