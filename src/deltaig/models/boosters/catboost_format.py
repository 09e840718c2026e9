"""CatBoost's binary model as validated trees.

Its JSON export holds the same, but needs a file and spells out every table of target statistics.
Field numbers follow CatBoost's model.fbs, features.fbs and ctr_data.fbs.
"""

from typing import NamedTuple

import numpy as np

from deltaig.arrays import Floats, Index, Mask
from deltaig.models.boosters.flatbuffer import Record
from deltaig.models.forms.tree_builder import (
    Nodes,
    build_trees,
    float32_cuts,
    pack_sets,
    require_sizes,
    require_sound,
)
from deltaig.models.forms.trees import Trees
from deltaig.tables.memory import require_memory

_HEADER_BYTES = 8
_CORE_VERSION, _CORE_TREES = range(2)
(
    _DIMENSION, _SPLITS, _SIZES, _STARTS, _CATEGORIES, _FLOATS, _ONE_HOTS, _STATISTICS,
    _LEAVES, _WEIGHTS, _STEPS, _LEAF_OF_NODE, _TEXTS, _ESTIMATES,
) = range(14)  # fmt: skip
_HAS_NANS, _FLOAT_INDEX, _FLOAT_COLUMN, _BORDERS, _FLOAT_NAME, _NAN_TREATMENT = range(6)
_INDEX, _CATEGORY_COLUMN, _ONE_HOT_VALUES = 0, 1, 1
_STATISTIC_BORDERS, _ESTIMATE_BORDERS = 1, 3
_TABLE_BASE, _TABLE_BUCKETS, _TABLE_ROWS, _TABLE_DENOMINATOR, _TABLE_CLASSES = range(5)
_BASE_KIND = 1
_BUCKET, _EMPTY_BUCKET = np.dtype([("hash", "<u8"), ("row", "<u4")]), 2**64 - 1
# By kind of statistic: two means and two counts. The other kinds keep one word a class.
_WORDS_PER_ROW = {2: 2, 3: 2, 4: 1, 5: 1}
_NAN_IS_HIGH = 2
_MOST_LEVELS = 30
FORMAT_VERSION = b"FlabuffersModel_v1"  # As CatBoost spells it.


class _Tests(NamedTuple):
    """Every test that a node may make. A one-hot test has a `code`, and any other -1."""

    column: Index
    cut: Floats
    missing_low: Mask
    code: Index


class _Layout(NamedTuple):
    """Nodes with their child where the test fails, or -1 at a leaf, and where it holds."""

    sizes: Index
    low: Index
    high: Index
    test: Index
    value: Floats


class Contents(NamedTuple):
    """`trees` is the plain sum of leaves, and means nothing where there is an `obstacle`."""

    trees: Trees
    obstacle: str | None


def require_whole(data: bytes) -> None:
    require_sound(len(data) >= _HEADER_BYTES + _size(data[4:_HEADER_BYTES]), "it ends too soon")


def format_version(data: bytes) -> bytes:
    return _core(data).vector(_CORE_VERSION, np.uint8).tobytes()


def read_contents(data: bytes, feature_count: int) -> Contents:
    model = _core(data).record(_CORE_TREES)
    width = model.number(_DIMENSION, "i", 0)
    leaves = model.vector(_LEAVES, "<f8")
    require_sizes(feature_count, width)
    require_sound(len(leaves) % width == 0, "it has leaves missing")
    splits, sizes = (model.vector(part, "<i4").astype(np.intp) for part in (_SPLITS, _SIZES))
    require_sound(
        (sizes >= 0).all()
        and sizes.sum() == len(splits)
        and np.array_equal(model.vector(_STARTS, "<i4"), np.cumsum(sizes) - sizes),
        "its trees have parts missing",
    )
    unfold = _unfold_steps if len(model.vector(_STEPS, "<u4")) else _unfold_symmetric
    layout = unfold(model, sizes, splits, leaves.reshape(-1, width))
    statistics, estimates = model.records(_STATISTICS), model.records(_ESTIMATES)
    opaque = sum(len(feature.vector(_STATISTIC_BORDERS, "<f4")) for feature in statistics)
    opaque += sum(len(feature.vector(_ESTIMATE_BORDERS, "<f4")) for feature in estimates)
    nodes = _nodes(layout, _tests(model, opaque))
    obstacle = None
    if estimates:
        obstacle = "This CatBoost model splits on text or embedding features."
    elif statistics:
        obstacle = (
            "This CatBoost model splits on target statistics of its categories, which mix "
            "columns; a larger one_hot_max_size avoids them."
        )
    return Contents(build_trees(nodes, feature_count, np.zeros(width)), obstacle)


