"""Linear models: each feature's weight times its distance from the baseline's weighted mean."""

from functools import cache

import numpy as np

from deltaig.arrays import Floats
from deltaig.attribution.loss import Loss
from deltaig.attribution.route import Credit, Route, Setup, sum_to_columns
from deltaig.attribution.routes import build_from_predictions
from deltaig.models.forms.links import center
from deltaig.tables.table import Table

# Few enough for a block's moves to stay in the processor's cache until they are multiplied.
_NUMBERS_PER_BLOCK = 2**14


def build(setup: Setup) -> Route:
    """These are also the exact Shapley and occlusion values, as no two columns interact."""
    encoding, form = setup.model.translation
    if form.link.kind != "identity":
        return _linked(setup)
    # Measured from one row, the mean of a constant feature is that constant exactly.
    origin = shift = largest = np.zeros(len(form.weights))
    done = 0
    for block in setup.baseline.blocks(len(encoding.sources)):
        starts = encoding.apply(block)
        origin = origin if done else starts[0].copy()
        shift = shift + setup.weights[done : done + len(block)] @ (starts - origin)
        largest, done = np.maximum(largest, np.abs(starts).max(axis=0)), done + len(block)
    mean, size = origin + shift, np.abs(form.intercept) + largest @ np.abs(form.weights)
    is_centered = setup.model.task == "multiclass"
    slopes = np.ascontiguousarray((center(form.weights) if is_centered else form.weights).T)
    linked = cache(lambda: _linked(setup))

    def explain(rows: Table, loss: Loss | None) -> Credit:
        if loss is not None:
            return linked()(rows, loss)
        values = _credit(encoding.apply(rows), mean, slopes[:, None]).transpose(1, 2, 0)
        values = sum_to_columns(values, encoding.sources, len(rows.columns))
        if setup.groups is not None:
            values = sum_to_columns(values, setup.groups, setup.groups.max() + 1)
        return Credit(values, size=size, is_centered=is_centered)

    return explain


def _credit(features: Floats, mean: Floats, slopes: Floats) -> Floats:
    """(outputs, rows, features): NumPy is slow over a short innermost axis, such as the outputs."""
    step = max(1, _NUMBERS_PER_BLOCK // len(mean))
    if len(features) <= 4 * step or not features.flags.c_contiguous:
        moves = (features - mean)[None]
        return np.multiply(moves, slopes, out=moves if len(slopes) == 1 else None)
    values = np.empty((len(slopes), *features.shape))
    # Repeated for every row of a block, these make one long loop out of many short ones.
    mean, slopes = mean[None].repeat(step, axis=0), slopes.repeat(step, axis=1)
    for first in range(0, len(features), step):
        block = features[first : first + step]
        rows = len(block)
        np.multiply(block - mean[:rows], slopes[:, :rows], out=values[:, first : first + step])
    return values


def _linked(setup: Setup) -> Route:
    if setup.method != "ig":
        return build_from_predictions(setup)
    from deltaig.attribution.smooth import linked_linear

    return linked_linear.build(setup)
