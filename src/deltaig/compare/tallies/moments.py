"""Means, variances and covariances that merge across batches, and intervals from them."""

from __future__ import annotations

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np
from scipy.special import ndtri, stdtrit

from deltaig.arrays import Floats
from deltaig.compare.records import Estimate, Interval

T = TypeVar("T")

UNBOUNDED = (-np.inf, np.inf)
NOT_NEGATIVE = (0.0, np.inf)


@dataclass(frozen=True, eq=False)
class Moments:
    """Along the first axis, leaving out NaN. `squares` sums the squared distances from the mean."""

    count: Any
    mean: Any
    squares: Any

    @classmethod
    def of(cls, values: np.ndarray) -> Moments:
        values = np.asarray(values, dtype=np.float64)
        total = values.sum(axis=0)
        count, gaps = np.full(total.shape, len(values)), None
        if np.isnan(total).any():
            gaps = np.isnan(values)
            count, total = count - gaps.sum(axis=0), np.where(gaps, 0.0, values).sum(axis=0)
        mean = total / np.maximum(count, 1)
        centered = values - mean if gaps is None else np.where(gaps, 0.0, values - mean)
        return cls(count, mean, np.einsum("r...,r...->...", centered, centered))

    def __add__(self, other: Moments) -> Moments:
        count, gap = self.count + other.count, other.mean - self.mean
        weight = other.count / np.maximum(count, 1)
        squares = self.squares + other.squares + gap * gap * self.count * weight
        return Moments(count, self.mean + gap * weight, squares)

    def __getitem__(self, at: Any) -> Moments:
        return Moments(self.count[at], self.mean[at], self.squares[at])

    @property
    def variance(self) -> Any:
        return self.squares / np.maximum(self.count, 1)

    def estimate(self, bounds: Interval = UNBOUNDED, reason: str | None = None) -> Estimate:
        """The mean with Student's interval; undefined, for this reason, if there are no rows."""
        count = int(self.count)
        if count == 0:
            return Estimate(reason=reason)
        return with_error(self.mean, np.sqrt(self.variance / max(count - 1, 1)), count, bounds)


@dataclass(frozen=True, eq=False)
class Joint:
    """Two quantities with no NaN. `cross` sums the products of their distances from the means."""

    x: Moments
    y: Moments
    cross: Any

    @classmethod
    def of(cls, x: Floats, y: Floats) -> Joint:
        count, means = np.full(x.shape[1:], len(x)), (x.mean(axis=0), y.mean(axis=0))
        x, y = x - means[0], y - means[1]
        xx, yy, xy = (np.einsum("r...,r...->...", *two) for two in ((x, x), (y, y), (x, y)))
        return cls(Moments(count, means[0], xx), Moments(count, means[1], yy), xy)

    @classmethod
    def swept(cls, joints: np.ndarray) -> Joint:
        """From the records of a `Sweep`."""
        count = joints["count"].astype(np.intp)
        x, y = (Moments(count, joints[name], joints[name * 2]) for name in "xy")
        return cls(x, y, joints["xy"])

    def __add__(self, other: Joint) -> Joint:
        weight = self.x.count * (other.x.count / (self.x.count + other.x.count))
        gaps = (other.x.mean - self.x.mean) * (other.y.mean - self.y.mean)
        return Joint(self.x + other.x, self.y + other.y, self.cross + other.cross + gaps * weight)


def merged(first: T, second: T) -> T:
    """Add two summaries: whatever has `+` adds, and records and mappings merge entry by entry."""
    one: Any = first
    if first is None or second is None:
        return second if first is None else first
    if hasattr(first, "__add__"):
        return one + second
    if is_dataclass(first):
        names = [field.name for field in fields(first)]
        return replace(one, **{n: merged(getattr(one, n), getattr(second, n)) for n in names})
    other: Any = second
    return type(one)({key: merged(one.get(key), other.get(key)) for key in one | other})


def student(rows: int) -> float:
    """How many standard errors a 95% interval reaches to each side."""
    return float(stdtrit(rows - 1, 0.975))


def with_error(value: float, error: float, rows: int, bounds: Interval = UNBOUNDED) -> Estimate:
    """A value and its 95% interval, given its standard error. One row gives no interval."""
    interval = None
    if rows > 1 and np.isfinite(error):
        reach = float(student(rows) * error)
        interval = (
            max(value - reach, min(bounds[0], value)),
            min(value + reach, max(bounds[1], value)),
        )
    return Estimate(value=float(value), interval=interval, rows=rows)


def standard_error(influence: Floats, rows: int) -> float:
    """Of a figure over `rows` rows, from the influence on it of each row of a sample."""
    return float(influence.std(ddof=1) / np.sqrt(rows)) if len(influence) > 1 else np.nan


def proportion(hits: int, rows: int) -> Estimate:
    """With Wilson's interval, which stays sound near 0 and 1."""
    z2 = float(ndtri(0.975)) ** 2
    middle = (hits + z2 / 2) / (rows + z2)
    reach = np.sqrt(z2 * (hits * (rows - hits) / rows + z2 / 4)) / (rows + z2)
    interval = (middle - reach if hits else 0.0, middle + reach if hits < rows else 1.0)
    return Estimate(value=hits / rows, interval=interval, rows=rows)
