"""Draws a chart on Matplotlib axes. It changes no setting, and reads no text as mathematics."""

import re
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from deltaig.report.charts.shapes import COLOURS, Axis, Bars, Chart, Counts, Key, Line, Plot

_RULE, _QUIET = "#dfe3e9", "#5b6573"
_LABEL_WIDTH = 34
_SERIES: dict[str, dict[str, Any]] = {
    "dots": {"linestyle": "", "marker": "o", "markersize": 3, "markeredgewidth": 0},
    "line": {"linewidth": 2},
    "marks": {"linestyle": "", "marker": "o", "markersize": 7, "markeredgecolor": "white"},
    "guide": {"linestyle": (0, (3, 4)), "linewidth": 1},
}
_KEYS: dict[str, dict[str, Any]] = {
    "line": {"linewidth": 1.5},
    "dot": {"linestyle": "", "marker": "o", "markersize": 4},
    "limit": {"linestyle": "", "marker": "o", "markersize": 5, "markerfacecolor": "white"},
}
# Matplotlib's own font has no Chinese, Japanese or Korean, and it looks for no other by itself.
_WIDE_FONTS = (
    "Noto Sans CJK JP",
    "PingFang SC",
    "Hiragino Sans",
    "Microsoft YaHei",
    "Malgun Gothic",
)


def paint(chart: Chart, ax: Axes | None = None) -> Axes:
    """Draw on `ax`, or on a new pyplot figure of a size that suits the chart."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=_size(chart), layout="constrained")[1]
    if isinstance(chart, Bars):
        _bars(ax, chart)
    elif isinstance(chart, Plot):
        _plot(ax, chart)
    else:
        _counts(ax, chart)
    legend = chart.legend
    if legend:
        ax.legend(
            [_handle(key) for key in legend],
            [key.label for key in legend],
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=len(legend),
            frameon=False,
            fontsize="small",
            borderaxespad=0.2,
            borderpad=0,
            handlelength=1.1,
            handletextpad=0.4,
            columnspacing=1.1,
        )
    title = _wrapped(", ".join(filter(None, [chart.title, chart.subtitle])), 48)
    ax.set_title(
        title, loc="left", pad=22 if legend else 8, fontweight="bold", fontsize="medium", **_plain()
    )
    if chart.note:
        ax.annotate(
            _wrapped(chart.note, 72),
            (0.5, 0),
            xycoords=ax.xaxis.label,
            xytext=(0, -4),
            textcoords="offset points",
            ha="center",
            va="top",
            fontsize="small",
            color=_QUIET,
            **_plain(),
        )
    return ax


def _plain() -> dict[str, Any]:
    """Text properties under which a user's text appears as typed."""
    families = [*rcParams["font.family"], *_installed(_WIDE_FONTS)]
    return {"parse_math": False, "usetex": False, "fontfamily": families}


@cache
def _installed(families: tuple[str, ...]) -> list[str]:
    known = set(font_manager.get_font_names())
    return [family for family in families if family in known]


def _size(chart: Chart) -> tuple[float, float]:
    if isinstance(chart, Plot):
        return 6.0, 4.2
    if isinstance(chart, Counts):
        labels = _class_labels(chart)
        side = max(2.2, 0.5 * len(labels))
        return 1.6 + side + _width(labels), 1.3 + side * 0.8
    labels = [_label(line) for line in chart.lines]
    depth = max(len(chart.lines[0].bars), *(label.count("\n") + 1 for label in labels))
    return 5.8 + _width(labels), 1.5 + len(labels) * (0.14 + 0.16 * depth)


def _wrapped(text: str, width: int) -> str:
    """Breaks after a space or an underscore where it can, and keeps every character."""
    lines = [""]
    for word in re.findall(rf"[^ _]{{0,{width - 1}}}.", text):
        lines[-1:] = [lines[-1] + word] if len(lines[-1] + word) <= width else [lines[-1], word]
    return "\n".join(line.rstrip() for line in lines if line)


def _width(labels: list[str]) -> float:
    return 0.085 * max(len(part) for label in labels for part in label.split("\n"))


def _label(line: Line) -> str:
    remark = line.remark if line.remark[:1] in ("", "=") else f"({line.remark})"
    whole = f"{line.label} {remark}".rstrip()
    if len(whole) <= _LABEL_WIDTH:
        return whole
    return "\n".join(_wrapped(part, _LABEL_WIDTH) for part in (line.label, remark) if part)


