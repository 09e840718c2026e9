"""The contract between `Explainer` and the routes that compute attributions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deltaig.arrays import Floats, Index, Mask, counts_to
from deltaig.attribution.loss import Loss
from deltaig.models.model import Model
from deltaig.tables.table import Table


@dataclass(frozen=True, eq=False)
class Setup:
    """What a route may prepare from, once. Tables and masks are in the model's column order.

    weights: positive, and summing to one.
    switches: columns that switch at the midpoint, beyond those that types and the model imply.
    names: the user's name for each column; random draws key on these, not on positions.
    groups: for each column, its player under `shapley` and `occlusion`; None for one each.
    tolerance: the relative error that quadrature must meet; None for the route's default.
    keep_unconverged: return rows that miss that tolerance, and do not raise.
    """

    model: Model
    baseline: Table
    weights: Floats
    switches: Mask
    names: tuple[str, ...]
    method: str = "ig"
    groups: Index | None = None
    n_jobs: int = 1
    seed: int = 0
    permutations: int | None = None
    tolerance: float | None = None
    keep_unconverged: bool = False


@dataclass(frozen=True, eq=False)
class Credit:
    """A route's answer: a new array of (rows, columns or groups, outputs).

    size: how large the terms that add up to a score can be, for the self-check's rounding.
    error: the error that the method itself allows a row, beyond rounding.
    Both broadcast to (rows, outputs).
    adds_up: whether the values should add up to the score, and so can be checked.
    is_centered: whether they already sum to zero over classes, which saves a pass.
    """

    values: Floats
    exact: bool = True
    size: Any = 0.0
    error: Any = 0.0
    standard_errors: Floats | None = None
    adds_up: bool = True
    is_centered: bool = False


# Given a loss, a route attributes each row's loss against its target, as a single output.
Route = Callable[[Table, Loss | None], Credit]


def in_blocks(route: Route, width: int) -> Route:
    """The route on a few rows at a time, so that thousands of one-hot features stay small."""

    def explain(rows: Table, loss: Loss | None) -> Credit:
        parts, done = [], 0
        for block in rows.blocks(width):
            if block is rows:
                return route(rows, loss)
            parts.append(route(block, loss and loss.take(slice(done, done + len(block)))))
            done += len(block)

        def joined(name: str) -> Floats:
            spread = (np.broadcast_arrays(getattr(p, name), p.values[:, 0])[0] for p in parts)
            return np.concatenate(list(spread))

        errors = [part.standard_errors for part in parts if part.standard_errors is not None]
        return replace(
            parts[0],
            values=np.concatenate([part.values for part in parts]),
            exact=all(part.exact for part in parts),
            size=joined("size"),
            error=joined("error"),
            standard_errors=np.concatenate(errors) if len(errors) == len(parts) else None,
        )

    return explain


def sum_to_columns(values: Floats, sources: Index, count: int) -> Floats:
    """Add (rows, features, outputs) credit into the `count` columns that the features came from."""
    if counts_to(sources, count):
        return values
    from scipy.sparse import csc_array

    rows, features, outputs = values.shape
    adder = csc_array((np.ones(features), sources, np.arange(features + 1)), (count, features))
    summed = adder @ values.transpose(1, 2, 0).reshape(features, outputs * rows)
    return summed.reshape(count, outputs, rows).transpose(2, 0, 1)
