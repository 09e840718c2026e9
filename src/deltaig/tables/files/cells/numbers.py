"""Numbers as people spell them: the decimal mark, thousands marks and words for a gap."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deltaig.arrays import Floats, Mask
from deltaig.tables.files.formats.sheet import Cells, mask

# What R, pandas, SQL exports and spreadsheets write for a missing value, in lower case.
GAP_WORDS = ("", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "nat", "null", "none", "\\n")
_SPACERS = " '’\u00a0\u202f"
_OTHER_MARK = {".": ",", ",": "."}


def blanked(text: pa.Array, mask: pa.Array) -> pa.Array:
    """The text, with null where masked. `if_else` garbles sliced text in some Arrow versions."""
    return text.filter(pc.if_else(mask, None, True), null_selection_behavior="emit_null")


def without_gaps(text: pa.Array) -> pa.Array:
    """The cells trimmed, with null for every gap."""
    trimmed = pc.utf8_trim_whitespace(text)
    return blanked(trimmed, pc.is_in(pc.ascii_lower(trimmed), pa.array(GAP_WORDS)))


def cast(text: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """The cells as `kind`, rounded correctly, if every one is written as Python would write it."""
    try:
        # A cast that fails is slow, so a few cells go first.
        text[:32].cast(kind)
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def is_number(text: pa.Array, decimal: str) -> Mask:
    """Which trimmed cells are numbers under this decimal mark."""
    mark = f"[{decimal}]"
    plain = rf"(\d+{mark}?\d*|{mark}\d+)(e[-+]?\d+)?|inf(inity)?"
    grouped = rf"[1-9]\d{{0,2}}([{_OTHER_MARK[decimal]}{_SPACERS}]\d{{3}})+({mark}\d*)?"
    return mask(pc.match_substring_regex(text, f"^[-+−]?({plain}|{grouped})$", ignore_case=True))


def is_boolean(text: pa.Array) -> Mask:
    return mask(pc.is_in(pc.ascii_lower(text), pa.array(["true", "false"])))


def parse(text: pa.Array, decimal: str) -> tuple[Floats, Mask]:
    """The cells as floats, with NaN for a gap, and where they are neither number nor gap."""
    numbers = cast(text, pa.float64()) if decimal == "." else None
    words = np.zeros(len(text), dtype=bool)
    if numbers is None:
        text = without_gaps(text)
        readable = is_number(text, decimal)
        words = mask(text.is_valid()) & ~readable
        bare = blanked(text, pc.invert(readable))
        bare = pc.replace_substring_regex(bare, f"[{_OTHER_MARK[decimal]}{_SPACERS}]", "")
        numbers = pc.replace_substring(pc.replace_substring(bare, ",", "."), "−", "-")
    return numbers.cast(pa.float64()).to_numpy(zero_copy_only=False), words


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
        readable = {mark: is_number(cells.array, mark) for mark in _OTHER_MARK}
        for mark, other in _OTHER_MARK.items():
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
    decisive = [mark for mark in _OTHER_MARK if any(tally.decisive[mark] for tally in tallies)]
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
