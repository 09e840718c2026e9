"""One file's header and cells, before any column has a type."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deltaig.arrays import Index, Mask
from deltaig.errors import InputError, listing
from deltaig.tables.files.headers import Wanted

CELLS_PER_CHUNK = 2**18


class Chunk(NamedTuple):
    """Some columns of consecutive rows, and the rows' numbers as a spreadsheet would show them."""

    columns: list[pa.Array]
    row_numbers: Index

    def part(self, start: int, stop: int) -> "Chunk":
        if start == 0 and stop >= len(self.row_numbers):
            return self
        return Chunk([cells[start:stop] for cells in self.columns], self.row_numbers[start:stop])


class Cells(NamedTuple):
    """One column of a chunk, with what it takes to name a cell in a message.

    typed: the file stores a type for it, so its text is meant as text.
    """

    array: pa.Array
    row_numbers: Index
    column: str
    file: str
    typed: bool = False

    def refuse(self, where: Mask, cause: str) -> InputError:
        at = int(np.argmax(where))
        shown = str(self.array[at].as_py())
        shown = shown if len(shown) <= 60 else shown[:60] + "..."
        return InputError(
            f"{self.file}, row {self.row_numbers[at]}, column {self.column!r}: {shown!r} {cause}"
        )


class Sheet(ABC):
    """name: the file, for messages. unnamed: the positions of index columns and blank headings."""

    path: Path
    name: str
    header: tuple[str, ...]
    unnamed: frozenset[int]
    separator: str | None = None

    @abstractmethod
    def type_of(self, position: int) -> pa.DataType | None:
        """The column's stored type, or None if the file holds only its spelling."""

    @abstractmethod
    def chunks(self, positions: Sequence[int], start: int = 0) -> Iterator[Chunk]:
        """These columns, from the data row at `start` on."""

    def cells(self, array: pa.Array, row_numbers: Index, position: int) -> Cells:
        typed = self.type_of(position) is not None
        return Cells(array, row_numbers, self.header[position], self.name, typed)


class TextSheet(Sheet):
    """A file whose cells are all text, with null for an empty one."""

    def type_of(self, position: int) -> None:
        return None

    @abstractmethod
    def records(self) -> Iterator[Chunk]:
        """Every column of the rows below the header."""

    def chunks(self, positions: Sequence[int], start: int = 0) -> Iterator[Chunk]:
        for columns, numbers in self.records():
            filled = ~_blank_rows(columns)
            rows = int(filled.sum())
            if start < rows:
                kept = [columns[at] for at in positions]
                if rows < len(filled):
                    kept, numbers = [cells.filter(filled) for cells in kept], numbers[filled]
                yield Chunk(kept, numbers).part(start, rows)
            start = max(0, start - rows)

    def take_header(self, cells: Sequence[str], wanted: Wanted) -> None:
        if not wanted.names and _looks_like_data(cells):
            raise InputError(
                f"{self.name} starts with numbers ({listing(cells, 3)}), which could be a header "
                "or a row of data. Put a row of column names, in words, at the top."
            )
        self.header = tuple(cells)
        self.unnamed = frozenset(
            at
            for at, cell in enumerate(self.header)
            if not cell.strip() or cell.startswith("Unnamed: ")
        )


def regrouped(chunks: Iterable[Chunk], rows: int) -> Iterator[Chunk]:
    """The same rows in chunks of exactly `rows`, but for the last."""
    waiting: list[Chunk] = []
    held = 0
    for chunk in chunks:
        waiting.append(chunk)
        held += len(chunk.row_numbers)
        if held >= rows:
            joined, ready = _joined(waiting), held - held % rows
            yield from (joined.part(at, at + rows) for at in range(0, ready, rows))
            waiting, held = [joined.part(ready, held)], held - ready
    if held:
        yield _joined(waiting)


def _joined(chunks: list[Chunk]) -> Chunk:
    if len(chunks) == 1:
        return chunks[0]
    parts = zip(*(chunk.columns for chunk in chunks), strict=True)
    numbers = np.concatenate([chunk.row_numbers for chunk in chunks])
    return Chunk([pa.concat_arrays(arrays) for arrays in parts], numbers)


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def mask(flags: pa.Array) -> Mask:
    return flags.fill_null(False).to_numpy(zero_copy_only=False)


def _blank_rows(columns: Sequence[pa.Array]) -> Mask:
    blank = np.ones(len(columns[0]), dtype=bool)
    for cells in columns:
        blank &= ~mask(pc.invert(pc.utf8_is_space(cells)))
        if not blank.any():
            break
    return blank


def _looks_like_data(cells: Sequence[str]) -> bool:
    filled = [cell.strip() for cell in cells if cell.strip()]
    # pandas heads the columns of an array with 0, 1, 2 and so on.
    if filled == [str(at) for at in range(len(filled))]:
        return False
    return 3 * sum(bool(re.fullmatch(r"[-+.,\d][-+.,\deE\s]*", cell)) for cell in filled) > len(
        filled
    )
