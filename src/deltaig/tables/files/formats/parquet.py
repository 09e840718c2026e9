"""Parquet files, alone or in the `column=value` folders of a partitioned table."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from deltaig.errors import InputError
from deltaig.tables.files.formats.sheet import CELLS_PER_CHUNK, Chunk, Sheet

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class ParquetSheet(Sheet):
    def __init__(self, path: Path, name: str, root: Path) -> None:
        self.path, self.name = path, name
        with self._opened() as file:
            schema = file.schema_arrow
            index = (schema.pandas_metadata or {}).get("index_columns", [])
        self._types = [
            pa.large_string() if pa.types.is_string_view(kind) else kind for kind in schema.types
        ]
        folders = (part.partition("=") for part in path.parent.relative_to(root).parts)
        partitions = {
            unquote(key): None if value == _NO_PARTITION else unquote(value)
            for key, equals, value in folders
            if equals and unquote(key) not in schema.names
        }
        self._constants = dict(enumerate(partitions.values(), len(schema)))
        self.header = (*schema.names, *partitions)
        self.unnamed = frozenset(at for at, name in enumerate(self.header) if name in index)

    def type_of(self, position: int) -> pa.DataType | None:
        return None if position in self._constants else self._types[position]

    def chunks(self, positions: Sequence[int], start: int = 0) -> Iterator[Chunk]:
        stored = list(dict.fromkeys(self.header[at] for at in positions if at < len(self._types)))
        size = max(1024, CELLS_PER_CHUNK // max(1, len(positions)))
        first = 0
        with self._opened() as file:
            for group in range(file.num_row_groups):
                rows = file.metadata.row_group(group).num_rows
                if first + rows <= start:
                    first += rows
                    continue
                for batch in file.iter_batches(size, [group], stored, use_threads=False):
                    rows = len(batch)
                    if first + rows > start:
                        columns = [self._column(batch, at) for at in positions]
                        chunk = Chunk(columns, np.arange(first, first + rows) + 1)
                        yield chunk.part(max(0, start - first), rows)
                    first += rows

    def _column(self, batch: pa.RecordBatch, position: int) -> pa.Array:
        if position in self._constants:
            return pa.repeat(pa.scalar(self._constants[position], pa.string()), len(batch))
        return batch.column(self.header[position]).cast(self._types[position])

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        with pa.OSFile(str(self.path)) as stream:
            try:
                # Without a buffer, a whole row group is read at once, however large it is.
                yield pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
            except (pa.ArrowInvalid, OSError) as error:
                raise InputError(
                    f"{self.name} is damaged, cut short or not Parquet ({str(error).strip()}). "
                    "Copy or export it again."
                ) from None
