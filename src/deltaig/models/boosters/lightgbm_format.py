"""LightGBM's model text as validated trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from deltaig.arrays import Floats, Index, Mask
from deltaig.models.forms.tree_builder import (
    CategorySets,
    Nodes,
    build_trees,
    require_sizes,
    require_sound,
)
from deltaig.models.forms.trees import Trees

# LightGBM reads any magnitude up to this as 0.
ZERO = float(np.float32(1e-35))
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING_MISSING, _ZERO_MISSING, _NAN_MISSING = range(3)


@dataclass(frozen=True, eq=False)
class Text:
    """The `key=value` lines of the header and of each tree, and all that follows the trees."""

    header: dict[str, str]
    trees: list[dict[str, str]]
    tail: str

    @classmethod
    def parse(cls, text: str) -> "Text":
        body, end, tail = text.partition("\nend of trees\n")
        require_sound(bool(end), "it ends before its last tree")
        header, *trees = map(_entries, body.split("\nTree="))
        return cls(header, trees, tail)

    @property
    def feature_count(self) -> int:
        return int(self.header["max_feature_idx"]) + 1

    @property
    def output_count(self) -> int:
        return int(self.header["num_tree_per_iteration"])

    @property
    def has_linear_leaves(self) -> bool:
        return any(tree.get("is_linear", "0") != "0" for tree in self.trees)

    def parameter(self, name: str) -> str:
        """A training parameter as written, or "" if it is not recorded."""
        return self.tail.partition(f"\n[{name}: ")[2].partition("]\n")[0]

    def counts(self, key: str) -> Index:
        return np.array([int(tree[key]) for tree in self.trees], dtype=np.intp)

    def numbers(self, key: str, lengths: Index, dtype: Any = np.intp) -> Any:
        """One list from every tree, chained. Each must have its given length."""
        lines = [tree.get(key, "") for tree in self.trees]
        found = [line.count(" ") + 1 if line else 0 for line in lines]
        require_sound(found == lengths, f"a tree has part of its {key} missing")
        chained = " ".join(filter(None, lines))
        if not chained:
            return np.zeros(0, dtype)
        return np.loadtxt([chained], dtype, comments=None, delimiter=" ", ndmin=1)


def _entries(block: str) -> dict[str, str]:
    return {key: value for key, _, value in (line.partition("=") for line in block.split("\n"))}


def raw_form(text: Text) -> tuple[Trees, Mask, Mask]:
    """The sum of leaves, and the features with splits that take zero, and NaN alone, as missing."""
    outputs, leaves = text.output_count, text.counts("num_leaves")
    require_sizes(text.feature_count, outputs)
    require_sound(len(leaves) % outputs == 0 and (leaves > 0).all(), "it has trees missing")
    splits = leaves - 1
    feature, kinds = (text.numbers(key, splits) for key in ("split_feature", "decision_type"))
    thresholds = text.numbers("threshold", splits, np.float64)
    categorical, missing = (kinds & _CATEGORICAL) != 0, (kinds >> 2) & 3
    # Where nothing is missing, NaN is read as 0. It is in no set of categories.
    missing_left = np.where(missing == _NOTHING_MISSING, thresholds >= 0, kinds & _DEFAULT_LEFT)
    sets = _category_sets(text, splits, categorical, thresholds)

    # Each tree's splits come first, and then its leaves.
    is_split = np.repeat(np.tile([True, False], len(leaves)), np.c_[splits, leaves].ravel())

    def spread(values: Any, blank: Any, where: Mask = is_split) -> Any:
        per_node = np.full(len(where), blank, dtype=values.dtype)
        per_node[where] = values
        return per_node

    def children(key: str) -> Index:
        child, own_splits = text.numbers(key, splits), np.repeat(splits, splits)
        require_sound(child < own_splits, "a tree has a child index out of range")
        return spread(np.where(child < 0, own_splits + ~child, child), -1)

    nodes = Nodes(
        sizes=splits + leaves,
        left=children("left_child"),
        right=children("right_child"),
        feature=spread(feature, 0),
        cut=spread(_cuts(thresholds), 0),
        missing_left=spread((missing_left != 0) & ~categorical, False),
        value=spread(text.numbers("leaf_value", leaves, np.float64), 0, ~is_split)[:, None],
        sets=sets._replace(of_node=spread(sets.of_node, -1)),
    )
    count = text.feature_count
    trees = build_trees(nodes, count, np.zeros(outputs), np.arange(len(leaves)) % outputs)
    require_sound(len(trees.left) == len(is_split), "a tree has nodes that no branch reaches")
    zero_gaps, nan_gaps = (
        np.bincount(feature[~categorical & (missing == kind)], minlength=count) > 0
        for kind in (_ZERO_MISSING, _NAN_MISSING)
    )
    return trees, zero_gaps, nan_gaps


def _cuts(thresholds: Floats) -> Floats:
    """A threshold among the magnitudes that count as 0 acts at the edge of them."""
    edges = np.where(thresholds < 0, np.nextafter(-ZERO, -1), ZERO)
    return np.where(np.abs(thresholds) <= ZERO, edges, thresholds)


def _category_sets(text: Text, splits: Index, categorical: Mask, numbers: Floats) -> CategorySets:
    """A categorical split's threshold numbers a set in its own tree. The sets are per split."""
    counts = text.counts("num_cat")
    bounds_each = counts + (counts > 0)
    bounds = text.numbers("cat_boundaries", bounds_each)
    ends = np.cumsum(bounds_each)
    words_each = np.where(counts > 0, np.append(0, bounds)[ends], 0)
    words = text.numbers("cat_threshold", words_each, np.uint32)
    require_sound(
        (bounds >= 0).all()
        and (~categorical | ((numbers >= 0) & (numbers < np.repeat(counts, splits)))).all(),
        "a set of categories is out of range",
    )
    numbers = np.where(categorical, numbers, 0).astype(np.intp)
    return CategorySets(
        of_node=np.where(categorical, numbers + np.repeat(ends - bounds_each, splits), -1),
        offsets=np.append(
            bounds + np.repeat(np.cumsum(words_each) - words_each, bounds_each), len(words)
        ),
        words=words,
    )
