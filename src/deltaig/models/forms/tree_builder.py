"""Assemble and validate a `Trees` form. No compiled code reads a tree that has not passed here."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deltaig.arrays import Floats, Index, Mask
from deltaig.errors import InputError
from deltaig.models.forms.trees import Trees
from deltaig.tables.memory import require_memory

MOST_FEATURES = 5_000_000
MOST_OUTPUTS = 100_000


class CategorySets(NamedTuple):
    """For each node its set, or -1, and the sets themselves as `Trees` holds them."""

    of_node: Index
    offsets: Index
    words: NDArray[np.uint32]


class Nodes(NamedTuple):
    """The nodes of all trees, tree after tree, each root first. Fields are as in `Trees`.

    Children are numbered within their own tree. What a leaf holds for a split, or a split for a
    value, is ignored.
    """

    sizes: Index
    left: Index
    right: Index
    feature: Index
    cut: Floats
    missing_left: Mask
    value: Floats
    sets: CategorySets | None = None


def require_sound(condition: Any, fault: str) -> None:
    """Refuse a damaged model unless `condition` holds throughout."""
    if not np.all(condition):
        raise InputError(
            f"The model is corrupt: {fault}. Save it again from the program that trained it."
        )


def require_sizes(features: int, outputs: int) -> None:
    """Refuse sizes that a file merely claims, before anything of that size is made."""
    require_sound(
        0 < features <= MOST_FEATURES and 0 < outputs <= MOST_OUTPUTS,
        f"it claims {features:,} features and {outputs:,} outputs, where the limits are "
        f"{MOST_FEATURES:,} and {MOST_OUTPUTS:,}",
    )


def build_trees(
    nodes: Nodes, feature_count: int, intercept: Floats, first_output: Index | None = None
) -> Trees:
    """Check everything that a walk relies on, and drop the nodes that no root reaches."""
    sizes, count = np.asarray(nodes.sizes, dtype=np.intp), len(nodes.left)
    if first_output is None:
        first_output = np.zeros(len(sizes), dtype=np.intp)
    sets = nodes.sets or CategorySets(
        np.full(count, -1), np.zeros(1, np.intp), np.zeros(0, np.uint32)
    )
    per_node = (nodes.right, nodes.feature, nodes.cut, nodes.missing_left, nodes.value)
    lengths = {int(sizes.sum()), len(sets.of_node), *map(len, per_node)}
    require_sound(lengths == {count} and (sizes > 0).all(), "its trees have parts missing")
    last_output = len(intercept) - nodes.value.shape[1]
    require_sound(
        len(first_output) == len(sizes) and _within(first_output, 0, last_output + 1),
        "a tree adds to an output that is out of range",
    )

    roots = np.cumsum(sizes) - sizes
    is_split = nodes.left != -1
    splits = np.flatnonzero(is_split)
    children = np.stack([nodes.left[splits], nodes.right[splits]]).astype(np.intp)
    require_sound(
        (children >= 0) & (children < np.repeat(sizes, sizes)[splits]),
        "a tree has a child index out of range",
    )
    children += np.repeat(roots, sizes)[splits]
    live = _reached(roots, splits, children, count)
    left, right = np.full((2, count), -1, dtype=np.intp)
    left[splits], right[splits] = children
    kept: Any = slice(None)
    if not live.all():
        kept, renumbered = live, np.append(np.cumsum(live) - 1, -1)
        roots, left, right = renumbered[roots], renumbered[left], renumbered[right]

    trees = Trees(
        roots=roots,
        first_output=np.asarray(first_output, dtype=np.intp),
        left=left[kept],
        right=right[kept],
        feature=np.where(is_split, nodes.feature, 0).astype(np.intp, copy=False)[kept],
        cut=np.where(is_split & (sets.of_node == -1), nodes.cut, np.float64(0))[kept],
        missing_left=(is_split & (nodes.missing_left != 0))[kept],
        category_set=np.where(is_split, sets.of_node, -1).astype(np.intp, copy=False)[kept],
        category_offsets=np.asarray(sets.offsets, dtype=np.intp),
        category_words=sets.words,
        value=np.where(is_split[:, None], np.float64(0), nodes.value)[kept],
        intercept=np.asarray(intercept, dtype=np.float64),
    )
    _check_contents(trees, feature_count)
    return trees


def _reached(roots: Index, splits: Index, children: Index, count: int) -> Mask:
    """Which nodes a root reaches. Refuses cycles and shared nodes, with no walk down the trees."""
    parents = np.bincount(children.ravel(), minlength=count)
    parents[roots] += 1
    require_sound(parents <= 1, "a tree has a cycle, or a node with two parents")
    if parents.all() and (children > splits).all():
        return np.ones(count, dtype=bool)
    top = np.arange(count)
    top[children] = splits
    for _ in range(count.bit_length()):  # Each pass doubles how far up `top` has climbed.
        top, lower = top[top], top
        if np.array_equal(top, lower):
            break
    require_sound(~np.isin(top, children), "a tree has a cycle")
    return parents[top] == 1


def require_depth(trees: Trees, most: int) -> None:
    """Refuse trees deeper than `most`, for a library that recurses down them."""
    splits = np.flatnonzero(trees.left != -1)
    if np.diff(trees.roots, append=len(trees.left)).max(initial=0) <= 2 * most:
        return
    above = np.arange(len(trees.left))
    above[trees.left[splits]] = above[trees.right[splits]] = splits
    depth = (above != np.arange(len(above))).astype(np.intp)
    for _ in range(most.bit_length() + 1):
        depth, above = depth + depth[above], above[above]
    if depth.max() > most:
        raise InputError(f"The model has a tree deeper than the limit of {most:,} levels.")


def _check_contents(trees: Trees, feature_count: int) -> None:
    offsets = trees.category_offsets
    require_sound(_within(trees.feature, 0, feature_count), "a feature index is out of range")
    require_sound(~np.isnan(trees.cut), "a threshold is NaN")
    require_sound(np.isfinite(trees.value), "a leaf value is NaN or infinite")
    require_sound(np.isfinite(trees.intercept), "its intercept is NaN or infinite")
    require_sound(
        _within(trees.category_set, -1, len(offsets) - 1)
        and _within(offsets, 0, len(trees.category_words) + 1)
        and (np.diff(offsets) >= 0).all(),
        "a set of categories is out of range",
    )


def _within(indices: Index, start: int, stop: int) -> bool:
    return len(indices) == 0 or bool(start <= indices.min() and indices.max() < stop)


def pack_sets(node_count: int, nodes: Index, sizes: Index, codes: Index) -> CategorySets:
    """Bitsets for the splits at `nodes`, whose members lie in `codes`, `sizes` of them each."""
    require_sound(
        len(nodes) == len(sizes)
        and _within(nodes, 0, node_count)
        and _within(sizes, 0, len(codes) + 1)
        and sizes.sum() == len(codes)
        and _within(codes, 0, 2**24),
        "a set of categories is out of range",
    )
    owners = np.repeat(np.arange(len(nodes)), sizes)
    lengths = np.zeros(len(nodes), dtype=np.intp)
    np.maximum.at(lengths, owners, codes // 32 + 1)
    offsets = np.append(0, np.cumsum(lengths))
    require_memory((offsets[-1],), "The model's sets of categories")
    words = np.zeros(offsets[-1], dtype=np.uint32)
    np.bitwise_or.at(words, offsets[owners] + codes // 32, (1 << codes % 32).astype(np.uint32))
    of_node = np.full(node_count, -1)
    of_node[nodes] = np.arange(len(nodes))
    return CategorySets(of_node, offsets, words)


def float32_cuts(thresholds: Any, *, strict: bool = False) -> Floats:
    """The largest float64 x with `float32(x) <= threshold`, or with `<` if strict."""
    with np.errstate(over="ignore", invalid="ignore"):
        low = thresholds.astype(np.float32)
        too_high = low >= thresholds if strict else low > thresholds
        low = np.where(too_high, np.nextafter(low, np.float32(-np.inf)), low)
        high = np.nextafter(low, np.float32(np.inf))
        # Rounding treats infinity as the next power of two.
        ends = [np.clip(end.astype(np.float64), -(2.0**128), 2.0**128) for end in (low, high)]
        middle = (ends[0] + ends[1]) / 2
        cuts = np.where(middle.astype(np.float32) > low, np.nextafter(middle, -np.inf), middle)
    return np.where(low == np.inf, np.inf, cuts)


def join(forms: Sequence[Trees]) -> Trees:
    """Set the outputs of forms side by side. They must share their features, link and width."""

    def chained(field: str, steps: Sequence[int] | None = None) -> Any:
        parts = [getattr(form, field) for form in forms]
        if steps is not None:
            starts = np.cumsum(steps) - steps
            parts = [np.where(p < 0, p, p + start) for p, start in zip(parts, starts, strict=True)]
        return np.concatenate(parts)

    nodes = [len(form.left) for form in forms]
    # Each form keeps its closing offset, which leaves an unused set between one and the next.
    return replace(
        forms[0],
        roots=chained("roots", nodes),
        first_output=chained("first_output", [len(form.intercept) for form in forms]),
        left=chained("left", nodes),
        right=chained("right", nodes),
        feature=chained("feature"),
        cut=chained("cut"),
        missing_left=chained("missing_left"),
        category_set=chained("category_set", [len(form.category_offsets) for form in forms]),
        category_offsets=chained("category_offsets", [len(form.category_words) for form in forms]),
        category_words=chained("category_words"),
        value=chained("value"),
        intercept=chained("intercept"),
    )
