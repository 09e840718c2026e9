"""Find and validate the scikit-learn trees within a loaded object."""

from types import FunctionType, ModuleType
from typing import Any

import numpy as np


def check_trees_within(model: Any) -> None:
    """Validate every scikit-learn tree that `model` holds, as it walks them with no checks."""
    seen, waiting = {}, [model]
    while waiting:
        item = waiting.pop()
        if id(item) in seen or isinstance(item, type | ModuleType | FunctionType):
            continue
        seen[id(item)] = item
        if isinstance(item, dict):
            waiting.extend(item.values())
        elif isinstance(item, list | tuple):
            waiting.extend(item)
        elif isinstance(item, np.ndarray):
            waiting.extend(item.flat if item.dtype == object else ())
        elif held := getattr(item, "__dict__", None):
            waiting.extend(held.values())
            if held.keys() & {"tree_", "estimators_", "_predictors"}:
                from deltaig.models.sklearn.trees import validate

                validate(item)
