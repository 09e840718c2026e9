"""One pass over the files, which counts the rows and finds faults before any work is done."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from deltaig.errors import InputError
from deltaig.tables.files.cells.tally import Tally
from deltaig.tables.files.formats.sheet import (
    CELLS_PER_CHUNK,
    Cells,
    Sheet,
    TextSheet,
    is_text,
    regrouped,
)
from deltaig.tables.files.source import Span

_TOTAL = re.compile(r"\s*((grand|sub)[ -]?)?(totals?|sum):?\s*", re.IGNORECASE)


class Placed(NamedTuple):
    """A file, and where it has each of the table's columns."""

    sheet: Sheet
    positions: Mapping[str, int]


def survey(files: Sequence[Placed], tallies: Mapping[str, Tally]) -> tuple[Span, ...]:
    """Each file's rows. The tallies are filled with the text of the columns that they are for."""
    spans = [
        Span(sheet, tuple(positions.values()), 0, _count(sheet, positions, tallies))
        for sheet, positions in files
    ]
    if not any(span.stop for span in spans):
        raise InputError(
            f"{files[0].sheet.name} is empty: it has no rows. Check the export or the filter."
        )
    return tuple(span for span in spans if span.stop)


def _count(sheet: Sheet, positions: Mapping[str, int], tallies: Mapping[str, Tally]) -> int:
    tallied = [name for name in tallies if _holds_text(sheet, positions[name])]
    leading = _where_a_total_is_named(sheet)
    rows, last_chunk = 0, []
    chunks = sheet.chunks([*(positions[name] for name in tallied), *leading])
    for columns, numbers in regrouped(chunks, max(512, CELLS_PER_CHUNK // (len(tallied) + 1))):
        rows += len(numbers)
        for name, array in zip(tallied, columns, strict=False):
            tallies[name].add(sheet.cells(array, numbers, positions[name]))
        last_chunk = [sheet.cells(columns[len(tallied) + at], numbers, at) for at in leading]
    for cells in last_chunk:
        _refuse_totals(cells)
    return rows


def _where_a_total_is_named(sheet: Sheet) -> range:
    """The first column with a heading, and any index or margin in front of it."""
    headed = (at for at in range(len(sheet.header)) if at not in sheet.unnamed)
    return range(next(headed, 0) + 1 if isinstance(sheet, TextSheet) else 0)


def _holds_text(sheet: Sheet, position: int) -> bool:
    stored = sheet.type_of(position)
    return stored is None or is_text(stored)


def _refuse_totals(cells: Cells) -> None:
    """A row of sums reads as well as any other, and would be audited as one huge case."""
    *others, last = cells.array.to_pylist()
    if _TOTAL.fullmatch(last or "") and last not in others:
        where = np.arange(len(cells.array)) == len(others)
        raise cells.refuse(where, "begins a row of totals. Remove it, or move it up if it is data.")
