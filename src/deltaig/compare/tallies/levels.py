"""Exact figures for each value or range of the `segment_by` columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from deltaig.arrays import Floats, Index
from deltaig.compare.pair import Pair
from deltaig.compare.records import Estimate, Level
from deltaig.compare.tallies.moments import Moments, proportion
from deltaig.metrics import NEGLIGIBLE
from deltaig.tables.sampling import present_labels
from deltaig.tables.table import Table

_MOST_LABELS = 200
_MOST_NUMBERS = 12
_RANGES = 5
_FEATURES_SHOWN = 5
_RATES = ("flip", "fix", "regression", "accuracy_a", "accuracy_b")


def column_texts(labels: Sequence[Any]) -> list[str]:
    """Values as text; a whole number reads the same whether it was stored as 3 or as 3.0."""
    return [repr(x).removesuffix(".0") if type(x) is float else str(x) for x in labels]


@dataclass(frozen=True)
class Distinct:
    """A column's distinct values, or None once there are too many to list."""

    labels: frozenset[Any] | None

    @classmethod
    def of(cls, table: Table, position: int) -> Distinct:
        return cls(frozenset()) + cls(frozenset(present_labels(table, position)[1]))

    def __add__(self, other: Distinct) -> Distinct:
        if self.labels is None or other.labels is None:
            return Distinct(None)
        both = self.labels | other.labels
        return Distinct(both if len(both) <= _MOST_LABELS else None)


@dataclass(frozen=True, eq=False)
class Binning:
    """A column's levels: `texts`, or ranges between `cuts`; then any others, and then gaps."""

    column: str
    texts: tuple[str, ...]
    cuts: Floats | None = None

    @classmethod
    def of(cls, name: str, sample: Table, at: int, distinct: Distinct, category: bool) -> Binning:
        labels, values = distinct.labels, sample.values[:, at]
        is_few = labels is not None and len(labels) <= _MOST_NUMBERS
        if not (category or sample.categories[at] or is_few) and np.isfinite(values).any():
            cuts = _cuts(values[np.isfinite(values)])
            shown = column_texts(cuts.tolist())
            middle = [f"{low} to under {high}" for low, high in pairwise(shown)]
            return cls(name, (f"under {shown[0]}", *middle, f"{shown[-1]} and over"), cuts)
        if labels is None:
            codes, found = present_labels(sample, at)
            counts = np.bincount(codes[codes >= 0])
            common = sorted(range(len(found)), key=lambda n: (-counts[n], str(found[n])))
            labels = frozenset(found[n] for n in common[:_MOST_LABELS])
        ordered = sorted(
            labels, key=lambda x: (x, "") if isinstance(x, int | float) else (np.inf, str(x))
        )
        return cls(name, tuple(dict.fromkeys(column_texts(ordered))))

    def codes(self, table: Table, at: int) -> Index:
        other, gap = len(self.texts), len(self.texts) + 1
        if self.cuts is not None:
            values = table.select([at]).numbers()[:, 0]
            return np.where(np.isnan(values), gap, np.searchsorted(self.cuts, values, "right"))
        codes, labels = present_labels(table, at)
        known = {text: code for code, text in enumerate(self.texts)}
        return np.array([*(known.get(text, other) for text in column_texts(labels)), gap])[codes]


