"""Give a column's cells the type that the models were trained on."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from deltaig.tables.files.cells import numbers
from deltaig.tables.files.formats.sheet import Cells, is_text, mask


@dataclass(frozen=True)
class Dialect:
    """How a file spells values.

    gap_words: the words for a gap that its columns of numbers use, such as R's NA.
    spaced: a space follows each separator.
    """

    decimal: str
    gap_words: frozenset[str]
    spaced: bool


class Reader(Protocol):
    @property
    def takes_numbers(self) -> bool:
        """Whether the column's cells tell how its file spells numbers."""

    def read(self, cells: Cells, dialect: Dialect) -> Any:
        """The cells as a column of a pandas frame."""


@dataclass(frozen=True)
class Numbers:
    """dtype: "float64", "int64" or "bool", where the cells are text. why: ends a refusal."""

    why: str
    dtype: str = "float64"
    takes_numbers = True

    def read(self, cells: Cells, dialect: Dialect) -> Any:
        if not is_text(cells.array.type):
            return _as_stored(cells.array)
        if self.dtype == "int64" and (whole := numbers.cast(cells.array, pa.int64())) is not None:
            return _as_stored(whole)
        values, words = numbers.parse(cells.array, dialect.decimal)
        if words.any() and self.dtype == "bool":
            text = pc.ascii_lower(pc.utf8_trim_whitespace(cells.array))
            values = np.where(words, mask(pc.equal(text, "true")), values)
            words &= ~numbers.is_boolean(text)
        if words.any():
            mark = "point" if dialect.decimal == "." else "comma"
            expected = "true or false" if self.dtype == "bool" else f"a number (decimal {mark})"
            raise cells.refuse(words, f"is not {expected}, {self.why}")
        if self.dtype == "bool" and np.isnan(values).any():
            return pd.array(values, dtype="Float64").astype("boolean")
        with np.errstate(invalid="ignore"):
            typed = values.astype(self.dtype, copy=False)
        return typed if np.array_equal(typed, values) else values


@dataclass(frozen=True)
class Verbatim:
    """Text as it is typed, and a typed column as it is stored.

    labels: the cells are a category's labels, so a word such as NA is never a gap.
    """

    labels: bool = False
    takes_numbers = False

    def read(self, cells: Cells, dialect: Dialect) -> Any:
        text = cells.array
        if not cells.typed:
            text = pc.utf8_ltrim(text, " ") if dialect.spaced else text
            gaps = pc.is_in(text, pa.array([""] if self.labels else ["", *dialect.gap_words]))
            text = numbers.blanked(text, gaps)
        return _as_stored(text)


@dataclass(frozen=True)
class Identifiers:
    """IDs. Long integers become levels, as no float holds them. whole: text is read as integers."""

    whole: bool
    takes_numbers = False

    def read(self, cells: Cells, dialect: Dialect) -> Any:
        ids = cells.array
        if not cells.typed:
            ids = numbers.without_gaps(ids).cast(pa.int64()) if self.whole else _trimmed(ids)
        if pa.types.is_integer(ids.type) and not _are_long(ids):
            return pd.array(ids.to_pylist(), dtype="Int64")
        return _as_stored(ids if pa.types.is_floating(ids.type) else ids.dictionary_encode())


def _are_long(integers: pa.Array) -> bool:
    return any(abs(end or 0) >= 2**53 for end in pc.min_max(integers).as_py().values())


def _trimmed(text: pa.Array) -> pa.Array:
    return numbers.blanked(pc.utf8_trim_whitespace(text), pc.utf8_is_space(text))


def _as_stored(array: pa.Array) -> Any:
    if pa.types.is_null(array.type) or pa.types.is_decimal(array.type):
        # By way of text, since a decimal's own cast is not rounded correctly.
        array = array.cast(pa.string()).cast(pa.float64())
    if pa.types.is_boolean(array.type) and array.null_count:
        return pd.array(array.to_pylist(), dtype="boolean")
    return array.to_pandas()
