"""Feed rows to an audit in batches, from memory, a source or a Dask DataFrame alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import narwhals
import numpy as np
import pandas as pd

from deltaig.arrays import Index
from deltaig.compare.kernels.hashing import both_keys
from deltaig.compare.stream.batch import Batch
from deltaig.errors import InputError, suggestion
from deltaig.tables.convert import as_table
from deltaig.tables.labels import class_positions, numeric_targets
from deltaig.tables.sampling import Keys, mix, number_bits, row_keys, text_keys
from deltaig.tables.source import Source
from deltaig.tables.table import Table

_HEAD_ROWS = 64
_DASK_TARGET = "deltaig: target"


class Piece(NamedTuple):
    """Rows as they were read, with any labels and IDs that came beside the table."""

    table: Table
    labels: np.ndarray | None = None
    ids: np.ndarray | None = None


class Part(Protocol):
    def pieces(self, rows: int) -> Iterator[Piece]: ...


@dataclass(frozen=True, eq=False)
class MemoryPart:
    whole: Piece

    @classmethod
    def of(cls, data: Any, table: Table, labels: Any, id_column: Any) -> MemoryPart:
        """`table` is `data`, converted."""
        ids = None
        if id_column is not None:
            at = find_column(table.names, id_column, "id_column")
            ids = _ids(table, at)
            if table.columns[at].rounded and not isinstance(data, Table | np.ndarray):
                # The table's floats have lost digits of these.
                column = narwhals.from_native(data).lazy().collect()[table.columns[at].key]
                ids = np.array(column.to_list(), dtype=object)
        return cls(Piece(table, None if labels is None else _beside(labels, table), ids))

    def pieces(self, rows: int) -> Iterator[Piece]:
        table, *beside = self.whole
        table = replace(table, index=None)
        for start in range(0, len(table), rows):
            part = slice(start, start + rows)
            yield Piece(table.take(part), *(None if x is None else x[part] for x in beside))


@dataclass(frozen=True, eq=False)
class SourcePart:
    source: Source

    def pieces(self, rows: int) -> Iterator[Piece]:
        for table in self.source.batches(rows):
            # A source may read more at once than was asked, and memory follows the batch.
            yield from MemoryPart(Piece(table)).pieces(rows + rows // 2)


@dataclass(frozen=True, eq=False)
class DaskPart:
    """`frame` is a delayed partition, or on a worker the partition itself."""

    frame: Any
    id_column: Any = None

    def pieces(self, rows: int) -> Iterator[Piece]:
        frame = self.frame if isinstance(self.frame, pd.DataFrame) else self.frame.compute()
        if len(frame):
            yield from MemoryPart.of(frame, as_table(frame), None, self.id_column).pieces(rows)


@dataclass(frozen=True, eq=False)
class Feed:
    """parts: consecutive stretches of the table. head: its first few rows.

    targets: the names of the columns that hold the labels.
    echoes: columns that repeat labels which came beside the table.
    table: all the rows, if they are in memory.
    """

    parts: Sequence[Part]
    head: Table
    targets: tuple[str, ...] = ()
    echoes: tuple[str, ...] = ()
    has_labels: bool = False
    row_count: int | None = None
    table: Table | None = None

    def split(self, count: int) -> Feed:
        """The same rows in about `count` parts, where they can be divided."""
        (part, *more), parts = self.parts, self.parts
        if isinstance(part, SourcePart) and not more:
            parts = [SourcePart(source) for source in part.source.split(count)]
        elif isinstance(part, MemoryPart) and not more:
            parts = [MemoryPart(p) for p in part.pieces(-(-len(part.whole.table) // count))]
        return replace(self, parts=parts)


def is_dask(data: Any) -> bool:
    return hasattr(data, "to_delayed") and hasattr(data, "npartitions")


def open_feed(X: Any, y: Any = None, id_column: Any = None, what: str = "The table") -> Feed:
    """`y` is the labels, or the name or names of their columns."""
    if is_dask(X) and is_dask(y):
        X, y = X.drop(columns=[y.name], errors="ignore").assign(**{_DASK_TARGET: y}), _DASK_TARGET
    if is_dask(X) or isinstance(X, Source):
        return _streamed_feed(X, y, id_column, what)
    table = as_table(X, what)
    targets = _target_names(y, table)
    labels = None if targets else y
    part = MemoryPart.of(X, table, labels, id_column)
    named = getattr(labels, "columns", [getattr(labels, "name", None)])
    echoes = tuple(name for name in named if isinstance(name, str) and name in table.names)
    head = table.take(slice(_HEAD_ROWS))
    return Feed([part], head, targets, echoes, y is not None, len(table), table)


def find_column(names: Sequence[str], wanted: Any, option: str) -> int:
    """A column's position, from its name or its position."""
    if str(wanted) in names:
        return names.index(str(wanted))
    if np.issubdtype(type(wanted), np.integer) and 0 <= wanted < len(names):
        return int(wanted)
    advice = suggestion(wanted, names)
    raise InputError(f"{option} names {wanted!r}, but there is no such column. {advice}")


