"""What a whole column of text holds, and the decimal mark that follows from such columns."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deltaig.tables.files.cells.numbers import OTHER_MARK, cast, is_boolean, is_number, without_gaps
from deltaig.tables.files.formats.sheet import Cells, mask


@dataclass
class Tally:
    """What the whole of one column of text holds, so that no type depends on the rows' order.

    readable: for each decimal mark, the cells that are numbers under it.
    decisive: for each mark, whether some cell is a number under it and not under the other.
    two_ways: for each mark, the first cell such as 1.234 that has it and can be read either way.
    whole: every number is an integer of 64 bits, and plain: is spelled as Python would spell it.
    padded: some number has a leading zero, as codes do; looked for only if `codes_possible`.
    """

    codes_possible: bool = False
    filled: int = 0
    gaps: int = 0
    booleans: int = 0
    whole: bool = True
    plain: bool = True
    padded: bool = False
    readable: dict[str, int] = field(default_factory=lambda: {".": 0, ",": 0})
    decisive: dict[str, bool] = field(default_factory=lambda: {".": False, ",": False})
    two_ways: dict[str, Cells] = field(default_factory=dict)
    gap_words: set[str] = field(default_factory=set)

    @property
    def is_plain_integers(self) -> bool:
        return self.plain and not self.gap_words

    def add(self, cells: Cells) -> None:
        text = cells.array
        numbers = cast(text, pa.float64())
        if numbers is None or pc.any(pc.is_nan(numbers)).as_py():
            text = without_gaps(text)
            words = pc.unique(cells.array.filter(text.is_null()).drop_null()).to_pylist()
            self.gap_words.update(word for word in words if word.strip())
            numbers = cast(text, pa.float64())
        filled = len(text) - text.null_count
        self.filled += filled
        self.gaps += text.null_count
        integers = cast(text, pa.int64()) if self.whole and numbers is not None else None
        self.whole = integers is not None
        self.plain = self.plain and integers is not None and integers.cast(text.type).equals(text)
        if self.codes_possible and not self.padded:
            self.padded = bool(mask(pc.match_substring_regex(text, r"^[-+]?0\d")).any())
        if self.whole or (numbers is not None and self.decisive["."]):
            self.readable["."] += filled
            self.readable[","] += filled * self.whole
        else:
            self._add_spellings(cells._replace(array=text))

    def _add_spellings(self, cells: Cells) -> None:
        self.booleans += int(is_boolean(cells.array).sum())
        readable = {mark: is_number(cells.array, mark) for mark in OTHER_MARK}
        for mark, other in OTHER_MARK.items():
            self.readable[mark] += int(readable[mark].sum())
            self.decisive[mark] |= bool((readable[mark] & ~readable[other]).any())
            both = readable[mark] & readable[other] & mask(pc.match_substring(cells.array, mark))
            if both.any():
                first = cells._replace(array=cells.array.filter(both)[:1])
                self.two_ways.setdefault(mark, first._replace(row_numbers=cells.row_numbers[both]))

    def least(self, strays: bool) -> int:
        """How many cells must be of a type for the column to be, if others may be mistakes."""
        allowed = max(self.filled // 10, self.filled > 2) if strays else 0
        return self.filled - allowed

    def is_numeric(self, marks: str, strays: bool = True) -> bool:
        return not self.padded and max(self.readable[mark] for mark in marks) >= self.least(strays)


def decimal_mark(tallies: list[Tally], separator: str | None) -> str:
    """The mark that a file's columns of numbers use. It is never guessed."""
    decisive = [mark for mark in OTHER_MARK if any(tally.decisive[mark] for tally in tallies)]
    if decisive:
        # If both occur, the rarer is a stray cell, which is refused by name when it is read.
        return max(decisive, key=lambda mark: sum(tally.readable[mark] for tally in tallies))
    # Where semicolons part the cells, decimal commas are usual, and with them thousands points.
    for mark in ",." if separator == ";" else ",":
        for tally in tallies:
            if mark in tally.two_ways:
                raise tally.two_ways[mark].refuse(
                    np.array([True]),
                    f"is ambiguous: {mark!r} could mark decimals or thousands, and no other number "
                    'in the file tells which. Pass decimal="." or decimal="," to say.',
                )
    return "."
