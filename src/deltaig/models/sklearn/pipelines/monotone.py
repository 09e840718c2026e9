"""Pull a tree's cuts back through a monotone step, to the last bit.

A booster's cut often lies exactly on a transformed training value, so an inverse formula lands on
either side of it by rounding. The real transformer is searched instead, over all floats.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from deltaig.arrays import Floats, Index
from deltaig.models.sklearn.lineage import is_a
from deltaig.tables.table import Table

_PER_COLUMN = ("mean_", "scale_", "center_", "min_", "lambdas_", "bin_edges_", "quantiles_")
_SIGN = np.int64(-(2**63))


@dataclass(frozen=True, eq=False)
class Warp:
    """A step under which no column ever falls as its input rises.

    narrowed: given some of its columns, repeats allowed, the step as a function of those alone.
    reach: from the pipeline's input to this step's output, which shows the types that it works in.
    sparse_differs: it rounds in another way on sparse input.
    """

    narrowed: Callable[[Index], Callable[[Any], Any]]
    reach: Callable[[Any], Any]
    sparse_differs: bool = False

    def pull_back(self, positions: Index, cuts: Floats, output: Table) -> Floats:
        """For each `output[position] <= cut`, the largest input that satisfies it.

        `output` is what `reach` gives for some row.
        """
        types = [_float_type(column.dtype) for column in output.columns]
        is_sparse = self.sparse_differs and output.container == "sparse"
        pulled = np.empty(len(cuts))
        for dtype in set(types):
            here = np.array([kind == dtype for kind in types])[positions]
            if here.any():
                pulled[here] = self._search(positions[here], cuts[here], dtype, is_sparse)
        return pulled

    def _search(self, positions: Index, cuts: Floats, dtype: np.dtype, is_sparse: bool) -> Floats:
        from scipy.sparse import csr_matrix
        from sklearn import config_context

        columns, rows, lanes = _lay_out(positions)
        grid = np.zeros((rows.max() + 1, len(columns)), order="F")
        grid[rows, lanes] = cuts
        step, most = self.narrowed(columns), np.finfo(dtype).max

        def is_low(points: Floats) -> NDArray[np.bool_]:
            given = points.clip(-most, most).astype(dtype, copy=False)
            found = step(csr_matrix(given)).toarray() if is_sparse else step(given)
            # NaN comes from below a logarithm's domain, or from overflow at either end.
            return (found <= grid) | (np.isnan(found) & (points < 0))

        settings = config_context(assume_finite=True, transform_output="default")
        with settings, np.errstate(all="ignore"):
            largest = _largest_float(is_low, grid)[rows, lanes]
        return np.where(np.isinf(cuts), cuts, largest)


def narrow(step: Any, columns: Index) -> Callable[[Any], Any]:
    """A scaler's or the like's own `transform`, on a copy that holds only these columns."""
    narrowed = _narrowed_copy(step, columns)
    if is_a(step, "PowerTransformer") and step.method == "box-cox":
        return lambda x: narrowed.transform(x.clip(min=np.finfo(x.dtype).smallest_subnormal))
    return narrowed.transform


def _narrowed_copy(step: Any, columns: Index) -> Any:
    narrowed = copy(step)
    fitted = vars(narrowed)
    for name in _PER_COLUMN:
        if fitted.get(name) is not None:
            fitted[name] = fitted[name][..., columns]
    if "_scaler" in fitted:
        fitted["_scaler"] = _narrowed_copy(step._scaler, columns)
    fitted.pop("feature_names_in_", None)
    fitted.pop("_sklearn_output_config", None)
    fitted["n_features_in_"] = len(columns)
    return narrowed


def _lay_out(positions: Index) -> tuple[Index, Index, Index]:
    """Pack cuts into a grid whose lanes each serve one column: the lanes' columns, and each
    cut's row and lane. A column with many cuts takes several lanes, so little is wasted."""
    columns, owner, counts = np.unique(positions, return_inverse=True, return_counts=True)
    height = min(counts.max(), 2 * len(positions) // len(columns))
    lanes_each = -(-counts // height)
    rank = np.empty(len(positions), dtype=np.intp)
    rank[np.argsort(owner, kind="stable")] = np.arange(len(positions))
    lane, row = np.divmod(rank - (np.cumsum(counts) - counts)[owner], height)
    return np.repeat(columns, lanes_each), row, lane + (np.cumsum(lanes_each) - lanes_each)[owner]


def _largest_float(is_low: Callable[[Floats], NDArray[np.bool_]], like: Floats) -> Floats:
    """Bisect on the bits of a float, from the sign down. -inf where no finite float is low."""
    # `rank` orders floats as integers do: 0 is 0.0, and -1 the negative float nearest to it.
    top = np.float64(np.finfo(np.float64).max).view(np.int64)
    rank = np.where(is_low(np.zeros_like(like)), 0, _SIGN)
    for bit in reversed(range(63)):
        step = np.int64(1) << bit
        rank += step * is_low(_float_at((rank + step).clip(-top, top)))
    return _float_at(rank.clip(-top - 1, top))


def _float_at(rank: NDArray[np.int64]) -> Floats:
    return np.copysign(np.abs(rank).view(np.float64), rank)


def _float_type(dtype: Any) -> np.dtype:
    dtype = getattr(dtype, "numpy_dtype", dtype)
    return dtype if dtype.kind == "f" else np.dtype(np.float64)
