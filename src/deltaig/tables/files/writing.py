"""Write frames to one CSV, TSV or Parquet file, which appears whole or not at all."""

import os
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from deltaig.disk import replacing
from deltaig.errors import InputError
from deltaig.tables.files.formats.sheet import is_text
from deltaig.tables.files.paths import PARQUET_SUFFIXES
from deltaig.text import FORMULA_START, GUARDED_FORMULA

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


def require_writable(path: Path) -> None:
    """Refuse a path that `write_frames` could not write, before any work is done."""
    if path.suffix.lower() not in (*_SEPARATORS, *PARQUET_SUFFIXES):
        raise InputError(f"{path} must end in .csv, .tsv or .parquet, which sets its format.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device. Name a file to write.")
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}. Create it, or write elsewhere.")
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise InputError(f"The folder {path.parent} is not writable. Write elsewhere.")


def write_frames(frames: Iterable[pd.DataFrame], path: Path) -> None:
    """Write frames that have the same columns, each as it comes."""
    separator = _SEPARATORS.get(path.suffix.lower())
    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    tables = (_without_formulas(table) if separator else table for table in tables)
    first = next(tables)
    with (
        replacing(path) as draft,
        draft.open("wb") as file,
        _writer(file, first.schema, separator) as writer,
    ):
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _writer(file: BinaryIO, schema: pa.Schema, separator: str | None) -> Any:
    if separator is None:
        return pq.ParquetWriter(file, schema)
    options = pyarrow.csv.WriteOptions(delimiter=separator)
    return pyarrow.csv.CSVWriter(file, schema, write_options=options)


def _without_formulas(table: pa.Table) -> pa.Table:
    def guard(text: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(text, FORMULA_START, GUARDED_FORMULA, max_replacements=1)

    columns = [guard(column) if is_text(column.type) else column for column in table.columns]
    return pa.table(columns, names=guard(pa.array(table.column_names)).to_pylist())
