"""XGBoost's saved document, from JSON or UBJSON, as a validated form of its raw outputs."""

import json
from typing import Any

import numpy as np

from deltaig.arrays import Floats, Index
from deltaig.models.forms.linear import Linear
from deltaig.models.forms.links import IDENTITY, Link
from deltaig.models.forms.tree_builder import (
    CategorySets,
    Nodes,
    build_trees,
    float32_cuts,
    pack_sets,
    require_sizes,
    require_sound,
)
from deltaig.models.forms.trees import Trees

# The link from the margin to what `predict` returns, for every objective with one value a target.
LINKS = {
    **dict.fromkeys(
        (
            *("reg:squarederror", "reg:linear", "reg:squaredlogerror", "reg:absoluteerror"),
            *("reg:pseudohubererror", "reg:quantileerror", "binary:logitraw"),
            *("rank:pairwise", "rank:ndcg", "rank:map"),
        ),
        IDENTITY,
    ),
    **dict.fromkeys(("binary:logistic", "reg:logistic"), Link("sigmoid")),
    **dict.fromkeys(
        ("count:poisson", "reg:gamma", "reg:tweedie", "survival:cox", "survival:aft"), Link("exp")
    ),
}


def feature_count(learner: dict[str, Any]) -> int:
    return int(learner["learner_model_param"]["num_feature"])


def output_count(learner: dict[str, Any]) -> int:
    sizes = learner["learner_model_param"]
    return max(int(sizes["num_class"]), int(sizes.get("num_target", 1)), 1)


def ensemble(learner: dict[str, Any]) -> dict[str, Any]:
    """The part that holds the trees or weights, which lies one level deeper under dart."""
    booster = learner["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def raw_form(learner: dict[str, Any], rounds: int | None = None) -> Linear | Trees:
    """The margin of the first `rounds` rounds, or of all."""
    require_sizes(feature_count(learner), output_count(learner))
    model, intercept = ensemble(learner), _intercept(learner)
    if learner["gradient_booster"]["name"] == "gblinear":
        weights = np.asarray(model["weights"], dtype=np.float32).astype(np.float64)
        shape = (feature_count(learner) + 1, len(intercept))
        require_sound(weights.size == shape[0] * shape[1], "it has weights missing")
        require_sound(np.isfinite(weights), "a weight is NaN or infinite")
        weights = weights.reshape(shape)
        return Linear(weights[:-1], intercept + weights[-1])
    kept = slice(None if rounds is None else model["iteration_indptr"][rounds])
    nodes = _nodes(model["trees"][kept])
    drops = learner["gradient_booster"].get("weight_drop", model.get("weight_drop"))
    if drops is not None:
        require_sound(len(drops) == len(model["trees"]), "it has dart weights missing")
        scale = np.repeat(np.asarray(drops[kept], dtype=np.float32), nodes.sizes)
        nodes = nodes._replace(value=nodes.value * scale[:, None])
    first_output = np.asarray(model["tree_info"][kept], dtype=np.intp)
    return build_trees(nodes, feature_count(learner), intercept, first_output)


def _intercept(learner: dict[str, Any]) -> Floats:
    """`base_score` is stored after the link, as a list since XGBoost 3.1 and a number before."""
    stored = np.asarray(json.loads(learner["learner_model_param"]["base_score"]), dtype=np.float32)
    link = LINKS.get(learner["objective"]["name"], IDENTITY)
    with np.errstate(all="ignore"):
        # In float32, as XGBoost does it: near a probability of 1 the rounding is large.
        if link.kind == "sigmoid":
            stored = -np.log(1 / stored - 1)
        elif link.kind == "exp":
            stored = np.log(stored)
    return np.broadcast_to(stored, output_count(learner)).astype(np.float64)


def _nodes(trees: list[dict[str, Any]]) -> Nodes:
    sizes = lengths(trees, "left_children")

    def per_node(key: str, dtype: Any) -> Any:
        require_sound(lengths(trees, key) == sizes, "its trees have parts missing")
        return chained(trees, key, dtype)

    left, right = per_node("left_children", np.intp), per_node("right_children", np.intp)
    conditions = per_node("split_conditions", np.float32)
    sets = _category_sets(trees, sizes)
    # Listed categories go right, and in `Trees` they go left.
    swapped = (sets.of_node >= 0) & (left != -1)
    require_sound(
        (swapped == (per_node("split_type", np.intp) == 1)) | (left == -1),
        "a categorical split has no categories",
    )
    require_sound(right[swapped] >= 0, "a tree has a child index out of range")
    return Nodes(
        sizes=sizes,
        left=np.where(swapped, right, left),
        right=np.where(swapped, left, right),
        feature=per_node("split_indices", np.intp),
        cut=float32_cuts(conditions, strict=True),
        missing_left=per_node("default_left", np.intp).astype(bool) ^ swapped,
        value=_leaf_values(trees, sizes, conditions, np.where(left == -1, right, 0)),
        sets=sets,
    )


def _leaf_values(trees: list[dict[str, Any]], sizes: Index, conditions: Any, rows: Index) -> Floats:
    """A scalar leaf keeps its value as its condition, and a vector leaf in the row of a table."""
    widths = {max(int(tree["tree_param"]["size_leaf_vector"]), 1) for tree in trees} or {1}
    require_sound(len(widths) == 1, "it mixes scalar and vector leaves")
    width = widths.pop()
    if width == 1:
        return conditions.astype(np.float64)[:, None]
    if "leaf_weights" not in trees[0]:  # Before XGBoost 3.2 the table had a row for every node.
        return chained(trees, "base_weights", np.float32).astype(np.float64).reshape(-1, width)
    counts, spare = np.divmod(lengths(trees, "leaf_weights"), width)
    require_sound(
        not spare.any() and ((rows >= 0) & (rows < np.repeat(counts, sizes))).all(),
        "a leaf index is out of range",
    )
    table = chained(trees, "leaf_weights", np.float32).astype(np.float64).reshape(-1, width)
    return table[rows + np.repeat(np.cumsum(counts) - counts, sizes)]


def _category_sets(trees: list[dict[str, Any]], sizes: Index) -> CategorySets:
    counts = lengths(trees, "categories_nodes")
    having = [tree for tree, count in zip(trees, counts, strict=True) if count]
    nodes, starts, members, codes = (
        chained(having, f"categories{part}", np.intp)
        for part in ("_nodes", "_segments", "_sizes", "")
    )
    totals = lengths(trees, "categories")
    require_sound(
        len(starts) == len(members) == len(nodes)
        and ((nodes >= 0) & (nodes < np.repeat(sizes, counts))).all()
        and np.array_equal(
            starts + np.repeat(np.cumsum(totals) - totals, counts), np.cumsum(members) - members
        ),
        "a set of categories is out of range",
    )
    nodes += np.repeat(np.cumsum(sizes) - sizes, counts)
    return pack_sets(int(sizes.sum()), nodes, members, codes)


def lengths(trees: list[dict[str, Any]], key: str) -> Index:
    return np.array([len(tree[key]) for tree in trees], dtype=np.intp)


def chained(trees: list[dict[str, Any]], key: str, dtype: Any) -> Any:
    with np.errstate(all="ignore"):  # What does not fit the type then fails validation.
        return np.concatenate([[], *(tree[key] for tree in trees)], dtype=dtype, casting="unsafe")
