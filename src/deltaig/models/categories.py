"""Turn a table's labels into the codes that a model's categorical splits test."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deltaig.arrays import Floats
from deltaig.errors import InputError, listing
from deltaig.tables.table import Table

# Given a table and a column's position, the model's code for each row.
Coder = Callable[[Table, int], Floats]


def coded_matrix(table: Table, coders: Mapping[int, Coder]) -> Floats:
    """The table's numbers, with codes in the columns that have a coder. Never write to it."""
    if not coders:
        return table.numbers()
    values, columns = table.values.copy(order="K"), list(table.columns)
    for at, coder in coders.items():
        values[:, at] = coder(table, at)
        columns[at] = replace(columns[at], levels=None)
    return replace(table, values=values, columns=tuple(columns)).numbers()


def spell(label: Any) -> str:
    """A label as text, such that 2, 2.0 and "2" are one category."""
    is_whole = isinstance(label, float | np.floating) and float(label).is_integer()
    return str(int(label) if is_whole else label)


def by_label(training: Sequence[Any], rejected_by: str | None = None) -> Coder:
    """Code by position among the training labels, as the boosters do for frames.

    An unseen label is missing, unless `rejected_by` names a library that refuses it.
    """
    known: dict[Any, int] = {spell(label): code for code, label in enumerate(training)}
    known |= {label: code for code, label in enumerate(training)}
    all_text = all(isinstance(label, str) for label in training)

    def coder(table: Table, at: int) -> Floats:
        labels, positions = table.distinct(at)
        codes = [known.get(label, known.get(spell(label), np.nan)) for label in labels]
        unseen = [
            label
            for label, code in zip(labels, codes, strict=True)
            if code is np.nan and label is not None
        ]
        if unseen and all_text and table.columns[at].levels is None:
            raise InputError(
                f"Column {table.names[at]!r} holds numbers ({listing(unseen, 3)}), but the model "
                f"was trained on the labels {listing(training)}. Pass the labels themselves."
            )
        if unseen and rejected_by:
            raise InputError(
                f"Column {table.names[at]!r} has the category {listing(unseen)}, which the model "
                f"never saw in training and {rejected_by} itself rejects. It knows "
                f"{listing(training)}. Correct the label, leave it blank, or drop those rows."
            )
        return np.array([*codes, np.nan])[positions]

    return coder


def as_given(table: Table, at: int) -> Floats:
    """The coder for a category whose labels the model did not keep: the values are the codes."""
    column = table.columns[at]
    if column.levels is None:
        return table.values[:, at]
    labels, _ = table.distinct(at)
    # The libraries would read a pandas category's own codes, which shift with its levels.
    shifted = hasattr(column.dtype, "categories") and any(
        spell(level) != str(code) for code, level in enumerate(column.levels)
    )
    if shifted or not all(label is None or spell(label).lstrip("-").isdigit() for label in labels):
        raise InputError(
            f"Column {column.name!r} holds the labels {listing(labels)}, but the model keeps no "
            "labels for it, only codes. Pass the codes used in training, as a column of integers."
        )
    return table.labels(at).astype(np.float64)


def holds_codes(table: Table) -> bool:
    """Whether the table is a plain matrix, in which the boosters read categories as codes."""
    return table.container != "frame" and not table.coded


def whole_codes(matrix: Floats, columns: Collection[int], rounding: Callable[..., Any]) -> Floats:
    """Round these columns to codes, with -1 for any that no set can hold."""
    if not columns:
        return matrix
    matrix, at = matrix.copy(order="K"), list(columns)
    with np.errstate(over="ignore"):
        codes = rounding(matrix[:, at]) + 0.0
    matrix[:, at] = np.where((codes < 0) | (codes >= 2.0**31), -1.0, codes)
    return matrix
