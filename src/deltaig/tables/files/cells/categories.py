"""Give a category's cells their training labels back."""

import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from deltaig.arrays import Index
from deltaig.errors import InputError, listing, repeated
from deltaig.tables.files.cells import numbers
from deltaig.tables.files.cells.readers import Dialect
from deltaig.tables.files.formats.sheet import Cells, is_text
from deltaig.tables.files.headers import tidy

_BOOLEANS = {"true": True, "false": False}


class Category:
    """Reads a column whose training labels are known. A label that no model saw stays as it is.

    closed: any other label is refused, as it is for the target.
    as_numbers: some model reads these labels as plain numbers.
    """

    def __init__(
        self, name: str, labels: Iterable[Any], closed: bool = False, as_numbers: bool = False
    ) -> None:
        given = [label.item() if isinstance(label, np.generic) else label for label in labels]
        self._known = {label: label for label in given if not pd.isna(label)}
        kinds = set(map(type, self._known))
        self.takes_numbers = bool(kinds) and kinds <= {bool, int, float}
        self._closed, self._as_numbers = closed, as_numbers and self.takes_numbers
        self._all_booleans = kinds == {bool}
        # Encoders tell None from NaN, so a gap is whichever of them training had.
        blanks = [label for label in given if pd.isna(label)]
        self._gap = None if blanks and all(label is None for label in blanks) else np.nan
        self._empty_cell = "" if "" in self._known and not blanks else None

        alike = repeated(map(str, self._known))
        if alike and not closed:
            raise InputError(
                f"Column {name!r} has the label {alike[0]} both as text and as a number in "
                "training, so no one table can give it to both models. Train them on one type."
            )
        spellings = Counter(tidy(str(label)) for label in self._known)
        self._spelled = {
            text: label for label in self._known if spellings[text := tidy(str(label))] == 1
        }
        texts = [label for label in self._known if isinstance(label, str)]
        values = numbers.parse(pa.array(texts, pa.string()), ".")[0].tolist()
        self._codes = dict(zip(values, texts, strict=True))
        self._flags = {text.lower(): text for text in texts if text.lower() in _BOOLEANS}

    def read(self, cells: Cells, dialect: Dialect) -> Any:
        encoded = cells.array.dictionary_encode()
        found = encoded.dictionary.to_pylist()
        codes = encoded.indices.cast(pa.int64()).fill_null(len(found)).to_numpy()
        values = [math.nan] * len(found)
        if is_text(encoded.dictionary.type):
            values = numbers.parse(encoded.dictionary, dialect.decimal)[0].tolist()
        # A stored dictionary may list labels that no row has.
        labels: list[Any] = [None] * len(found) + [None if cells.typed else self._empty_cell]
        for code in pd.unique(codes[codes < len(found)]):
            labels[code] = self._label(found[code], values[code], cells.typed)
            if cause := self._objection(labels[code], values[code], cells.typed):
                raise cells.refuse(codes == code, cause)
        return self._column(labels, codes)

    def _label(self, cell: Any, number: float, typed: bool) -> Any:
        """The training label that a cell stands for, None for a gap, or else its own value."""
        if cell != cell:
            return None
        if cell in self._known:
            return self._known[cell]
        if isinstance(cell, float) and cell.is_integer():
            cell = int(cell)
        text = tidy(str(cell))
        if text in self._spelled:
            return self._spelled[text]
        word = text.lower()
        if word in numbers.GAP_WORDS and (self.takes_numbers or not typed):
            return None
        if word in self._flags:
            return self._flags[word]
        value = _BOOLEANS.get(word, _as_number(text, number) if isinstance(cell, str) else cell)
        return self._known.get(value, value if self.takes_numbers and value == value else text)

    def _objection(self, label: Any, number: float, typed: bool) -> str | None:
        if label is None or label in self._known:
            return None
        known = listing(self._known)
        if self._closed and self._known:
            return f"is not among the models' classes, {known}. Recode it, or pass --class."
        if self.takes_numbers and isinstance(label, str):
            return f"is text, but this category's training labels are {known}. Correct the cell."
        if not typed and number in self._codes:
            return (
                f"is no training label, but {self._codes[number]!r} is. If it was saved as a "
                "number, restore it; if it really is another label, save the table as Parquet."
            )
        return None

    def _column(self, labels: list[Any], codes: Index) -> Any:
        if self._as_numbers or self._all_booleans or self._gap is None:
            filled = (self._gap if label is None else label for label in labels)
            column = pd.Series(np.fromiter(filled, dtype=object)[codes], dtype=object)
            return column.infer_objects() if self.takes_numbers else column
        levels = dict.fromkeys([*self._known, *(label for label in labels if label is not None)])
        positions = {level: at for at, level in enumerate(levels)}
        recoded = np.array([positions.get(label, -1) for label in labels])
        return pd.Categorical.from_codes(recoded[codes], list(levels))


def _as_number(text: str, number: float) -> float:
    with suppress(ValueError):
        return int(text) if number == number else number
    return int(number) if number.is_integer() else number
