"""Translate HistGradientBoosting, whose trees and categories lie in private attributes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from deltaig.arrays import Floats, Index
from deltaig.errors import UnsupportedModelError
from deltaig.models.categories import coded_matrix
from deltaig.models.encoding import Encoding
from deltaig.models.forms.links import IDENTITY, Link
from deltaig.models.forms.tree_builder import CategorySets, Nodes, build_trees, require_sound
from deltaig.models.forms.trees import Trees
from deltaig.models.inputs import Inputs
from deltaig.models.model import Translation
from deltaig.tables.table import PerTable, Table

_LINKS = {
    "IdentityLink": IDENTITY,
    "LogLink": Link("exp"),
    "LogitLink": IDENTITY,
    "MultinomialLogit": IDENTITY,
}
_WORDS_PER_SET = 8


def translate(estimator: Any) -> Translation:
    link = type(estimator._loss.link).__name__
    if link not in _LINKS or ("Logit" in link and not hasattr(estimator, "classes_")):
        raise UnsupportedModelError(f"HistGradientBoosting under {link} has no exact route.")
    labels = _training_labels(estimator)
    switches = np.isin(np.arange(estimator.n_features_in_), list(labels))
    coders = {at: partial(_codes, seen) for at, seen in labels.items()}
    apply = PerTable(partial(coded_matrix, coders=coders))
    encoding = Encoding(
        np.arange(len(switches)), switches, apply, lambda table: np.isnan(apply(table))
    )
    form = raw_form(estimator)
    # The estimator moves its categories to the front, and its trees count in that order.
    columns = np.argsort(~switches, kind="stable")
    return Translation(encoding, replace(form, feature=columns[form.feature], link=_LINKS[link]))


def with_categories(estimator: Any, inputs: Inputs) -> Inputs:
    """Add the columns that the estimator itself treats as categories."""
    # The encoder lists the gaps that it saw among its labels; NaN is unequal to itself.
    categories = {
        at: tuple(label for label in seen if label is not None and label == label)
        for at, seen in _training_labels(estimator).items()
    }
    return replace(inputs, categories=categories, numeric=inputs.numeric - set(categories))


def _training_labels(estimator: Any) -> dict[int, list[Any]]:
    """Each categorical column's labels, in the order of their codes."""
    if estimator.is_categorical_ is None:
        return {}
    seen = estimator._preprocessor.named_transformers_["encoder"].categories_
    columns = np.flatnonzero(estimator.is_categorical_).tolist()
    return {at: labels.tolist() for at, labels in zip(columns, seen, strict=True)}


def raw_form(estimator: Any) -> Trees:
    """The raw outputs, as a function of the features in the estimator's own order."""
    trees = [tree for per_output in estimator._predictors for tree in per_output]
    sizes = np.array([len(tree.nodes) for tree in trees])
    # Joined as bytes, since NumPy would compare the record types of every pair of arrays.
    nodes = np.frombuffer(b"".join(tree.nodes.tobytes() for tree in trees), trees[0].nodes.dtype)
    splits = nodes["is_leaf"] == 0
    intercept = estimator._baseline_prediction.ravel()
    found = Nodes(
        sizes=sizes,
        left=np.where(splits, nodes["left"].astype(np.intp), -1),
        right=nodes["right"].astype(np.intp),
        feature=nodes["feature_idx"],
        cut=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        value=nodes["value"][:, None],
        sets=_category_sets(trees, sizes, nodes),
    )
    first_output = np.arange(len(trees)) % len(intercept)
    return build_trees(found, estimator.n_features_in_, intercept, first_output)


def _category_sets(trees: Sequence[Any], sizes: Index, nodes: Any) -> CategorySets:
    counts = np.array([len(tree.raw_left_cat_bitsets) for tree in trees])
    categorical = (nodes["is_categorical"] != 0) & (nodes["is_leaf"] == 0)
    require_sound(
        ~categorical | (nodes["bitset_idx"] < np.repeat(counts, sizes)),
        "a set of categories is out of range",
    )
    numbers = nodes["bitset_idx"] + np.repeat(np.cumsum(counts) - counts, sizes)
    return CategorySets(
        of_node=np.where(categorical, numbers, -1),
        offsets=np.arange(counts.sum() + 1) * _WORDS_PER_SET,
        words=np.concatenate([tree.raw_left_cat_bitsets.ravel() for tree in trees]),
    )


def _codes(training: Sequence[Any], table: Table, at: int) -> Floats:
    """An unseen label is missing. Even in an array, the values are labels and not codes."""
    known = {label: code for code, label in enumerate(training)}
    labels, positions = table.distinct(at)
    return np.array([*(known.get(label, np.nan) for label in labels), np.nan])[positions]
