"""Open files as a table: find the header, survey the rows, and settle each column's type."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from deltaig.errors import require_choice
from deltaig.tables.files.cells.categories import Category
from deltaig.tables.files.cells.numbers import Tally, decimal_mark
from deltaig.tables.files.cells.readers import Dialect, Identifiers, Numbers, Reader, Verbatim
from deltaig.tables.files.formats.delimited import DelimitedSheet
from deltaig.tables.files.formats.parquet import ParquetSheet
from deltaig.tables.files.formats.sheet import Sheet
from deltaig.tables.files.formats.workbook import WorkbookSheet
from deltaig.tables.files.headers import Header, Wanted
from deltaig.tables.files.layout import Schema, Slot, lay_out
from deltaig.tables.files.paths import WORKBOOK_SUFFIXES, find_files, is_parquet
from deltaig.tables.files.source import FileSource
from deltaig.tables.files.survey import Placed, survey

Location = str | os.PathLike[str]

_NEEDED = "which is needed here. Correct the cell, or leave it empty if the value is missing."
_USUAL = (
    "as the rest of the column is. Correct the cell, or if the column is meant as text, save the "
    "table as Parquet, which keeps types."
)


@dataclass(frozen=True)
class Format:
    """What a file cannot always tell by itself. `sheet` is a sheet's name in a workbook."""

    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            require_choice("decimal", self.decimal, (".", ","))


_PLAIN = Format()


def open_table(location: Location, schema: Schema, form: Format = _PLAIN) -> FileSource:
    """The rows of a file, a folder or a glob, with the columns and types that `schema` asks for."""
    first, *others = _open_sheets(location, schema.wanted, form)
    slots, given = lay_out(first, schema)
    files = [Placed(first, {name: slot.position for name, slot in slots.items()})]
    files += _locate(others, list(slots), f"which {first.name} has")
    targets = {given[name] for name in schema.targets}
    id_column = given.get(schema.id_column or "")

    readers: dict[str, Reader] = {}
    for name, slot in slots.items():
        if known := [labels for labels in slot.labels if labels is not None]:
            readers[name] = Category(name, chain(*known), as_numbers=slot.numeric)
        elif name in targets and not slot.is_feature:
            classes = schema.classes
            readers[name] = Numbers(_NEEDED) if classes is None else Category(name, classes, True)
    numeric = {name for name in slots if name in readers and readers[name].takes_numbers}
    numeric |= {name for name, slot in slots.items() if slot.numeric and not slot.labels}
    unsettled = [name for name in slots if name not in readers and name not in numeric]
    tallies = {name: Tally() for name in slots if name in numeric}
    tallies |= {
        name: Tally(codes_possible=True)
        for name in unsettled
        if first.type_of(slots[name].position) is None
    }
    spans = survey(files, tallies)

    # Text such as "1,2" is no sign of a decimal comma where commas also part the cells.
    marks = "." if first.separator == "," else ".,"
    numeric |= {
        name
        for name in unsettled
        if name in tallies and tallies[name].is_numeric(marks)
        if name != id_column and not slots[name].labels
    }
    dialect = _dialect(files[0], [tallies[name] for name in tallies if name in numeric], form)
    for name, slot in slots.items():
        if name == id_column and not slot.is_feature:
            readers[name] = Identifiers(name in tallies and tallies[name].is_plain_integers)
        elif name not in readers:
            stored = first.type_of(slot.position)
            readers[name] = _reader(slot, stored, tallies.get(name), dialect.decimal)
    features = tuple(name for name, slot in slots.items() if slot.is_feature)
    return FileSource(spans, {name: readers[name] for name in slots}, dialect, features, given)


def open_like(location: Location, data: FileSource, form: Format = _PLAIN) -> FileSource:
    """Other rows, such as a baseline, with the features of `data` in the same types."""
    wanted = Wanted(data.features)
    files = _locate(_open_sheets(location, wanted, form), data.features, "which a model needs")
    readers = {name: data.readers[name] for name in data.features}
    tallies = {name: Tally() for name, reader in readers.items() if reader.takes_numbers}
    spans = survey(files, tallies)
    return FileSource(spans, readers, _dialect(files[0], tallies.values(), form), data.features, {})


def _open_sheets(location: Location, wanted: Wanted, form: Format) -> list[Sheet]:
    root, paths = find_files(location)
    sheets: list[Sheet] = []
    for path in paths:
        name = str(path.relative_to(root))
        if is_parquet(path):
            sheets.append(ParquetSheet(path, name, root))
        elif path.suffix.lower() in WORKBOOK_SUFFIXES:
            sheets.append(WorkbookSheet(path, name, wanted, form.sheet))
        else:
            sheets.append(DelimitedSheet(path, name, wanted, form.encoding))
    return sheets


def _locate(sheets: Iterable[Sheet], names: Sequence[str], needed_by: str) -> list[Placed]:
    return [
        Placed(sheet, Header(sheet.header, sheet.name, names).require(names, needed_by))
        for sheet in sheets
    ]


def _dialect(file: Placed, numeric: Iterable[Tally], form: Format) -> Dialect:
    tallies = list(numeric)
    sheet, positions = file
    later = [(name, sheet.header[at]) for name, at in positions.items() if at > 0]
    return Dialect(
        decimal=form.decimal or decimal_mark(tallies, sheet.separator),
        gap_words=frozenset(word for tally in tallies for word in tally.gap_words),
        spaced=all(cell.startswith(" ") and cell != name for name, cell in later) and bool(later),
    )


def _reader(slot: Slot, stored: pa.DataType | None, tally: Tally | None, decimal: str) -> Reader:
    """The reader for a column with no training labels: by the models, or else by what it holds."""
    why = _NEEDED if slot.numeric else _USUAL
    if tally is None:
        if pa.types.is_boolean(stored) or pa.types.is_integer(stored):
            return Numbers(why, "bool" if pa.types.is_boolean(stored) else "int64")
        return Numbers(why) if pa.types.is_floating(stored) else Verbatim()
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
