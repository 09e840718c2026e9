"""Estimators that only choose, freeze or threshold another one, which may be of any library."""

from dataclasses import replace
from typing import Any

import numpy as np

from deltaig.errors import InputError
from deltaig.models.model import Model, ReadOptions
from deltaig.models.read import read_model
from deltaig.models.sklearn.checks import require_fitted
from deltaig.models.sklearn.intake import Call, Intake
from deltaig.models.sklearn.lineage import is_stock, name_of
from deltaig.models.sklearn.scores import class_positions


def unwrap(estimator: Any) -> Any:
    """What searches and `FrozenEstimator` hand every call on to."""
    if is_stock(estimator, "FrozenEstimator"):
        return unwrap(estimator.estimator)
    if not is_stock(estimator, "BaseSearchCV"):
        return estimator
    require_fitted(estimator)
    if not hasattr(estimator, "best_estimator_"):
        raise InputError(
            f"{name_of(estimator)} ran with refit=False, so it holds no fitted model. Fit one "
            "with its best_params_, and pass that."
        )
    return unwrap(estimator.best_estimator_)


def thresholded(wrapper: Any) -> Any:
    """The classifier inside a threshold wrapper. A fixed threshold needs no fit of its own."""
    if is_stock(wrapper, "FixedThresholdClassifier"):
        return getattr(wrapper, "estimator_", wrapper.estimator)
    require_fitted(wrapper)
    return wrapper.estimator_


def read_threshold(wrapper: Any, options: ReadOptions) -> Model:
    """The inner model's scores, with the wrapper's own decisions."""
    inner = thresholded(wrapper)
    model = read_model(inner, options)
    scores, classes = model.predict_scores, np.asarray(model.classes)
    intake = scores.intake if isinstance(scores, Call) else Intake.of(inner)
    decide = Call.through(intake, lambda data: class_positions(wrapper.predict(data), classes))
    return replace(model, predict_classes=decide)


def read_refitter(wrapper: Any, options: ReadOptions) -> Model:
    """RANSAC and self-training keep the column names, and fit their model on a bare array."""
    require_fitted(wrapper)
    model, outer = read_model(wrapper.estimator_, options), Intake.of(wrapper)

    def renamed(call: Any) -> Any:
        if not isinstance(call, Call):
            return call
        intake = replace(call.intake, names=outer.names)
        return Call(call.on_table, lambda data: call.on_native(_unnamed(data)), intake)

    if model.inputs.names is not None:
        return model
    return replace(
        model,
        inputs=replace(model.inputs, names=outer.names),
        predict_scores=renamed(model.predict_scores),
        predict_classes=renamed(model.predict_classes),
        predict_probabilities=renamed(model.predict_probabilities),
    )


def _unnamed(data: Any) -> Any:
    return data.to_numpy() if hasattr(data, "columns") else data
