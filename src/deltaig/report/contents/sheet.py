"""A table of finished text, which the terminal, Markdown and HTML each lay out."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from deltaig.text import UNDEFINED

Tone: TypeAlias = Literal["good", "bad", "warn", "quiet", "plain"]


class Cell(NamedTuple):
    """tone: only ever repeats what the words say.

    detail: a second, smaller line, where there is room. order: the number to sort it by.
    """

    text: str
    tone: Tone = "plain"
    detail: str = ""
    order: float | None = None


class Heading(NamedTuple):
    """minor: a column to drop first where there is little room."""

    text: str
    numeric: bool = True
    minor: bool = False


@dataclass(frozen=True)
class Sheet:
    headings: list[Heading]
    lines: list[list[Cell]]
    note: str = ""

    def __bool__(self) -> bool:
        return bool(self.lines)

    def keeping(self, columns: list[bool]) -> "Sheet":
        kept = [at for at, keep in enumerate(columns) if keep]
        lines = [[line[at] for at in kept] for line in self.lines]
        return Sheet([self.headings[at] for at in kept], lines, self.note)


def sheet(headings: list[Heading], lines: list[list[Cell | str]], note: str = "") -> Sheet:
    """A sheet without the columns that have nothing in them."""
    cells = [[Cell(cell) if isinstance(cell, str) else cell for cell in line] for line in lines]
    filled = [
        any(line[at].text not in ("", UNDEFINED) for line in cells) for at in range(len(headings))
    ]
    return Sheet(headings, cells, note).keeping(filled)
