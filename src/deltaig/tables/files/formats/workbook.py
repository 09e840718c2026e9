"""xlsx workbooks, streamed by openpyxl. Cells become text, to be typed as a CSV's are."""

import datetime
import re
import warnings
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from deltaig.errors import DeltaigError, InputError, listing
from deltaig.tables.files.formats.sheet import CELLS_PER_CHUNK, Chunk, TextSheet
from deltaig.tables.files.headers import MOST_TITLE_ROWS, Wanted

# Parsing is slow, so a sheet of up to this many bytes is kept for the next pass.
_MOST_KEPT = 2**26
# A program may write formulas without their results, and these must not pass for gaps.
_UNCALCULATED = "(a formula that no spreadsheet has calculated and saved)"


class WorkbookSheet(TextSheet):
    def __init__(self, path: Path, name: str, wanted: Wanted, title: str | None) -> None:
        self.path, self.name = path, name
        self._kept: list[Chunk] | None = None
        with self._opened() as book:
            titles = [sheet.title for sheet in book.worksheets]
            if title is not None and title not in titles:
                raise InputError(f"{name} has no sheet {title!r}. It has {listing(titles)}.")
            tops = {
                each: list(islice(self._rows(book, each), MOST_TITLE_ROWS + 1))
                for each in (titles if title is None else [title])
            }
        tops = {each: rows for each, rows in tops.items() if any(map(any, rows))}
        if not tops:
            raise InputError(f"{name} is empty: it has no rows. Check the export.")
        starts = {each: wanted.header_among(rows) for each, rows in tops.items()}
        headers = {each: tops[each][at] for each, at in starts.items()}
        fitting = [each for each, cells in headers.items() if wanted.is_met_by(cells)]
        if len(fitting) > 1:
            raise InputError(
                f"{name} has the models' columns on the sheets {listing(fitting)}. "
                "Choose one with `sheet`."
            )
        self._title = (fitting or [max(headers, key=lambda t: wanted.found_in(headers[t]))])[0]
        self.take_header(headers[self._title], wanted)
        self._rows_above = starts[self._title] + 1

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_kept": None}

    def records(self) -> Iterator[Chunk]:
        if self._kept is not None:
            yield from self._kept
            return
        kept: list[Chunk] = []
        size = 0
        for chunk in self._parsed():
            size += sum(cells.nbytes for cells in chunk.columns)
            kept = [*kept, chunk] if size <= _MOST_KEPT else []
            yield chunk
        self._kept = kept if size <= _MOST_KEPT else None

    def _parsed(self) -> Iterator[Chunk]:
        width, first = len(self.header), self._rows_above + 1
        with self._opened() as book:
            below: Iterator[list[str]] = islice(
                self._rows(book, self._title), self._rows_above, None
            )
            below = _filled_down(below, first, _merged_ranges(book[self._title]))
            while rows := list(islice(below, max(1, CELLS_PER_CHUNK // width))):
                columns = [
                    pa.array(
                        [(row[at] or None) if at < len(row) else None for row in rows], pa.string()
                    )
                    for at in range(width)
                ]
                yield Chunk(columns, np.arange(first, first + len(rows)))
                first += len(rows)

    def _rows(self, book: Any, title: str) -> Iterator[list[str]]:
        # openpyxl gives formulas or their results. Only a formula starts the second reading.
        with closing(self._results(title)) as results:
            for number, row in enumerate(_cells(book[title])):
                values = [cell.value for cell in row]
                if formulas := [at for at, cell in enumerate(row) if cell.data_type == "f"]:
                    saved = next(cells for other, cells in results if other == number)
                    for at in formulas:
                        is_lacking = saved[at].value is None and saved[at].data_type == "n"
                        values[at] = _UNCALCULATED if is_lacking else saved[at].value
                yield list(map(_spelled, values))

    def _results(self, title: str) -> Generator[tuple[int, Any], None, None]:
        with self._opened(results=True) as book:
            yield from enumerate(_cells(book[title]))

    @contextmanager
    def _opened(self, results: bool = False) -> Iterator[Any]:
        from openpyxl import load_workbook

        with self.path.open("rb") as file:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # They are about styles, which are not read.
                    book = load_workbook(file, read_only=True, data_only=results, keep_links=False)
                yield book
            except (DeltaigError, MemoryError):
                raise
            except Exception as error:  # A damaged workbook fails in zipfile, zlib, XML and more.
                raise InputError(
                    f"{self.name} is empty, damaged or locked with a password, so it cannot be "
                    f"read as xlsx ({error}). Save it again."
                ) from None


def _cells(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Some writers state too few rows, and the rest would be lost.
    return sheet.iter_rows()


def _merged_ranges(sheet: Any) -> list[str]:
    """They follow the rows in the XML, and openpyxl drops them when it streams."""
    tail = b""
    with sheet._get_source() as xml:
        while block := xml.read(2**20):
            tail = (tail if b"mergeCell" in tail else tail[-16:]) + block
    return [ref.decode() for ref in re.findall(rb'mergeCell ref="([^"]+)"', tail)]


def _filled_down(rows: Iterator[list[str]], first: int, merged: list[str]) -> Iterator[list[str]]:
    """A cell that is merged over several rows holds for each. `first` is the first row's number."""
    from openpyxl.utils import range_boundaries

    continued = defaultdict(list)
    for column, top, _, bottom in map(range_boundaries, merged):
        for number in range(top + 1, bottom + 1) if top >= first else ():
            continued[number].append(column - 1)
    above: dict[int, str] = {}
    for number, row in enumerate(rows, first):
        cells = dict(enumerate(row))
        above = cells | {at: above.get(at, "") for at in continued.get(number, ())}
        # A row with nothing of its own only makes the one above it taller.
        yield [above.get(at, "") for at in range(max(above) + 1)] if any(row) else row


def _spelled(value: Any) -> str:
    if isinstance(value, float):
        text = repr(value)
        # A fourth decimal keeps 1.234 from being taken for a number with a thousands point.
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return "" if value is None else str(value)
