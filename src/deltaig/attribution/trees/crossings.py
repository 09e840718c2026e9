"""Find where one path crosses the splits of a grove, and put those crossings in path order."""

from typing import NamedTuple

import numpy as np

from deltaig.arrays import Floats, Index, Record
from deltaig.attribution.compiling import inlined
from deltaig.attribution.lanes import choose, get, prefetch
from deltaig.attribution.trees.layout import Grove

# The path leaves leaf `before` for leaf `after`, at `position` from the row. It is `tangled` if a
# split below ties with it on another column.
CROSSING = np.dtype(
    [
        ("position", np.float32),
        *((name, np.uint32) for name in ("split", "column", "before", "after", "tangled")),
    ]
)
# The part of the path between two crossings that has come to a node. Padding speeds indexing.
STRETCH = np.dtype([("node", np.int32), *((name, np.uint32) for name in ("last", "upcoming", "_"))])
# Two stand-ins open and close every path.
_START, _END, FIRST_CROSSING = 0, 1, 2
_RADIX_BITS = 10


class Path(NamedTuple):
    """The answers at both ends, and per column the row's place, `signed_gap` and `latest`."""

    row: Index
    start: Index
    motions: Floats


class Ordering(NamedTuple):
    """Scratch space: two lists of (position bits << 32 | crossing), and the radix counts."""

    keys: Index
    spare: Index
    counts: Index


def make_ordering(room: int) -> Ordering:
    keys, spare = np.empty((2, room), np.int64)
    return Ordering(keys, spare, np.empty((3, 1 << _RADIX_BITS), np.int32))


def make_stretches(room: int) -> np.ndarray:
    """Four lists: a level, the one below, those whose split is crossed, and those at a leaf."""
    return np.empty(4 * room, STRETCH)


@inlined
def locate(split: Record, path: Path) -> tuple[int, int, np.float32]:
    """A split's near child, far child, and position; past the end if the path does not cross it."""
    near, far, is_crossed = _sides(split, path)
    # Arithmetic, because the compiler would turn a choice into a branch that is hard to predict.
    return near, far, _position(split, path) + np.float32(4 * (not is_crossed))


@inlined
def _sides(split: Record, path: Path) -> tuple[int, int, bool]:
    row_left = path.row[split.question] <= split.cut
    left, right = split.children[0], split.children[1]
    is_crossed = row_left != (path.start[split.question] <= split.cut)
    return choose(row_left, left, right), choose(row_left, right, left), is_crossed


@inlined
def _position(split: Record, path: Path) -> np.float32:
    """Rounding to float32 makes equal fractions equal, however they were reached."""
    origin, gap = get(path.motions, 3 * split.column), get(path.motions, 3 * split.column + 1)
    fraction = abs((choose(gap < 0, split.whole_place, split.place) - origin) / gap)
    limit = get(path.motions, 3 * split.column + 2)
    return np.float32(fraction if fraction < limit else limit)


@inlined
def find_crossings(
    grove: Grove, path: Path, stretches: np.ndarray, crossings: np.ndarray, raw: Floats
) -> int:
    """Fill `crossings` and return their end. The row's own leaves are added to `raw`.

    All trees go down a level together, so that the processor waits for many splits at once. To
    spare it a branch, an entry is always written, and its list grows only if the entry counts.
    """
    crossings[_START].position, crossings[_END].position = -1.0, 2.0
    room, width = len(stretches) // 4, len(grove.starts) - 1
    level, below, leaves, count = 0, room, 3 * room, FIRST_CROSSING
    for tree in range(width):
        _put(grove, stretches, tree, grove.starts[tree], _START, _END)
    while width:
        queued, crossed = below, 2 * room
        for stretch in stretches[level : level + width]:
            near, _, is_crossed = _sides(grove.splits[np.uint32(stretch.node)], path)
            node = choose(is_crossed, stretch.node, near)
            at = choose(is_crossed, crossed, choose(near >= 0, queued, leaves))
            _put(grove, stretches, at, node, stretch.last, stretch.upcoming)
            crossed, leaves = crossed + is_crossed, leaves + (node < 0)
            queued += (near >= 0) & (not is_crossed)
        for stretch in stretches[2 * room : crossed]:
            node, far, cuts = _cross(grove, path, stretch, crossings, count)
            at, end = choose(node >= 0, queued, leaves), choose(cuts, count, stretch.upcoming)
            _put(grove, stretches, at, node, stretch.last, end)
            queued, leaves = queued + (node >= 0), leaves + (node < 0)
            _put(grove, stretches, choose(far >= 0, queued, leaves), far, count, stretch.upcoming)
            queued, leaves = queued + (cuts & (far >= 0)), leaves + (cuts & (far < 0))
            count += cuts
        level, below, width = below, level, queued - below
    _note_leaves(grove, stretches[3 * room : leaves], crossings, raw)
    return count


