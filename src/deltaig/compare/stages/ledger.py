"""Where each batch's lines go as they are made: memory for a small audit, else a file each."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa
from pyarrow import feather

from deltaig.arrays import Index
from deltaig.compare.pair import Pair
from deltaig.compare.storage.folder import reporting
from deltaig.compare.tallies.ranking import rank_values

# A batch's first position, and its lines or the file that has them.
Page: TypeAlias = tuple[int, pa.Table | Path]

_RANK = "deltaig: rank"


def write_page(start: int, lines: pa.Table, pair: Pair, folder: Path | None) -> Page:
    """The page also holds what AUC needs. It may be written again, as after a lost worker."""
    if pair.targets is not None and pair.targets.ndim == 1:
        names, arrays = [*lines.column_names, _RANK], [*lines.columns, pair.targets]
        for model, side in enumerate((pair.a, pair.b)):
            for output, values in enumerate(rank_values(side).T):
                names.append(f"{_RANK} {model} {output}")
                arrays.append(values)
        lines = pa.table(arrays, names=names)
    if folder is None:
        return start, lines
    path, partial = folder / f"{start}.arrow", folder / uuid.uuid4().hex
    with reporting(folder.parent):
        feather.write_feather(lines, partial, compression="uncompressed")
        os.replace(partial, path)
    return start, path


@dataclass(frozen=True, eq=False)
class Ledger:
    pages: list[Page]

    def lines(self) -> Iterator[pa.Table]:
        """In the order of the rows."""
        for page in self._read(None):
            yield page.select([name for name in page.column_names if not name.startswith(_RANK)])

    def ranks(self, model: int, output: int) -> Iterator[tuple[Index, Index]]:
        names = [_RANK, f"{_RANK} {model} {output}"]
        for page in self._read(names):
            yield page[names[0]].to_numpy(), page[names[1]].to_numpy()

    def _read(self, columns: list[str] | None) -> Iterator[pa.Table]:
        for _, page in sorted(self.pages, key=lambda page: page[0]):
            is_file = isinstance(page, Path)
            yield feather.read_table(page, columns, use_threads=False) if is_file else page