def _class_labels(chart: Counts) -> list[str]:
    return [
        _wrapped(label if label == head else f"{label} {head}", _LABEL_WIDTH)
        for label, head in zip(chart.labels, chart.heads, strict=True)
    ]


def _handle(key: Key) -> Any:
    if key.shape == "bar":
        return Patch(color=COLOURS[key.colour])
    return Line2D([], [], color=COLOURS[key.colour], **_KEYS[key.shape])


def _scale(ax: Axes, name: str, axis: Axis) -> None:
    ax.set(**{f"{name}lim": (axis.low, axis.high)})
    side = getattr(ax, f"{name}axis")
    side.set_ticks(list(axis.ticks), list(axis.ticks.values()), **_plain())
    side.set_label_text(axis.label, **_plain())


def _bars(ax: Axes, chart: Bars) -> None:
    for down, line in enumerate(chart.lines):
        height = 0.7 / max(1, len(line.bars))
        for at, bar in enumerate(line.bars):
            middle, colour = down - 0.35 + (at + 0.5) * height, COLOURS[bar.colour]
            if chart.linked and line.total:
                ax.plot(bar.end, middle, "o", color=colour, markersize=9, clip_on=False)
            else:
                ax.barh(middle, bar.end - bar.start, height * 0.88, bar.start, color=colour)
            if bar.interval is not None:
                ax.plot(bar.interval, [middle] * 2, color=COLOURS["ink"], linewidth=1.2)
            if chart.linked and down:
                ax.vlines(bar.start, down - 1, down, COLOURS["other"], linewidth=0.8, zorder=0)
            ax.annotate(
                bar.text,
                (1, middle),
                xycoords=("axes fraction", "data"),
                xytext=(6, 0),
                textcoords="offset points",
                va="center",
                fontsize="small",
                fontweight="bold" if line.total else "normal",
                **_plain(),
            )
        if line.limit is not None:
            first = down - 0.35 + height / 2
            ax.plot(line.limit, first, color=COLOURS["ink"], clip_on=False, **_KEYS["limit"])
        if line.apart:
            ax.axhline(down - 0.5, color=_RULE, linewidth=1)
    if not chart.linked:
        ax.axvline(0, color=COLOURS["other"], linewidth=0.8)
    _scale(ax, "x", chart.axis)
    ax.set_yticks(range(len(chart.lines)), [_label(line) for line in chart.lines], **_plain())
    ax.set_ylim(len(chart.lines) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0, pad=6)
    ax.spines[["top", "right", "left"]].set_visible(False)


def _plot(ax: Axes, chart: Plot) -> None:
    has_means = any(series.shape == "line" for series in chart.series)
    for series in chart.series:
        (drawn,) = ax.plot(
            series.x, series.y, color=COLOURS[series.colour], **_SERIES[series.shape]
        )
        if series.shape == "dots":
            drawn.set_alpha(0.25 if has_means and len(series.x) > 100 else 0.6)
    _scale(ax, "x", chart.x)
    _scale(ax, "y", chart.y)
    ax.spines[["top", "right"]].set_visible(False)


def _counts(ax: Axes, chart: Counts) -> None:
    size = len(chart.labels)
    cells = np.tile(to_rgba(COLOURS[chart.colour]), (size, size, 1))
    cells[..., 3] = np.array(chart.shades) * 0.55
    edges = np.arange(size + 1) - 0.5
    ax.pcolormesh(edges, edges, cells, edgecolors="white", linewidth=1.5)
    for at in range(size):
        corner = (at - 0.47, at - 0.47)
        ax.add_patch(Rectangle(corner, 0.94, 0.94, fill=False, edgecolor=COLOURS["other"]))
    for (down, across), value in np.ndenumerate(chart.counts):
        colour = None if value else COLOURS["other"]
        ax.text(across, down, f"{value:,}", ha="center", va="center", size="small", color=colour)
    ax.set_xticks(range(size), chart.heads, **_plain())
    ax.set_yticks(range(size), _class_labels(chart), **_plain())
    ax.set(xlabel=chart.across, ylabel=chart.down, ylim=(size - 0.5, -0.5))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