@inlined
def _cross(
    grove: Grove, path: Path, stretch: Record, crossings: np.ndarray, new: int
) -> tuple[int, int, bool]:
    """Write crossing `new`. Returns the child first entered, the far one, and whether it cuts."""
    split = grove.splits[np.uint32(stretch.node)]
    (near, far, _), position = _sides(split, path), _position(split, path)
    opening, close = crossings[stretch.last].position, crossings[stretch.upcoming].position
    if position in (opening, close):
        tied = crossings[stretch.last if position == opening else stretch.upcoming]
        tied.tangled |= tied.column != split.column
    crossing = crossings[np.uintp(new)]
    crossing.position, crossing.split = position, stretch.node
    crossing.column, crossing.tangled = split.column, 0
    return choose(position <= opening, far, near), far, (opening < position) & (position < close)


@inlined
def _put(grove: Grove, stretches: np.ndarray, at: int, node: int, last: int, upcoming: int) -> None:
    stretch = stretches[np.uintp(at)]
    stretch.node, stretch.last, stretch.upcoming = node, last, upcoming
    prefetch(grove.splits, max(node, 0))


@inlined
def _note_leaves(grove: Grove, stretches: np.ndarray, crossings: np.ndarray, raw: Floats) -> None:
    for stretch in stretches:
        leaf = np.uint32(~stretch.node)
        crossings[stretch.last].after, crossings[stretch.upcoming].before = leaf, leaf
        prefetch(grove.leaves, leaf * grove.leaves.shape[1])
        if stretch.last == _START:
            for output in range(grove.leaves.shape[1]):
                raw[grove.outputs[leaf] + output] += grove.leaves[leaf, output]


@inlined
def differ(grove: Grove, leaf: int, other: int) -> bool:
    differs = False
    for output in range(grove.leaves.shape[1]):
        differs |= grove.leaves[leaf, output] != grove.leaves[other, output]
    return differs


@inlined
def sort_crossings(grove: Grove, crossings: np.ndarray, end: int, ordering: Ordering) -> int:
    """Leave the crossings that can change the score in `ordering.keys`, in path order. Count them.

    A position's 30 bits take 3 passes.
    """
    spare, keys, counts = ordering
    count, digit = 0, (1 << _RADIX_BITS) - 1
    for at in range(FIRST_CROSSING, end):
        crossing = crossings[np.uintp(at)]
        keys[np.uintp(count)] = np.int64(np.float32(crossing.position).view(np.int32)) << 32 | at
        count += (crossing.tangled != 0) | differ(grove, crossing.before, crossing.after)
    if count < 100:
        for at in range(count):
            key, slot = keys[at], at
            while slot and spare[slot - 1] > key:
                spare[slot] = spare[slot - 1]
                slot -= 1
            spare[slot] = key
        return count
    for turn in range(3):
        shift, starts = 32 + turn * _RADIX_BITS, counts[turn]
        for bucket in range(digit + 1):
            starts[bucket] = 0
        for at in range(count):
            starts[keys[at] >> shift & digit] += 1
        total = 0
        for bucket in range(digit + 1):
            starts[bucket], total = total, total + starts[bucket]
        for at in range(count):
            bucket = keys[at] >> shift & digit
            spare[np.uint32(starts[bucket])] = keys[at]
            starts[bucket] += 1
        keys, spare = spare, keys
    return count
