"""What a model expects of a table, and matching a table to it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

import numpy as np

from deltaig.arrays import Index
from deltaig.errors import InputError, listing
from deltaig.tables.table import Column, Table


@dataclass(frozen=True, eq=False)
class Inputs:
    """The model's columns, in its own order. The sets and mappings hold positions in that order.

    names: None for a model that was fitted without names, which takes columns by position.
    count: None where the model does not say, as for a plain function.
    categories: the columns that the model treats as categories, each with its training labels,
        or with None where the model does not keep them.
    numeric: the columns that must hold numbers.
    unread: columns seen in training but never read, which a table may lack.
    spelling: how the library rewrote names when it stored them.
    """

    names: tuple[str, ...] | None = None
    count: int | None = None
    categories: Mapping[int, tuple[Any, ...] | None] = field(default_factory=dict)
    numeric: frozenset[int] = frozenset()
    unread: frozenset[int] = frozenset()
    spelling: Callable[[str], str] = str

    def locate(self, table: Table, what: str = "The table") -> Index:
        """For each of the model's columns, its position in `table`; -1 if unread and absent."""
        width = len(table.columns)
        # Default integer labels count as names only if they are the model's own.
        if self.names is None or not (table.named or self.has_names_of(table)):
            expected = self.count if self.names is None else len(self.names)
            if expected == len(table) == 1 < width:
                raise InputError(
                    f"{what} is one row of {width} values but the model takes one column. A vector "
                    "counts as a row: pass a frame, or an array of shape (rows, 1)."
                )
            if expected not in (None, width):
                raise InputError(
                    f"{what} has {width} columns but the model takes {expected}, and without "
                    "names on both sides they can only be matched by position. Pass exactly the "
                    "model's columns, in training order."
                )
            return np.arange(width)
        if table.names == self.names:
            return np.arange(width)
        positions = {self.spelling(name): at for at, name in enumerate(table.names)}
        for at, column in enumerate(table.columns):
            if isinstance(column.key, tuple):  # XGBoost joins the levels of a MultiIndex.
                positions[" ".join(map(str, column.key))] = at
        positions |= {name: at for at, name in enumerate(table.names)}
        found = np.array([positions.get(name, -1) for name in self.names])
        lacking = [self.names[at] for at in np.flatnonzero(found < 0) if at not in self.unread]
        if lacking:
            near = get_close_matches(lacking[0], set(table.names) - set(self.names), n=1)
            advice = f"Is {near[0]!r} meant? Rename it." if near else "Add what is missing."
            plural = "s" if len(lacking) > 1 else ""
            raise InputError(
                f"{what} is missing the column{plural} {listing(lacking)}, which the model "
                f"needs. {advice}"
            )
        return found

    def has_names_of(self, table: Table) -> bool:
        return table.container == "frame" and set(table.names) == set(self.names or ())

    def arrange(self, table: Table, positions: Index) -> Table:
        """The table as the model takes it, given what `locate` found."""
        arranged = table.select(positions)
        absent = [] if arranged is table else np.flatnonzero(positions < 0).tolist()
        if absent and self.names is not None:
            values, columns = arranged.values.copy(), list(arranged.columns)
            values[:, absent] = np.nan
            for at in absent:
                columns[at] = Column(self.names[at], np.dtype(np.float64))
            arranged = replace(arranged, values=values, columns=tuple(columns))
        for at in self.categories:
            if arranged.columns[at].rounded:
                raise InputError(
                    f"Column {arranged.names[at]!r} is a category whose labels are integers above "
                    "2**53, which floats cannot tell apart. Pass it as a pandas category column."
                )
        return arranged

    def match(self, table: Table, what: str = "The table") -> Table:
        """The model's columns of `table`, in the model's order."""
        return self.arrange(table, self.locate(table, what))
