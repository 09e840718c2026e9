"""The form of a tree ensemble."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deltaig.arrays import Floats, Index, Mask
from deltaig.models.forms.links import IDENTITY, Link


@dataclass(frozen=True, eq=False)
class Trees:
    """`link(intercept + one leaf of each tree)`. All trees share the per-node arrays.

    A node is a leaf where `left` is -1. Every node is reached from exactly one root by exactly
    one branch, and `left`, `right` and `roots` index the shared arrays.

    At a split, a NaN feature goes left where `missing_left`. Otherwise a numeric split, whose
    `category_set` is -1, goes left where `feature <= cut` in float64. A categorical split goes
    left where the feature is a code in its set: set s is the bits of
    `category_words[category_offsets[s]:category_offsets[s + 1]]`, code c being bit c % 32 of word
    c // 32. Negative codes and codes past the last word go right.

    `value` is (nodes, width), with every rate, weight and averaging already in it. Tree t adds
    its leaf to the `width` raw outputs that start at `first_output[t]`.
    """

    roots: Index
    first_output: Index
    left: Index
    right: Index
    feature: Index
    cut: Floats
    missing_left: Mask
    category_set: Index
    category_offsets: Index
    category_words: NDArray[np.uint32]
    value: Floats
    intercept: Floats
    link: Link = IDENTITY
