"""Files as a `Source`: typed batches, and parts that workers read by themselves."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from deltaig.errors import InputError
from deltaig.tables.convert import as_table, concat
from deltaig.tables.files.cells.readers import Dialect, Reader
from deltaig.tables.files.formats.sheet import Chunk, Sheet, regrouped
from deltaig.tables.table import Table


class Span(NamedTuple):
    """The data rows of one file from `start` to `stop`, and where it has each column."""

    sheet: Sheet
    positions: tuple[int, ...]
    start: int
    stop: int

    def chunks(self, rows: int) -> Iterator[Chunk]:
        return regrouped(self._as_read(), rows)

    def _as_read(self) -> Iterator[Chunk]:
        left = self.stop - self.start
        for chunk in self.sheet.chunks(self.positions, self.start):
            yield chunk.part(0, left)
            left -= len(chunk.row_numbers)
            if left <= 0:
                return
        raise InputError(f"{self.sheet.name} changed while it was being read. Run this again.")


@dataclass(frozen=True)
class FileSource:
    """The rows of some files. `open_table` makes one.

    readers: the table's columns by name, in order.
    features: the columns that the models know.
    given: the table's name for each column that the user named.
    """

    spans: tuple[Span, ...]
    readers: Mapping[str, Reader]
    dialect: Dialect
    features: tuple[str, ...]
    given: Mapping[str, str]

    @property
    def row_count(self) -> int:
        return sum(span.stop - span.start for span in self.spans)

    def batches(self, rows: int) -> Iterator[Table]:
        for span in self.spans:
            for chunk in span.chunks(rows):
                yield self._typed(span, chunk)

    def split(self, count: int) -> list[FileSource]:
        total = self.row_count
        bounds = np.linspace(0, total, max(1, min(count, total)) + 1).round().astype(int).tolist()
        return [self._between(start, stop) for start, stop in pairwise(bounds)]

    def read(self) -> Table:
        """All the rows at once."""
        return concat(list(self.batches(2**16)))

    def _between(self, start: int, stop: int) -> FileSource:
        spans = []
        for span in self.spans:
            rows = span.stop - span.start
            first, last = max(start, 0), min(stop, rows)
            if first < last:
                spans.append(span._replace(start=span.start + first, stop=span.start + last))
            start, stop = start - rows, stop - rows
        return replace(self, spans=tuple(spans))

    def _typed(self, span: Span, chunk: Chunk) -> Table:
        columns = {
            name: reader.read(span.sheet.cells(array, chunk.row_numbers, at), self.dialect)
            for (name, reader), array, at in zip(
                self.readers.items(), chunk.columns, span.positions, strict=True
            )
        }
        return replace(as_table(pd.DataFrame(columns, copy=False)), index=None)
