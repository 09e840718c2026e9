"""Charts of the sampled rows' scores: A's against B's, BAC, and a regression's errors."""

import numpy as np
import pandas as pd

from deltaig.arrays import Floats
from deltaig.compare.result import Result
from deltaig.report.charts import clouds
from deltaig.report.charts.axes import axis
from deltaig.report.charts.outputs import which_output
from deltaig.report.charts.shapes import Axis, Key, NoChart, Plot, Series
from deltaig.report.contents.overview import NO_LABELS
from deltaig.text import count, number, units


def scores(result: Result, *, rows: bool = True) -> Plot:
    """B's score against A's. Rows on the diagonal did not move."""
    if not result.metrics["score_change"]:
        raise NoChart("No score changed.")
    lines = result.sample.rows
    a, b = _numbers(lines["score_a"]), _numbers(lines["score_b"])
    series, legend = [clouds.cloud(a, b, "change", rows)], []
    if rows and "flip" in lines and lines["flip"].any():
        a, b = series[0].x, series[0].y
        flip = lines["flip"].to_numpy(dtype=bool)[: len(a)]
        series = [clouds.dots(a[~flip], b[~flip], "other"), clouds.dots(a[flip], b[flip], "change")]
        legend = [Key("Same decision", "other", "dot"), Key("Flip", "change", "dot")]
    reach = np.concatenate([values for one in series for values in (one.x, one.y)])
    scale = units(result.provenance.units)
    across, up = axis(f"A's score ({scale})", reach), axis(f"B's score ({scale})", reach)
    note = f"{_sampled(result, series, rows)} {which_output(result.provenance)}".strip()
    return Plot("B's score against A's", across, up, [_diagonal(across), *series], legend, note)


def bac(result: Result, *, rows: bool = True) -> Plot:
    """Each row's change in explanation against its change in score."""
    if result.metrics["bac"] is None:
        raise NoChart(f"BAC is undefined. {result.undefined['bac']}")
    lines, scale = result.sample.rows, units(result.provenance.units)
    x, y = _numbers(lines["delta_l1"]), _numbers(lines["abs_delta_score"])
    series = clouds.cloud(x, y, "change", rows)
    return Plot(
        f"BAC = {number(result.metrics['bac'])}",
        axis(f"Change in explanation, ‖Δφ‖₁ ({scale})", np.append(series.x, 0.0)),
        axis(f"Change in score, |Δf| ({scale})", np.append(series.y, 0.0)),
        [series],
        note=_sampled(result, [series], rows),
    )


def errors(result: Result, model: str, *, rows: bool = True) -> Plot:
    """A regression's predictions against the labels, on the same axes for A and B."""
    source, lines = result.provenance, result.sample.rows
    if source.task != "regression":
        raise NoChart("A classifier has no error plot. See its confusion matrix instead.")
    if "label" not in lines or lines["label"].isna().all():
        raise NoChart(NO_LABELS)
    lines = lines[lines["label"].notna()]
    both = {
        side: clouds.cloud(
            _numbers(lines[f"score_{side}"]) * spread, _numbers(lines["label"]), side, rows
        )
        for side, spread in (("a", source.model_a.spread), ("b", source.model_b.spread))
    }
    reach = np.concatenate([values for one in both.values() for values in (one.x, one.y)])
    across, series = axis(f"{model}'s prediction (prediction units)", reach), both[model.lower()]
    return Plot(
        f"Errors of {model}",
        across,
        axis("Label (prediction units)", reach),
        [_diagonal(across), series],
        note=f"{_sampled(result, [series], rows)} {which_output(result.provenance)}".strip(),
    )


def _numbers(column: pd.Series) -> Floats:
    return column.to_numpy(dtype=float, na_value=np.nan)


def _diagonal(across: Axis) -> Series:
    ends = np.array([across.low, across.high])
    return Series(ends, ends, "other", "guide")


def _sampled(result: Result, series: list[Series], rows: bool) -> str:
    drawn = sum(len(one.x) for one in series)
    if not rows:
        return clouds.MEANS_ONLY
    return f"A sample of {count(drawn, 'row')}." if drawn < result.summary.counts.rows else ""
