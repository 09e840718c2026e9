"""Search some rows for the rule under which a quantity is highest. Nothing here is confirmed."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deltaig.arrays import Floats, Index, Mask
from deltaig.compare.segments.rules import Condition, Field, Rule, conditions_for, roundest

MOST_ROWS = 4000
# With weights up to this, sums over the rows are whole numbers that float32 holds exactly. So
# no tie depends on the order of the additions.
_STEPS = 4000
_BEAM = 6
_MOST_SHARE = 0.6
# A merit is a squared z-score. A second condition must raise it by this factor and this amount.
_LEAST_MERIT = 8.0
_SECOND_FACTOR, _SECOND_GAIN = 1.25, 6.0
# Any cut within this merit of the best one is as good, so the roundest of them is taken.
_AS_GOOD = 2.0
_ABOUT_AS_WELL = 0.75


class Search:
    """Every condition's rows as one matrix, so that trying them all is one product."""

    def __init__(self, fields: Sequence[Field], rows: Index, least: int) -> None:
        self.rows, self.least = rows, least
        self.values = {field.name: field.values[rows] for field in fields}
        self.conditions = [
            condition
            for field in fields
            for condition in conditions_for(field, self.values[field.name], least)
        ]
        self.matrix = np.empty((len(self.conditions), len(rows)), dtype=np.float32)
        for line, condition in zip(self.matrix, self.conditions, strict=True):
            line[:] = self._holds(condition)

    def best(self, quantity: Floats, among: Mask, known: Sequence[Rule]) -> list[Rule]:
        """Up to three rules to try in turn. `quantity` and `among` cover the whole table.

        First a `known` rule that does about as well as any, so that one group of rows keeps one
        name. Then the best of two conditions, if it is clearly better, and the best of one.
        """
        among = among[self.rows]
        weights = _weights(quantity[self.rows], among)
        if weights is None or not self.conditions:
            return []
        scorer = _Scorer(weights, among, self.least)
        single = self._merits(scorer, among[None], _MOST_SHARE)[:, 0]
        # A wide condition cannot be a segment, but it can be half of one.
        parents = self._beam(self._merits(scorer, among[None], 1.0)[:, 0])
        paired = self._merits(scorer, (self.matrix[parents] > 0) & among, _MOST_SHARE)
        rules: list[Rule] = []
        if paired.max() >= max(_SECOND_FACTOR * single.max() + _SECOND_GAIN, 2 * _LEAST_MERIT):
            child, parent = np.unravel_index(paired.argmax(), paired.shape)
            first, second = self.conditions[parents[parent]], self.conditions[child]
            first = self._sharpen(first, self._holds(second) & among, scorer)
            rules.append((first, self._sharpen(second, self._holds(first) & among, scorer)))
        if single.max() >= _LEAST_MERIT:
            best = self._sharpen(self.conditions[single.argmax()], among, scorer)
            # Of two ways to name the same rows, a value is plainer than a range.
            values = (one for one in self.aliases(best) if one.sign == "=" != best.sign)
            rules.append((next(values, best),))
        if known:
            merits = [self._merit_of(rule, among, scorer) for rule in (*known, *rules)]
            at = int(np.argmax(merits[: len(known)]))
            if merits[at] >= max(_ABOUT_AS_WELL * max(merits) - _SECOND_GAIN, _AS_GOOD):
                rules.insert(0, known[at])
        return rules

    def aliases(self, condition: Condition) -> list[Condition]:
        """The conditions on other columns that nearly the same rows meet, the nearest first."""
        rows = self._holds(condition).astype(np.float32)
        both = self.matrix @ rows
        overlaps = both / (self.matrix.sum(axis=1) + rows.sum() - both)
        near = np.argsort(-overlaps, kind="stable")[: np.count_nonzero(overlaps >= 0.9)]
        return [
            self.conditions[at] for at in near if self.conditions[at].field is not condition.field
        ]

    def _merit_of(self, rule: Rule, among: Mask, scorer: "_Scorer") -> float:
        rows = np.logical_and.reduce([among, *map(self._holds, rule)])
        return float(scorer.merit(scorer.weights[rows].sum(), rows.sum(), 1.0))

    def _holds(self, condition: Condition) -> Mask:
        return condition.holds(self.values[condition.field.name])

    def _merits(self, scorer: "_Scorer", within: Mask, most_share: float) -> Floats:
        """The merit of each condition within each set of rows, as (conditions, sets)."""
        sets = np.concatenate([within * scorer.weights, within], dtype=np.float32)
        sums, counts = np.split((self.matrix @ sets.T).astype(np.float64), 2, axis=1)
        return scorer.merit(sums, counts, most_share)

    def _beam(self, merits: Floats) -> list[int]:
        """The best condition of each of the best few columns."""
        chosen: dict[str, int] = {}
        for at in np.argsort(-merits, kind="stable").tolist():
            chosen.setdefault(self.conditions[at].field.name, at)
            if len(chosen) == _BEAM:
                break
        return list(chosen.values())

    def _sharpen(self, condition: Condition, within: Mask, scorer: "_Scorer") -> Condition:
        """Move a cut to the best place between any two values, and round it."""
        if condition.sign not in ("<", ">="):
            return condition
        values = self.values[condition.field.name]
        within = within & ~np.isnan(values)
        order = np.argsort(values[within])
        ordered, running = values[within][order], np.cumsum(scorer.weights[within][order])
        below = np.flatnonzero(ordered[1:] > ordered[:-1]) + 1
        if not len(below):
            return condition
        sums, counts = running[below - 1], below
        if condition.sign == ">=":
            sums, counts = running[-1] - sums, len(ordered) - counts
        merits = scorer.merit(sums, counts, _MOST_SHARE)
        peak = int(merits.argmax())
        worse = np.flatnonzero(merits < merits[peak] - _AS_GOOD)
        first = worse[worse < peak].max(initial=-1) + 1
        last = worse[worse > peak].min(initial=len(below)) - 1
        low, high = ordered[below[first] - 1], ordered[below[last]]
        return condition._replace(value=roundest(float(low), float(high)))


class _Scorer:
    def __init__(self, weights: Floats, among: Mask, least: int) -> None:
        self.weights, self.least = weights, least
        self.rows = int(among.sum())
        self.mean, self.variance = weights[among].mean(), weights[among].var()

    def merit(self, sums: Any, counts: Any, most_share: float) -> Floats:
        """The squared z-score of some rows' excess over the rest; 0 for a size out of bounds."""
        fits = (counts >= self.least) & (counts <= min(most_share * self.rows, self.rows - 1))
        excess = np.maximum(sums - counts * self.mean, 0.0)
        return excess**2 / np.where(fits, self.variance * counts * (1 - counts / self.rows), np.inf)


def _weights(quantity: Floats, among: Mask) -> Floats | None:
    """The quantity in whole steps, with outliers pulled in; None if it does not vary."""
    if not among.any():
        return None
    low, high = np.quantile(quantity[among], [0.005, 0.995])
    if not high - low > 1e-6 * max(abs(low), abs(high)):
        return None
    return np.where(among, np.rint((np.clip(quantity, low, high) - low) / (high - low) * _STEPS), 0)
