"""The kernel for additive trees: a batch of rows goes down each tree together, node by node.

Positions run from a row (0) to its baseline rows (1), which are in vector lanes. The child on the
row's side of a split is the *near* one in every lane. A lane stays in a node for one interval of
positions, and keeps the sets of columns that tie to open and to close it; they share the credit
for a leaf. Subtrees that no lane reaches are skipped.

Every step is a loop over rows with no branch to mispredict. No row's result depends on the others.
Slow twin: `tests/support/slow_trees.py`.
"""

import numpy as np

from deltaig.arrays import Floats, Index, Record
from deltaig.attribution.compiling import inlined, lean_kernel
from deltaig.attribution.lanes import (
    NARROW,
    load,
    lowest_bit,
    prefetch,
    put,
    splat,
    store,
    to_bits,
    where,
)
from deltaig.attribution.trees.cuts import cut_stays, measure_gaps
from deltaig.attribution.trees.frames import ROWS, SLIDES, Starts, Work, bounds_of
from deltaig.attribution.trees.layout import Ends, Grove, answer, below
from deltaig.attribution.trees.leaf_credit import credit_leaf, hand_over


@lean_kernel
def add_credit(
    grove: Grove, starts: Starts, rows: Ends, shares: Floats, work: Work, out: Floats
) -> None:
    """Add a grove's attributions to `out`, (rows, columns, outputs). Its trees share outputs."""
    for lane, weight in enumerate(starts.weights):
        work.bench[0].weights[lane] = weight
    for first in range(0, len(out), ROWS):
        batch = slice(first, first + ROWS)
        _begin(grove, starts, rows.features[batch], rows.places[batch], work)
        for root in grove.starts[:-1]:
            _find_own_leaves(grove, root, work)
            _credit_tree(grove, root, starts, shares, work)
        _finish(grove, starts.total, work, out[batch])


@inlined
def _begin(grove: Grove, starts: Starts, features: Floats, places: Floats, work: Work) -> None:
    root, count = work.frames[0], len(features)
    root.rows[0] = (1 << count) - 1
    for row in range(ROWS):
        root.alive[row] = starts.present if row < count else 0
    for row in range(count):
        answer(grove.questions, features[row], work.answers[: len(grove.questions.kind), row])
    for at, column in enumerate(grove.columns):
        measure_gaps(places[:, column], starts.places[at], at, work)


@inlined
def _finish(grove: Grove, weight: float, work: Work, out: Floats) -> None:
    width = grove.leaves.shape[1]
    for row in range(len(out)):
        for slot in range(len(work.owners)):
            hand_over(slot, row, 0, width, work)
        for at, column in enumerate(grove.columns):
            for output in range(width):
                out[row, column, grove.outputs[0] + output] += weight * work.credit[at, output, row]
                work.credit[at, output, row] = 0.0


@inlined
def _find_own_leaves(grove: Grove, node: int, work: Work) -> None:
    stop = node + int(grove.splits[node].size)
    while node < stop:
        split = grove.splits[np.uintp(node)]
        here, right = work.frames[split.frame].rows[0], 0
        if not here:
            node += int(split.size)
            continue
        prefetch(grove.splits, split.children[1])
        for row in range(0, work.answers.shape[1], NARROW):
            right |= to_bits(_goes_right(split, row, work)) << row
        for side in range(2):
            there, child = here & (right if side else ~right), split.children[side]
            work.frames[np.uintp(below(split) + side)].rows[0] = there
            while there and child < 0:
                put(work.bench[0].own_leaves, lowest_bit(there), ~child)
                there &= there - 1
        node += 1


