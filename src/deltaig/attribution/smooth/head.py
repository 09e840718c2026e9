"""What is attributed, as a function of a form's raw outputs: the link, and then any loss."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy.special import expit

from deltaig.arrays import Floats
from deltaig.attribution.loss import Loss
from deltaig.errors import UnsupportedModelError
from deltaig.models.forms.links import Link
from deltaig.models.forms.smooth import each_output

# Over a shorter step a secant loses digits, while three Gauss nodes are right to rounding.
_SHORT_STEP = 1e-2
# A class this far below another has a probability under float64's rounding.
_NEGLIGIBLE_LOGIT = 40.0


@cache
def gauss_rule(count: int) -> tuple[Floats, Floats]:
    """Gauss-Legendre nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1.0) / 2.0, weights / 2.0


@dataclass(frozen=True, eq=False)
class Head:
    """Raw outputs are (points, outputs), and the loss holds one target for each point."""

    link: Link
    loss: Loss | None = None

    @property
    def degree(self) -> int | None:
        """The head's degree as a polynomial, or None if it is not one."""
        if self.link.kind != "identity":
            return None
        return 1 if self.loss is None else 2 if self.loss.kind == "squared_error" else None

    @property
    def is_separable(self) -> bool:
        """Whether each output acts alone, so that `mean_slopes` has a closed form."""
        loss = self.loss
        return loss is None or loss.kind == "squared_error" or loss.targets.shape[1] == 1

    def take(self, rows: Any) -> "Head":
        return self if self.loss is None else replace(self, loss=self.loss.take(rows))

    def __call__(self, raw: Floats) -> Floats:
        return self.link(raw) if self.loss is None else self.loss(self.link(raw))

    def slopes(self, raw: Floats) -> Floats:
        """The slope in each raw output: of the loss, or without one of that output's score."""
        slopes = link_slopes(self.link, raw)
        return slopes if self.loss is None else slopes * self.loss.gradient(self.link(raw))

    def seeds(self, raw: Floats) -> Floats:
        """The head's Jacobian, for a form's `Pull`."""
        slopes = self.slopes(raw)[:, None]
        return slopes * each_output(raw) if self.loss is None else slopes

    def gather(self, by_output: Floats) -> Floats:
        """Amounts that came through each output, on the last axis: a loss takes their sum."""
        return by_output if self.loss is None else by_output.sum(axis=-1, keepdims=True)

    def mean_slopes(self, before: Floats, after: Floats) -> Floats:
        """The average of `slopes` as the raw outputs move in a straight line."""
        if self.degree is not None:
            return self.slopes((before + after) / 2.0)
        if not self.is_separable:
            return self._mean_softmax_slopes(before, after)
        alone = self
        if self.loss is not None:
            alone = replace(self, loss=replace(self.loss, targets=self.loss.targets.reshape(-1, 1)))
        return alone._secants(before.reshape(-1, 1), after.reshape(-1, 1)).reshape(before.shape)

    def _secants(self, before: Floats, after: Floats) -> Floats:
        steps = after - before
        short = np.abs(steps[:, 0]) < _SHORT_STEP
        means = (self(after) - self(before)) / np.where(short[:, None], 1.0, steps)
        means[short] = self.take(short)._gauss_mean(before[short], after[short], 3)
        return means

    def _mean_softmax_slopes(self, before: Floats, after: Floats) -> Floats:
        """Halve a line until no two classes that matter drift apart by more than 1 along it.

        The softmax then has no pole near the piece, and seven nodes are right to rounding.
        """
        middle = (before + after) / 2.0
        leader = middle.argmax(axis=1, keepdims=True)
        first, last = (end - np.take_along_axis(end, leader, axis=1) for end in (before, after))
        matters = np.maximum(first, last) > -_NEGLIGIBLE_LOGIT
        drift = np.ptp(np.where(matters, last - first, 0.0), axis=1)
        # Among huge logits, the floats can run out before the drift does.
        long = drift > 1.0 + 1e-15 * np.abs(middle).max(axis=1)
        means = np.empty_like(before)
        means[~long] = self.take(~long)._gauss_mean(before[~long], after[~long], 7)
        if long.any():
            halves = self.take(np.tile(np.flatnonzero(long), 2))._mean_softmax_slopes(
                np.vstack([before[long], middle[long]]), np.vstack([middle[long], after[long]])
            )
            means[long] = halves.reshape(2, -1, before.shape[1]).mean(axis=0)
        return means

    def _gauss_mean(self, before: Floats, after: Floats, count: int) -> Floats:
        means = np.zeros_like(before)
        for node, weight in zip(*gauss_rule(count), strict=True):
            means += weight * self.slopes(before + node * (after - before))
        return means


def link_slopes(link: Link, raw: Floats) -> Floats:
    match link.kind:
        case "identity":
            return np.ones_like(raw)
        case "exp":
            return np.exp(raw)
        case "sigmoid":
            return expit(raw) * expit(-raw)
        case "softplus":
            return expit(raw)
    raise UnsupportedModelError(f"A smooth model under the link {link.kind!r} has no route.")
