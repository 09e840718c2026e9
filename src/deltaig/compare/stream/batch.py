"""A batch of audited rows with all that is known of them, and bounded selections of such rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from deltaig.arrays import Index
from deltaig.compare.pair import Side
from deltaig.tables.convert import concat
from deltaig.tables.sampling import Keys, Quotas, coarse, mix, row_keys, shuffled, text_keys
from deltaig.tables.table import Table


@dataclass(frozen=True, eq=False)
class Batch:
    """table: the features. others: the columns that no model reads, but for targets and IDs.

    positions: where the rows lie in the whole table.
    keys: a seeded hash of the features. full_keys: of those, the label and `segment_by` columns.
    ties: an exact hash of the features, or in a full sample of everything else, which
        settles the order of rows with equal keys.
    scores: A's and B's, as (rows, 2, outputs). size: ‖Δφ‖₁.
    """

    table: Table
    others: Table
    positions: Index
    keys: Keys
    full_keys: Keys
    targets: np.ndarray | None = None
    ids: np.ndarray | None = None
    ties: Any = None
    scores: Any = None
    a: Any = None
    b: Any = None
    size: Any = None

    def __len__(self) -> int:
        return len(self.table)

    @property
    def span(self) -> slice:
        """Where consecutive rows lie in the whole table."""
        return slice(int(self.positions[0]), int(self.positions[-1]) + 1)

    def take(self, rows: Any) -> Batch:
        taken = {name: _take(part, rows) for name, part in vars(self).items()}
        return Batch(**taken)

    def column(self, name: str, features: Sequence[str]) -> tuple[Table, int]:
        """The table that has this feature or other column, and its position there."""
        if name in features:
            return self.table, features.index(name)
        return self.others, self.others.names.index(name)


def joined(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    return Batch(**{name: _join([vars(b)[name] for b in batches]) for name in vars(batches[0])})


@dataclass(frozen=True, eq=False)
class HashSample:
    """Gathers a fair sample from batches. It goes by `full_keys` if `full`, else `keys`."""

    quotas: Quotas
    full: bool = False

    def pick(self, batch: Batch) -> list[Batch]:
        candidates = self.quotas.candidates(self._keys(batch))
        if not len(candidates):
            return []
        rows = batch if len(candidates) == len(batch) else batch.take(candidates)
        if self.full:
            rest = mix(rows.ties + row_keys(rows.others, text_keys(rows.others.names)))
            ties = (mix(rows.full_keys) << np.uint64(32)) | (rest >> np.uint64(32))
            rows = replace(rows, ties=ties)
        return [_trimmed(rows)]

    def trim(self, picked: list[Batch]) -> list[Batch]:
        is_long = len(picked) > 256 or sum(map(len, picked)) > 2 * self.quotas.size
        return [self._choose(picked)] if is_long else picked

    def finish(self, picked: list[Batch]) -> Batch:
        rows = joined(picked)
        chosen = self.quotas.choose(self._keys(rows), rows.ties)
        return rows.take(chosen[shuffled(rows.keys[chosen], rows.ties[chosen])])

    def _keys(self, batch: Batch) -> Keys:
        return batch.full_keys if self.full else batch.keys

    def _choose(self, picked: list[Batch]) -> Batch:
        rows = joined(picked)
        return _trimmed(rows.take(self.quotas.choose(self._keys(rows), rows.ties)))


@dataclass(frozen=True, eq=False)
class Largest:
    """Gathers the rows of the largest `size`."""

    count: int

    def pick(self, batch: Batch) -> list[Batch]:
        return [self.finish([batch])]

    def trim(self, picked: list[Batch]) -> list[Batch]:
        return [self.finish(picked)] if len(picked) > 8 else picked

    def finish(self, picked: list[Batch]) -> Batch:
        rows = joined(picked)
        sizes, last = -coarse(rows.size), min(self.count, len(rows)) - 1
        near = np.flatnonzero(sizes <= np.partition(sizes, last)[last])
        order = np.lexsort((rows.full_keys[near], rows.keys[near], sizes[near]))
        return _trimmed(rows.take(near[order[: self.count]]))


def _take(part: Any, rows: Any) -> Any:
    if isinstance(part, Table | Side):
        return part.take(rows)
    return None if part is None else part[rows]


def _join(parts: list[Any]) -> Any:
    first = parts[0]
    if isinstance(first, Table):
        return join_tables(parts)
    if isinstance(first, Side):
        return _join_sides(parts)
    return None if first is None else np.concatenate(parts)


def join_tables(tables: Sequence[Table]) -> Table:
    if any(table.columns != tables[0].columns for table in tables):
        return concat(tables)
    return tables[0].with_values(np.concatenate([table.values for table in tables]))


def _join_sides(sides: Sequence[Side]) -> Side:
    """Standard errors are zero in any part that was exact. Each row's numbers come together."""
    if any(side.errors is not None for side in sides):
        sides = [replace(s, errors=0 * s.values) if s.errors is None else s for s in sides]
    arrays: dict[str, Any] = {
        name: np.concatenate([np.ascontiguousarray(side.arrays[name]) for side in sides])
        for name in sides[0].arrays
    }
    return replace(sides[0], **arrays, exact=all(side.exact for side in sides))


def _trimmed(batch: Batch) -> Batch:
    """Without the levels of rows that were left behind, which in a column of names are many."""
    table, others = _used_levels(batch.table, declared=False), _used_levels(batch.others, True)
    return replace(batch, table=table, others=others)


def _used_levels(table: Table, declared: bool) -> Table:
    """`declared` also trims category types, whose unused levels a model might count on."""
    values, columns = table.values, list(table.columns)
    for at, column in enumerate(table.columns):
        if column.levels is None or len(column.levels) <= 256:
            continue
        dtype = column.dtype
        is_declared = isinstance(dtype, pd.CategoricalDtype)
        if is_declared and not declared:
            continue
        values = values.copy() if values is table.values else values
        used, codes = np.unique(values[:, at], return_inverse=True)
        values[:, at] = np.where(np.isnan(values[:, at]), np.nan, codes)
        levels = tuple(column.levels[int(code)] for code in used[~np.isnan(used)])
        dtype = pd.CategoricalDtype(list(levels), dtype.ordered) if is_declared else dtype
        columns[at] = replace(column, levels=levels, dtype=dtype)
    return replace(table, values=values, columns=tuple(columns))
