"""The memory of the additive kernel, which takes `ROWS` rows against `WIDE` baseline rows at once.

A row has a *lane* for each baseline row, and a *mask* is an integer with a bit for each lane, or
for each row. A *bound* is where a split cuts a row's stay in a node: in each lane a position, and
the sets of columns that tie there to open the next stay and to close the last. A set has a bit for
each slot on the branch, in *planes* of one byte.

What has a fixed size is in records, so that hot loops need few pointers.
"""

from typing import NamedTuple

import numpy as np

from deltaig.arrays import Floats, Index, Record
from deltaig.attribution import lanes
from deltaig.attribution.compiling import inlined, kernel
from deltaig.attribution.lanes import NARROW, WIDE
from deltaig.attribution.trees.layout import Ends, Grove, Layout, answer, below

ROWS = 32
# The lanes of all rows. The bounds of the split in hand at each depth fill one block.
BLOCK = ROWS * WIDE
# Positions are compared as the bits of their float32.
BEFORE_PATH, MIDPOINT, AFTER_PATH, NEVER = -1, 0x3F000000, 0x40000000, 0x40000001
# How a column moves along a batch's paths.
SLIDES, SWITCHES, VARIES = range(3)
OPENS, CLOSES = range(2)
# Added to this, a number from -1 to 1 has a fixed exponent, and so can be summed as an integer.
BIAS = 3.0


def _by_row(*names: str) -> list[tuple[str, type, tuple[int]]]:
    return [(name, np.int64, (ROWS,)) for name in names]


# One node. `rows` masks the rows that reach it. For each: the lanes that do, those whose stay lasts
# more than an instant, and where its two bounds are. A child shares one bound with its parent.
_FRAME = np.dtype([*_by_row("alive", "lasting", "opening", "close"), ("rows", np.int64, (NARROW,))])
_BENCH = np.dtype(
    [
        *_by_row("own_leaves", "offsets"),
        # At a split: the lanes that cross it, and those that do so beyond or within each bound.
        *_by_row("crosses", "too_early", "too_late", "after_opening", "before_close"),
        # At a leaf, an *arrival* is a row and a lane, and `counts` has how many each row has.
        *_by_row("counts"),
        ("arrivals", np.uint16, (BLOCK + WIDE,)),
        ("sets", np.uint8, (2, BLOCK)),
        ("bias", np.float64, (NARROW,)),
        ("weights", np.float64, (WIDE,)),
        ("bits", np.float64, (256, NARROW)),
        ("totals", np.int64, (ROWS, NARROW)),
    ]
)
_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")


class Starts(NamedTuple):
    """Up to `WIDE` baseline rows. `places` is (columns, lanes), and `goes_left` has a mask a split.

    The `weights` add up to one, and are in units of `total`.
    """

    places: Floats
    weights: Floats
    total: float
    present: int
    goes_left: Index


class Work(NamedTuple):
    """One thread's scratch space.

    By column and row, `origins` has the row's place and a unit, and `gaps` each lane's `signed_gap`
    in that unit. Credit gathers in `sums`, by slot, until the slot's column in `owners` changes.
    """

    answers: Index
    motions: Index
    origins: Floats
    gaps: np.ndarray
    frames: np.ndarray
    positions: np.ndarray
    sets: np.ndarray
    bench: np.ndarray
    owners: np.ndarray
    sums: Floats
    credit: Floats


def make_starts(grove: Grove, ends: Ends, weights: Floats) -> Starts:
    # Spare lanes repeat a row, so that they move as the others do.
    order = np.arange(WIDE) % len(weights)
    return Starts(
        places=np.ascontiguousarray(ends.places[np.ix_(order, grove.columns)].T),
        weights=weights[order] / weights.sum(),
        total=float(weights.sum()),
        present=(1 << len(weights)) - 1 if len(weights) < WIDE else -1,
        goes_left=_left_masks(grove, ends.features[order]),
    )


def make_work(layout: Layout, groves: list[Grove], rows: int) -> Work:
    columns = max(len(grove.columns) for grove in groves)
    questions = max(len(grove.questions.kind) for grove in groves)
    planes, levels = -(-layout.most_columns // NARROW), layout.depth + 1
    rows, width = min(-(-rows // NARROW) * NARROW, ROWS), groves[0].leaves.shape[1]
    work = Work(
        answers=lanes.zeros((questions, rows), np.int64),
        motions=np.empty(columns, np.int64),
        origins=np.empty((columns, rows, 2)),
        gaps=lanes.zeros((columns, rows, WIDE), np.float32),
        frames=lanes.zeros((2 * levels,), _FRAME),
        positions=lanes.zeros((levels, BLOCK), np.int32),
        sets=lanes.zeros((levels * ROWS, 2 * planes, WIDE), np.uint8),
        bench=lanes.zeros((1,), _BENCH),
        owners=np.zeros((planes * NARROW, ROWS), np.uint32),
        sums=lanes.zeros((planes, width, ROWS, NARROW), np.float64),
        credit=np.zeros((columns, width, ROWS)),
    )
    work.positions[0, :WIDE], work.positions[0, WIDE:] = BEFORE_PATH, AFTER_PATH
    work.frames["lasting"][0], work.frames["close"][0] = -1, WIDE
    bench = work.bench
    bench["offsets"], bench["bias"], bench["bits"] = np.arange(0, BLOCK, WIDE), BIAS, _BITS
    return work


@inlined
def bounds_of(split: Record) -> int:
    """Where a split's bounds start. The first block holds the ends of the path."""
    return below(split) // 2 * BLOCK


@inlined
def set_at(bound: int, role: int, plane: int, work: Work) -> int:
    """Where in `work.sets` a plane starts, of the set that `OPENS` or `CLOSES` at a bound."""
    return bound * work.sets.shape[1] + (2 * plane + role) * WIDE


@kernel
def first_leaves(grove: Grove, features: Floats) -> Index:
    """Each row's leaf in the first tree, counted from the left."""
    answers = np.empty(len(grove.questions.kind), np.int64)
    leaves = np.empty(len(features), np.intp)
    for row in range(len(features)):
        answer(grove.questions, features[row], answers)
        node = 0
        while node >= 0:
            split = grove.splits[node]
            node = split.children[int(answers[split.question] > split.cut)]
        leaves[row] = ~node
    return leaves


@kernel
def _left_masks(grove: Grove, features: Floats) -> Index:
    """For each split, the mask of the `WIDE` rows that go left."""
    answers = np.empty((len(grove.questions.kind), WIDE), np.int64)
    for lane in range(WIDE):
        answer(grove.questions, features[lane], answers[:, lane])
    masks = np.empty(len(grove.splits), np.int64)
    for at, split in enumerate(grove.splits):
        mask = 0
        for lane in range(WIDE):
            mask |= (answers[split.question, lane] <= split.cut) << lane
        masks[at] = mask
    return masks
