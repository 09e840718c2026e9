"""Load XGBoost's JSON and UBJSON, once all that its own loader takes on trust is checked."""

import json
from typing import Any

import numpy as np

from deltaig.errors import InputError
from deltaig.models.boosters.xgboost_format import (
    chained,
    ensemble,
    feature_count,
    lengths,
    output_count,
    raw_form,
)
from deltaig.models.forks import fork_safe
from deltaig.models.forms.tree_builder import require_depth, require_sound
from deltaig.models.forms.trees import Trees

# XGBoost recurses down a tree as it predicts, and a far deeper one overflows its stack.
_MOST_LEVELS = 10_000


@fork_safe
def load(data: bytes, document: dict[str, Any]) -> Any:
    """A file saved by a wrapper comes back as one, and so stops at its best round as it did."""
    check(document)
    import xgboost

    saved_by = json.loads(document["learner"]["attributes"].get("scikit_learn", "{}"))
    wrappers = {"classifier": xgboost.XGBClassifier, "regressor": xgboost.XGBRegressor}
    kind = saved_by.get("_estimator_type")
    model = wrappers.get(kind, xgboost.XGBModel)() if kind else xgboost.Booster()
    model.load_model(bytearray(data))
    return model


def check(document: dict[str, Any]) -> None:
    import xgboost

    saved = tuple(map(int, document["version"]))
    installed = tuple(map(int, xgboost.__version__.split(".")[:2]))
    if not (1, 3) <= saved[:2] <= installed:
        raise InputError(
            f"The model is from XGBoost version {'.'.join(map(str, saved))}, and the installed "
            f"{xgboost.__version__} reads versions from 1.3 up to its own. Install a newer "
            "XGBoost, or save the model again with this one."
        )
    learner = document["learner"]
    form = raw_form(learner)
    count, objective = feature_count(learner), learner["objective"]
    for key in ("feature_names", "feature_types"):
        require_sound(len(learner.get(key, ())) in (0, count), f"its {key} are incomplete")
    classes = objective.get("softmax_multiclass_param", {}).get("num_class")
    require_sound(
        int(classes or 0) == output_count(learner) or not objective["name"].startswith("multi:"),
        "it disagrees with itself on the number of classes",
    )
    model = ensemble(learner)
    if isinstance(form, Trees):
        require_depth(form, _MOST_LEVELS)
        _check_trees(model, count)
        if installed >= (3, 2):
            _check_vector_leaves(model["trees"])
        _check_rounds(model, learner["attributes"].get("best_iteration"))


def _check_trees(model: dict[str, Any], feature_count: int) -> None:
    trees = model["trees"]
    sizes = lengths(trees, "left_children")
    require_sound(
        int(model["gbtree_model_param"]["num_trees"]) == len(trees)
        and [tree["id"] for tree in trees] == list(range(len(trees))),
        "it has trees missing",
    )
    require_sound(
        np.array_equal([int(tree["tree_param"]["num_nodes"]) for tree in trees], sizes)
        and np.array_equal(lengths(trees, "parents"), sizes)
        and all(int(tree["tree_param"]["num_feature"]) <= feature_count for tree in trees),
        "its trees have parts missing",
    )
    left, right, parents = (
        chained(trees, key, np.intp) for key in ("left_children", "right_children", "parents")
    )
    starts = np.repeat(np.cumsum(sizes) - sizes, sizes)
    node, splits = np.arange(len(left)) - starts, left != -1
    require_sound(
        (right == left + 1)[splits].all()  # XGBoost finds the right child by adding one.
        and ((node == 0) | ((parents >= 0) & (parents < np.repeat(sizes, sizes)))).all()
        and all((parents[(c + starts)[splits]] == node[splits]).all() for c in (left, right)),
        "a tree has a child or parent index out of range",
    )


def _check_vector_leaves(trees: list[dict[str, Any]]) -> None:
    """XGBoost checks the sizes of these parts in scalar trees only."""
    for tree in trees:
        width, size = int(tree["tree_param"]["size_leaf_vector"]), len(tree["left_children"])
        if width > 1:
            require_sound(
                "leaf_weights" in tree
                and len(tree["base_weights"]) == size * width
                and len(tree["loss_changes"]) == len(tree["sum_hessian"]) == size,
                "its vector leaves have parts missing, or are from an XGBoost before 3.2",
            )


def _check_rounds(model: dict[str, Any], best: str | None) -> None:
    require_sound(
        int(model["gbtree_model_param"].get("num_parallel_tree", 1)) > 0, "it has trees missing"
    )
    if "iteration_indptr" in model:
        ends = np.asarray(model["iteration_indptr"])
        require_sound(
            ends[0] == 0
            and ends[-1] == len(model["trees"])
            and (np.diff(ends) >= 0).all()
            and (best is None or 0 <= int(best) < len(ends) - 1),
            "a boosting round is out of range",
        )
