"""For whom: short rules under which flips, harm or the change in score concentrate.

A rule is found on one half of the rows and must hold up on the other. With twins it must also
be more than retraining does to the same rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import stdtr

from deltaig.arrays import Floats, Index, Mask
from deltaig.compare.evidence import Evidence
from deltaig.compare.noise.floor import Floor
from deltaig.compare.noise.limits import change_range, size_limit
from deltaig.compare.pair import Pair
from deltaig.compare.segments.rules import Field, Rule, is_identifier, is_target, rows_of, spell
from deltaig.compare.segments.search import MOST_ROWS, Search
from deltaig.compare.summary import Summary
from deltaig.compare.verdict_records import SMALLEST_GROUP, Segment

Kind = Literal["harm", "flips", "score_change"]

LEAST_ROWS = 60
# With half as many again to confirm it, a rule names no value of under `SMALLEST_GROUP` rows.
_LEAST_IN_HALF, _LEAST_SHARE = 8, 0.01
_MOST_FEATURES, _MOST_UNREAD = 48, 24
_MOST_OF_A_KIND = 3
# 2% over the nine rules that the three kinds can start with. A later round follows only a find.
_CONFIRMATION_LEVEL = 0.02 / 9
# B's noise is the same in both halves, and the search goes where it is largest.
_NOISE_LEVEL = 0.0001
_LEAST_RATIO = 2.0


class Found(NamedTuple):
    """A segment, its rows in the evidence, and other columns' rules for nearly the same rows."""

    segment: Segment
    rows: Mask
    aliases: tuple[str, ...] = ()


def quantities(pair: Pair) -> dict[Kind, Floats]:
    """Each kind of change that applies, row by row. Harm is NaN in a row with no label."""
    kinds: dict[Kind, Floats] = {}
    if pair.labelled.any():
        kinds["harm"] = pair.loss_change
    if pair.flip is not None:
        kinds["flips"] = pair.flip.astype(np.float64)
    return kinds | {"score_change": pair.abs_delta_score}


def part_of(pair: Pair, rows: Index) -> Pair:
    """The first of these rows, enough to tell which features matter there."""
    rows = rows[:2000]
    targets = None if pair.targets is None else pair.targets[rows]
    return Pair(pair.terms, pair.a.take(rows), pair.b.take(rows), targets)


def _dominates(inside: Floats, rest: Floats) -> bool:
    """Retraining moves scores more in some rows than others. Without twins, ask for well more."""
    share = len(inside) / (len(inside) + len(rest))
    explained = share * (1 - share) * (inside.mean() - rest.mean()) ** 2
    whole = np.concatenate([inside, rest]).var()
    return bool(inside.mean() >= 2.5 * rest.mean() and explained >= 0.25 * whole)


