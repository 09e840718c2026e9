"""Lay trees out for the kernels: compact split records, with each cut placed in the user's column.

A split's answer at the two ends of a path comes from the encoded features, so it is always the
library's own. Only the position of a crossing comes from the user's column.
"""

from typing import Any, NamedTuple

import numpy as np

from deltaig.arrays import Floats, Index, Mask, Record
from deltaig.attribution import lanes
from deltaig.attribution.compiling import inlined, kernel
from deltaig.models.encoding import Encoding
from deltaig.models.forms.trees import Trees
from deltaig.tables.table import Table

# Where a split stands in its tree. Each distinct column on a branch takes the next `slot`, and
# `slots` are taken so far; it is `repeated` if a split above has its column. `frame` is twice the
# depth, plus one for a right child, and its subtree has `size` splits.
_STANDING = np.dtype([(name, np.uint32) for name in ("slot", "slots", "repeated", "frame", "size")])
# A split goes left where `answers[question] <= cut`. Child c is a split, or if negative, leaf ~c.
# It is padded to one cache line.
SPLIT = np.dtype(
    [
        ("cut", np.int64),
        ("place", np.float64),
        ("whole_place", np.float64),
        ("children", np.int32, (2,)),
        ("question", np.uint32),
        ("column", np.uint32),
        *_STANDING.descr,
        ("_", np.uint32),
    ]
)
# What a question asks of its feature, where it is not the number of a category set.
_GAPS_RIGHT, _GAPS_LEFT = -1, -2
_HIGHEST = 2**63 - 1


class Questions(NamedTuple):
    """The distinct things that splits ask of a row, so that every split is one comparison."""

    feature: Index
    kind: Index
    category_offsets: Index
    category_words: np.ndarray


class Grove(NamedTuple):
    """Some trees, with only the columns and questions that they use.

    Tree t has the splits `starts[t]:starts[t + 1]`, the first being its root; bare leaves are
    left out. `leaves` is (leaves, width), and `outputs` has the first raw output that each leaf
    adds to.
    """

    splits: np.ndarray
    starts: Index
    leaves: Floats
    outputs: Index
    columns: Index
    questions: Questions


class Ends(NamedTuple):
    """Path ends: their encoded features, and their places in the user's columns.

    A place is NaN wherever the column must switch.
    """

    features: Floats
    places: Floats

    def take(self, rows: slice | Index) -> "Ends":
        return Ends(self.features[rows], self.places[rows])


def read_ends(table: Table, encoding: Encoding, switches: Mask) -> Ends:
    fixed = switches | table.categories | encoding.gaps(table) | np.isinf(table.values)
    places = np.where(fixed, np.nan, table.values)
    return Ends(encoding.for_kernels(table), np.ascontiguousarray(places))


class Layout:
    """A model's trees in depth-first order, ready to be cut into groves."""

    def __init__(self, trees: Trees, encoding: Encoding, switches: Mask, baseline: Table) -> None:
        self.trees = trees
        self._sources = encoding.sources
        is_split = trees.left >= 0
        columns = np.zeros(len(is_split), dtype=np.intp)
        columns[is_split] = encoding.sources[trees.feature[is_split]]
        by_output = np.argsort(trees.first_output, kind="stable")
        self.first_output = trees.first_output[by_output]
        self._standings = np.zeros(len(is_split), _STANDING)
        self._order, self._bounds = _walk(
            *(
                np.array(part, np.intp)
                for part in (trees.roots[by_output], trees.left, trees.right)
            ),
            columns,
            len(switches),
            self._standings,
        )
        self.most_columns = int(self._standings["slots"].max(initial=1))
        self.depth = int(self._standings["frame"].max(initial=0)) // 2
        self.split_counts = np.diff(self._bounds) // 2
        self._places = np.zeros(len(is_split))
        moving = is_split & (trees.category_set < 0) & ~switches[columns]
        if moving.any():
            places = encoding.pull_back(trees.feature[moving], trees.cut[moving], baseline)
            self._places[moving] = np.nan_to_num(places)
        self._rank = np.empty(len(is_split), dtype=np.intp)

    def reach(self) -> Floats:
        """For each raw output, the most that the intercept and leaves could add up to."""
        trees, nodes = self.trees, self._order
        sizes = np.where((trees.left[nodes] < 0)[:, None], np.abs(trees.value[nodes]), 0.0)
        return np.abs(trees.intercept) + self._by_output(
            np.maximum.reduceat(sizes, self._bounds[:-1]), slice(None)
        )

    def constant(self) -> Floats:
        """The intercept plus the trees that are one bare leaf, which no grove holds."""
        bare = self.split_counts == 0
        leaves = self.trees.value[self._order[self._bounds[:-1][bare]]]
        return self.trees.intercept + self._by_output(leaves, bare)

    def grove(self, first: int, last: int) -> Grove:
        """The trees `first:last`, in order of their outputs."""
        trees, span = self.trees, slice(self._bounds[first], self._bounds[last])
        is_split = trees.left[self._order[span]] >= 0
        nodes, leaves = self._order[span][is_split], self._order[span][~is_split]
        self._rank[nodes], self._rank[leaves] = np.arange(len(nodes)), ~np.arange(len(leaves))

        features, sets = trees.feature[nodes].astype(np.intp), trees.category_set[nodes]
        gaps_left = trees.missing_left[nodes]
        # A category set is asked with either rule for gaps, so its kind holds both.
        kinds = np.where(gaps_left, _GAPS_LEFT, _GAPS_RIGHT)
        kinds = np.where(sets < 0, kinds, 2 * sets.astype(np.intp) + gaps_left)
        count = len(self._sources)
        asked, question = np.unique((kinds - _GAPS_LEFT) * count + features, return_inverse=True)
        columns, column = np.unique(self._sources[features], return_inverse=True)

        splits = lanes.zeros((len(nodes),), SPLIT)
        splits["cut"] = _in_order.py_func(
            (np.where(sets < 0, trees.cut[nodes], 0.0) + 0.0).view(np.int64)
        )
        splits["place"] = self._places[nodes]
        # On whole numbers a cut acts half-way between the two that it separates.
        splits["whole_place"] = np.floor(self._places[nodes]) + 0.5
        splits[list(_STANDING.fields or ())] = self._standings[nodes]
        splits["children"][:, 0] = self._rank[trees.left[nodes]]
        splits["children"][:, 1] = self._rank[trees.right[nodes]]
        splits["question"], splits["column"] = question, column
        counts = self.split_counts[first:last]
        return Grove(
            splits=splits,
            starts=np.concatenate([[0], np.cumsum(counts[counts > 0])]),
            leaves=np.ascontiguousarray(trees.value[leaves], np.float64),
            outputs=np.repeat(self.first_output[first:last], counts + 1).astype(np.intp),
            columns=columns.astype(np.intp),
            questions=Questions(
                asked % count,
                asked // count + _GAPS_LEFT,
                np.require(trees.category_offsets, np.intp, ["C", "W"]),
                np.require(trees.category_words, np.uint32, ["C", "W"]),
            ),
        )

    def _by_output(self, per_tree: Floats, which: slice | Mask) -> Floats:
        total = np.zeros(len(self.trees.intercept))
        np.add.at(total, self.first_output[which, None] + np.arange(per_tree.shape[1]), per_tree)
        return total


