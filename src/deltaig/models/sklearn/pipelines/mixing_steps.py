"""scikit-learn's transformers as the stages of `models.forms.mixing`."""

from typing import Any

import numpy as np

from deltaig.models.forms.mixing import Affine, Polynomial, Stage
from deltaig.models.sklearn.lineage import is_a


def mixing_stage(step: Any) -> Stage | None:
    """The stage for a step that mixes columns, or None if it is not one that is known."""
    if is_a(step, "PolynomialFeatures"):
        return Polynomial(np.asarray(step.powers_))
    if not is_a(step, "_BasePCA", "TruncatedSVD", "BaseRandomProjection", "FastICA"):
        return None
    stored = step.components_
    weights = (stored.toarray() if hasattr(stored, "toarray") else stored).T.astype(np.float64)
    if is_a(step, "_BasePCA") and step.whiten:
        spread = np.sqrt(step.explained_variance_)
        weights /= np.maximum(spread, np.finfo(spread.dtype).eps)
    mean = np.zeros(len(weights)) + getattr(step, "mean_", 0.0)
    return Affine(weights, -mean @ weights)


def affine_stage(step: Any, width: int) -> Stage | None:
    """The stage for a scaler or selector that follows a mixing step, or None for any other step."""
    if is_a(step, "SelectorMixin"):
        return Affine.selecting(step.get_support(indices=True), width)
    if getattr(step, "clip", False):
        return None
    if is_a(step, "MinMaxScaler"):
        return Affine.scaling(step.scale_, step.min_.astype(np.float64))
    if is_a(step, "StandardScaler"):
        # `mean_` is filled in even where it is not subtracted.
        center = step.mean_ if step.with_mean else None
    elif is_a(step, "RobustScaler", "MaxAbsScaler"):
        center = getattr(step, "center_", None)
    else:
        return None
    scale = np.ones(width) / (1.0 if step.scale_ is None else step.scale_)
    return Affine.scaling(scale, np.zeros(width) if center is None else -center * scale)
