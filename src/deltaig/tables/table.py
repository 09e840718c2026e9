"""The one table type: a float matrix, and what it takes to give the user's columns back."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakKeyDictionary

import numpy as np

from deltaig.arrays import Floats, Index, Mask, counts_to
from deltaig.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_NUMBERS_PER_BLOCK = 2**22


@dataclass(frozen=True)
class Column:
    """How one column is stored.

    A column with `levels` holds positions in that tuple; any other holds its own numbers.
    NaN is a gap in both. `key` is the user's label for the column, which need not be a string.
    `rounded` marks integers too large for a float to hold exactly.
    """

    key: Hashable
    dtype: Any
    levels: tuple[Any, ...] | None = None
    rounded: bool = False

    @property
    def name(self) -> str:
        return str(self.key)

    @property
    def is_category(self) -> bool:
        """Whether the type alone makes this a category: text, a declared category or a boolean."""
        return self.levels is not None or self.dtype.kind == "b"


class Columns(tuple[Column, ...]):
    """What follows from the columns alone is worked out once, for all tables that share them."""

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self)

    @cached_property
    def dtypes(self) -> frozenset[Any]:
        return frozenset(column.dtype for column in self)

    @cached_property
    def categories(self) -> Mask:
        return np.array([column.is_category for column in self], dtype=bool)

    @cached_property
    def coded(self) -> list[int]:
        return [at for at, column in enumerate(self) if column.levels is not None]


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as a float64 matrix, so that any column can be sliced, mixed and hashed alike.

    `values` may be the caller's own array and is never written to. `container` is what the rows
    came in, and so what a library is handed. In a sparse table -0.0 is a stored zero and 0.0 an
    absent entry, because XGBoost tells them apart. `row_shape` is set for images and the like,
    whose rows are flattened here. `index` is a pandas frame's row labels.
    """

    values: Floats
    columns: tuple[Column, ...]
    container: Literal["frame", "array", "sparse"] = "array"
    row_shape: tuple[int, ...] | None = None
    index: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.columns, Columns):
            object.__setattr__(self, "columns", Columns(self.columns))

    def __len__(self) -> int:
        return len(self.values)

    @property
    def _shared(self) -> Columns:
        return self.columns  # type: ignore[return-value]

    @property
    def names(self) -> tuple[str, ...]:
        return self._shared.names

    @property
    def dtypes(self) -> frozenset[Any]:
        """The distinct types of the columns."""
        return self._shared.dtypes

    @property
    def categories(self) -> Mask:
        return self._shared.categories

    @property
    def named(self) -> bool:
        """Whether the user named the columns. Default integer labels count as positions."""
        keys = (column.key for column in self.columns)
        if self.container == "sparse":  # Only a pipeline step's outputs come sparse and named.
            return any(key != f"x{at}" for at, key in enumerate(keys))
        return self.container == "frame" and any(key != at for at, key in enumerate(keys))

    @property
    def coded(self) -> list[int]:
        """The positions of the columns that have levels."""
        return self._shared.coded

    def blocks(self, width: int) -> Iterator[Table]:
        """Runs of rows that take little memory, even if each row spreads into `width` numbers."""
        size = max(_NUMBERS_PER_BLOCK // max(width, 1), 1)
        if size >= len(self) or width <= 2 * len(self.columns):
            return iter([self])
        return (self.take(slice(first, first + size)) for first in range(0, len(self), size))

    def take(self, rows: Index | Mask | slice | Sequence[int]) -> Table:
        index = None if self.index is None else self.index[rows]
        return replace(self, values=self.values[rows], index=index)

    def select(self, positions: Index | Sequence[int]) -> Table:
        """Keep these columns, in this order."""
        if counts_to(positions, len(self.columns)):
            return self
        columns = tuple(self.columns[at] for at in positions)
        return replace(self, values=self.values[:, positions], columns=columns, row_shape=None)

    def with_values(self, values: Floats) -> Table:
        """Other rows in the same columns, such as mixtures of these rows."""
        return replace(self, values=values, index=None)

    def typed_like(self, other: Table) -> Table:
        """These rows with their numbers in another table's types, wherever either type is short."""
        values, columns = self.values.copy(), list(self.columns)
        for at, pair in enumerate(zip(self.columns, other.columns, strict=True)):
            own, wanted = (column.dtype for column in pair)
            are_numbers = not any(column.is_category for column in pair)
            if are_numbers and own != wanted and min(own.itemsize, wanted.itemsize) < 8:
                columns[at] = replace(columns[at], dtype=wanted)
                values[:, at] = _restore_numbers(
                    values[:, at], getattr(wanted, "numpy_dtype", wanted)
                )
        is_same = all(new is old for new, old in zip(columns, self.columns, strict=True))
        return self if is_same else replace(self, values=values, columns=tuple(columns))

    def numbers(self) -> Floats:
        """The matrix for a model that reads numbers only: numeric labels count as their value."""
        numbers = self.values.copy() if self.coded else self.values
        for at in self.coded:
            try:
                numbers[:, at] = self.labels(at).astype(np.float64)
            except (TypeError, ValueError) as error:
                raise InputError(
                    f"Column {self.names[at]!r} must hold numbers for this model: {error}. "
                    "Correct the value, or pass the whole pipeline that encodes the column."
                ) from None
        return numbers

    def labels(self, position: int) -> np.ndarray:
        """One column as the user's own values, in an object array if it has levels."""
        levels, values = self.columns[position].levels, self.values[:, position]
        if levels is None:
            return values
        lookup = np.fromiter((*levels, np.nan), dtype=object, count=len(levels) + 1)
        return lookup[_codes(values)]

    def distinct(self, at: int) -> tuple[list[Any], Index]:
        """The labels that occur in a column, and each row's position among them; -1 for NaN."""
        values, levels = self.values[:, at], self.columns[at].levels
        gaps = np.isnan(values)
        if levels is None:
            found = np.unique(values[~gaps])
            labels = found.astype(bool) if self.columns[at].dtype.kind == "b" else found
            return labels.tolist(), np.where(gaps, -1, np.searchsorted(found, values))
        codes = np.where(gaps, len(levels), values).astype(np.intp)
        occurs = np.bincount(codes, minlength=len(levels) + 1)[:-1] > 0
        positions = np.append(np.cumsum(occurs) - 1, -1)
        return [levels[code] for code in np.flatnonzero(occurs)], positions[codes]

    def to_array(self) -> np.ndarray:
        """The user's values as one array, of objects if any column has levels."""
        if self.coded:
            return self.to_frame().to_numpy(dtype=object)
        array = (
            _restore_numbers(self.values, *self.dtypes) if len(self.dtypes) == 1 else self.values
        )
        return array if self.row_shape is None else array.reshape(-1, *self.row_shape)

    def to_frame(self) -> pd.DataFrame:
        """The user's values and types as a pandas frame, with a default index."""
        import pandas as pd

        keys = [column.key for column in self.columns]
        if all(dtype == np.float64 for dtype in self.dtypes):
            return pd.DataFrame(self.values, columns=keys, copy=False)
        return pd.DataFrame({key: self._series(at) for at, key in enumerate(keys)}, copy=False)

    def to_native(self) -> Any:
        """The rows in the kind of container that they came in; any frame becomes pandas."""
        if self.container == "frame":
            return self.to_frame()
        if self.container == "array":
            return self.to_array()
        from scipy.sparse import csr_matrix

        stored = np.nonzero((self.values != 0) | np.signbit(self.values))
        entries = _restore_numbers(self.values[stored] + 0.0, self.columns[0].dtype)
        return csr_matrix((entries, stored), shape=self.values.shape)

    def _series(self, position: int) -> Any:
        import pandas as pd

        column, values = self.columns[position], self.values[:, position]
        if isinstance(column.dtype, pd.CategoricalDtype):
            return pd.Categorical.from_codes(_codes(values), dtype=column.dtype)
        if column.levels is not None:
            return pd.Series(self.labels(position), dtype=column.dtype)
        if isinstance(column.dtype, np.dtype):
            return _restore_numbers(values, column.dtype)
        try:
            return pd.array(values, dtype="Float64").astype(column.dtype)
        except (TypeError, ValueError):
            return values


class PerTable:
    """A function of a table, whose result is kept for as long as that table lives."""

    def __init__(self, function: Callable[[Table], Any]) -> None:
        self._function = function
        self._results: WeakKeyDictionary[Table, Any] = WeakKeyDictionary()

    def __call__(self, table: Table) -> Any:
        if (result := self._results.get(table)) is None:
            result = self._results[table] = self._function(table)
        return result

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        return PerTable, (self._function,)  # Weak references cannot be sent to another process.


def _codes(values: Floats) -> Index:
    return np.where(np.isnan(values), -1, values).astype(np.intp)


def _restore_numbers(values: Floats, dtype: Any) -> np.ndarray:
    """Cast back to the user's type, unless an integer type could not hold the values."""
    if not isinstance(dtype, np.dtype) or dtype.kind not in "biuf":
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        restored = values.astype(dtype, copy=False)
    return restored if dtype.kind == "f" or np.array_equal(restored, values) else values
