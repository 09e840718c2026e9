"""Score mixtures of a row and a baseline row, for the routes that need only predictions.

A player is a column, or a group of columns that are swapped together. The model is called from
one thread, since nothing says that a user's code can bear more; it may use threads of its own.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from deltaig.arrays import Floats, Index, Mask
from deltaig.attribution.loss import Loss
from deltaig.attribution.route import Setup
from deltaig.errors import InputError
from deltaig.models.model import Model
from deltaig.tables.convert import concat
from deltaig.tables.table import Table

# Mixtures per model call: enough to hide the call's overhead, few enough to hear Ctrl-C.
BATCH_ROWS = 2**15
BATCH_CELLS = 2**21
# Mixtures are made a few at a time, so that the parts stay in the processor's cache.
_CELLS_PER_PIECE = 2**15
# A score that moves by this share of its size has moved by more than any library's rounding.
_BEYOND_ROUNDING = 1e-4


class Players:
    """Which columns each player holds. Only the `live` players hold one that the model reads."""

    def __init__(self, setup: Setup) -> None:
        width = len(setup.names)
        self.of_column = np.arange(width) if setup.groups is None else setup.groups
        self.count = int(self.of_column.max()) + 1
        read = np.setdiff1d(np.arange(width), list(setup.model.inputs.unread))
        self._columns = read[np.argsort(self.of_column[read], kind="stable")]
        self.live, self._starts = np.unique(self.of_column[self._columns], return_index=True)
        self.members = np.split(self._columns, self._starts[1:])

    def differ(self, rows: Floats, baseline: Floats) -> Mask:
        """(rows, baseline rows, live players): where swapping a player changes the row."""
        # As bits, a gap equals a gap, and a sparse table's stored zero is not an absent one.
        ends, starts = (side[:, self._columns].view(np.int64) for side in (rows, baseline))
        unequal = ends[:, None] != starts
        if len(self.live) == len(self._columns):
            return unequal
        return np.logical_or.reduceat(unequal, self._starts, axis=2)


class Mixer:
    """The rows of one call and the baseline in common codes, with the scores of both."""

    def __init__(self, setup: Setup, rows: Table, loss: Loss | None) -> None:
        self._model, self._loss = setup.model, loss
        self.row_scores = self._model.scores(rows)
        self.baseline_scores = self._model.scores(setup.baseline)
        self.outputs = self.row_scores.shape[1] if loss is None else 1
        self.batch = max(1, min(BATCH_ROWS, BATCH_CELLS // len(rows.columns)))
        self._table = concat(self._in_one_container(rows, setup.baseline))
        self.rows, self.baseline = np.split(np.ascontiguousarray(self._table.values), [len(rows)])
        self._require_repeatable()

    def worth(self, scores: Floats, row: Index) -> Floats:
        """What is attributed: these scores, or their loss against the targets of rows `row`."""
        return scores if self._loss is None else self._loss.take(row)(scores)

    def mix(self, row: Index, start: Index, from_row: Callable[[slice], Mask]) -> Floats:
        """The worth of each mixture of row `row[i]` with baseline row `start[i]`.

        `from_row` gives, for a slice of the mixtures, the columns that keep the row's value.
        """
        scores = np.empty((len(row), self.row_scores.shape[1]))
        for first in range(0, len(row), self.batch):
            last = min(first + self.batch, len(row))
            values = np.empty((last - first, self.rows.shape[1]))
            step = max(1, _CELLS_PER_PIECE // values.shape[1])
            for at in range(first, last, step):
                part = slice(at, min(at + step, last))
                ends, starts = self.rows.take(row[part], 0), self.baseline.take(start[part], 0)
                _choose(from_row(part), ends, starts, out=values[at - first :][:step])
            scores[first:last] = self._model.scores(self._table.with_values(values))
        if not np.isfinite(scores).all():
            bad = row[~np.isfinite(scores).all(axis=1)][0]
            raise InputError(
                f"The model's score is NaN or infinite for a mixture of row {bad} (counted from 0) "
                "with a baseline row. If some columns make sense only together, put them in one "
                "of `groups`."
            )
        return self.worth(scores, row)

    def blocks(self, mixtures_per_row: int) -> Iterator[Index]:
        """The positions of about one batch's worth of rows at a time."""
        size = max(1, self.batch // mixtures_per_row)
        for first in range(0, len(self.rows), size):
            yield np.arange(first, min(first + size, len(self.rows)))

    def _in_one_container(self, rows: Table, baseline: Table) -> list[Table]:
        """Mixtures are sparse if either side is; XGBoost then needs the other's zeros stored."""
        if (rows.container == "sparse") == (baseline.container == "sparse"):
            return [rows, baseline]
        return [
            _as_sparse(self._model, rows, self.row_scores),
            _as_sparse(self._model, baseline, self.baseline_scores),
        ]

    def _require_repeatable(self) -> None:
        """Values add up whatever the model returns, so check that a row has one score."""
        apart = np.concatenate([self.row_scores, self.baseline_scores])
        sample = np.unique(np.linspace(0, len(apart) - 1, 64).astype(np.intp))
        together = self._model.scores(self._table.take(sample))
        # A few rows may differ, as neighbour searches break ties by the batch.
        if _moved(self._model, apart[sample], together).mean() > 0.5:
            raise InputError(
                f"{self._model.name} scores the same rows differently when they are stacked with "
                "the baseline, so attributions would mean nothing. Its score must depend on the "
                "row alone: remove any randomness or statistic of the batch, and give the baseline "
                "the column types of the rows."
            )


def _choose(mask: Mask, chosen: Floats, others: Floats, out: Floats) -> None:
    """`np.where` by way of the bits, which is quicker as it does not branch on a random mask."""
    bits, other_bits = out.view(np.int64), others.view(np.int64)
    np.bitwise_xor(chosen.view(np.int64), other_bits, out=bits)
    bits *= mask
    bits ^= other_bits


def _as_sparse(model: Model, table: Table, scores: Floats) -> Table:
    if table.container == "sparse":
        return table
    absent = replace(table, values=table.values + 0.0, container="sparse")
    if not _moved(model, scores, model.scores(absent)).any():
        return absent
    return replace(absent, values=np.where(table.values == 0, -0.0, table.values))


def _moved(model: Model, before: Floats, after: Floats) -> Mask:
    allowed = max(_BEYOND_ROUNDING, 16 * model.precision) * np.abs(before).max()
    return ~(np.abs(after - before) <= allowed).all(axis=1)
