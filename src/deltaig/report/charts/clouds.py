"""Rows of the sample as points, or, where rows may not be shown, only as means of many rows."""

import numpy as np

from deltaig.arrays import Floats, Index
from deltaig.compare.verdict_records import SMALLEST_GROUP
from deltaig.report.charts.shapes import NoChart, Series

_MOST_POINTS = 1000
_MOST_BINS = 16

TOO_FEW = f"Without row-level data this chart needs groups of {SMALLEST_GROUP} rows or more."
MEANS_ONLY = f"Each point is the mean of {SMALLEST_GROUP} rows or more."


def dots(x: Floats, y: Floats, colour: str) -> Series:
    """Any first part of the sample is a fair sample too."""
    return Series(x[:_MOST_POINTS], y[:_MOST_POINTS], colour, "dots")


def means(x: Floats, y: Floats, colour: str, shape: str = "line") -> Series:
    """The means of x and y in bins of about equal size. It is empty if no bin can be filled."""
    bins = _bins(x)
    sizes = np.bincount(bins)
    full = sizes >= SMALLEST_GROUP
    x, y = (np.bincount(bins, weights=values)[full] / sizes[full] for values in (x, y))
    return Series(x, y, colour, shape if len(x) > 1 else "marks")


def cloud(x: Floats, y: Floats, colour: str, rows: bool) -> Series:
    series = dots(x, y, colour) if rows else means(x, y, colour, "marks")
    if not len(series.x):
        raise NoChart(TOO_FEW)
    return series


def _bins(x: Floats) -> Index:
    """Equal values share a bin, and no bin is smaller than a group, unless all of x is."""
    order = np.sort(x)
    few_values = len(np.unique(order)) <= _MOST_BINS
    size = SMALLEST_GROUP if few_values else max(SMALLEST_GROUP, len(x) // _MOST_BINS)
    edges, start = [], 0
    while start + size <= len(x):
        start = int(np.searchsorted(order, order[start + size - 1], side="right"))
        if len(x) - start >= SMALLEST_GROUP:
            edges.append(order[start])
    return np.searchsorted(edges, x, side="right")
