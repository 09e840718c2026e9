"""The errors that deltaig raises. Each says what was found, why it matters and what to do."""

from collections import Counter
from collections.abc import Hashable, Iterable
from difflib import get_close_matches
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


class DeltaigError(ValueError):
    """Any error that deltaig raises on purpose. The command line prints it with no traceback."""


class InputError(DeltaigError):
    """A table, file, model or option cannot be used as given."""


class UnsupportedModelError(DeltaigError):
    """The model, or one of its options, has no route under the chosen method."""


class SelfCheckError(DeltaigError):
    """Attributions missed the library's own prediction, so they were not returned."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Quote the first few items for a message, and count the rest."""
    shown = [repr(str(item)) if isinstance(item, str) else str(item) for item in items]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def suggestion(given: object, choices: Iterable[str], otherwise: str | None = None) -> str:
    """A sentence with the choice that a misspelt name is nearest to, or else with all of them."""
    known = list(choices)
    if near := get_close_matches(str(given), known, n=1):
        return f"Is {near[0]!r} meant?"
    return otherwise or f"Choose from {listing(known, 24)}."


def repeated(items: Iterable[T]) -> list[T]:
    return [item for item, count in Counter(items).items() if count > 1]


def require_choice(option: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a value that is not among an option's choices."""
    allowed = list(choices)
    if value not in allowed:
        raise InputError(f"{option}={value!r} is not known. Choose from {listing(allowed)}.")
