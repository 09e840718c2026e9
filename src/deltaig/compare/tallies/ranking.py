"""The exact area under the ROC curve, over more rows than fit in memory."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np

from deltaig.arrays import Floats, Index, Mask
from deltaig.compare.pair import Pair, Side
from deltaig.tables.sampling import coarse

# Rows sorted at a time. A longer table is read once for each range of this many scores.
RANGE_ROWS = 1 << 22

# For model 0 or 1 and an output, the labels and the ranking values of each batch in turn.
RankReader = Callable[[int, int], Iterable[tuple[Index, Index]]]

_INT64 = np.iinfo(np.int64)


def rank_values(side: Side) -> Index:
    """Even numbers that rank the rows for each output as in scikit-learn: by probability if any."""
    values = side.scores
    if values.shape[1] > 1 and side.probabilities is not None:
        values = side.probabilities
    elif side.probabilities is not None and side.scale == "log-odds":
        values = side.probabilities[:, 1:]  # A floor ties rows that the library tells apart.
    elif values.shape[1] > 1 and side.scale == "log-odds":
        odds = np.exp(side.own_scores - side.own_scores.max(axis=1, keepdims=True))
        values = odds / odds.sum(axis=1, keepdims=True)
    if values is not side.scores:
        # The digits that tell two confident rows apart are those of 1 - p.
        values = values / np.maximum(1 - values, 1e-300)
    bits = coarse(np.abs(values).T).T.view(np.int64)
    return bits * np.sign(values).astype(np.int64) if values is side.scores else bits


def rank_reader(pair: Pair) -> RankReader:
    """For rows that are in memory."""
    values, labels = (rank_values(pair.a), rank_values(pair.b)), np.asarray(pair.targets)
    return lambda model, output: [(labels, values[model][:, output])]


def scored_classes(counts: Index) -> list[tuple[int, int]]:
    """The (output, class) pairs that AUC averages over: the classes among the labels."""
    present = np.flatnonzero(counts).tolist()
    if len(present) < 2:
        return []
    return [(0, 1)] if len(counts) == 2 else [(at, at) for at in present]


def auc(read: RankReader, model: int, counts: Index, sample: Index, rows: int) -> float:
    """`counts` has the rows of each class, and `sample` some `rank_values` to cut ranges by."""
    areas, ranges = [], -(-rows // RANGE_ROWS)
    for output, positive in scored_classes(counts):
        cuts = np.unique(np.sort(sample[:, output])[np.arange(1, ranges) * len(sample) // ranges])
        ranks, below = 0.0, 0
        for low, high in pairwise([_INT64.min, *cuts, _INT64.max]):
            within, hits, everyone = _ranks_in_range(read(model, output), positive, low, high)
            ranks, below = ranks + within + hits * below, below + everyone
        positives = float(counts[positive])
        areas.append((ranks - positives**2 / 2) / (positives * (below - positives)))
    return float(np.mean(areas))


def auc_influence(values: Index, labels: Index, counts: Index) -> Floats:
    """Each sampled row's influence on AUC, by DeLong's placements; NaN if a class has no rows."""
    classes, total = scored_classes(counts), np.zeros(len(labels))
    for output, positive in classes:
        is_hit: Mask = labels == positive
        if is_hit.all() or not is_hit.any():
            return total + np.nan
        _, level = np.unique(values[:, output], return_inverse=True)
        for own, sign in ((is_hit, 1), (~is_hit, -1)):
            others = np.bincount(level[~own], minlength=level.max() + 1)
            placement = (np.cumsum(others) - others / 2)[level[own]] / others.sum()
            total[own] += sign * (placement - placement.mean()) / own.mean()
    return total / len(classes)


def _ranks_in_range(
    batches: Iterable[tuple[Index, Index]], positive: int, low: int, high: int
) -> tuple[float, int, int]:
    """The sum of the positives' mean ranks from 1/2, their number, and that of all labelled rows.

    Rows at `low` are only counted: a value that fills the table is sure to be the end of a range.
    """
    inside, low_hits, low_rows = [], 0, 0
    for labels, values in batches:
        marked = (values + (labels == positive)).compress(labels >= 0)
        low_hits += int(np.count_nonzero(marked == low + 1))
        low_rows += int(np.count_nonzero((marked >= low) & (marked <= low + 1)))
        inside.append(marked.compress((marked > low + 1) & (marked < high)))
    marked = np.concatenate(inside)
    inside.clear()
    marked.sort()
    hits = np.flatnonzero((marked.astype(np.uint8) & 1).view(bool))
    # Positives sort after the negatives that they tie with, and have beaten only half of those.
    turns = hits.compress((hits > 0) & (marked[hits - 1] == marked[hits] - 1))
    beaten = turns - marked.searchsorted(marked[turns] - 1)
    tied = marked.searchsorted(marked[turns], "right") - turns
    ranks = hits.sum() + (len(hits) - beaten @ tied) / 2 + (low_hits / 2 + len(hits)) * low_rows
    return float(ranks), low_hits + len(hits), low_rows + len(marked)
