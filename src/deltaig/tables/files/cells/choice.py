"""Choose each column's reader: by what the models say of it, or else by what it holds."""

from collections.abc import Mapping
from itertools import chain

import pyarrow as pa

from deltaig.tables.files.cells.categories import Category
from deltaig.tables.files.cells.readers import Identifiers, Numbers, Reader, Verbatim
from deltaig.tables.files.cells.tally import Tally
from deltaig.tables.files.formats.sheet import Sheet
from deltaig.tables.files.layout import Schema, Slot
from deltaig.tables.labels import IF_CLASSIFIER

_NEEDED = "which is needed here. Correct the cell, or leave it empty if the value is missing."
_USUAL = (
    "as the rest of the column is. Correct the cell, or if the column is meant as text, save the "
    "table as Parquet, which keeps types."
)


class TypeChoice:
    """`tallies` starts empty, and a survey of the files must fill it before a method is called."""

    def __init__(
        self, sheet: Sheet, slots: Mapping[str, Slot], schema: Schema, given: Mapping[str, str]
    ) -> None:
        self._sheet, self._slots = sheet, slots
        self._id_column = given.get(schema.id_column or "")
        self._settled: dict[str, Reader] = {}
        self.tallies: dict[str, Tally] = {}
        targets, classes = {given[name] for name in schema.targets}, schema.classes
        for name, slot in slots.items():
            if known := [labels for labels in slot.labels if labels is not None]:
                self._settled[name] = Category(name, chain(*known), as_numbers=slot.numeric)
            elif name in targets and not slot.is_feature:
                self._settled[name] = (
                    Numbers(f"{_NEEDED} {IF_CLASSIFIER}")
                    if classes is None
                    else Category(name, classes, closed=True)
                )
            if self._needs_numbers(name):
                self.tallies[name] = Tally()
            elif name not in self._settled and sheet.type_of(slot.position) is None:
                self.tallies[name] = Tally(codes_possible=True)

    def numeric_tallies(self) -> list[Tally]:
        """Those of the columns that show how the file spells numbers."""
        # Text such as "1,2" is no sign of a decimal comma where commas also part the cells.
        marks = "." if self._sheet.separator == "," else ".,"
        return [
            tally
            for name, tally in self.tallies.items()
            if self._needs_numbers(name)
            or (
                name != self._id_column and not self._slots[name].labels and tally.is_numeric(marks)
            )
        ]

    def readers(self, decimal: str) -> dict[str, Reader]:
        readers: dict[str, Reader] = {}
        for name, slot in self._slots.items():
            tally = self.tallies.get(name)
            if name == self._id_column and not slot.is_feature:
                readers[name] = Identifiers(tally is not None and tally.is_plain_integers)
            elif name in self._settled:
                readers[name] = self._settled[name]
            elif tally is None:
                readers[name] = _by_stored_type(self._sheet.type_of(slot.position))
            else:
                readers[name] = _by_contents(slot, tally, decimal)
        return readers

    def _needs_numbers(self, name: str) -> bool:
        if name in self._settled:
            return self._settled[name].takes_numbers
        return self._slots[name].numeric and not self._slots[name].labels


def _by_stored_type(stored: pa.DataType) -> Reader:
    """Stored cells are taken as they are. The type is for another file that has them as text."""
    if pa.types.is_boolean(stored):
        return Numbers(_USUAL, "bool")
    if pa.types.is_integer(stored):
        return Numbers(_USUAL, "int64")
    return Numbers(_USUAL) if pa.types.is_floating(stored) else Verbatim()


def _by_contents(slot: Slot, tally: Tally, decimal: str) -> Reader:
    why = _NEEDED if slot.numeric else _USUAL
    if tally.filled and tally.booleans >= tally.least(slot.is_feature and not slot.labels):
        return Numbers(why, "bool")
    if slot.labels:
        # Labels that the model does not keep are numbers only if nothing is lost by that.
        exact = tally.is_plain_integers or (tally.gaps > 0 and not tally.gap_words)
        is_numeric = exact and tally.is_numeric(decimal, strays=False)
    else:
        is_numeric = slot.numeric or tally.is_numeric(decimal, strays=slot.is_feature)
    if not is_numeric:
        return Verbatim(labels=bool(slot.labels))
    return Numbers(why, "int64" if tally.whole and not tally.gaps else "float64")
