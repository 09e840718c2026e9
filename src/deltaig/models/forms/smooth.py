"""The forms that have a gradient: networks, kernel machines and differentiable functions.

Each gives its outputs before the link, as `raw(points)`. `linearize(points)` gives them with their
`Pull`, and `size(points)` how large the terms in them are, which sets their rounding. `degree` is
the degree of `raw` as a polynomial, or None if it is not one. `width` is about how many numbers a
point takes to evaluate. `has_kinks` says whether the gradient may jump.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy.special import expit

from deltaig.arrays import Floats
from deltaig.models.forms.linear import Linear
from deltaig.models.forms.links import IDENTITY, Link

# From k mixtures of the outputs at each point, (points, k, outputs), to the gradient of each
# mixture, (points, k, features).
Pull: TypeAlias = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Layer:
    """`activation(inputs @ weights + bias)`. Below zero a ReLU has the slope `leak`."""

    weights: Floats
    bias: Floats
    activation: Literal["identity", "relu", "tanh", "logistic"] = "identity"
    leak: float = 0.0

    def __call__(self, inputs: Floats) -> tuple[Floats, Floats | None]:
        """The layer's outputs, and the activation's slopes unless they are all 1."""
        sums = inputs @ self.weights + self.bias
        match self.activation:
            case "identity":
                return sums, None
            case "relu":
                slopes = np.where(sums > 0, 1.0, self.leak)
                return sums * slopes, slopes
            case "tanh":
                outputs = np.tanh(sums, out=sums)
                return outputs, 1.0 - outputs * outputs
            case "logistic":
                outputs = expit(sums, out=sums)
                return outputs, outputs * (1.0 - outputs)


@dataclass(frozen=True, eq=False)
class Network:
    """Dense layers in order, the last of which has no activation."""

    layers: tuple[Layer, ...]
    link: Link = IDENTITY

    @classmethod
    def of_linear(cls, form: Linear) -> "Network":
        return cls((Layer(form.weights, form.intercept),), form.link)

    @property
    def degree(self) -> int | None:
        return 1 if all(layer.activation == "identity" for layer in self.layers) else None

    @property
    def width(self) -> int:
        return sum(len(layer.bias) for layer in self.layers)

    @property
    def has_kinks(self) -> bool:
        return any(layer.activation == "relu" for layer in self.layers)

    def merged(self) -> "Network":
        """The same function, with each layer that has no activation taken into the next."""
        layers = [self.layers[0]]
        for layer in self.layers[1:]:
            if layers[-1].activation == "identity":
                last = layers.pop()
                bias = last.bias @ layer.weights + layer.bias
                layer = replace(layer, weights=last.weights @ layer.weights, bias=bias)
            layers.append(layer)
        return replace(self, layers=tuple(layers))

    def raw(self, points: Floats) -> Floats:
        for layer in self.layers:
            points, _ = layer(points)
        return points

    def size(self, points: Floats) -> Floats:
        # Roundings add in squares. A bound on their sum grows too fast with depth to be of use.
        carried = np.zeros_like(points)
        for layer in self.layers:
            carried = (carried + np.square(points)) @ np.square(layer.weights) + layer.bias**2
            points, gate = layer(points)
            carried = carried if gate is None else carried * np.square(gate)
        return np.abs(points) + 2.0 * np.sqrt(carried)

    def linearize(self, points: Floats) -> tuple[Floats, Pull]:
        gates = []
        for layer in self.layers:
            points, gate = layer(points)
            gates.append(gate)

        def pull(slopes: Floats) -> Floats:
            for layer, gate in zip(self.layers[::-1], gates[::-1], strict=True):
                slopes = slopes if gate is None else slopes * gate[:, None]
                slopes = stacked_product(slopes, layer.weights.T)
            return slopes

        return points, pull


@dataclass(frozen=True, eq=False)
class KernelMachine:
    """`kernel(points, vectors) @ coefficients + intercept`, with scikit-learn's parameters."""

    vectors: Floats
    coefficients: Floats
    intercept: Floats
    kernel: Literal["rbf", "polynomial", "sigmoid"]
    gamma: float
    coef0: float = 0.0
    power: float = 3
    link: Link = IDENTITY
    has_kinks = False

    @property
    def degree(self) -> int | None:
        is_polynomial = self.kernel == "polynomial" and self.power == int(self.power)
        return max(1, int(self.power)) if is_polynomial else None

    @property
    def width(self) -> int:
        return len(self.vectors)

    @cached_property
    def middle(self) -> Floats:
        """Distances are measured from here, so that a large offset in the data costs no digits."""
        return np.median(self.vectors, axis=0)

    @cached_property
    def centered(self) -> Floats:
        return self.vectors - self.middle

    def raw(self, points: Floats) -> Floats:
        return self._kernel(points)[0] @ self.coefficients + self.intercept

    def size(self, points: Floats) -> Floats:
        values, slopes = map(np.abs, self._kernel(points))
        lengths = np.linalg.norm(points, axis=1)[:, None] * np.linalg.norm(self.vectors, axis=1)
        return (values + slopes * lengths) @ np.abs(self.coefficients) + np.abs(self.intercept)

    def linearize(self, points: Floats) -> tuple[Floats, Pull]:
        values, slopes = self._kernel(points)

        def pull(seeds: Floats) -> Floats:
            shares = stacked_product(seeds, self.coefficients.T)
            shares *= slopes[:, None]
            if self.kernel != "rbf":
                return stacked_product(shares, self.vectors)
            inward = shares.sum(axis=2, keepdims=True) * (points - self.middle)[:, None]
            return stacked_product(shares, self.centered) - inward

        return values @ self.coefficients + self.intercept, pull

    def _kernel(self, points: Floats) -> tuple[Floats, Floats]:
        """The kernel's values, and its slopes in the inner product of a point and a vector."""
        if self.kernel == "rbf":
            values = np.exp(-self.gamma * _squared_distances(points - self.middle, self.centered))
            return values, 2.0 * self.gamma * values
        inner = self.gamma * points @ self.vectors.T + self.coef0
        if self.kernel == "sigmoid":
            values = np.tanh(inner)
            return values, self.gamma * (1.0 - values * values)
        if self.power == 0:
            return np.ones_like(inner), np.zeros_like(inner)
        lower = inner ** (self.power - 1)
        return lower * inner, self.gamma * self.power * lower