def check_statistics(data: bytes) -> None:
    """Tables of target statistics follow the core, and CatBoost reads them with no checks."""
    if not _core(data).record(_CORE_TREES).records(_STATISTICS):
        return
    rest = memoryview(data)[_HEADER_BYTES + _size(data[4:_HEADER_BYTES]) :]
    count, rest = _size(rest), rest[4:]
    for _ in range(count):
        require_sound(4 + _size(rest) <= len(rest), "it ends too soon")
        table, rest = Record.root(rest[4 : 4 + _size(rest)]), rest[4 + _size(rest) :]
        buckets = table.vector(_TABLE_BUCKETS, np.uint8).view(_BUCKET)
        rows = buckets["row"][buckets["hash"] != _EMPTY_BUCKET]
        kind = table.record(_TABLE_BASE).number(_BASE_KIND, "b", 0)
        row_bytes = 4 * _WORDS_PER_ROW.get(kind, table.number(_TABLE_CLASSES, "i", 0))
        # A search masks its hash by the size, and goes on until it meets an empty bucket.
        require_sound(
            len(buckets).bit_count() == 1
            and len(rows) < len(buckets)
            and row_bytes > 0
            and (rows < len(table.vector(_TABLE_ROWS, np.uint8)) // row_bytes).all(),
            "a table of target statistics has an index out of range",
        )


def _size(data: bytes | memoryview) -> int:
    return int.from_bytes(data[:4], "little")


def _core(data: bytes) -> Record:
    return Record.root(memoryview(data)[_HEADER_BYTES:])


def _tests(model: Record, opaque: int) -> _Tests:
    """Tests in CatBoost's order: borders, one-hot values, then `opaque` ones, left unread."""
    floats, one_hots = model.records(_FLOATS), model.records(_ONE_HOTS)
    borders = [feature.vector(_BORDERS, "<f4") for feature in floats]
    values = [len(feature.vector(_ONE_HOT_VALUES, "<i4")) for feature in one_hots]
    category_columns = {
        feature.number(_INDEX, "i", -1): feature.number(_CATEGORY_COLUMN, "i", -1)
        for feature in model.records(_CATEGORIES)
    }
    columns = [feature.number(_FLOAT_COLUMN, "i", -1) for feature in floats]
    columns += [category_columns.get(feature.number(_INDEX, "i", -1), -1) for feature in one_hots]
    missing_low = [
        not feature.number(_HAS_NANS, "b", 0)
        or feature.number(_NAN_TREATMENT, "b", 0) != _NAN_IS_HIGH
        for feature in floats
    ]
    # One spare test at the end serves the leaves.
    counts = [*map(len, borders), *values, opaque + 1]
    cuts = float32_cuts(np.concatenate([*borders, np.zeros(sum(values) + opaque + 1)]))
    codes = [np.full(sum(map(len, borders)), -1), *map(np.arange, values), np.full(opaque + 1, -1)]
    return _Tests(
        column=np.repeat([*columns, 0], counts),
        cut=cuts,
        missing_low=np.repeat([*missing_low, *[False] * (len(one_hots) + 1)], counts),
        code=np.concatenate(codes),
    )


def _unfold_symmetric(model: Record, depths: Index, splits: Index, leaves: Floats) -> _Layout:
    """Split k sets bit k of the leaf's number, so the last split goes at the root."""
    require_sound(
        (depths <= _MOST_LEVELS).all() and (2**depths).sum() == len(leaves),
        "it has leaves missing",
    )
    sizes = 2 ** (depths + 1) - 1
    require_memory((sizes.sum(), 12 + leaves.shape[1]), "The model's trees")
    node = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    level = np.frexp(node + 1)[1] - 1
    is_split = level < np.repeat(depths, sizes)
    test = np.full(len(node), -1)
    test[is_split] = splits[(np.repeat(np.cumsum(depths) - 1, sizes) - level)[is_split]]
    value = np.zeros((len(node), leaves.shape[1]))
    value[~is_split] = leaves
    return _Layout(sizes, np.where(is_split, 2 * node + 1, -1), 2 * node + 2, test, value)


def _unfold_steps(model: Record, sizes: Index, splits: Index, leaves: Floats) -> _Layout:
    """A node steps ahead to each child, and a step of 0 ends at the node's own leaf.

    Stored node i becomes nodes 2i and 2i + 1, the second being that leaf.
    """
    steps = model.vector(_STEPS, np.dtype(("<u2", 2))).astype(np.intp)
    rows, spare = np.divmod(model.vector(_LEAF_OF_NODE, "<u4").astype(np.intp), leaves.shape[1])
    require_sound(len(steps) == len(rows) == len(splits), "its trees have parts missing")
    ends = (steps == 0).any(axis=1)
    require_sound((rows[ends] < len(leaves)) & (spare[ends] == 0), "a leaf index is out of range")
    value = np.zeros((len(steps), leaves.shape[1]))
    value[ends] = leaves[rows[ends]]
    node = np.arange(len(steps)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    children = np.full((2 * len(steps), 2), -1)
    targets = 2 * (node[:, None] + steps) + (steps == 0)
    children[::2] = np.where(steps.any(axis=1, keepdims=True), targets, -1)
    low, high = children.T
    return _Layout(2 * sizes, low, high, np.repeat(splits, 2), np.repeat(value, 2, axis=0))


def _nodes(layout: _Layout, tests: _Tests) -> Nodes:
    is_split = layout.low != -1
    made = layout.test[is_split]
    require_sound((made >= 0) & (made < len(tests.code) - 1), "a split index is out of range")
    test = np.where(is_split, layout.test, -1)
    code = tests.code[test]
    # The one category that passes a one-hot test goes high, and in `Trees` a set goes left.
    one_hot = code >= 0
    at = np.flatnonzero(one_hot)
    return Nodes(
        sizes=layout.sizes,
        left=np.where(one_hot, layout.high, layout.low),
        right=np.where(one_hot, layout.low, layout.high),
        feature=tests.column[test],
        cut=tests.cut[test],
        missing_left=tests.missing_low[test],
        value=layout.value,
        sets=pack_sets(len(code), at, np.ones_like(at), code[at]),
    )
