"""The fallback for a smooth model of any library: gradients from nearby predictions."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from deltaig.arrays import Floats
from deltaig.errors import UnsupportedModelError
from deltaig.models.encoding import Encoding
from deltaig.models.model import Model, ReadOptions, Translation
from deltaig.tables.table import Column, Table

# Estimators from these packages, or of these classes, predict in steps.
_STEPPED_PACKAGES = ("sklearn.tree", "sklearn.neighbors", "xgboost", "lightgbm", "catboost")
_STEPPED_CLASSES = (
    "BaseForest",
    "BaseGradientBoosting",
    "BaseHistGradientBoosting",
    "BernoulliNB",
    "CategoricalNB",
    "IsolationForest",
)


def estimate_gradients(fitted: Any, model: Model, options: ReadOptions) -> Translation:
    """A model that does not say what its columns are has the sample's."""
    from deltaig.models.forms.smooth import Opaque

    stepped = next((part for part in _parts(fitted, set()) if _is_stepped(part)), None)
    if stepped is not None:
        raise UnsupportedModelError(
            f"{type(stepped).__name__} predicts in steps, so finite differences would find a "
            "slope of zero almost everywhere."
        )
    if model.inputs.categories:
        raise UnsupportedModelError(
            "Finite differences need a number in every column, but this model reads categories."
        )
    names, count, sample = model.inputs.names, model.inputs.count, options.sample
    if count is None and sample is not None:
        names, count = names or (sample.names if sample.named else None), len(sample.columns)
    columns = tuple(Column(key, np.dtype(np.float64)) for key in names or range(count or 0))
    row_shape = None if sample is None else sample.row_shape

    def raw(points: Floats) -> Floats:
        table = Table(points, columns, "frame" if names else "array", row_shape)
        return np.asarray(model.predict_scores(table), dtype=np.float64).reshape(len(points), -1)

    return Translation(Encoding.identity(len(columns)), Opaque(raw))


def _is_stepped(part: Any) -> bool:
    return any(
        kind.__module__.startswith(_STEPPED_PACKAGES) or kind.__name__ in _STEPPED_CLASSES
        for kind in type(part).__mro__
        if hasattr(part, "predict")
    )


def _parts(holder: Any, seen: set[int]) -> Iterator[Any]:
    """An estimator and all that it holds. A bound method stands for its estimator."""
    holder = getattr(holder, "__self__", holder)
    if id(holder) in seen:
        return
    seen.add(id(holder))
    if isinstance(holder, list | tuple):
        held = list(holder)
    elif any(hasattr(type(holder), method) for method in ("fit", "predict", "predict_proba")):
        yield holder
        held = list(getattr(holder, "__dict__", {}).values())
    else:
        return
    for item in held:
        yield from _parts(item, seen)
