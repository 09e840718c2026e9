"""scikit-learn's linear and generalised linear models."""

from typing import Any

import numpy as np

from deltaig.models.encoding import Encoding
from deltaig.models.forms.linear import Linear
from deltaig.models.forms.links import IDENTITY, Link
from deltaig.models.model import ReadOptions, Translation
from deltaig.models.sklearn.lineage import is_a

_LINEAR = (
    "LinearModel",
    "LinearClassifierMixin",
    "BaseSGDRegressor",
    "_GeneralizedLinearRegressor",
    "_PLS",
)


def translate(estimator: Any, options: ReadOptions) -> Translation | None:
    if not is_a(estimator, *_LINEAR):
        return None
    # `sparsify` leaves the coefficients in a sparse matrix.
    stored = estimator.coef_.toarray() if hasattr(estimator.coef_, "toarray") else estimator.coef_
    weights = np.array(np.atleast_2d(stored).T, dtype=np.float64, order="C")
    intercept = np.zeros(weights.shape[1]) + estimator.intercept_
    if is_a(estimator, "_PLS"):
        intercept -= estimator._x_mean @ weights
    form = Linear(weights, intercept, _link(estimator))
    return Translation(Encoding.identity(len(weights)), form)


def _link(estimator: Any) -> Link:
    # Tweedie's default link depends on its power, so the fitted loss is asked.
    is_generalised = is_a(estimator, "_GeneralizedLinearRegressor")
    return (
        Link("exp") if is_generalised and is_a(estimator._base_loss.link, "LogLink") else IDENTITY
    )
