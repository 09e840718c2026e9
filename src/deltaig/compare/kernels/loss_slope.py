"""The mean slope of a loss between two scores, by which its change is split."""

from functools import partial
from math import factorial

import numpy as np

from deltaig.arrays import Floats, Index, Record
from deltaig.attribution.compiling import inlined, kernel
from deltaig.attribution.lanes import zeros
from deltaig.models.forms.links import softplus

_BLOCK = 64
_CLASS = np.dtype([(name, np.float64, _BLOCK) for name in ("start", "move", "odds", "mean")])
_LINES = np.dtype([(name, np.float64, _BLOCK) for name in ("pieces", "at", "top", "total")])
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_SERIES = tuple(1 / factorial(power) for power in range(12, -1, -1))


def loss_slope(loss: str, scores_a: Floats, scores_b: Floats, targets: Floats) -> Floats:
    """The mean slope of a loss on the line from A's score to B's; all are (rows, outputs).

    Times Δf, and summed over outputs, it is the change in loss. `loss` is "squared_error" or
    "log_loss", whose targets are 0 or 1 for a single output and otherwise one-hot.
    """
    if loss == "squared_error":
        return scores_a + scores_b - 2 * targets
    if scores_a.shape[1] > 1:
        return _mean_softmax(scores_a, scores_b) - targets
    sign = 1 - 2 * targets  # Measured towards the wrong class, a tiny slope keeps its digits.
    start, end = sign * scores_a, sign * scores_b
    low, width = np.minimum(start, end), np.abs(end - start)
    at_low = np.exp(-softplus(-low))
    with np.errstate(invalid="ignore"):
        short = np.log1p(at_low * np.expm1(np.minimum(width, 1.0)))
        rise = np.where(width < 1, short, softplus(low + width) - softplus(low))
        return sign * np.where(width > 0, rise / width, at_low)


def _mean_softmax(start: Floats, end: Floats) -> Floats:
    """By Gauss quadrature, on pieces over which no pair of classes moves apart by more than 3."""
    start, move = start.T.copy(), np.ascontiguousarray((end - start).T)
    pieces = np.clip(np.ceil(np.ptp(move, axis=0) / 3), 1, 1024).astype(np.int16)
    order, mean = np.argsort(pieces, kind="stable"), np.empty(move.shape)
    _integrate(start, move, pieces, order, zeros((len(move),), _CLASS), zeros((1,), _LINES), mean)
    return mean.T


@partial(kernel, _nrt=False, fastmath={"contract"})
def _integrate(
    start: Floats,
    move: Floats,
    pieces: Index,
    order: Index,
    classes: np.ndarray,
    scratch: np.ndarray,
    mean: Floats,
) -> None:
    """Scores are (classes, rows). `order` brings rows of as many pieces into the same block."""
    for first in range(0, len(order), _BLOCK):
        rows = order[first : first + _BLOCK]
        for r, row in enumerate(rows):
            scratch[0].pieces[r] = pieces[row]
            for at, own in enumerate(classes):
                own.start[r], own.move[r], own.mean[r] = start[at, row], move[at, row], 0.0
        for piece in range(pieces[rows[-1]]):
            for node in range(len(_NODES)):
                _add_node(classes, scratch[0], piece + (_NODES[node] + 1) / 2, _WEIGHTS[node] / 2)
        for at, own in enumerate(classes):
            for r, row in enumerate(rows):
                mean[at, row] = own.mean[r]


@inlined
def _add_node(classes: np.ndarray, lines: Record, place: float, weight: float) -> None:
    """`place` is counted in pieces. A row with fewer than that gets nothing."""
    for r in range(_BLOCK):
        lines.at[r], lines.top[r], lines.total[r] = place / lines.pieces[r], -np.inf, 0.0
    for own in classes:
        for r in range(_BLOCK):
            own.odds[r] = own.start[r] + own.move[r] * lines.at[r]
            lines.top[r] = max(lines.top[r], own.odds[r]) + 0.0  # Or LLVM masks the store.
    for own in classes:
        for r in range(_BLOCK):
            own.odds[r] = _exp(own.odds[r] - lines.top[r])
            lines.total[r] += own.odds[r]
    for r in range(_BLOCK):
        lines.total[r] = (lines.at[r] < 1) * weight / (lines.pieces[r] * lines.total[r])
    for own in classes:
        for r in range(_BLOCK):
            own.mean[r] += own.odds[r] * lines.total[r]


@inlined
def _exp(x: float) -> float:
    """For x up to 0, and no less than exp(-700). A call of the C library's would not vectorise."""
    halvings = max(x, -700.0) * (1 / np.log(2.0))
    whole = np.rint(halvings)
    rest, series = (halvings - whole) * np.log(2.0), 0.0
    for term in _SERIES:
        series = series * rest + term
    return series * np.int64((np.int32(whole) + 1023) << 52).view(np.float64)
