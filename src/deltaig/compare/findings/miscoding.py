"""Test whether B is A with one column coded otherwise: in other units, or with two labels swapped.

Attributions cannot settle that, since such a fault upsets the shift and every feature that the
column interacts with. So the fault is undone and the models are asked again. It must hold both
ways: B on the recoded column must come near A, and A on the reverse must come near B. Bad labels
in a segment pass only the first test, as A cannot be led into scores that it never learned.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from deltaig.arrays import Floats, Index
from deltaig.compare.findings.case import Case
from deltaig.compare.segments.rules import Field
from deltaig.compare.verdict_records import SMALLEST_GROUP
from deltaig.errors import DeltaigError
from deltaig.text import percent

_MOST_TRIED = 3
_SEARCH_ROWS, _LEVEL_ROWS, _TEST_ROWS = 64, 16, 500
_MOST_CODES, _MOST_LEVELS = 50, 8
_MOST_CELLS = 1 << 21
_FACTORS = np.array([2.0, 5, 12, 30, 100, 1000]) ** np.array([[1], [-1]])


class Miscoding(NamedTuple):
    """closed: the share of the gap between A's and B's scores that goes when it is undone."""

    feature: str
    text: str
    closed: float
    factor: float | None = None


def find_miscoding(case: Case) -> Miscoding | None:
    if case.change < 0.1 * case.spread or case.rescaling is not None:
        return None
    suspects = list(_suspects(case))
    numbers = [one for one in suspects if not case.evidence.categories[one.at]]
    found = [
        *_try(_other_units, numbers),
        *_try(_swapped_labels, [s for s in suspects if s.is_coded]),
    ]
    return max(found, key=lambda one: one.closed, default=None)


@dataclass(frozen=True, eq=False)
class _Suspect:
    case: Case
    name: str
    at: int

    @property
    def values(self) -> Floats:
        return self.case.evidence.inputs.values[:, self.at]

    @property
    def is_coded(self) -> bool:
        is_category = self.case.evidence.categories[self.at]
        return bool(is_category or len(np.unique(self.values[:1000])) <= _MOST_CODES)

    def change(self, rows: Index) -> Floats:
        return self.case.evidence.b.scores[rows] - self.case.evidence.a.scores[rows]

    def gaps(self, rows: Index, for_a: Floats, for_b: Floats) -> Floats:
        """How far each model, on each (recodings, rows) column, is from the other as it stands."""
        evidence = self.case.evidence
        table, gaps = evidence.inputs.values[rows], np.empty((2, *for_a.shape))
        step = max(_MOST_CELLS // table.size, 1)
        for model, (columns, other) in enumerate(((for_a, evidence.b), (for_b, evidence.a))):
            for first in range(0, len(columns), step):
                part = columns[first : first + step]
                recoded = np.tile(table, (len(part), 1))
                recoded[:, self.at] = part.ravel()
                scores = evidence.rescore(model, recoded).reshape(*part.shape, -1)
                gaps[model, first : first + step] = np.abs(scores - other.scores[rows]).sum(axis=2)
        return np.where(np.isnan(gaps), np.inf, gaps)


def _suspects(case: Case) -> Iterator[_Suspect]:
    """The columns that both models read and that changed much, the most changed first."""
    for line in case.summary.features[:10]:
        at = case.pair.terms.features.index(line.feature)
        is_shared = all(at in who.features for who in case.evidence.models)
        least = max(0.05 * case.spread, 0.25 * line.importance_a)
        if is_shared and line.mean_abs_delta > least:
            yield _Suspect(case, line.feature, at)


def _try(
    test: Callable[[_Suspect], Miscoding | None], suspects: list[_Suspect]
) -> Iterator[Miscoding]:
    for suspect in suspects[:_MOST_TRIED]:
        # A model may refuse values far from those that it knows.
        with suppress(DeltaigError), np.errstate(all="ignore"):
            if found := test(suspect):
                yield found


def _other_units(suspect: _Suspect) -> Miscoding | None:
    """The factor is searched for on a few rows, and tested on others."""
    rows = np.arange(min(len(suspect.values), _SEARCH_ROWS + _TEST_ROWS))
    searched, tested = np.split(rows, [min(_SEARCH_ROWS, len(rows) // 2)])
    if len(tested) < SMALLEST_GROUP or len(np.unique(suspect.values[rows])) <= 2:
        return None

    def left(factors: Floats, rows: Index) -> Floats:
        """The share of the gap that each factor leaves, as (models, factors)."""
        values, factors = suspect.values[rows], factors.reshape(-1, 1)
        gaps = suspect.gaps(rows, values / factors, values * factors).sum(axis=2)
        return gaps / np.abs(suspect.change(rows)).sum()

    factors = _FACTORS.ravel()
    for step in (2**0.4, 2**0.1, 1.0):
        # Trees are flat out of range, so one model can fit a wrong factor perfectly.
        fits = np.sqrt(np.maximum(left(factors, searched), 0.01).prod(axis=0))
        if not fits.min() < 1:
            return None
        factor = float(factors[fits.argmin()])
        factors = factor * step ** np.array([0, -1, 1, -2, 2, -3, 3])
    shares, size = left(np.array(factor), tested)[:, 0], max(factor, 1 / factor)
    fit, case = float(np.sqrt(shares.prod())), suspect.case
    # Scaling a positive column mimics a shift, so it must do better than a shift does. And what it
    # leaves must be little, or else noise; a small factor could then have helped by chance.
    is_noise = any(
        shares.min() * case.change <= 1.25 * t.abs_delta_score.mean() for t in case.twins
    )
    most = 0.9 if is_noise and size > 4 else 0.5 if is_noise or case.noise is None else 0.3
    if not (size >= 1.5 and shares.max() < 0.95 and fit < min(most, 0.9 * case.left_by_shift)):
        return None
    closed = 1 - float(shares[1])
    if closed < 0.5 and case.is_side_effect(suspect.name):
        return None
    verb, about = "multiplying" if factor > 1 else "dividing", float(f"{size:.2g}")
    text = (
        f"B takes {suspect.name} in other units than A: {verb} it by about {about:,g} for B closes "
        f"{percent(closed)} of the gap between their scores"
    )
    return Miscoding(suspect.name, text, closed, factor)


def _swapped_labels(suspect: _Suspect) -> Miscoding | None:
    """The pair is searched for on a few rows of each label, and tested on more."""
    case, field = suspect.case, Field.of(suspect.case.evidence.table, suspect.name)
    levels, counts = np.unique(field.values[~np.isnan(field.values)], return_counts=True)
    common = np.argsort(-counts, kind="stable")[:_MOST_CODES]
    members = [
        np.flatnonzero(field.values == levels[at]) for at in common if counts[at] >= SMALLEST_GROUP
    ]
    a, b = (side.values[:, suspect.at] for side in (case.evidence.a, case.evidence.b))
    members.sort(key=lambda rows: -np.abs(b[rows] - a[rows]).sum())
    members = members[:_MOST_LEVELS]
    if len(members) < 2:
        return None

    def gains(members: Sequence[Index], most: int) -> tuple[Floats, Floats]:
        """Each label's part of the gap, and what it loses if taken for another: (models, u, v)."""
        parts = [rows[:most] for rows in members]
        rows, sizes = np.concatenate(parts), np.array([len(part) for part in parts])
        labels = np.repeat(suspect.values[[part[0] for part in parts], None], len(rows), axis=1)
        weights = np.repeat(np.diag([len(rows) for rows in members]) / sizes, sizes, axis=0)
        before = np.abs(suspect.change(rows)).sum(axis=1) @ weights
        after = (suspect.gaps(rows, labels, labels) @ weights).swapaxes(1, 2)
        return before, before[:, None] - after

    whole = np.abs(case.evidence.b.scores - case.evidence.a.scores).sum()
    gained = gains(members, _LEVEL_ROWS)[1].mean(axis=0)
    mutual = np.where((gained > 0) & (gained.T > 0), gained + gained.T, 0.0)
    if not mutual.max() > 0.15 * whole:
        return None
    pair = [members[at] for at in np.unravel_index(mutual.argmax(), mutual.shape)]
    before, gained = gains(pair, _TEST_ROWS // 2)
    gained = gained[:, [0, 1], [1, 0]]
    closed = min(float(gained[1].sum() / whole), 1.0)
    if not (closed >= 0.2 and (gained > 0.35 * before).all()):
        return None
    first, second = (
        f"{suspect.name} = {field.show(level)}"
        for level in sorted(field.values[rows[0]] for rows in pair)
    )
    text = (
        f"B treats {first} as A treated {second}, and the reverse: swapping the two for B closes "
        f"{percent(closed)} of the gap between their scores"
    )
    return Miscoding(suspect.name, text, closed)
