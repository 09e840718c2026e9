"""Open files as a table: find the header, survey the rows, and settle each column's type."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from deltaig.errors import require_choice
from deltaig.tables.files.cells.choice import TypeChoice
from deltaig.tables.files.cells.readers import Dialect
from deltaig.tables.files.cells.tally import Tally, decimal_mark
from deltaig.tables.files.formats.delimited import DelimitedSheet
from deltaig.tables.files.formats.parquet import ParquetSheet
from deltaig.tables.files.formats.sheet import Sheet
from deltaig.tables.files.formats.workbook import WorkbookSheet
from deltaig.tables.files.headers import Header, Wanted
from deltaig.tables.files.layout import Schema, lay_out
from deltaig.tables.files.paths import WORKBOOK_SUFFIXES, find_files, is_parquet
from deltaig.tables.files.source import FileSource
from deltaig.tables.files.survey import Placed, survey

Location = str | os.PathLike[str]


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
    choice = TypeChoice(first, slots, schema, given)
    spans = survey(files, choice.tallies)
    dialect = _dialect(files[0], choice.numeric_tallies(), form)
    features = tuple(name for name, slot in slots.items() if slot.is_feature)
    return FileSource(spans, choice.readers(dialect.decimal), dialect, features, given)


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
