"""Cut the paths from baseline rows to rows into tiles, for a method to attribute."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, reduce
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from deltaig.arrays import Floats, Index
from deltaig.attribution.loss import Loss
from deltaig.attribution.route import Credit, Setup, sum_to_columns
from deltaig.attribution.smooth.head import Head, link_slopes
from deltaig.attribution.threads import map_blocks
from deltaig.errors import InputError, listing
from deltaig.models.forms.smooth import Differentiable, Opaque
from deltaig.tables.table import Table

# Numbers in one working array: enough to hide Python's overhead, few enough to stay in cache.
BATCH_NUMBERS = 2**18


@dataclass(frozen=True, eq=False)
class Points:
    """Rows as a form reads them. In `notes` a method keeps what it has worked out about them."""

    form: Any
    features: Floats
    notes: dict[str, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.features)

    @cached_property
    def raw(self) -> Floats:
        return self.form.raw(self.features)

    @cached_property
    def size(self) -> Floats:
        """How large the terms in each score are."""
        return self.form.size(self.features) * link_slopes(self.form.link, self.raw)


@dataclass(frozen=True, eq=False)
class Paths:
    """A path from every start to every end, numbered end by end. The head is that of the ends."""

    starts: Points
    weights: Floats
    ends: Points
    head: Head

    def __len__(self) -> int:
        return len(self.starts) * len(self.ends)

    @cached_property
    def start_of(self) -> Index:
        return np.tile(np.arange(len(self.starts)), len(self.ends))

    @cached_property
    def end_of(self) -> Index:
        return np.repeat(np.arange(len(self.ends)), len(self.starts))

    @cached_property
    def moves(self) -> Floats:
        return (self.ends.features[:, None] - self.starts.features).reshape(len(self), -1)

    @property
    def size(self) -> Floats:
        return self.ends.size + self.weights @ self.starts.size

    def keep(self, rows: Index) -> "Paths":
        ends = replace(self.ends, features=self.ends.features[rows])
        return replace(self, ends=ends, head=self.head.take(rows))

    def average(self, by_path: Floats) -> Floats:
        """The weighted mean over each end's paths, which lie along the first axis."""
        flat = self.weights @ by_path.reshape(len(self.ends), len(self.starts), -1)
        return flat.reshape(len(self.ends), *by_path.shape[1:])

    def credit(self, mean_gradients: Floats) -> Floats:
        """The ends' (rows, features, k) credit, from (paths, k, features) mean gradients."""
        return self.average(mean_gradients * self.moves[:, None]).transpose(0, 2, 1)


@dataclass(frozen=True, eq=False)
class Method:
    """`attribute` gives the credit of each end's features, for a tile of at most `paths` paths.

    It gives an infinite error to a row that it could not settle.
    """

    attribute: Callable[[Paths], Credit]
    paths: int


class Tiling:
    """Run a method over all paths. Tiles do not depend on threads, so results do not either."""

    def __init__(self, setup: Setup, form: Any) -> None:
        self._setup, self._form = setup, form
        self._encoding = setup.model.translation.encoding
        self._starts = self._encoding.for_kernels(setup.baseline)
        self._chunks: dict[int, list[tuple[Points, Floats]]] = {}
        # Code that is not ours may not bear being called from several threads.
        self._is_foreign = isinstance(form, Differentiable | Opaque)

    def run(self, method: Method, rows: Table, loss: Loss | None) -> Credit:
        chunks, head = self._baseline_chunks(method.paths), Head(self._form.link, loss)
        ends = self._encoding.for_kernels(rows)

        def work(block: slice) -> Credit:
            points, own = Points(self._form, ends[block]), head.take(block)
            credit = reduce(_add, (_attribute(method, *chunk, points, own) for chunk in chunks))
            _require_convergence(self._setup, credit, block.start)
            values = sum_to_columns(credit.values, self._encoding.sources, len(rows.columns))
            return replace(credit, values=values)

        block = max(1, method.paths // len(chunks[0][0]))
        if self._is_foreign:
            with self._setup.model.blamed():
                return _join(map_blocks(work, len(rows), block, 1))
        with _BLAS.pinned():
            return _join(map_blocks(work, len(rows), block, self._setup.n_jobs))

    def _baseline_chunks(self, most: int) -> list[tuple[Points, Floats]]:
        if most not in self._chunks:
            parts = np.array_split(np.arange(len(self._starts)), -(-len(self._starts) // most))
            self._chunks[most] = [
                (Points(self._form, self._starts[part]), self._setup.weights[part])
                for part in parts
            ]
        return self._chunks[most]


def _attribute(method: Method, starts: Points, weights: Floats, ends: Points, head: Head) -> Credit:
    """The part of the ends' credit that comes from these starts."""
    share = weights.sum()
    credit = method.attribute(Paths(starts, weights / share, ends, head))
    error = np.broadcast_to(credit.error, credit.values.shape[::2])
    return Credit(credit.values * share, credit.exact, credit.size * share, error * share)


def _require_convergence(setup: Setup, credit: Credit, first_row: int) -> None:
    """Raised at the first block that fails, because a row takes far longer to fail than to pass."""
    missed = np.flatnonzero(np.isinf(credit.error).any(axis=1))
    undefined = missed[~np.isfinite(credit.values[missed]).all(axis=(1, 2))]
    if len(undefined):
        raise InputError(
            f"{setup.model.name} has no finite gradient on the way from the baseline to rows "
            f"{listing(first_row + undefined)} (counted from 0). Choose a baseline from which "
            'straight paths stay where the model is defined, or use method="shapley".'
        )
    if len(missed) and not setup.keep_unconverged:
        raise InputError(
            f"Quadrature could not meet its tolerance at rows {listing(first_row + missed)} "
            f"(counted from 0), and stopped there: {setup.model.name} jumps or swings too fast on "
            'the way from the baseline. Use method="shapley", which needs no gradient, or pass a '
            "larger tolerance, or pass keep_unconverged=True to get such rows as they are."
        )


def _add(first: Credit, second: Credit) -> Credit:
    return Credit(
        first.values + second.values,
        first.exact and second.exact,
        first.size + second.size,
        first.error + second.error,
    )


def _join(blocks: list[Credit]) -> Credit:
    return Credit(
        np.concatenate([block.values for block in blocks]),
        all(block.exact for block in blocks),
        np.concatenate([block.size for block in blocks]),
        np.concatenate([block.error for block in blocks]),
    )


class _Blas:
    """The limit on BLAS threads is process-wide, so the last of several callers lifts it."""

    def __init__(self) -> None:
        self._lock, self._callers, self._limit = threading.Lock(), 0, None

    @contextmanager
    def pinned(self) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                self._limit = _controller().limit(limits=1, user_api="blas")
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers and self._limit is not None:
                    self._limit.restore_original_limits()


_controller = cache(ThreadpoolController)
_BLAS = _Blas()