@dataclass(frozen=True, eq=False)
class Layout:
    """Turns pieces into batches. Positions are those of the columns as they are read.

    like: an empty table of the features, under the keys and in the container that models get.
    salts: identify each feature in a hash.
    segment_by: the positions, among `others`, of the columns that are always reported.
    """

    features: Index
    like: Table
    salts: Keys
    seed: int
    others: Sequence[int] = ()
    segment_by: Sequence[int] = ()
    targets: Sequence[int] = ()
    id_at: int | None = None
    classes: tuple[Any, ...] | None = None
    outputs: int = 1

    def batch(self, piece: Piece, start: int) -> Batch:
        table, labels, ids = piece
        features, others = self.select(table), table.select(np.array(self.others, dtype=np.intp))
        if self.targets:
            labels = np.column_stack([table.labels(at) for at in self.targets])
        if ids is None and self.id_at is not None:
            ids = _ids(table, self.id_at)
        keys, ties = both_keys(features, self.salts)
        keys = full_keys = mix(keys + text_keys([self.seed]))
        targets = None if labels is None else self._read_targets(labels)
        if targets is not None:
            full_keys = fold_targets(full_keys, targets)
        if self.segment_by:
            named = others.select(self.segment_by)
            full_keys = mix(full_keys + row_keys(named, text_keys(named.names)))
        positions = np.arange(start, start + len(table))
        return Batch(features, others, positions, keys, full_keys, targets, ids, ties.copy())

    def select(self, table: Table) -> Table:
        """The features of a table as it was read."""
        chosen, like = table.select(self.features), self.like
        if "frame" in (chosen.container, like.container):
            chosen = replace(chosen, container=like.container)
        if chosen.columns != like.columns and chosen.names != like.names:
            pairs = zip(chosen.columns, like.columns, strict=True)
            chosen = replace(chosen, columns=tuple(replace(c, key=k.key) for c, k in pairs))
        return chosen

    def _read_targets(self, labels: np.ndarray) -> np.ndarray:
        if self.classes is not None:
            try:
                return class_positions(labels, self.classes, len(labels))
            except InputError as error:
                if self.classes == tuple(range(len(self.classes))) and labels.size == len(labels):
                    error.args = (f"{error} Or pass classes= with what 0, 1, ... stand for.",)
                raise
        targets = numeric_targets(labels, self.outputs, len(labels))
        targets[np.isnan(targets).any(axis=1)] = np.nan
        return targets


def fold_targets(keys: Keys, targets: np.ndarray, exact: bool = False) -> Keys:
    for bits in number_bits(targets.reshape(len(keys), -1), exact).T:
        keys = mix(keys + mix(bits))
    return keys


def _streamed_feed(X: Any, y: Any, id_column: Any, what: str) -> Feed:
    parts: list[Part]
    if is_dask(X):
        parts = [DaskPart(frame, id_column) for frame in X.to_delayed()]
        heads = X.map_partitions(pd.DataFrame.head, _HEAD_ROWS).to_delayed()
        firsts: list[Part] = [DaskPart(frame) for frame in heads]
    else:
        parts = firsts = [SourcePart(X)]
    first = next((piece for part in firsts for piece in part.pieces(_HEAD_ROWS)), None)
    if first is None:
        raise InputError(f"{what} is empty: it has no rows. Check the file or the filter.")
    head = as_table(first.table, what)
    targets = _target_names(y, head)
    if y is not None and not targets:
        raise InputError(
            "Rows that are streamed bring their own labels. Pass y as a column's name."
        )
    row_count = None if is_dask(X) else X.row_count
    return Feed(parts, head, targets, has_labels=y is not None, row_count=row_count)


def _target_names(y: Any, table: Table) -> tuple[str, ...]:
    """The columns that `y` names, or none if it holds the labels themselves."""
    if isinstance(y, str):
        return (table.names[find_column(table.names, y, "The target")],)
    is_short_list = isinstance(y, list | tuple) and 0 < len(y) <= len(table.names)
    is_names = is_short_list and all(isinstance(n, str) and n in table.names for n in y)
    return tuple(y) if is_names else ()


def _ids(table: Table, at: int) -> np.ndarray:
    return table.select([at]).to_frame().iloc[:, 0].to_numpy(dtype=object)


def _beside(labels: Any, table: Table) -> np.ndarray:
    """Labels as an array. They go with the rows by position, so a shuffled index is a mistake."""
    ours, theirs = table.index, getattr(labels, "index", None)
    if hasattr(labels, "detach"):
        labels = labels.detach().cpu()
    array = np.atleast_1d(np.asarray(labels, dtype=object if isinstance(labels, list) else None))
    if len(array) != len(table):
        raise InputError(
            f"There are {len(array):,} labels for {len(table):,} rows. Give one per row."
        )
    if ours is None or not isinstance(theirs, pd.Index) or ours.equals(theirs):
        return array
    is_reset = any(index.equals(pd.RangeIndex(len(table))) for index in (ours, theirs))
    if not is_reset and ours.is_unique and ours.isin(theirs).all():
        raise InputError(
            "y has the index of X in another order, so labels would meet the wrong rows. "
            "Pass y.loc[X.index], or y.to_numpy() if they are already in step."
        )
    return array