@dataclass(frozen=True, eq=False)
class Differentiable:
    """`outputs(points) @ readout`, under a framework's own automatic differentiation.

    `differentiate` gives the outputs, and a function from one mixture of them at each point,
    (points, outputs), to its (points, features) gradient.
    """

    outputs: Callable[[Floats], Floats]
    differentiate: Callable[[Floats], tuple[Floats, Callable[[Floats], Floats]]]
    readout: Floats
    link: Link = IDENTITY
    degree = None
    width = 128
    # A score near zero is still rounded as its terms are, which cannot be seen from outside.
    hidden_size = 1.0
    has_kinks = True

    def raw(self, points: Floats) -> Floats:
        return self.outputs(points) @ self.readout

    def size(self, points: Floats) -> Floats:
        return np.abs(self.outputs(points)) @ np.abs(self.readout) + sensitivity(self, points)

    def linearize(self, points: Floats) -> tuple[Floats, Pull]:
        outputs, gradient = self.differentiate(points)

        def pull(seeds: Floats) -> Floats:
            mixtures = stacked_product(seeds, self.readout.T).swapaxes(0, 1)
            return np.stack([gradient(mixture) for mixture in mixtures], axis=1, dtype=np.float64)

        return outputs @ self.readout, pull


@dataclass(frozen=True, eq=False)
class Opaque:
    """A smooth function of which only values are known, so it has no `linearize`."""

    raw: Callable[[Floats], Floats]
    link: Link = IDENTITY
    degree = None
    width = 64
    # Rounding that the function hides makes differences as ragged as kinks do.
    has_kinks = True

    def size(self, points: Floats) -> Floats:
        return np.abs(self.raw(points))


def sensitivity(form: Any, points: Floats) -> Floats:
    """How far the raw outputs move when they and every feature are off by a relative amount."""
    raw, pull = form.linearize(points)
    with np.errstate(invalid="ignore"):  # A root has an infinite slope at zero.
        terms = np.abs(pull(each_output(raw)) * points[:, None])
    return np.abs(raw) + terms.sum(axis=2, where=np.isfinite(terms))


def each_output(raw: Floats) -> Floats:
    """The seeds that make a `Pull` give the gradient of every output."""
    return np.broadcast_to(np.eye(raw.shape[1]), (*raw.shape, raw.shape[1]))


def stacked_product(stack: Floats, matrix: Floats) -> Floats:
    """`stack @ matrix` as one large product; NumPy would take each slice of the stack alone."""
    return (stack.reshape(-1, stack.shape[-1]) @ matrix).reshape(*stack.shape[:-1], -1)


def _squared_distances(points: Floats, others: Floats) -> Floats:
    distances = points @ (-2.0 * others.T)
    distances += np.square(points).sum(axis=1)[:, None]
    distances += np.square(others).sum(axis=1)
    return np.maximum(distances, 0.0, out=distances)
