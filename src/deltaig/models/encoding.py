"""The column-wise map from the user's columns to the features that a form reads."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from deltaig.arrays import Floats, Index, Mask
from deltaig.tables.table import Table


def _nan_gaps(table: Table) -> Mask:
    return np.isnan(table.values)


def _same_cuts(features: Index, cuts: Floats, table: Table) -> Floats:
    return cuts


@dataclass(frozen=True, eq=False)
class Encoding:
    """Each feature depends on one column alone. Tables have the columns of the model's `Inputs`.

    sources: for each feature, its column.
    switches: for each column, whether it is a category to the model or lies behind a step that
        is not monotone. Such a column switches at the midpoint of a tree's path.
    apply: the (rows, features) matrix that the form reads, exactly as the library computes it,
        with NaN for whatever the form treats as missing.
    gaps: the (rows, columns) mask of values that the model takes for missing, markers included.
    pull_back: for splits `feature <= cut` on columns that do not switch, the largest float of
        the user's column that is on the low side of the split. The table gives the column types.
    rounds: whether features are computed from the columns, in the columns' own precision.
    """

    sources: Index
    switches: Mask
    apply: Callable[[Table], Floats] = Table.numbers
    gaps: Callable[[Table], Mask] = _nan_gaps
    pull_back: Callable[[Index, Floats, Table], Floats] = _same_cuts
    rounds: bool = False

    def for_kernels(self, table: Table) -> Floats:
        """`apply` as a writable C array, so that one compiled version of each kernel serves."""
        return np.require(self.apply(table), np.float64, ["C", "W"])

    @classmethod
    def identity(cls, count: int) -> "Encoding":
        return cls(np.arange(count), np.zeros(count, dtype=bool))
