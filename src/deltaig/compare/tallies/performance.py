"""The standard metrics of A and B, and B minus A with a paired interval.

Values come from all the rows. A figure that is not a mean takes its interval from the influence
that each row of a sample has on it, which is the delta method.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from deltaig.arrays import Floats, Index
from deltaig.compare.catalog import NO_LABELS, STANDARD
from deltaig.compare.pair import Pair
from deltaig.compare.records import Estimate
from deltaig.compare.tallies.moments import (
    Moments,
    proportion,
    standard_error,
    with_error,
)
from deltaig.compare.tallies.ranking import (
    RankReader,
    auc,
    auc_influence,
    rank_values,
    scored_classes,
)
from deltaig.compare.tallies.tally import LabelTally

_FOR_REGRESSION = ("rmse", "mae", "r2")


class Compared(NamedTuple):
    a: Estimate
    b: Estimate
    change: Estimate


def standard_metrics(
    tally: LabelTally | None, sample: Pair, ranks: RankReader, rows: int
) -> dict[str, Compared]:
    """`sample` has some of the `rows` rows that were tallied, and `ranks` reads them all."""
    is_regression = sample.terms.task == "regression"
    other = "It is for classifiers." if is_regression else "It is for regression."
    found = {
        key: _undefined(NO_LABELS if (key in _FOR_REGRESSION) == is_regression else other)
        for key in STANDARD
    }
    if tally is None or not tally.errors.count[0]:
        return found
    return found | (
        _regression(tally, sample) if is_regression else _classes(tally, sample, ranks, rows)
    )


def _classes(tally: LabelTally, sample: Pair, ranks: RankReader, rows: int) -> dict[str, Compared]:
    assert tally.confusion is not None and tally.log_losses is not None
    confusion, known, sides = tally.confusion, sample.labelled, (sample.a, sample.b)
    labels, counts = np.asarray(sample.targets)[known], confusion[0].sum(axis=1)
    total, errors = int(counts.sum()), tally.errors[2]
    gain = Moments(total, (tally.fixes - tally.regressions) / total, errors.squares)
    accuracies = [proportion(int(np.trace(matrix)), total) for matrix in confusion]
    decided = [(confusion[n], labels, np.asarray(sides[n].decisions)[known]) for n in (0, 1)]
    found = {
        "accuracy": Compared(accuracies[0], accuracies[1], gain.estimate((-1.0, 1.0))),
        "macro_f1": _paired("macro_f1", [_macro_f1(*one) for one in decided], total),
        "macro_precision": _paired(
            "macro_precision", [_macro_precision(*one) for one in decided], total
        ),
        "log_loss": _means(
            "log_loss", tally.log_losses, "The model gives margins, not probabilities."
        ),
        "auc": _undefined("All the labels are of one class."),
    }
    if scored_classes(counts):
        areas = [
            (auc(ranks, n, counts, values, rows), auc_influence(values[known], labels, counts))
            for n, values in enumerate(map(rank_values, sides))
        ]
        found["auc"] = _paired("auc", areas, total)
    return found


def _macro_f1(confusion: Index, labels: Index, decisions: Index) -> tuple[float, Floats]:
    """Averaged over the classes among the labels or the decisions, as scikit-learn does."""
    size = confusion.sum(axis=0) + confusion.sum(axis=1)
    scale = confusion.sum() / np.maximum(size, 1) / np.count_nonzero(size)
    f1 = 2 * np.diag(confusion) / np.maximum(size, 1)
    influence = (2 * (labels == decisions) - f1[labels]) * scale[labels] - (f1 * scale)[decisions]
    return f1[size > 0].mean(), influence


def _macro_precision(confusion: Index, labels: Index, decisions: Index) -> tuple[float, Floats]:
    decided, present = confusion.sum(axis=0), confusion.sum(axis=0) + confusion.sum(axis=1) > 0
    scale = confusion.sum() / np.maximum(decided, 1) / present.sum()
    precision = np.diag(confusion) / np.maximum(decided, 1)
    influence = ((labels == decisions) - precision[decisions]) * scale[decisions]
    return precision[present].mean(), influence


def _regression(tally: LabelTally, sample: Pair) -> dict[str, Compared]:
    """Several outputs are averaged with equal weights, as scikit-learn does."""
    assert tally.squared_errors is not None and tally.targets is not None
    known, total = sample.labelled, int(tally.errors.count[0])
    targets, variance = np.asarray(sample.targets)[known], tally.targets.variance
    is_constant = (np.sqrt(variance) <= 1e-14 * np.abs(tally.targets.mean)).any()
    rmse, r2 = [], []
    for side, mse in zip((sample.a, sample.b), tally.squared_errors.mean, strict=True):
        squares, root = np.square(side.own_scores[known] - targets), np.sqrt(mse)
        rmse.append((root.mean(), (squares / np.where(root > 0, 2 * root, 1)).mean(axis=1)))
        if not is_constant:
            spread = np.square(targets - tally.targets.mean) / variance
            r2.append((1 - (mse / variance).mean(), ((mse * spread - squares) / variance).mean(1)))
    return {
        "rmse": _paired("rmse", rmse, total),
        "mae": _means("mae", tally.errors),
        "r2": _paired("r2", r2, total) if r2 else _undefined("The target is constant."),
    }


def _paired(key: str, both: list[tuple[float, Floats]], rows: int) -> Compared:
    bounds = STANDARD[key].domain
    (a, moves_a), (b, moves_b) = both
    return Compared(
        with_error(a, standard_error(moves_a, rows), rows, bounds),
        with_error(b, standard_error(moves_b, rows), rows, bounds),
        with_error(b - a, standard_error(moves_b - moves_a, rows), rows),
    )


def _means(key: str, three: Moments, reason: str | None = None) -> Compared:
    a, b = (three[n].estimate(STANDARD[key].domain, reason) for n in (0, 1))
    return Compared(a, b, three[2].estimate(reason=reason))


def _undefined(reason: str) -> Compared:
    return Compared(*[Estimate(reason=reason)] * 3)