def _cuts(values: Floats) -> Floats:
    """Quintiles, with as few digits as leave each range about its share of the rows."""
    ordered = np.sort(values)
    exact = np.unique(ordered[len(ordered) * np.arange(1, _RANGES) // _RANGES])
    above = ordered[ordered > ordered[0]]
    exact = np.unique(np.maximum(exact, above[0])) if len(above) else exact
    for digits in range(2, 17):
        short = np.array([float(f"{cut:.{digits}g}") for cut in exact])
        moved = np.abs(np.searchsorted(ordered, short) - np.searchsorted(ordered, exact))
        if moved.max() <= 0.02 * len(ordered) and len(set(short)) == len(short):
            return short
    return exact


@dataclass(frozen=True, eq=False)
class LevelTally:
    """By level: its rows, the moments of each quantity, and sums over its rows for each feature."""

    rows: Index
    quantities: dict[str, Moments]
    change: Floats
    loss_terms: Floats | None

    @classmethod
    def of(cls, pair: Pair, codes: Index, binning: Binning) -> LevelTally:
        from scipy.sparse import csr_matrix

        count, rows = len(binning.texts) + 2, np.arange(len(codes))
        members = csr_matrix((np.ones(len(codes)), (codes, rows)), shape=(count, len(codes)))
        quantities = {}
        for name, values in _quantities(pair).items():
            known = ~np.isnan(values)
            level, values = codes[known], values[known]
            counts = np.bincount(level, minlength=count)
            means = np.bincount(level, values, count) / np.maximum(counts, 1)
            squares = np.bincount(level, np.square(values - means[level]), count)
            quantities[name] = Moments(counts, means, squares)
        terms = None if pair.loss_terms is None else members @ np.nan_to_num(pair.loss_terms)
        return cls(np.bincount(codes, minlength=count), quantities, members @ pair.change, terms)

    def records(self, binning: Binning, features: Sequence[str]) -> list[Level]:
        bounds = (
            [] if binning.cuts is None else list(pairwise([None, *binning.cuts.tolist(), None]))
        )
        levels = []
        for code, label in enumerate((*binning.texts, "(other)", "(missing)")):
            if not self.rows[code]:
                continue
            low, high = bounds[code] if code < len(bounds) else (None, None)
            harm = {}
            if self.loss_terms is not None and (known := self.quantities["loss_a"].count[code]):
                harm = _largest(self.loss_terms[code] / known, features)
            levels.append(
                Level(
                    column=binning.column,
                    label=label,
                    low=low,
                    high=high,
                    rows=int(self.rows[code]),
                    means={k: _estimate(k, m[code]) for k, m in self.quantities.items()},
                    rest={k: _estimate(k, _without(m, code)) for k, m in self.quantities.items()},
                    features=_largest(self.change[code] / self.rows[code], features),
                    loss_features=harm,
                )
            )
        return levels


def _quantities(pair: Pair) -> dict[str, Floats]:
    found = {"abs_delta_score": pair.abs_delta_score, "delta_l1": pair.delta_l1}
    if pair.delta_score.shape[1] == 1:
        found["delta_score"] = pair.delta_score[:, 0]
    if pair.flip is not None:
        found["flip"] = pair.flip.astype(np.float64)
    if pair.targets is not None:
        found["fix"] = np.where(pair.labelled, pair.fix, np.nan)
        found["regression"] = np.where(pair.labelled, pair.regression, np.nan)
        found["loss_a"], found["loss_b"] = pair.losses
        found["loss_change"] = pair.loss_change
        if pair.flip is not None:
            found["accuracy_a"], found["accuracy_b"] = 1 - pair.errors[0], 1 - pair.errors[1]
    return found


def _without(moments: Moments, code: int) -> Moments:
    rest = moments[np.arange(len(moments.count)) != code]
    count = rest.count.sum()
    mean = rest.count @ rest.mean / max(count, 1)
    return Moments(count, mean, rest.squares.sum() + rest.count @ np.square(rest.mean - mean))


def _estimate(name: str, moments: Moments) -> Estimate:
    if name in _RATES and moments.count:
        return proportion(round(moments.mean * moments.count), int(moments.count))
    return moments.estimate(reason="There are no such rows, or none has a label.")


def _largest(values: Floats, features: Sequence[str]) -> dict[str, float]:
    order = np.lexsort((np.array(features), -np.abs(values)))[:_FEATURES_SHOWN]
    rounding = NEGLIGIBLE * np.abs(values).max()
    return {features[at]: float(values[at]) for at in order if abs(values[at]) > rounding}
