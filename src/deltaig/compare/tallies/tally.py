"""Sums over a pair's rows that merge across batches, and from which its figures follow."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from deltaig.arrays import FLOAT64_EPS, Floats, Index
from deltaig.compare.catalog import METRICS
from deltaig.compare.pair import Pair
from deltaig.compare.tallies.moments import Joint, Moments


@dataclass(frozen=True, eq=False)
class LabelTally:
    """Over the labelled rows. Whatever has an axis of three holds A, B and B minus A along it.

    losses: the loss that `Pair` splits, (3,). terms, shift: that split.
    errors: wrong decisions or absolute errors, (3,).
    log_losses: as scikit-learn computes them, (3,).
    confusion: (2, labels, decisions).
    squared_errors: (2, outputs). targets: (outputs,).
    """

    fixes: int
    regressions: int
    losses: Moments
    errors: Moments
    terms: Moments | None = None
    shift: Moments | None = None
    log_losses: Moments | None = None
    confusion: Index | None = None
    squared_errors: Moments | None = None
    targets: Moments | None = None

    @classmethod
    def of(cls, pair: Pair, targets: np.ndarray) -> LabelTally:
        sides, counts = (pair.a, pair.b), (int(pair.fix.sum()), int(pair.regression.sum()))
        losses, terms, shift = _both_and_change(*pair.losses), None, None
        if (loss_shift := pair.loss_shift) is not None:
            own = None if pair.is_plain else pair.loss_terms
            terms = Joint.swept(pair.sweep.harm).x if own is None else Moments.of(own)
            shift = Moments.of(loss_shift)
        shared = *counts, losses, _both_and_change(*pair.errors), terms, shift
        if pair.terms.classes is None:
            squares = np.stack([np.square(side.own_scores - targets).T for side in sides])
            errors = Moments.of(squares.transpose(2, 0, 1))
            return cls(*shared, squared_errors=errors, targets=Moments.of(targets))
        classes = len(pair.terms.classes)
        confusion = [crossed(targets, np.asarray(side.decisions), classes) for side in sides]
        log_losses = _both_and_change(_log_loss(pair, 0), _log_loss(pair, 1))
        return cls(*shared, log_losses, np.stack(confusion))


@dataclass(frozen=True, eq=False)
class Tally:
    """means: each metric that is a mean. overlaps: how many rows have each rank overlap.

    coupling: ‖Δφ‖₁ and |Δf|. scores: A's and B's, (outputs,). shift: (outputs,).
    phi: A's and B's, (features, outputs). importance: their sizes, and change, (features,).
    flips: (A's decisions, B's).
    """

    means: dict[str, Moments]
    overlaps: Counter[float]
    no_mass: int
    coupling: Joint
    scores: Joint
    shift: Moments
    phi: Joint
    importance: Joint
    change: Moments
    estimated_rows: int
    flips: Index | None
    labels: LabelTally | None

    @classmethod
    def of(cls, pair: Pair) -> Tally:
        per_row = {key: m.mean.per_row(pair) for key, m in METRICS.items() if m.mean is not None}
        overlap = per_row["rank_overlap"]
        values, counts = np.unique(overlap[~np.isnan(overlap)], return_counts=True)
        a, b, flips = pair.a, pair.b, None
        if a.decisions is not None and b.decisions is not None:
            flips = crossed(a.decisions, b.decisions, len(pair.terms.classes or ()))
        return cls(
            means={key: Moments.of(rows) for key, rows in per_row.items()},
            overlaps=Counter(dict(zip(values.tolist(), counts.tolist(), strict=True))),
            no_mass=int((pair.delta_l1 == 0).sum()),
            coupling=Joint.of(pair.delta_l1, pair.abs_delta_score),
            scores=Joint.of(*pair.scores),
            shift=Moments.of(pair.shift),
            phi=Joint.swept(pair.sweep.phi),
            importance=Joint.swept(pair.sweep.importance),
            change=Joint.swept(pair.sweep.change).x,
            estimated_rows=0 if a.exact and b.exact else len(pair),
            flips=flips,
            labels=None if pair.targets is None else LabelTally.of(pair, pair.targets),
        )

    @property
    def rows(self) -> int:
        return int(self.coupling.x.count)


def crossed(first: Index, second: Index, classes: int) -> Index:
    """How many rows have each pair of classes. Rows whose first is -1 are left out."""
    counts = np.bincount((first + 1) * classes + second, minlength=(classes + 1) * classes)
    return counts.reshape(-1, classes)[1:]


def _both_and_change(a: Floats, b: Floats) -> Moments:
    return Moments.of(np.stack([a, b, b - a]).T)


def _log_loss(pair: Pair, which: int) -> Floats:
    """From the library's own probabilities where scores do not give them; NaN with neither."""
    side = (pair.a, pair.b)[which]
    if side.probabilities is not None:
        own = side.probabilities[np.arange(len(pair)), pair.targets]
        return np.where(pair.labelled, -np.log(np.clip(own, FLOAT64_EPS, 1.0)), np.nan)
    if side.scale == "margin" or pair.targets is None:
        return np.full(len(pair), np.nan)
    if pair.loss_kind is None:  # The other model gives margins.
        pair = Pair(pair.terms, side, side, pair.targets)
    return pair.losses[which]
