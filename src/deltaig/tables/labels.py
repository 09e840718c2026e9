"""Read the targets that go with a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deltaig.arrays import Floats, Index
from deltaig.errors import InputError, listing

IF_CLASSIFIER = (
    'For a network or a function that returns one logit, pass output_kind="classification", and '
    "classes= (--class) with the labels that 0 and 1 stand for."
)


def class_positions(labels: Any, classes: Sequence[Any], rows: int) -> Index:
    """Each label's position in `classes`, or -1 where there is no label.

    A label that is not a class matches one that is spelled the same, so "1" finds 1 and "true"
    finds True.
    """
    import pandas as pd

    column = _one_per_row(np.asarray(labels), rows)
    if column.shape[1] != 1:
        raise InputError(f"y has {column.shape[1]} columns. Give one class label per row.")
    codes, found = pd.factorize(column[:, 0])
    known = {_spelling(label): at for at, label in enumerate(classes)}
    known |= {label: at for at, label in enumerate(classes)}
    positions = [known.get(label, known.get(_spelling(label))) for label in found.tolist()]
    unknown = [label for label, at in zip(found.tolist(), positions, strict=True) if at is None]
    if unknown:
        raise InputError(
            f"The labels include {listing(unknown)}, but the model's classes are "
            f"{listing(classes)}. Code the labels as they were coded in training."
        )
    return np.array([*positions, -1])[codes]


def numeric_targets(targets: Any, outputs: int, rows: int) -> Floats:
    """Regression targets as (rows, outputs), with NaN where there is none."""
    import pandas as pd

    matrix = _one_per_row(np.asarray(targets), rows)
    if matrix.shape[1] != outputs:
        raise InputError(f"y has {matrix.shape[1]} columns but the model predicts {outputs}.")
    try:
        numbers = np.where(pd.isna(matrix), np.nan, matrix).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A regression's targets must be numbers: {error}. {IF_CLASSIFIER}"
        ) from None
    if np.isinf(numbers).any():
        raise InputError("The targets include an infinity. Correct it, or leave it blank.")
    return numbers


def _one_per_row(array: np.ndarray, rows: int) -> np.ndarray:
    if array.ndim == 0 and array.item() is None:
        raise InputError("y is None. Give one label per row.")
    array = np.atleast_1d(array)
    if len(array) != rows:
        raise InputError(f"There are {len(array):,} labels for {rows:,} rows. Give one per row.")
    return array.reshape(rows, -1)


def _spelling(label: Any) -> str:
    text = str(label).strip()
    if text.lower() in ("true", "false"):
        return str(int(text.lower() == "true"))
    return text.removesuffix(".0")
