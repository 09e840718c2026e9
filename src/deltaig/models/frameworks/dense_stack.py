"""Gather a framework's dense and ReLU layers into a `Network`, which has an exact route."""

from dataclasses import replace

import numpy as np

from deltaig.arrays import Floats
from deltaig.models.forms.smooth import Layer, Network


class NotAStackError(Exception):
    """The model does something else too, so it is left to automatic differentiation."""


class DenseStack:
    """Steps are added in the order in which they act on a flat row of `width` numbers."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._layers: list[Layer] = []
        # An elementwise map that waits to be folded into the next weights.
        self._scale, self._shift = np.ones(width), np.zeros(width)

    def dense(self, weights: Floats, bias: Floats | float = 0.0) -> None:
        if weights.ndim != 2 or len(weights) != self.width:
            raise NotAStackError
        self._layers.append(Layer(self._scale[:, None] * weights, self._shift @ weights + bias))
        self.width = weights.shape[1]
        self._scale, self._shift = np.ones(self.width), np.zeros(self.width)

    def normalize(
        self, mean: Floats, spread: Floats, gain: Floats | float = 1.0, bias: Floats | float = 0.0
    ) -> None:
        """`(row - mean) / spread * gain + bias`."""
        if mean.size not in (1, self.width):
            raise NotAStackError
        factor = gain / spread.ravel()
        self._scale = self._scale * factor
        self._shift = (self._shift - mean.ravel()) * factor + bias

    def relu(self, leak: float = 0.0) -> None:
        if not self._layers or self._layers[-1].activation != "identity":
            raise NotAStackError
        last = self._layers[-1]
        weights, bias = last.weights * self._scale, last.bias * self._scale + self._shift
        self._layers[-1] = replace(last, weights=weights, bias=bias, activation="relu", leak=leak)
        self._scale, self._shift = np.ones(self.width), np.zeros(self.width)

    def finish(self, readout: Floats) -> Network:
        self.dense(readout)
        return Network(tuple(self._layers))
