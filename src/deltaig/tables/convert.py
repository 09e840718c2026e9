"""Turn NumPy, SciPy sparse, pandas, polars and Arrow inputs into a `Table`."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from deltaig.arrays import Floats
from deltaig.errors import InputError, listing, repeated
from deltaig.tables.memory import require_memory
from deltaig.tables.table import Column, Columns, Table

if TYPE_CHECKING:
    import pandas as pd

_LARGEST_EXACT_INTEGER = 2.0**53
_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal"}


def as_table(data: Any, what: str = "The table", copy: bool = False) -> Table:
    """Convert `data`. A vector, a pandas Series or a mapping of scalars is one row.

    copy: share no memory with `data`, which its owner may change later.
    """
    table = data if isinstance(data, Table) else _convert(data, what, copy)
    if 0 in table.values.shape:
        lacking = "columns" if len(table) else "rows"
        raise InputError(f"{what} is empty: it has no {lacking}. Check the file or the filter.")
    return table


def concat(tables: Sequence[Table]) -> Table:
    """Stack tables that have the same columns in the same order, merging their levels."""
    first = tables[0]
    values = np.concatenate([table.values for table in tables])
    columns = list(first.columns)
    for at, column in enumerate(first.columns):
        if any(table.columns[at] != column for table in tables[1:]):
            columns[at], values[:, at] = _merge_column(tables, at, values[:, at])
    return replace(first, values=values, columns=tuple(columns), index=None)


def _merge_column(tables: Sequence[Table], at: int, stacked: Floats) -> tuple[Column, Floats]:
    import pandas as pd

    parts = [table.columns[at] for table in tables]
    coded = next((part for part in parts if part.levels is not None), None)
    if coded is None:
        dtypes = {part.dtype for part in parts}
        dtype = dtypes.pop() if len(dtypes) == 1 else np.dtype(np.float64)
        rounded = any(part.rounded for part in parts)
        return Column(parts[0].key, dtype, rounded=rounded), stacked
    known = np.fromiter(coded.levels or (), dtype=object)
    labels = np.concatenate([known, *(table.labels(at).astype(object) for table in tables)])
    codes, levels = _factorize(labels)
    dtype = coded.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        blank = [code for code, level in enumerate(levels) if pd.isna(level)]
        if blank:
            codes, levels = _factorize(np.where(pd.isna(labels), np.nan, labels))
        dtype = pd.CategoricalDtype(list(levels), ordered=dtype.ordered)
    return Column(parts[0].key, dtype, levels), codes[len(known) :]


def _convert(data: Any, what: str, copy: bool) -> Table:
    if isinstance(data, np.ndarray):
        return _from_array(data, what, copy)
    if _is_a(data, "pandas", "DataFrame"):
        return _from_frame(data, what, copy)
    if _is_a(data, "polars", "DataFrame"):
        return _from_polars(data, what, copy)
    if _is_a(data, "torch", "Tensor"):
        tensor = data.detach().cpu()
        is_short_float = tensor.is_floating_point() and tensor.element_size() < 4
        return _from_array((tensor.float() if is_short_float else tensor).numpy(), what, copy)
    if hasattr(data, "tocoo"):
        return _from_sparse(data)

    import narwhals
    import pandas as pd

    if isinstance(data, pd.Series):
        data = data.to_frame().T.infer_objects()
    elif isinstance(data, Mapping):
        try:
            data = pd.DataFrame([data] if all(np.ndim(v) == 0 for v in data.values()) else data)
        except ValueError:
            raise InputError(f"{what} must have one value per row in every column.") from None
    elif isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        data = pd.DataFrame(list(data))
    else:
        frame = narwhals.from_native(data, pass_through=True)
        if isinstance(frame, narwhals.LazyFrame):
            frame = frame.collect()
        if not isinstance(frame, narwhals.DataFrame):
            return _from_sequence(data, what, copy)
        native = frame.to_native()
        data = _arrow_to_pandas(native) if _is_a(native, "pyarrow", "Table") else frame.to_pandas()
    return _from_frame(data, what, copy)


def _arrow_to_pandas(table: Any) -> pd.DataFrame:
    """Arrow cannot convert categories of its extension types, such as intervals, in one step."""
    import pyarrow as pa

    spelled = []
    for at, (name, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        held = column.type.value_type if pa.types.is_dictionary(column.type) else None
        if isinstance(held, pa.BaseExtensionType):
            labels = pa.chunked_array([chunk.dictionary_decode() for chunk in column.chunks], held)
            table = table.set_column(at, name, labels)
            spelled.append(name)
    frame = table.to_pandas()
    return frame.astype({name: "category" for name in spelled if name in frame})


def _is_a(data: Any, library: str, name: str) -> bool:
    """A library that has not been imported has made no objects, so it need not be."""
    return isinstance(data, getattr(sys.modules.get(library), name, ()))


def _from_polars(frame: Any, what: str, copy: bool) -> Table:
    """Plain numbers are read at once, as the way through pandas costs more than a few rows do."""
    dtypes = tuple(map(_polars_numbers().get, map(type, frame.dtypes)))
    columns, _, whole, others = _survey(what, dtypes, *frame.columns)
    if not others:
        values = frame.to_numpy(writable=copy).astype(np.float64, copy=False)
        # Gaps or huge numbers among integers change how a column is stored.
        if not whole or (np.abs(values[:, whole]) < _LARGEST_EXACT_INTEGER).all():
            return Table(values, columns, "frame")
    return _from_frame(frame.to_pandas(), what, copy)


@cache
def _polars_numbers() -> dict[type, np.dtype]:
    names = ("Float32", "Float64", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32")
    return {getattr(sys.modules["polars"], name): np.dtype(name.lower()) for name in names}


def _from_sequence(data: Any, what: str, copy: bool) -> Table:
    try:
        array = np.asarray(data)
    except ValueError:
        raise InputError(f"{what} has rows of different lengths.") from None
    # NumPy would turn numbers beside a string into text, and round huge integers beside a float.
    is_changed = array.dtype.kind == "U" or (
        array.dtype.kind == "f" and array.ndim < 3 and _is_rounded(array[np.isfinite(array)])
    )
    return _from_array(np.asarray(data, dtype=object) if is_changed else array, what, copy)


def _from_array(array: np.ndarray, what: str, copy: bool) -> Table:
    if array.ndim == 0:
        raise InputError(
            f"{what} must be an array, a sparse matrix or a data frame, not {array.item()!r:.60}."
        )
    if np.ma.isMaskedArray(array):
        array = np.ma.filled(array.astype(np.float64), np.nan)
    if array.dtype.names is None and array.ndim == 1:
        array = array[None]
    if array.dtype.kind not in "biuf":
        import pandas as pd

        if array.dtype.names is not None:
            return _from_frame(pd.DataFrame(array), what, copy)
        table = _from_frame(pd.DataFrame(array, dtype=object), what, copy)
        columns = tuple(replace(c, key=f"x{at}") for at, c in enumerate(table.columns))
        return Table(table.values, columns)
    if copy:  # The array may be mapped from a file of any size.
        require_memory(array.shape, "The attributions")
    width = prod(array.shape[1:])
    values = np.array(array, np.float64, copy=copy or None).reshape(len(array), width)
    columns = _numbered_columns(width, array.dtype)
    if array.dtype.kind in "iu" and _is_rounded(values):
        columns = tuple(
            replace(c, rounded=_is_rounded(values[:, j])) for j, c in enumerate(columns)
        )
    return Table(values, columns, row_shape=array.shape[1:] if array.ndim > 2 else None)


def _from_sparse(matrix: Any) -> Table:
    entries = matrix.reshape(-1, matrix.shape[-1]).tocoo(copy=True)
    entries.sum_duplicates()
    require_memory(entries.shape, "Attributions are dense, so the sparse table")
    values = np.zeros(entries.shape)
    values[entries.row, entries.col] = np.where(entries.data == 0, -0.0, entries.data)
    return Table(values, _numbered_columns(values.shape[1], matrix.dtype), "sparse")


def _from_frame(frame: pd.DataFrame, what: str, copy: bool) -> Table:
    dtypes = (
        d if isinstance(d, np.dtype) and d.kind in "biuf" else None for d in frame.dtypes.tolist()
    )
    columns, plain, whole, others = _survey(what, tuple(dtypes), *frame.columns.tolist())
    if not others:
        values = frame.to_numpy(np.float64, copy=copy)
    else:
        values = np.empty(frame.shape, order="F")
        values[:, plain] = frame.take(plain, axis=1).to_numpy(np.float64)
    if whole and _is_rounded(values[:, whole]):
        values, others = values.copy(order="F"), [*others, *whole]
    if others:
        read = list(columns)
        for at, (_, series) in zip(others, frame.take(others, axis=1).items(), strict=True):
            read[at], values[:, at] = _read_column(columns[at].key, series)
        columns = tuple(read)
    return Table(values, columns, "frame", index=frame.index)


@lru_cache(maxsize=16, typed=True)
def _survey(
    what: str, dtypes: tuple[Any, ...], *keys: Any
) -> tuple[tuple[Column, ...], list[int], list[int], list[int]]:
    """A frame's columns, and where its plain numbers, its integers and the others lie.

    The others have None for a type. Like frames get the same tuple, which is quick to recognise.
    """
    twice = repeated(map(str, keys))
    if twice:
        raise InputError(
            f"{what} has more than one column named {listing(twice)}. Rename or drop the copies."
        )
    plain = [at for at, dtype in enumerate(dtypes) if dtype is not None]
    whole = [at for at in plain if dtypes[at].kind in "iu"]
    others = [at for at, dtype in enumerate(dtypes) if dtype is None]
    return Columns(map(Column, keys, dtypes)), plain, whole, others


def _read_column(key: Any, series: pd.Series) -> tuple[Column, Floats]:
    import pandas as pd

    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    elif isinstance(series.dtype, pd.ArrowDtype) and "values=extension" in series.dtype.name:
        import pyarrow as pa

        series = _arrow_to_pandas(pa.table({"labels": series}))["labels"]
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes, levels = series.array.codes, tuple(dtype.categories.tolist())
        return Column(key, dtype, levels), np.where(codes < 0, np.nan, codes)
    if dtype == np.dtype(object):
        held = pd.api.types.infer_dtype(series, skipna=True)
        if held in _NUMBER_KINDS:
            series = pd.to_numeric(series)
            dtype = series.dtype
    if dtype.kind == "c":
        raise InputError(f"Column {key!r} holds complex numbers. Split it into two real columns.")
    if dtype.kind in "biuf":
        values = series.to_numpy(np.float64, na_value=np.nan)
        return Column(key, dtype, rounded=dtype.kind in "iu" and _is_rounded(values)), values
    try:
        codes, levels = _factorize(series)
    except (TypeError, NotImplementedError):
        raise InputError(
            f"Column {key!r} holds lists or other nested values. Drop it or flatten it."
        ) from None
    return Column(key, dtype, levels), codes


def _factorize(labels: Any) -> tuple[Floats, tuple[Any, ...]]:
    """Codes and levels. None stays a level among objects, as encoders tell it from NaN."""
    import pandas as pd

    found, uniques = pd.factorize(labels)
    codes, levels = np.where(found < 0, np.nan, found), tuple(uniques.tolist())
    if labels.dtype == object and (found < 0).any():
        blanks = np.flatnonzero(found < 0)
        nones = blanks[[label is None for label in np.asarray(labels)[blanks]]]
        if len(nones):
            codes[nones] = len(levels)
            levels = (*levels, None)
    return codes, levels


def _is_rounded(values: Floats) -> bool:
    return bool((np.abs(values) >= _LARGEST_EXACT_INTEGER).any())


@lru_cache(maxsize=16)
def _numbered_columns(count: int, dtype: np.dtype) -> tuple[Column, ...]:
    return Columns(Column(f"x{at}", dtype) for at in range(count))
