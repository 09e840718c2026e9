"""Gradients from central differences, for a function of which only values are known."""

import numpy as np

from deltaig.arrays import Floats
from deltaig.attribution.smooth.paths import BATCH_NUMBERS
from deltaig.models.forms.smooth import Opaque, Pull


def relative_step(precision: float) -> float:
    """A step as a share of a feature's move, which makes it independent of the feature's units.

    The cube root balances rounding against truncation. The least step is above float64's, because
    many estimators lose digits in sums that cancel.
    """
    return max(precision ** (1 / 3), 3e-5)


def linearize(form: Opaque, points: Floats, moves: Floats, step: float) -> tuple[Floats, Pull]:
    """What other forms' `linearize` gives. A feature that does not move is not probed."""
    raw = form.raw(points)
    jacobians = np.zeros((*raw.shape, points.shape[1]))
    moving, batch = np.argwhere(moves), max(1, BATCH_NUMBERS // (points.shape[1] + form.width))
    for at in range(0, len(moving), batch):
        rows, features = moving[at : at + batch].T
        values = points[rows, features]
        steps = np.maximum(step * np.abs(moves[rows, features]), 4 * np.spacing(np.abs(values)))
        above, below = values + steps, values - steps
        probes = points[np.tile(rows, 2)]
        probes[np.arange(len(probes)), np.tile(features, 2)] = np.concatenate([above, below])
        high, low = np.split(form.raw(probes), 2)
        jacobians[rows, :, features] = (high - low) / (above - below)[:, None]
    return raw, lambda seeds: seeds @ jacobians
