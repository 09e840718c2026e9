"""Load LightGBM's model text, once all that its own loader takes on trust is checked."""

import json
import re
from typing import Any

import numpy as np

from deltaig.errors import InputError
from deltaig.models.boosters.lightgbm_format import Text, raw_form
from deltaig.models.forks import fork_safe
from deltaig.models.forms.tree_builder import require_sound

_VERSIONS = ("v2", "v3", "v4")
_OBJECTIVE = re.compile(r"binary sigmoid:\S+|(?!binary)\w+( sqrt| num_class:\d+| sigmoid:\S+)*")
_NUMBER = r"-?\d+(\.\d+)?(e[-+]?\d+)?"
_FEATURE_INFO = re.compile(rf"none|\[({_NUMBER}|-inf):({_NUMBER}|inf)\]|-?\d+(:-?\d+)*")
_PARAMETER = re.compile(r"\[\w+: .*\]|")
_PER_SPLIT = ("split_gain", "internal_value", "internal_weight", "internal_count")
_PER_LEAF = ("leaf_weight", "leaf_count")


@fork_safe
def load(saved: str) -> Any:
    check(saved)
    import lightgbm

    # With `tree_sizes`, LightGBM parses in threads, where any error ends the process.
    return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", saved, count=1))


def check(saved: str) -> None:
    text = Text.parse(saved)
    header, outputs = text.header, text.output_count
    if header.get("version") not in _VERSIONS:
        raise InputError(
            f"The model has the unknown LightGBM format version {header.get('version')!r}. "
            "Save it again with LightGBM 4."
        )
    require_sound("\0" not in saved and "\r" not in saved, "it holds stray control characters")
    raw_form(text)
    listed = header.get("tree_sizes")
    require_sound(listed is None or len(listed.split()) == len(text.trees), "it has trees missing")
    for key in ("feature_names", "feature_infos"):
        require_sound(header[key].count(" ") + 1 == text.feature_count, f"its {key} are incomplete")
    infos = header["feature_infos"].split(" ")
    require_sound(all(map(_FEATURE_INFO.fullmatch, infos)), "its feature_infos are unreadable")
    objective = header.get("objective", f"custom num_class:{outputs}")
    classes = re.findall(r"num_class:(\d+)", objective) or ["1"]
    require_sound(
        bool(_OBJECTIVE.fullmatch(objective)) and {*classes, header["num_class"]} == {str(outputs)},
        "its objective is unreadable, or does not suit its number of outputs",
    )
    _check_trees(text)
    _check_tail(text.tail)


def _check_trees(text: Text) -> None:
    leaves = text.counts("num_leaves")
    for keys, counts in ((_PER_SPLIT, leaves - 1), (_PER_LEAF, leaves)):
        for key in keys:  # These play no part in prediction, and old versions lack some.
            found = np.array([len(tree.get(key, "").split()) for tree in text.trees])
            require_sound((found == counts) | (found == 0), f"a tree has part of its {key} missing")
    for tree, count in zip(text.trees, leaves, strict=True):
        if tree.get("is_linear", "0") != "0":
            constants, terms, features, slopes = (
                np.array(tree[key].split(), dtype=np.float64)
                for key in ("leaf_const", "num_features", "leaf_features", "leaf_coeff")
            )
            require_sound(
                len(constants) == len(terms) == count
                and (terms >= 0).all()
                and terms.sum() == len(features) == len(slopes)
                and ((features >= 0) & (features < text.feature_count)).all(),
                "a linear leaf has a feature index out of range",
            )


def _check_tail(tail: str) -> None:
    """The labels come last, so LightGBM would not notice that a truncated file has lost them."""
    parameters, end, _ = tail.partition("\nparameters:\n")[2].partition("\nend of parameters")
    require_sound(bool(end), "it ends too soon")
    require_sound(
        all(map(_PARAMETER.fullmatch, parameters.split("\n"))), "its parameters are unreadable"
    )
    after = tail.partition("\nend of parameters")[2].strip()
    if after and not after.startswith("parser:"):
        lists = json.loads(after.removeprefix("pandas_categorical:")) or []
        require_sound(
            all(isinstance(labels, list) and len(set(labels)) == len(labels) for labels in lists),
            "its category labels are unreadable",
        )