@dataclass(frozen=True, eq=False)
class Segmenter:
    evidence: Evidence
    summary: Summary
    pair: Pair
    spread: float
    floor: Floor | None

    def find(self) -> list[Found]:
        """Harm first, then flips, then score change. Rules of one kind cover different rows."""
        if len(self.pair) < LEAST_ROWS:
            return []
        found: list[Found] = []
        rules: list[Rule] = []
        # The change in score goes first: no luck in labels or decisions blurs its edges.
        for kind, quantity in reversed(self._quantities.items()):
            for rule in self._cover(kind, quantity, tuple(rules)):
                segment = self._describe(rule, kind)
                if self.floor is None or segment.above_noise:
                    found.append(Found(segment, rows_of(rule), self._aliases(rule)))
                    rules.append(rule)
        return sorted(found, key=lambda one: list(self._quantities).index(one.segment.kind))

    def along(self, name: str) -> str | None:
        """The values of one column at which scores move more, if the other half bears that out."""
        if len(self.pair) < LEAST_ROWS:
            return None
        moved, every = self.pair.abs_delta_score, np.ones(len(self.pair), dtype=bool)
        search = self._search_in([Field.of(self.evidence.table, name)])
        for rule in search.best(moved, every, ())[-1:]:
            rows, held_out = rows_of(rule), self._second_half
            inside, rest = moved[held_out & rows], moved[held_out & ~rows]
            if self._chance(inside, rest) <= _CONFIRMATION_LEVEL:
                return spell(rule)
        return None

    def noise_limit(self, kind: Kind, rows: Mask, rate: float) -> float | None:
        """The most that retraining does to a `kind` in these rows; None if the twins miss them."""
        if self.floor is None:
            return None
        first = len(self.floor.update)
        rows = rows[:first] & ~np.isnan(self._quantities[kind][:first])
        if rows.sum() < 3:
            return None
        rates = np.array([quantities(twin)[kind][rows].mean() for twin in self.floor.twins])
        least = self.least(kind) + (2 / rows.sum() if kind == "flips" else 0.0)
        if kind == "harm":
            limit = change_range(rates, 2 * _NOISE_LEVEL, least)[1]
        else:
            limit = float(size_limit(rates, self.floor.score_freedom(rows), _NOISE_LEVEL, least))
        limit += max(rate - float(self._quantities[kind][:first][rows].mean()), 0.0)
        is_rate = kind == "flips" or (kind == "harm" and self.pair.loss_kind is None)
        return min(limit, 1.0) if is_rate else limit

    def stands_out(self, kind: Kind, rows: Mask, among: Mask, tries: int = 1) -> bool:
        """Whether a rate is above the other rows' by more than chance, and by enough to matter."""
        inside, rest = (self._quantities[kind][among & part] for part in (rows, ~rows))
        if self._chance(inside, rest) > _CONFIRMATION_LEVEL / tries:
            return False
        others = max(rest.mean(), 0.0)
        return bool(inside.mean() >= max(_LEAST_RATIO * others, others + self.least(kind)))

    def least(self, kind: Kind) -> float:
        """The smallest excess over the other rows that is worth a reader's time."""
        if kind == "harm":
            return 0.15 * float(np.nanmean(self.pair.losses[0]))
        return 0.05 if kind == "flips" else 0.2 * self.spread

    @cached_property
    def _quantities(self) -> dict[Kind, Floats]:
        return quantities(self.pair)

    def _cover(self, kind: Kind, quantity: Floats, earlier: tuple[Rule, ...]) -> Iterator[Rule]:
        left = np.isfinite(quantity)
        # No rule can reach the least effect if even the highest rows do not.
        if not (quantity[left] >= self.least(kind)).sum() >= _LEAST_IN_HALF:
            return
        for _ in range(_MOST_OF_A_KIND):
            tried = self._search.best(quantity, left, earlier)
            rule = next((rule for rule in tried if self._confirmed(rule, kind, left)), None)
            if rule is None:
                return
            rule = self._widened(rule, kind, left)
            yield rule
            left = left & ~rows_of(rule)

    def _aliases(self, rule: Rule) -> tuple[str, ...]:
        """A model cannot tell such columns apart, so the fault may lie with any of them."""
        alike = self._search.aliases(rule[0]) if len(rule) == 1 else []
        nearest: dict[str, str] = {}
        for condition in alike:
            rows = rows_of((condition,))
            if min(rows.sum(), (~rows).sum()) >= SMALLEST_GROUP:
                nearest.setdefault(condition.field.name, str(condition))
        return tuple(nearest.values())[:3]

    def _widened(self, rule: Rule, kind: Kind, left: Mask) -> Rule:
        """One condition of two, if the other only picks its worst rows and the rest moved too.

        Bad labels move a segment's scores most where A was surest, which a second condition finds.
        """
        if len(rule) == 1:
            return rule
        moved, (first, second) = self.pair.abs_delta_score, (rows_of((half,)) for half in rule)
        parts = [left & rows for rows in (first & ~second, second & ~first, ~first & ~second)]
        if not all(part.any() for part in parts):
            return rule
        *beside, neither = (moved[part].mean() for part in parts)
        least = neither + max(0.2 * (moved[left & first & second].mean() - neither), 0.3 * neither)
        wide = tuple(half for half, rate in zip(rule, beside, strict=True) if rate >= least)
        if len(wide) != 1 or not self._confirmed(wide, kind, left):
            return rule
        return wide if self.floor is None or self._describe(wide, kind).above_noise else rule

    def _confirmed(self, rule: Rule, kind: Kind, left: Mask) -> bool:
        quantity, rows = self._quantities[kind], rows_of(rule)
        known = np.isfinite(quantity)
        if (rows & left).sum() < 0.6 * (rows & known).sum():
            return False
        held_out = left & self._second_half
        inside, rest = quantity[held_out & rows], quantity[held_out & ~rows]
        if not self.stands_out(kind, rows, held_out):
            return False
        # The figures that are shown compare with all other rows, and must bear the rule out too.
        if quantity[known & rows].mean() <= quantity[known & ~rows].mean():
            return False
        if kind == "score_change" and self.floor is None and not _dominates(inside, rest):
            return False
        if len(rule) == 2:
            beside = [quantity[held_out & rows_of((half,)) & ~rows] for half in rule]
            if any(self._chance(inside, others) > 0.05 for others in beside):
                return False
        return kind != "flips" or self._flips_have_a_cause(rows)

    def _chance(self, inside: Floats, rest: Floats) -> float:
        """The one-sided p-value of Welch's test. No part may look steadier than all the rows."""
        if min(len(inside), len(rest)) < _LEAST_IN_HALF // 2:
            return 1.0
        pooled = np.concatenate([inside, rest]).var()
        variance = max(inside.var(ddof=1), pooled) / len(inside) + rest.var(ddof=1) / len(rest)
        if not variance > 0:
            return 1.0
        excess = (inside.mean() - rest.mean()) / np.sqrt(variance * self._repeats)
        return float(stdtr(min(len(inside), len(rest)) - 1, -excess))

    def _flips_have_a_cause(self, rows: Mask) -> bool:
        """Any jitter flips rows near the boundary, both ways. A cause has a direction or a size."""
        a, b, flip = self.pair.a.decisions, self.pair.b.decisions, self.pair.flip
        assert a is not None and b is not None and flip is not None
        flipped, classes = rows & flip, len(self.evidence.terms.classes or ())
        net = np.bincount(b[flipped], minlength=classes) - np.bincount(a[flipped], None, classes)
        moved = self.pair.abs_delta_score
        one_way = np.abs(net).max() >= max(0.6 * flipped.sum(), 3 * np.sqrt(flipped.sum()))
        return bool(one_way or moved[rows].mean() >= _LEAST_RATIO * moved[~rows].mean())

    def _describe(self, rule: Rule, kind: Kind) -> Segment:
        quantity, rows = self._quantities[kind], rows_of(rule)
        rate = float(np.nanmean(quantity[rows]))
        limit = self.noise_limit(kind, rows, rate)
        return Segment(
            rule=spell(rule),
            kind=kind,
            columns=sorted({condition.field.name for condition in rule}),
            size=round(float(rows.mean()) * self.summary.counts.rows),
            share=float(rows.mean()),
            rate=rate,
            rate_rest=float(np.nanmean(quantity[~rows])),
            features=self._behind(rows, kind),
            noise_limit=limit,
            above_noise=limit is not None and rate > limit,
        )

    def _behind(self, rows: Mask, kind: Kind) -> list[str]:
        """Up to three features, by their part in the harm or else in the change."""
        pair = part_of(self.pair, np.flatnonzero(rows & np.isfinite(self._quantities[kind])))
        if kind == "harm" and pair.loss_terms is not None:
            parts = pair.loss_terms.sum(axis=0)
        else:
            parts = pair.change.sum(axis=0)
        ranked = sorted(zip(-parts, pair.terms.features, strict=True))[:3]
        return [name for part, name in ranked if -part > 0.15 * max(parts.max(), 0.0)]

    @cached_property
    def _fields(self) -> list[Field]:
        evidence, rows = self.evidence, self.summary.counts.rows
        features, named = set(evidence.terms.features), set(evidence.segment_by)
        changed = sorted(self.summary.features, key=lambda f: (-f.mean_abs_delta, f.feature))
        names = [line.feature for line in changed[:_MOST_FEATURES]]
        names += sorted(named - set(names))
        names += sorted(set(evidence.table.names) - features - named)[:_MOST_UNREAD]
        targets: list[Floats] = []
        if evidence.targets is not None:
            columns = evidence.targets.reshape(len(self.pair), -1).T
            targets = [np.where(self.pair.labelled, column, np.nan) for column in columns]
        return [
            field
            for field in (Field.of(evidence.table, name) for name in names)
            if not is_identifier(field, rows, read=field.name in features | named)
            and (field.name in features or not is_target(field, targets))
        ]

    @cached_property
    def _search(self) -> Search:
        return self._search_in(self._fields)

    def _search_in(self, fields: list[Field]) -> Search:
        rows = np.flatnonzero(~self._second_half)
        if self._copies >= 4:
            rows = rows[:: -(-len(rows) // MOST_ROWS)]
        rows = rows[:MOST_ROWS]
        return Search(fields, rows, max(_LEAST_IN_HALF, round(_LEAST_SHARE * len(rows))))

    @cached_property
    def _copies(self) -> float:
        """How often the average distinct row occurs."""
        keys = np.sort(self.evidence.keys)
        return len(keys) / (np.count_nonzero(keys[1:] != keys[:-1]) + 1)

    @cached_property
    def _is_grid(self) -> bool:
        """Whether rows repeat because a few categories allow no more, and not by being copied."""
        if self._copies < 2:
            return False
        features = self.evidence.table.values[:, : len(self.evidence.terms.features)]
        cells = sum(np.log(len(np.unique(column))) for column in features.T)
        return bool(cells <= np.log(4 * len(self.pair)))

    @property
    def _repeats(self) -> float:
        """Copies of a row are one piece of evidence."""
        return 1.0 if self._is_grid else self._copies

    @cached_property
    def _second_half(self) -> Mask:
        keys = self.evidence.keys
        if not self._is_grid:
            return (keys & np.uint64(1)).astype(bool)
        # Kept together, a cell's rows would be missing from one half. They take turns instead.
        order = np.lexsort([*(f.values for f in self._fields), *self._quantities.values(), keys])
        second = np.zeros(len(keys), dtype=bool)
        second[order[1::2]] = True
        return second
