"""The report's charts on Matplotlib axes, and three for a single `Explanation`.

Each function draws on `ax`, or on a new figure, and returns the axes. One that does not apply to
the result raises `InputError`, which says how to get it. `top` is the most lines to show, and
`rows=False` draws means of many rows in place of single ones.
"""

from numbers import Integral
from typing import Any

from matplotlib.axes import Axes

from deltaig.attribution.explanation import Explanation
from deltaig.compare.result import Excerpt, Result
from deltaig.errors import InputError, require_choice
from deltaig.report.charts import beeswarm as _swarms
from deltaig.report.charts import decisions as _decisions
from deltaig.report.charts import dependence as _dependence
from deltaig.report.charts import explanation as _explanation
from deltaig.report.charts import features as _features
from deltaig.report.charts import scores as _scores
from deltaig.report.charts.painter import paint
from deltaig.report.contents.rows import waterfalls


def feature_change(
    result: Result, *, top: int = 12, groups: bool = False, ax: Axes | None = None
) -> Axes:
    """Each feature's or group's mean |Δφ| against its noise limit, and the baseline shift."""
    return paint(_features.change(_audit(result).summary, _top(top), groups=groups), ax)


def importance(result: Result, *, top: int = 12, ax: Axes | None = None) -> Axes:
    """The mean |φ| of the most changed features, under A and under B."""
    return paint(_features.importance(_audit(result).summary, _top(top)), ax)


def dependence(
    result: Result,
    feature: Any = None,
    *,
    output: Any = None,
    rows: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """A feature's contribution against its value under A and B; by default the most changed."""
    feature = _audit(result).summary.features[0].feature if feature is None else feature
    return paint(_dependence.dependence(_audit(result), feature, output, rows=rows), ax)


def segments(
    result: Result, kind: str | None = None, *, top: int = 6, ax: Axes | None = None
) -> Axes:
    """Segments of one kind beside the other rows; by default the kind of the first."""
    require_choice("kind", kind, (None, "flips", "harm", "score_change"))
    return paint(_decisions.segments(_audit(result).summary, kind, _top(top)), ax)


def flips(result: Result, *, ax: Axes | None = None) -> Axes:
    """A's decisions against B's."""
    return paint(_decisions.flips(_audit(result).summary), ax)


def flip_directions(result: Result, *, top: int = 8, ax: Axes | None = None) -> Axes:
    """The commonest flips, which suits many classes."""
    return paint(_decisions.flip_directions(_audit(result).summary, _top(top)), ax)


def scores(result: Result, *, rows: bool = True, ax: Axes | None = None) -> Axes:
    """B's score against A's."""
    return paint(_scores.scores(_audit(result), rows=rows), ax)


def row_change(
    result: Result, row: int | None = None, *, top: int = 7, ax: Axes | None = None
) -> Axes:
    """The waterfall from A's score to B's, for the row at this position, or the most changed."""
    return paint(waterfalls(result, _one_row(_audit(result), row), _top(top))[0], ax)


def loss_change(result: Result, *, top: int = 10, ax: Axes | None = None) -> Axes:
    """The change in loss, split over the features and the baseline shift."""
    return paint(_features.loss(_audit(result).summary, _top(top)), ax)


def confusion(result: Result, model: str = "B", *, ax: Axes | None = None) -> Axes:
    """The decisions of model "A" or "B" against the labels."""
    return paint(_decisions.confusion(_audit(result).summary, _side(model)), ax)


def errors(result: Result, model: str = "B", *, rows: bool = True, ax: Axes | None = None) -> Axes:
    """The labels of a regression against the predictions of model "A" or "B"."""
    return paint(_scores.errors(_audit(result), _side(model), rows=rows), ax)


def bac(result: Result, *, rows: bool = True, ax: Axes | None = None) -> Axes:
    """Each row's change in score against its change in explanation."""
    return paint(_scores.bac(_audit(result), rows=rows), ax)


def stability(result: Result, *, ax: Axes | None = None) -> Axes:
    """How far Δφ moves under small noise in the inputs."""
    return paint(_features.stability(_audit(result).summary), ax)


def bar(
    explanation: Explanation, *, top: int = 12, output: Any = None, ax: Axes | None = None
) -> Axes:
    """Each feature's mean |φ|, summed over any classes unless `output` names one."""
    return paint(_explanation.bar(_explained(explanation), _top(top), output), ax)


def beeswarm(
    explanation: Explanation, *, top: int = 12, output: Any = None, ax: Axes | None = None
) -> Axes:
    """The contributions of up to 5,000 sampled rows, coloured by the feature's value.

    Of several outputs it shows `output`, by default the one with the largest contributions.
    """
    return _swarms.beeswarm(_explained(explanation), _top(top), output, ax)


def waterfall(
    explanation: Explanation, *, top: int = 10, output: Any = None, ax: Axes | None = None
) -> Axes:
    """From the base value to the score of one row, such as `explanation[0]`.

    Of several outputs it shows `output`, by default the one with the highest score.
    """
    return paint(_explanation.waterfall(_explained(explanation), _top(top), output), ax)


def _audit(result: Result) -> Result:
    if not isinstance(result, Result):
        raise InputError(f"This plot takes the result of an audit, not a {type(result).__name__}.")
    return result


def _one_row(result: Result, row: Any) -> Excerpt:
    """From the excerpts if it is there, because a streamed audit keeps no other attributions."""
    row = result.most_changed.rows["row"].iloc[0] if row is None else row
    rows = result.summary.counts.rows
    if not isinstance(row, Integral) or not 0 <= int(row) < rows:
        raise InputError(f"row={row!r} must be a position from 0 to {rows - 1:,}.")
    for kept in (result.most_changed, result.sample):
        if (found := (kept.rows["row"] == row).to_numpy()).any():
            return Excerpt(kept.a[found], kept.b[found], kept.rows[found])
    return Excerpt(result.a[[row]], result.b[[row]], result.rows.iloc[[row]])


def _explained(explanation: Explanation) -> Explanation:
    if not isinstance(explanation, Explanation):
        raise InputError(
            f"This plot takes an Explanation, such as result.b or result.delta, "
            f"not a {type(explanation).__name__}."
        )
    if not len(explanation):
        raise InputError("This explanation has no rows, so there is nothing to plot.")
    return explanation


def _top(top: int) -> int:
    if not isinstance(top, Integral) or top < 1:
        raise InputError(f"top={top!r} must be a whole number, 1 or more.")
    return top


def _side(model: str) -> str:
    require_choice("model", str(model).upper(), "AB")
    return model.upper()