@inlined
def _in_order(bits: Any) -> Any:
    """Turn the bits of a float into an integer that sorts as it does, and is quicker to compare."""
    return bits ^ (bits >> 63 & _HIGHEST)


@inlined
def answer(questions: Questions, features: Floats, answers: Index) -> None:
    """Fill `answers` for one row, so that a split goes left where its answer is at most its cut."""
    for at in range(len(answers)):
        value, kind = features[questions.feature[at]], questions.kind[at]
        if kind < 0:
            gap = -_HIGHEST if kind == _GAPS_LEFT else _HIGHEST
            answers[at] = (
                gap if np.isnan(value) else _in_order(np.float64(value + 0.0).view(np.int64))
            )
            continue
        start, stop = (
            questions.category_offsets[kind >> 1],
            questions.category_offsets[kind // 2 + 1],
        )
        if np.isnan(value):
            goes_left = kind & 1
        elif 0 <= value < 32 * (stop - start):
            goes_left = questions.category_words[start + int(value) // 32] >> (int(value) % 32) & 1
        else:
            goes_left = 0
        answers[at] = 1 - goes_left


@inlined
def below(split: Record) -> int:
    """The frame of a split's left child. The right child has the next."""
    return int(split.frame | 1) + 1


@inlined
def signed_gap(row: float, start: float) -> float:
    """How far a column moves: negated if it moves in whole steps, and NaN if it switches.

    A split is crossed at the fraction `|place - row| / |gap|` of the way from the row to the
    baseline, with `whole_place` for whole steps. A switch acts half-way.
    """
    gap = abs(start - row)
    return -gap if (row == np.floor(row)) & (start == np.floor(start)) else gap


@inlined
def latest(gap: float) -> float:
    """The latest position for a `signed_gap`, which also stands in for a fraction that is NaN."""
    return 0.5 if np.isnan(gap) else 1.0


@kernel
def _walk(
    roots: Index, left: Index, right: Index, columns: Index, column_count: int, found: np.ndarray
) -> tuple[Index, Index]:
    """Nodes in depth-first order, and each tree's bounds in it. `found` gets their standings."""
    order, bounds = np.empty(len(left), np.intp), np.zeros(len(roots) + 1, np.intp)
    stack = np.empty(2 * len(left) + 1, np.intp)
    slot_of, tests_above = np.zeros(column_count, np.intp), np.zeros(column_count, np.intp)
    seen = taken = 0
    for tree in range(len(roots)):
        stack[0], top = roots[tree], 1
        while top:
            top -= 1
            node = stack[top]
            if node < 0:  # Leaving the subtree of split ~node.
                tests_above[columns[~node]] -= 1
                taken -= tests_above[columns[~node]] == 0
                found[~node].size = 1 + found[left[~node]].size + found[right[~node]].size
                continue
            order[seen] = node
            seen += 1
            if left[node] >= 0:
                column, split = columns[node], found[node]
                split.repeated = tests_above[column] > 0
                if not split.repeated:
                    slot_of[column] = taken
                    taken += 1
                tests_above[column] += 1
                split.slot, split.slots = slot_of[column], taken
                found[left[node]].frame, found[right[node]].frame = below(split), below(split) + 1
                stack[top], stack[top + 1], stack[top + 2] = ~node, right[node], left[node]
                top += 3
        bounds[tree + 1] = seen
    return order[:seen], bounds
