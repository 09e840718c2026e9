"""Pipeline steps that mix columns. They are part of the model, by the chain rule.

A stage's `apply` maps (points, count) to (points, width). Its `pull` takes slopes in its outputs,
of shape (points, k, width), back to slopes in its inputs. `degree` is its degree as a polynomial.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import prod
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from deltaig.arrays import Floats, Index
from deltaig.models.forms.linear import Linear
from deltaig.models.forms.links import Link
from deltaig.models.forms.smooth import Network, Opaque, Pull, sensitivity


@dataclass(frozen=True, eq=False)
class Affine:
    """`points @ weights + offset`. `weights` is (count, width), dense or SciPy sparse."""

    weights: Any
    offset: Floats
    degree = 1

    @classmethod
    def scaling(cls, scale: Floats, offset: Floats) -> "Affine":
        """`points * scale + offset`, for a scaler that follows a mixing step."""
        return cls(sparse.diags_array(np.asarray(scale, dtype=np.float64)).tocsr(), offset)

    @classmethod
    def selecting(cls, kept: Index, count: int) -> "Affine":
        """The `kept` ones of `count` inputs, in that order."""
        return cls(sparse.eye_array(count, format="csc")[:, kept], np.zeros(len(kept)))

    @property
    def count(self) -> int:
        return self.weights.shape[0]

    @property
    def width(self) -> int:
        return self.weights.shape[1]

    def apply(self, points: Floats) -> Floats:
        return points @ self.weights + self.offset

    def pull(self, points: Floats, slopes: Floats) -> Floats:
        return (slopes.reshape(-1, self.width) @ self.weights.T).reshape(*slopes.shape[:2], -1)


@dataclass(frozen=True, eq=False)
class Polynomial:
    """Monomials. `powers` is (width, count), as `PolynomialFeatures.powers_` is."""

    powers: Index

    @property
    def count(self) -> int:
        return self.powers.shape[1]

    @property
    def width(self) -> int:
        return len(self.powers)

    @cached_property
    def degree(self) -> int:
        return max(1, int(self.powers.sum(axis=1).max()))

    @cached_property
    def _factors(self) -> Index:
        """For each monomial, the inputs that it multiplies, padded with a column of ones."""
        factors = np.full((self.width, self.degree), self.count)
        for factor, powers in zip(factors, self.powers, strict=True):
            factor[: powers.sum()] = np.repeat(np.arange(self.count), powers)
        return factors.T

    @cached_property
    def _gathers(self) -> list[Affine]:
        return [Affine.selecting(factor, self.count + 1) for factor in self._factors]

    def _terms(self, points: Floats) -> list[Floats]:
        padded = np.column_stack([points, np.ones(len(points))])
        return [padded[:, factor] for factor in self._factors]

    def apply(self, points: Floats) -> Floats:
        return reduce(np.multiply, self._terms(points))

    def pull(self, points: Floats, slopes: Floats) -> Floats:
        terms = self._terms(points)
        pulled = np.zeros((*slopes.shape[:2], self.count))
        for at, gather in enumerate(self._gathers):
            others = [term[:, None] for term in terms[:at] + terms[at + 1 :]]
            pulled += gather.pull(points, reduce(np.multiply, others, slopes))[..., :-1]
        return pulled


@dataclass(frozen=True, eq=False)
class Branch:
    """The inputs at `columns`, put through `stages`. With no stages they pass as they are."""

    columns: Index
    stages: Sequence["Stage"] = ()

    @property
    def width(self) -> int:
        return self.stages[-1].width if self.stages else len(self.columns)


@dataclass(frozen=True, eq=False)
class SideBySide:
    """The outputs of several branches, joined in order. They may share the `count` inputs."""

    branches: Sequence[Branch]
    count: int

    @property
    def width(self) -> int:
        return sum(branch.width for branch in self.branches)

    @property
    def degree(self) -> int:
        return max(degree_of(branch.stages) for branch in self.branches)

    def apply(self, points: Floats) -> Floats:
        return np.hstack([trace(b.stages, points[:, b.columns])[-1] for b in self.branches])

    def pull(self, points: Floats, slopes: Floats) -> Floats:
        pulled = np.zeros((*slopes.shape[:2], self.count))
        ends = np.cumsum([branch.width for branch in self.branches])
        for branch, part in zip(self.branches, np.split(slopes, ends[:-1], axis=2), strict=True):
            part = pull_back(branch.stages, trace(branch.stages, points[:, branch.columns]), part)
            pulled += Affine.selecting(branch.columns, self.count).pull(points, part)
        return pulled


Stage: TypeAlias = Affine | Polynomial | SideBySide


@dataclass(frozen=True, eq=False)
class Mixed:
    """`form` behind `stages` that could not be folded into it."""

    stages: tuple[Stage, ...]
    form: Any

    @property
    def link(self) -> Link:
        return self.form.link

    @property
    def degree(self) -> int | None:
        return None if self.form.degree is None else self.form.degree * degree_of(self.stages)

    @property
    def width(self) -> int:
        return max(part.width for part in (*self.stages, self.form))

    @property
    def has_kinks(self) -> bool:
        return self.form.has_kinks

    def mix(self, points: Floats) -> Floats:
        return trace(self.stages, points)[-1]

    def raw(self, points: Floats) -> Floats:
        return self.form.raw(self.mix(points))

    def size(self, points: Floats) -> Floats:
        return self.form.size(self.mix(points)) + sensitivity(self, points)

    def linearize(self, points: Floats) -> tuple[Floats, Pull]:
        passed = trace(self.stages, points)
        raw, pull = self.form.linearize(passed[-1])
        return raw, lambda seeds: pull_back(self.stages, passed, pull(seeds))


def prepend(stages: Sequence[Stage], form: Any) -> Any:
    """The form that applies `stages` in order, and then `form`, which must not be trees."""
    stages = list(stages)
    if isinstance(form, Opaque):
        inner = form.raw
        return replace(form, raw=lambda points: inner(trace(stages, points)[-1]))
    while isinstance(form, Linear | Network) and stages and stages[-1].degree == 1:
        form = _fold(stages.pop(), form)
    if not stages:
        return form
    return Mixed(tuple(stages), Network.of_linear(form) if isinstance(form, Linear) else form)


def degree_of(stages: Sequence[Stage]) -> int:
    return prod(stage.degree for stage in stages)


def trace(stages: Sequence[Stage], points: Floats) -> list[Floats]:
    """What enters each stage, and then what leaves the last."""
    passed = [points]
    for stage in stages:
        passed.append(stage.apply(passed[-1]))
    return passed


def pull_back(stages: Sequence[Stage], passed: Sequence[Floats], slopes: Floats) -> Floats:
    """Slopes in the last stage's outputs as slopes in the first one's inputs, given `trace`."""
    for at in reversed(range(len(stages))):
        slopes = stages[at].pull(passed[at], slopes)
    return slopes


def _fold(stage: Stage, form: Linear | Network) -> Linear | Network:
    """Take a stage of degree 1 into the form's first weights."""
    first = Network.of_linear(form).layers[0] if isinstance(form, Linear) else form.layers[0]
    origin = np.zeros((1, stage.count))
    weights = np.ascontiguousarray(stage.pull(origin, first.weights.T[None])[0].T)
    bias = stage.apply(origin)[0] @ first.weights + first.bias
    if isinstance(form, Linear):
        return replace(form, weights=weights, intercept=bias)
    return replace(form, layers=(replace(first, weights=weights, bias=bias), *form.layers[1:]))