@inlined
def _credit_tree(grove: Grove, node: int, starts: Starts, shares: Floats, work: Work) -> None:
    stop, width, tied = node + int(grove.splits[node].size), grove.leaves.shape[1], False
    while node < stop:
        split = grove.splits[np.uintp(node)]
        if not work.frames[split.frame].rows[0]:
            node += int(split.size)
            continue
        prefetch(grove.splits, split.children[1])
        prefetch(starts.goes_left, split.children[1])
        crossing = _find_crossings(split, starts.goes_left[np.uintp(node)], work)
        # Planes go by depth, so that those a frame does not write are never written.
        planes, motion = (
            min(split.frame // 2 // NARROW + 1, len(work.sums)),
            work.motions[split.column],
        )
        # With constants for the usual cases, the compiler drops the work they do not need.
        if planes == 1 and width == 1 and motion == SLIDES:
            cut_stays(split, crossing, SLIDES, 1, 1, work)
        elif planes == 1 and width == 1:
            cut_stays(split, crossing, motion, 1, 1, work)
        else:
            cut_stays(split, crossing, motion, planes, width, work)
        tied |= _fill_children(split, work)
        for side in range(2):
            leaf, frame = ~split.children[side], work.frames[np.uintp(below(split) + side)]
            if leaf < 0 or not frame.rows[0]:
                continue
            if split.slots <= NARROW and width == 1:
                credit_leaf(grove.leaves, leaf, frame, 1, 1, tied, shares, work)
            else:
                planes = (split.slots + NARROW - 1) // NARROW
                credit_leaf(grove.leaves, leaf, frame, planes, width, tied, shares, work)
        node += 1


@inlined
def _goes_right(split: Record, row: int, work: Work) -> Index:
    return load(work.answers, split.question * work.answers.shape[1] + row) > splat(split.cut)


@inlined
def _rows_in(masks: Index, first: int) -> int:
    """The mask of those rows, from `first` on, that have any lane."""
    return (to_bits(masks == splat(0)) ^ 255) << first


@inlined
def _find_crossings(split: Record, goes_left: int, work: Work) -> int:
    """Note the lanes whose path crosses a split, and return the mask of rows that have any."""
    frame, bench, crossing = work.frames[split.frame], work.bench[0], 0
    for row in range(0, work.answers.shape[1], NARROW):
        other_side = where(_goes_right(split, row, work), splat(goes_left), splat(~goes_left))
        crosses = other_side & load(frame.alive, row)
        store(bench.crosses, row, crosses)
        crossing |= _rows_in(crosses, row)
    return crossing


@inlined
def _fill_children(split: Record, work: Work) -> bool:
    """Write the children's frames once the stays are cut. Returns whether any lane has a tie."""
    frame, bench = work.frames[split.frame], work.bench[0]
    left, right = work.frames[np.uintp(below(split))], work.frames[np.uintp(below(split) + 1)]
    none, every = splat(0), splat(-1)
    ties, lefts, rights = none, 0, 0
    for row in range(0, work.answers.shape[1], NARROW):
        # A row with no crossing was not cut, and goes whole into its near child.
        whole, is_right = load(bench.crosses, row) == none, _goes_right(split, row, work)
        alive, lasting = load(frame.alive, row), load(frame.lasting, row)
        near = where(whole, alive, alive & (load(bench.too_early, row) ^ every))
        far = where(whole, none, alive & (load(bench.too_late, row) ^ every))
        near_lasting = where(whole, lasting, lasting & load(bench.after_opening, row))
        far_lasting = lasting & load(bench.before_close, row)
        ties = ties | near & (near_lasting ^ every) | far & (far_lasting ^ every)
        opening, close = load(frame.opening, row), load(frame.close, row)
        new = splat(bounds_of(split)) + load(bench.offsets, row)
        _deal(near, far, is_right, left.alive, right.alive, row)
        _deal(near_lasting, far_lasting, is_right, left.lasting, right.lasting, row)
        _deal(opening, new, is_right, left.opening, right.opening, row)
        _deal(where(whole, close, new), close, is_right, left.close, right.close, row)
        lefts |= _rows_in(where(is_right, far, near), row)
        rights |= _rows_in(where(is_right, near, far), row)
    left.rows[0], right.rows[0] = lefts, rights
    return _rows_in(ties, 0) != 0


@inlined
def _deal(near: Index, far: Index, is_right: Index, left: Index, right: Index, row: int) -> None:
    store(left, row, where(is_right, far, near))
    store(right, row, where(is_right, near, far))
