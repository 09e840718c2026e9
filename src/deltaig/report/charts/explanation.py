"""Charts of one model's explanation."""

from typing import Any

import numpy as np

from deltaig.arrays import Floats, Index
from deltaig.attribution.explanation import Explanation
from deltaig.errors import InputError
from deltaig.report.charts import waterfalls
from deltaig.report.charts.axes import axis, bar_axis
from deltaig.report.charts.shapes import Bar, Bars, Line
from deltaig.report.charts.waterfalls import Step
from deltaig.text import largest, not_shown, number, shorten, units


def bar(explanation: Explanation, most: int, output: Any) -> Bars:
    """Each feature's mean |φ|, summed over the outputs unless one is named."""
    summed = output is None and explanation.output_names is not None
    by_output = np.abs(explanation.cube).mean(axis=0)
    if output is not None:
        by_output = by_output[:, [explanation.output_position(output)]]
    sizes = by_output.sum(axis=1)
    shown, size = _largest(sizes, most), largest([sizes.max()])
    lines = [
        Line(
            shorten(explanation.feature_names[at]),
            [Bar(sizes[at], "change", text=number(sizes[at], size))],
        )
        for at in shown
    ]
    label = f"Mean |φ|{', summed over outputs' * summed} ({units(explanation.scale)})"
    title = _title("Importance by feature", output)
    return Bars(title, bar_axis(label, lines), lines, note=_left_out(explanation, shown))


def swarm(explanation: Explanation, most: int, output: Any) -> tuple[Bars, Index, Floats]:
    """A beeswarm's empty frame, the features in it, and their contributions, (rows, features)."""
    at, output = _chosen(explanation, output, np.abs(explanation.cube).sum(axis=(0, 1)))
    values = explanation.cube[:, :, at]
    shown = _largest(np.abs(values).mean(axis=0), most)
    values = values[:, shown]
    lines = [Line(shorten(explanation.feature_names[at]), []) for at in shown]
    across = axis(f"Contribution ({units(explanation.scale)})", [0, values.min(), values.max()])
    title = _title("Contributions by feature", output)
    return Bars(title, across, lines, note=_left_out(explanation, shown)), shown, values


def waterfall(explanation: Explanation, most: int, output: Any) -> Bars:
    """From the base value to one row's score."""
    if len(explanation) != 1:
        raise InputError(
            f"A waterfall shows one row, and this explanation has {len(explanation):,}. "
            "Choose one, as in waterfall(explanation[0])."
        )
    at, output = _chosen(explanation, output, explanation.scores)
    remark = waterfalls.values_of(explanation.table, 0) if has_values(explanation) else lambda _: ""
    steps = waterfalls.feature_steps(
        explanation.cube[0, :, at], explanation.feature_names, remark, most
    )
    noun = "Loss" if explanation.scale in ("log_loss", "squared_error") else "Score"
    return waterfalls.waterfall(
        _title(f"From the base value to the {noun.lower()}", output),
        f"{noun} ({units(explanation.scale)})",
        Step("Base value", explanation.base_values.flat[at], "other"),
        steps,
        Step(noun, explanation.scores.flat[at], "ink"),
        adds_up=explanation.method != "occlusion",
    )


def has_values(explanation: Explanation) -> bool:
    """Whether each feature is one column. A group of columns has no value."""
    table, names = explanation.table, tuple(explanation.feature_names)
    return table.names == names or (not table.named and len(table.names) == len(names))


def _chosen(explanation: Explanation, output: Any, merits: Floats) -> tuple[int, Any]:
    """The position and name of `output`, or else of the output with the most merit."""
    if output is not None:
        return explanation.output_position(output), output
    at = int(merits.argmax())
    return at, None if explanation.output_names is None else explanation.output_names[at]


def _largest(sizes: Floats, most: int) -> Index:
    return np.argsort(-sizes, kind="stable")[:most]


def _title(title: str, output: Any) -> str:
    return title if output is None else f"{title}, for {shorten(output, 60)}"


def _left_out(explanation: Explanation, shown: Index) -> str:
    return not_shown(len(explanation.feature_names) - len(shown), "smaller feature")
