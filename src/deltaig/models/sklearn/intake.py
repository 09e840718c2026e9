"""Hand a table to an estimator in the form that it was trained on."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from sklearn import config_context, get_config

from deltaig.errors import InputError, listing
from deltaig.models.inputs import Inputs
from deltaig.tables.convert import as_table
from deltaig.tables.table import Column, Table


@dataclass(frozen=True)
class Vocabulary:
    """What the encoder or imputer that reads a text or category column knows of it.

    gap: how training spelled a gap, since encoders take None and NaN for different labels.
    tells_gaps_apart: it handles both, so a column that can hold both is left as it is.
    accepted: the only labels that pass, with None for a gap; None if any label does.
    """

    gap: Literal["nan", "none"] = "nan"
    is_text: bool = True
    tells_gaps_apart: bool = False
    accepted: frozenset[Any] | None = None


@dataclass(frozen=True, eq=False)
class Intake:
    """How an estimator takes its rows.

    names: the training names. `took_arrays` is set where training is known to have had none.
    output: the caller's `transform_output` setting, which other threads do not inherit.
    """

    names: tuple[str, ...] | None = None
    took_arrays: bool = False
    vocabularies: Mapping[int, Vocabulary] = field(default_factory=dict)
    output: str = field(default_factory=lambda: get_config()["transform_output"])

    @classmethod
    def of(cls, estimator: Any) -> "Intake":
        names = getattr(estimator, "feature_names_in_", None)
        if names is not None:
            return cls(tuple(map(str, names)))
        return cls(took_arrays=hasattr(estimator, "n_features_in_"))

    def __call__(self, table: Table) -> Any:
        """A copy of the rows, since steps such as `StandardScaler(copy=False)` write to theirs."""
        values, columns = table.values.copy(order="K"), list(table.columns)
        for at, vocabulary in self.vocabularies.items():
            columns[at] = _respell(columns[at], values[:, at], vocabulary)
        if self.names is not None:
            named = (replace(c, key=name) for c, name in zip(columns, self.names, strict=True))
            return Table(values, tuple(named)).to_frame()
        has_names = table.container == "frame" and table.named
        container = "array" if self.took_arrays and has_names else table.container
        return Table(values, tuple(columns), container, table.row_shape).to_native()

    def run(self, function: Callable[[Any], Any], table: Table) -> Any:
        """Call the function on the rows. If it fails on a label, say which, and in which column."""
        try:
            with config_context(transform_output=self.output):
                return function(self(table))
        except (TypeError, ValueError):
            for at, vocabulary in self.vocabularies.items():
                if vocabulary.accepted is not None:
                    name = (self.names or table.names)[at]
                    _require_known(name, table.labels(at), vocabulary.accepted)
            raise


@dataclass(frozen=True, eq=False)
class Call:
    """One of a `Model`'s callables, which a step in front can also call on the library's own data.

    That spares a wide sparse matrix the way through a dense table.
    """

    on_table: Callable[[Table], Any]
    on_native: Callable[[Any], Any]
    intake: Intake

    @classmethod
    def through(cls, intake: Intake, function: Callable[[Any], Any]) -> "Call":
        return cls(lambda table: intake.run(function, table), function, intake)

    def __call__(self, table: Table) -> Any:
        return self.on_table(table)


def without_names(estimator: Any) -> Any:
    """A copy that takes arrays, as checking a frame's names costs more than a few rows do."""
    if "feature_names_in_" not in vars(estimator):
        return estimator
    nameless = copy(estimator)
    del nameless.feature_names_in_
    return nameless


def natively(call: Callable[[Table], Any], inputs: Inputs) -> Callable[[Any], Any]:
    """A callable of any library's `Model`, as a function of what a transformer returns."""
    if isinstance(call, Call):
        return call.on_native
    return lambda data: call(inputs.match(as_table(data)))


def vocabularies_of(call: Callable[[Table], Any]) -> Mapping[int, Vocabulary]:
    return call.intake.vocabularies if isinstance(call, Call) else {}


def _respell(column: Column, values: np.ndarray, vocabulary: Vocabulary) -> Column:
    """The column as objects with training's spelling of a gap. Recodes `values` in place."""
    import pandas as pd

    levels, blank = column.levels, np.isnan(values)
    if column.dtype == object:
        is_ready = vocabulary.tells_gaps_apart
    elif levels is None:
        # A text column with nothing but gaps arrives as numbers.
        is_ready = not blank.any() or (vocabulary.gap == "nan" and not vocabulary.is_text)
    elif isinstance(column.dtype, pd.StringDtype | pd.ArrowDtype):
        is_ready = False  # Their gap may be pd.NA, which no encoder takes.
    else:
        is_ready = vocabulary.gap == "nan" or not blank.any()
    if is_ready:
        return column
    if levels is None:
        found, values[~blank] = np.unique(values[~blank], return_inverse=True)
        levels = tuple(found.tolist())
    if vocabulary.gap == "nan":
        levels = tuple(np.nan if level is None else level for level in levels)
    else:
        values[blank] = len(levels)
        levels = (*levels, None)
    return Column(column.key, np.dtype(object), levels)


def _require_known(name: str, labels: np.ndarray, accepted: frozenset[Any]) -> None:
    import pandas as pd

    blank = pd.isna(labels)
    unseen = [label for label in pd.unique(labels[~blank]).tolist() if label not in accepted]
    if unseen or (blank.any() and None not in accepted):
        known = sorted((label for label in accepted if label is not None), key=str)
        raise InputError(
            f"Column {name!r} holds {listing(unseen) or 'gaps'}, which the model never saw in "
            f"training, and its encoder rejects unknown categories. It knows {listing(known)}. "
            "Correct or drop those rows, or refit the encoder with another handle_unknown."
        ) from None
