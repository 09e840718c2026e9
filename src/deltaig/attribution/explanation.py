"""The immutable result of explaining rows."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from deltaig.arrays import Floats
from deltaig.errors import InputError, listing
from deltaig.tables.table import Table

if TYPE_CHECKING:
    import pandas as pd

_PER_ROW = ("values", "base_values", "scores", "standard_errors")


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """Attributions on the score scale: `base_values + values.sum(features) = scores`.

    values: (rows, features), or (rows, features, outputs); an image keeps its own shape in place
        of the features axis. `e[3]` drops the rows axis.
    base_values: the baseline's weighted mean score, (rows,) or (rows, outputs).
    scores: the model's own score of each row, shaped like `base_values`.
    table: the rows that were explained.
    output_names: the classes or outputs along the last axis; None for a single output.
    scale: the units of all the above.
    exact: whether the values are exact to rounding, and not estimated.
    standard_errors: shaped like `values`, where they were sampled.
    """

    values: Floats
    base_values: Floats
    scores: Floats
    table: Table
    feature_names: list[str]
    output_names: list[Any] | None
    scale: str
    method: str
    exact: bool
    standard_errors: Floats | None = None

    def __post_init__(self) -> None:
        for name in _PER_ROW:
            if (array := getattr(self, name)) is not None:
                frozen = np.asarray(array).view()
                frozen.setflags(write=False)
                object.__setattr__(self, name, frozen)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Copies go through the constructor, which freezes their arrays too."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @cached_property
    def data(self) -> np.ndarray:
        """The rows' own values, as an array of objects if any are text."""
        data = self.table.to_array()[0 if self._is_one_row else slice(None)]
        data.flags.writeable = False
        return data

    @property
    def cube(self) -> Floats:
        """`values` as (rows, features, outputs), whatever its shape."""
        return self.values.reshape(len(self.table), len(self.feature_names), self._outputs)

    @property
    def completeness_error(self) -> Floats:
        """`base_values + values.sum(features) - scores`: the signed residual of each row."""
        return self.base_values + self.cube.sum(axis=1).reshape(self.scores.shape) - self.scores

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: Any) -> Explanation:
        """One row, or the rows of a slice, a mask or a list of positions."""
        if self._is_one_row or isinstance(rows, tuple):
            raise IndexError("An Explanation is indexed by rows only; index `values` for more.")
        rows = rows if isinstance(rows, slice) else np.asarray(rows)
        arrays = {
            name: getattr(self, name)[rows] for name in _PER_ROW if getattr(self, name) is not None
        }
        positions = np.atleast_1d(np.arange(len(self))[rows])
        return replace(self, table=self.table.take(positions), **arrays)

    def contrast(self, a: Any, b: Any) -> Explanation:
        """The explanation of class `a`'s score minus class `b`'s, with no further model pass."""
        if self.output_names is None:
            raise InputError(
                "This explanation has a single output, so there is nothing to contrast. "
                "A binary model's score already is its second class against its first."
            )
        first, second = self.output_position(a), self.output_position(b)
        values, base_values, scores = (
            array[..., first] - array[..., second]
            for array in (self.values, self.base_values, self.scores)
        )
        # The classes' sampling errors are correlated, so those of a difference are not known.
        return replace(
            self,
            values=values,
            base_values=base_values,
            scores=scores,
            output_names=None,
            standard_errors=None,
        )

    def output_position(self, label: Any) -> int:
        """Where a class or output lies along the last axis."""
        names = self.output_names or []
        for candidates, wanted in ((names, label), ([str(name) for name in names], str(label))):
            if wanted in candidates:
                return candidates.index(wanted)
        raise InputError(f"There is no class or output {label!r}. Choose from {listing(names)}.")

    def to_frame(self) -> pd.DataFrame:
        """One column per feature, or per (feature, output) pair if there are several outputs."""
        import pandas as pd

        columns: Any = self.feature_names
        if self.output_names is not None:
            columns = pd.MultiIndex.from_product(
                [self.feature_names, self.output_names], names=["feature", "output"]
            )
        values = self.values.reshape(len(self), len(columns))
        return pd.DataFrame(values, index=self.table.index, columns=columns, copy=True)

    def to_shap(self) -> Any:
        """A `shap.Explanation` of the same numbers, for SHAP's own plots."""
        try:
            import shap
        except ImportError:
            raise InputError("to_shap() needs SHAP. Install it with `pip install shap`.") from None
        by_column = self.table.names == tuple(self.feature_names)
        names = self.output_names
        return shap.Explanation(
            self.values.copy(),
            base_values=self.base_values.copy()[()],
            data=self.data.copy() if by_column else None,
            feature_names=None if self.table.row_shape else list(self.feature_names),
            output_names=None if names is None else [str(name) for name in names],
        )

    def __repr__(self) -> str:
        quality = "exact" if self.exact else "estimated"
        return f"<Explanation {self.shape}: {self.method}, {quality}, in {self.scale} units>"

    @property
    def _outputs(self) -> int:
        return 1 if self.output_names is None else len(self.output_names)

    @property
    def _is_one_row(self) -> bool:
        return self.scores.ndim == (0 if self.output_names is None else 1)
