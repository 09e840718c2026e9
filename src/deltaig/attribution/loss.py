"""Losses as functions of a score, for fixed targets."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from deltaig.arrays import Floats
from deltaig.models.forms.links import softplus

LossKind = Literal["squared_error", "log_loss"]


@dataclass(frozen=True, eq=False)
class Loss:
    """`targets` is (rows, outputs): the true values, 0 or 1 if binary, or one-hot if multiclass.

    Scores are (rows, ..., outputs); any axes in between share their row's target.
    """

    kind: LossKind
    targets: Floats

    def take(self, rows: Any) -> "Loss":
        return replace(self, targets=self.targets[rows])

    def __call__(self, scores: Floats) -> Floats:
        """The loss, as a single output. Squared errors are summed over outputs."""
        targets = self._spread(scores)
        if self.kind == "squared_error":
            return np.square(scores - targets).sum(axis=-1, keepdims=True)
        if scores.shape[-1] == 1:
            return softplus((1.0 - 2.0 * targets) * scores)
        excess = scores - (scores * targets).sum(axis=-1, keepdims=True)
        top = excess.max(axis=-1, keepdims=True)
        # Without the label's own term, a tiny loss keeps its digits.
        others = (np.exp(excess - top) * (1.0 - targets)).sum(axis=-1, keepdims=True)
        return top + np.log1p(others + np.expm1(-top))

    def gradient(self, scores: Floats) -> Floats:
        """The loss's slope in each score."""
        targets = self._spread(scores)
        if self.kind == "squared_error":
            return 2.0 * (scores - targets)
        if scores.shape[-1] == 1:
            return np.exp(-np.logaddexp(0.0, -scores)) - targets
        odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True) - targets

    def _spread(self, scores: Floats) -> Floats:
        return np.expand_dims(self.targets, tuple(range(1, scores.ndim - 1)))
