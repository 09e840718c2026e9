"""Additive trees: cut the work into pieces that fit the processor's caches, and run the kernel."""

from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from deltaig.arrays import Floats, Index
from deltaig.attribution.lanes import NARROW, WIDE
from deltaig.attribution.threads import map_blocks
from deltaig.attribution.trees.additive_kernel import add_credit
from deltaig.attribution.trees.frames import ROWS, Starts, first_leaves, make_starts, make_work
from deltaig.attribution.trees.layout import Ends, Grove, Layout
from deltaig.attribution.trees.leaf_credit import tie_shares
from deltaig.errors import UnsupportedModelError

_SPLITS_PER_GROVE = 16_384
_MOST_COLUMNS_ON_A_BRANCH = 2000
# A batch of any rows visits nearly all of a tree up to this size.
_MOST_SPLITS_VISITED = 256
# Paths times trees for one thread between chances to hear Ctrl-C.
_PATHS_PER_BLOCK = 5_000_000


def build(layout: Layout, baseline: Ends, weights: Floats, n_jobs: int) -> Callable[[Ends], Floats]:
    """A function from rows to their (rows, columns, raw outputs) attributions."""
    if layout.most_columns > _MOST_COLUMNS_ON_A_BRANCH:
        raise UnsupportedModelError(
            f"A branch of this model tests {layout.most_columns:,} different columns; the limit "
            f"is {_MOST_COLUMNS_ON_A_BRANCH:,}. Limit the trees' depth."
        )
    groves = [layout.grove(first, last) for first, last in _grove_bounds(layout)]
    shares = tie_shares(layout.most_columns)

    is_deep = layout.split_counts.max(initial=0) > _MOST_SPLITS_VISITED

    def alike_together(ends: Ends) -> Index:
        """An order in which rows that share a batch, or lanes, can skip more of a deep tree."""
        if not is_deep or len(ends.features) <= ROWS:
            return np.arange(len(ends.features))
        return np.argsort(first_leaves(groves[0], ends.features), kind="stable")

    order = alike_together(baseline)

    def prepare(first: int) -> list[tuple[Grove, Starts]]:
        part = order[first : first + WIDE]
        ends = baseline.take(part)
        return [(grove, make_starts(grove, ends, weights[part])) for grove in groves]

    # Only the first parts of a large baseline are kept ready, which bounds memory.
    ready = {first: prepare(first) for first in range(0, min(len(weights), 2 * WIDE), WIDE)}
    paths = len(layout.split_counts) * min(len(weights), WIDE)
    largest_block = ROWS * min(max(_PATHS_PER_BLOCK // max(paths * ROWS, 1), 1), 16)

    def attribute(rows: Ends) -> Floats:
        out = np.zeros((*rows.places.shape, len(layout.trees.intercept)))

        def add_block(block: slice) -> None:
            work = make_work(layout, groves, block.stop - block.start)
            own = block.start + alike_together(rows.take(block))
            ends, credit = rows.take(own), out[own]
            for grove, starts in prepared:
                add_credit(grove, starts, ends, shares, work, credit)
            out[own] = credit

        size = min(largest_block, max(-(-len(out) // n_jobs), NARROW))
        for first in range(0, len(weights) if groves else 0, WIDE):
            prepared = ready.get(first) or prepare(first)
            map_blocks(add_block, len(out), size, n_jobs)
        return out

    return attribute


def _grove_bounds(layout: Layout) -> Iterator[tuple[int, int]]:
    """Runs of trees that serve the same outputs and have about `_SPLITS_PER_GROVE` splits."""
    counts = layout.split_counts
    part = (np.cumsum(counts) - counts) // _SPLITS_PER_GROVE
    breaks = np.flatnonzero(np.diff(part) | np.diff(layout.first_output)) + 1
    for first, last in pairwise([0, *breaks.tolist(), len(counts)]):
        if counts[first:last].any():
            yield first, last
