"""CSV and TSV, compressed or not. The header shows the separator, and Arrow streams the rows."""

import codecs
import csv
import io
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from deltaig.errors import InputError
from deltaig.tables.files.formats.sheet import Chunk, TextSheet, mask
from deltaig.tables.files.headers import MOST_TITLE_ROWS, Wanted
from deltaig.tables.files.paths import COMPRESSIONS

LONGEST_ROW = 2**21
_SEPARATORS = ",;\t|"
# A quoted heading may hold line breaks.
_MOST_HEADER_LINES = 20


class DelimitedSheet(TextSheet):
    separator: str

    def __init__(self, path: Path, name: str, wanted: Wanted, encoding: str) -> None:
        self.path, self.name = path, name
        try:
            self.encoding = codecs.lookup(encoding).name
        except LookupError:
            raise InputError(f"encoding={encoding!r} is not known. Try cp1252 or utf-16.") from None
        lines = self._first_lines()
        tried = list(_possible_headers(lines))
        best = wanted.header_among(cells for _, _, cells in tried)
        self._title_lines, self.separator, cells = tried[best]
        if self._title_lines == len(lines) - 1:
            raise InputError(f"{name} is empty: it has no rows below its header. Check the export.")
        self.take_header(cells, wanted)

    def records(self) -> Iterator[Chunk]:
        names = [str(at) for at in range(len(self.header))]
        spaces_only: list[int] = []
        misshapen: list[pyarrow.csv.InvalidRow] = []

        def on_other_width(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.replace(self.separator, "").strip():
                misshapen.append(row)
                return "error"
            spaces_only.append(row.number - len(spaces_only))
            return "skip"

        reading = pyarrow.csv.ReadOptions(
            use_threads=False,
            block_size=LONGEST_ROW,
            skip_rows=self._title_lines,
            column_names=names,
            skip_rows_after_names=1,
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_other_width,
        )
        converting = pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        )
        first = self._title_lines + 2
        with self._as_utf8() as stream:
            try:
                for batch in pyarrow.csv.open_csv(stream, reading, parsing, converting):
                    numbers = np.arange(first, first + len(batch))
                    first += len(batch)
                    skipped = np.searchsorted(spaces_only, numbers, side="right")
                    chunk = Chunk(batch.columns, numbers + skipped)
                    self._refuse_swallowed_rows(chunk)
                    yield chunk
            except pa.ArrowInvalid as error:
                raise self._explained(error, misshapen) from None

    @contextmanager
    def _opened(self) -> Iterator[pa.NativeFile]:
        compression = COMPRESSIONS.get(self.path.suffix.lower())
        stream = pa.input_stream(pa.OSFile(str(self.path)), compression=compression)
        try:
            yield stream
        except UnicodeDecodeError as error:
            around = error.object[max(0, error.start - 20) : error.end + 20]
            raise self._undecodable(f", near {repr(around)[1:]}") from None
        except UnicodeError as error:
            raise self._undecodable(f" ({error})") from None
        except OSError as error:
            if error.errno:  # The system's own, such as a full disk; the others are a codec's.
                raise
            raise InputError(
                f"{self.name} is damaged or cut short ({error}). Copy or export it again."
            ) from None

    @contextmanager
    def _as_utf8(self) -> Iterator[pa.NativeFile]:
        """Arrow would decode on a thread of its own, which hangs if the rows are not all read."""
        with self._opened() as stream:
            if self.encoding == "utf-8":
                yield stream
                return
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                copy = Path(folder, "utf-8.csv")
                with copy.open("w", encoding="utf-8", newline="") as file:
                    shutil.copyfileobj(io.TextIOWrapper(stream, self.encoding, newline=""), file)
                yield pa.OSFile(str(copy))

    def _first_lines(self) -> list[str]:
        with self._opened() as stream:
            encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
            text = io.TextIOWrapper(stream, encoding)
            each_line = iter(lambda: text.readline(LONGEST_ROW), "")
            lines = list(islice(each_line, MOST_TITLE_ROWS + _MOST_HEADER_LINES))
        if lines and "\0" in lines[0]:  # UTF-16 with no byte order mark passes for UTF-8.
            raise self._undecodable(", at row 1")
        if not any(line.strip() for line in lines):
            raise InputError(f"{self.name} is empty: it has no rows. Check the export.")
        if any(len(line) >= LONGEST_ROW for line in lines):
            raise self._overlong()
        return lines

    def _refuse_swallowed_rows(self, chunk: Chunk) -> None:
        """A quote that is never closed takes the rows below it into its own cell."""
        for at, array in enumerate(chunk.columns):
            if b"\n" in bytes(array.buffers()[2] or b""):
                below = pc.replace_substring_regex(array, r"^[^\n]*", "", max_replacements=1)
                separators = pc.count_substring(below, self.separator)
                rows = mask(pc.greater_equal(separators, len(self.header) - 1))
                if rows.any():
                    cause = "has whole rows inside it: a quote is not closed. Close or remove it."
                    raise self.cells(array, chunk.row_numbers, at).refuse(rows, cause)

    def _explained(self, error: Exception, misshapen: list[pyarrow.csv.InvalidRow]) -> InputError:
        if misshapen:
            row = misshapen[0]
            return InputError(
                f"{self.name}, row {row.number}: {row.text[:60]!r} has {row.actual_columns} "
                f"cell{'s' * (row.actual_columns != 1)} where the header has "
                f"{row.expected_columns}, with {self.separator!r} between them. Remove notes and "
                "totals, put quotes around values that hold the separator, or check that the file "
                "is whole."
            )
        if place := re.search(r"column #(\d+): Row #(\d+).*invalid UTF8", str(error)):
            return self._undecodable(f", at row {place[2]}, column {self.header[int(place[1])]!r}")
        if "straddl" in str(error):
            return self._overlong()
        return InputError(f"{self.name} cannot be read as CSV: {error}")

    def _undecodable(self, where: str) -> InputError:
        return InputError(
            f"{self.name} is not {self.encoding.upper()} text{where}. Save it as CSV UTF-8, or "
            'pass encoding="cp1252" (Excel\'s plain CSV) or encoding="utf-16" (its Unicode text).'
        )

    def _overlong(self) -> InputError:
        return InputError(
            f"{self.name} has a row of over {LONGEST_ROW // 2**20} MB. Look for a quote that is "
            "not closed, or save the table as Parquet."
        )


def _possible_headers(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    """Each line's number, a separator and the cells under it, with the likeliest first."""
    for at in range(min(len(lines), MOST_TITLE_ROWS + 1)):
        parted = {mark: _first_two_records(lines[at:], mark) for mark in _SEPARATORS}
        for mark in sorted(parted, key=lambda mark: _doubts(*parted[mark])):
            yield at, mark, parted[mark][0]


def _doubts(header: list[str], below: list[str]) -> tuple[bool, int]:
    """Headings may hold another separator, but it will hardly part the row below alike."""
    return not 1 < len(header) == len(below), -len(header)


def _first_two_records(lines: list[str], separator: str) -> list[list[str]]:
    records: list[list[str]] = [[], []]
    with suppress(csv.Error):  # A quote that is not closed, in a title.
        for at, cells in enumerate(islice(csv.reader(lines, delimiter=separator), 2)):
            records[at] = cells
    return records
