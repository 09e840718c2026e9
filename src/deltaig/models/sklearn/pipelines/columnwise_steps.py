"""Follow features through the transformers that treat each column alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from deltaig.models.sklearn.intake import Vocabulary
from deltaig.models.sklearn.lineage import is_a
from deltaig.models.sklearn.pipelines.flow import Feature, Survey
from deltaig.models.sklearn.pipelines.monotone import Warp, narrow

Features: TypeAlias = Sequence[Feature]
Reach: TypeAlias = Callable[[Any], Any]

SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
# Names of NumPy's and SciPy's functions that never fall.
_RISING = frozenset(
    {"log", "log1p", "log2", "log10", "sqrt", "cbrt", "exp", "exp2", "expm1", "arcsinh", "sinh"}
    | {"tanh", "arctan", "expit", "floor", "ceil", "rint", "trunc", "sign", "positive"}
)


def follow_columnwise(
    step: Any, features: Features, reach: Reach, survey: Survey
) -> Features | None:
    """The step's output features, or None if it is not known to be column-wise.

    `reach` leads from the pipeline's input to this step's output.
    """
    if is_a(step, "SimpleImputer"):
        return _impute(step, features, survey)
    if is_a(step, "MissingIndicator"):
        _note_marker(step.missing_values, features, survey)
        return _indicate(step, features)
    if is_a(step, "OneHotEncoder", "OrdinalEncoder", "TargetEncoder"):
        return _encode(step, features, survey)
    found = _follow_numeric(step, features, reach)
    # RFE takes whatever its own model does, which may be categories.
    if found is not None and not is_a(step, "RFE"):
        survey.need_numbers(features)
    return found


def changes_nothing(step: Any) -> bool:
    """Whether this is what a fitted `ColumnTransformer` turns "passthrough" into."""
    return is_a(step, "FunctionTransformer") and step.func is None


def elementwise(features: Features, function: Callable[[Any], Any], reach: Reach) -> Features:
    """The features behind a function that never falls, and that is the same for every column."""
    return _warp(features, Warp(lambda columns: function, reach))


def _follow_numeric(step: Any, features: Features, reach: Reach) -> Features | None:
    is_binning = is_a(step, "KBinsDiscretizer")
    if is_binning and step.encode != "ordinal":
        return _spread(features, step.n_bins_)
    if is_binning or is_a(step, *SCALERS, "PowerTransformer", "QuantileTransformer", "Binarizer"):
        return _warp(features, Warp(partial(narrow, step), reach, is_a(step, *SCALERS)))
    if is_a(step, "SplineTransformer"):
        return _spread(features, [step.n_features_out_ // len(features)] * len(features))
    if is_a(step, "SelectorMixin"):
        return [features[at] for at in step.get_support(indices=True)]
    if is_a(step, "FunctionTransformer"):
        return _follow_function(step, features, reach)
    return None


def _follow_function(step: Any, features: Features, reach: Reach) -> Features | None:
    function, keywords = step.func, step.kw_args or {}
    if function is np.clip and all(isinstance(v, Real | None) for v in keywords.values()):
        return elementwise(features, partial(function, **keywords), reach)
    if not isinstance(function, np.ufunc) or (function.nin, function.nout) != (1, 1) or keywords:
        return None
    if function.__name__ in _RISING:
        return elementwise(features, function, reach)
    return [feature.switched() for feature in features]


def _warp(features: Features, warp: Warp) -> Features:
    return [feature.warped(warp, at) for at, feature in enumerate(features)]


def _spread(features: Features, counts: Any) -> Features:
    """Each feature as several that do not rise with it."""
    return [f.switched() for f, count in zip(features, counts, strict=True) for _ in range(count)]


def _impute(imputer: Any, features: Features, survey: Survey) -> Features:
    marker, filled = imputer.missing_values, []
    _note_marker(marker, features, survey)
    holds_objects = imputer._fit_dtype.kind == "O"
    if not holds_objects or imputer.strategy in ("mean", "median"):
        survey.need_numbers(features)
    for feature, fill in zip(features, imputer.statistics_, strict=True):
        if feature.raw and holds_objects and pd.isna(marker):
            vocabulary = Vocabulary("none" if marker is None else "nan", isinstance(fill, str))
            survey.vocabularies.setdefault(feature.source, vocabulary)
        if fill != fill and not imputer.keep_empty_features:
            continue  # The column was empty in training.
        # Behind other steps, there is no telling which of the user's values is the marker.
        is_traceable = feature.raw or pd.isna(marker)
        imputed = (*feature.imputed, marker)
        filled.append(replace(feature, imputed=imputed) if is_traceable else feature.switched())
    if imputer.indicator_ is not None:
        filled += _indicate(imputer.indicator_, features)
    return filled


def _indicate(indicator: Any, features: Features) -> Features:
    """An indicator is 0 all along any path that has no gap at either end."""
    marked = [features[at] for at in indicator.features_]
    is_traceable = pd.isna(indicator.missing_values)
    zeros = elementwise(marked, np.zeros_like, lambda data: np.zeros((1, len(marked))))
    return [
        zero if is_traceable or feature.raw else feature.switched()
        for feature, zero in zip(marked, zeros, strict=True)
    ]


def _note_marker(marker: Any, features: Features, survey: Survey) -> None:
    if isinstance(marker, Real) and not pd.isna(marker):
        survey.markers.update((f.source, float(marker)) for f in features if f.raw)


def _encode(encoder: Any, features: Features, survey: Survey) -> Features:
    is_strict = getattr(encoder, "handle_unknown", None) == "error"
    for feature, categories in zip(features, encoder.categories_, strict=True):
        if feature.raw:
            # NumPy would list dates as integers.
            listed = pd.Index(categories) if categories.dtype.kind in "mM" else categories
            _note_categories(feature, listed.tolist(), is_strict, survey)
    if is_a(encoder, "OneHotEncoder"):
        return _spread(features, encoder._n_features_outs)
    is_per_class = getattr(encoder, "target_type_", None) == "multiclass"
    return _spread(features, [len(encoder.classes_) if is_per_class else 1] * len(features))


def _note_categories(
    feature: Feature, categories: list[Any], is_strict: bool, survey: Survey
) -> None:
    known = [*categories, *feature.imputed]
    labels = tuple(dict.fromkeys(label for label in known if not pd.isna(label)))
    gaps = [label for label in known if pd.isna(label)]
    takes_none, takes_nan = any(g is None for g in gaps), any(g is not None for g in gaps)
    saw_nan = any(pd.isna(label) and label is not None for label in categories)
    survey.categories[feature.source] = labels
    survey.vocabularies[feature.source] = Vocabulary(
        gap="none" if takes_none and not saw_nan else "nan",
        is_text=any(isinstance(label, str) for label in labels),
        tells_gaps_apart=takes_none and takes_nan,
        accepted=frozenset((*labels, *([None] if gaps else []))) if is_strict else None,
    )
