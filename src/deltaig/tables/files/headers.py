"""Find wanted columns in a header, whatever its letter case, spacing and accents' encoding."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from deltaig.errors import InputError, listing, suggestion

MOST_TITLE_ROWS = 30

# How a library rewrote names when it stored them.
Spelling = Callable[[str], str]


@dataclass(frozen=True)
class Wanted:
    """What a header should hold: these names, and at least `width` cells."""

    names: tuple[str, ...]
    width: int = 1

    def found_in(self, cells: Sequence[str]) -> int:
        present = set(map(_skeleton, cells))
        return sum(_skeleton(name) in present for name in self.names)

    def is_met_by(self, cells: Sequence[str]) -> bool:
        return self.found_in(cells) == len(self.names) and _filled(cells) >= self.width

    def header_among(self, rows: Iterable[Sequence[str]]) -> int:
        """The position of the header among a file's first rows, below any titles."""
        ranks = []
        for at, cells in enumerate(rows):
            if self.is_met_by(cells):
                return at
            ranks.append((self.found_in(cells), min(_filled(cells), 2)))
        # The best that there is, so that the message can say which columns are missing.
        return ranks.index(max(ranks)) if ranks else 0


class Header:
    """A file's column names. `taken` are all the names that will be looked for."""

    def __init__(self, cells: Sequence[str], file: str, taken: Iterable[str]) -> None:
        self.cells, self.file, self._taken = cells, file, set(taken)
        self._alike: dict[str, list[int]] = defaultdict(list)
        for at, cell in enumerate(cells):
            self._alike[_skeleton(cell)].append(at)

    def find(self, name: str, spelling: Spelling = str) -> int | None:
        alike = self._alike.get(_skeleton(name), [])
        # A column that is some other name exactly, such as `x` beside `X`, is not a near match.
        near = [at for at in alike if self.cells[at] not in self._taken]
        for found in (
            [at for at in alike if self.cells[at] == name],
            [at for at in alike if spelling(self.cells[at]) == name],
            [at for at in near if folded(spelling(folded(self.cells[at]))) == folded(name)],
            [at for at in near if folded(self.cells[at]) == folded(name)],
        ):
            if len(found) > 1:
                raise InputError(
                    f"{self.file} has more than one column that could be {name!r}: columns "
                    f"{listing(at + 1 for at in found)}. Rename or drop the copies."
                )
            if found:
                return found[0]
        return None

    def require(
        self, names: Sequence[str], needed_by: str, spelling: Spelling = str
    ) -> dict[str, int]:
        """Each name's position. `needed_by` says why, if one is missing."""
        found = {name: at for name in names if (at := self.find(name, spelling)) is not None}
        if lacking := [name for name in names if name not in found]:
            raise self._missing(lacking, needed_by)
        return found

    def _missing(self, names: Sequence[str], needed_by: str) -> InputError:
        spare = [cell for cell in self.cells if cell not in self._taken]
        advice = suggestion(names[0], spare, f"Its columns are {listing(self.cells, 20)}.")
        plural = "s" if len(names) > 1 else ""
        return InputError(
            f"{self.file} is missing the column{plural} {listing(names)}, {needed_by}. {advice}"
        )


def tidy(text: str) -> str:
    """Text without the differences that a reader cannot see."""
    return unicodedata.normalize("NFC", text).strip()


def folded(text: str) -> str:
    return " ".join(tidy(text).casefold().split())


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _skeleton(name: str) -> str:
    """What is left of a name under any library's spelling."""
    return "".join(folded(name).replace("_", " ").split())
