"""Read any fitted scikit-learn regressor or classifier."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from deltaig.arrays import FLOAT32_EPS, FLOAT64_EPS
from deltaig.errors import UnsupportedModelError
from deltaig.models.finite_difference import estimate_gradients
from deltaig.models.inputs import Inputs
from deltaig.models.model import Model, ReadOptions, Translation
from deltaig.models.outputs import model_of_outputs
from deltaig.models.overrides import overrides
from deltaig.models.read import read_model
from deltaig.models.sklearn import members, wrappers
from deltaig.models.sklearn.checks import classes_of, not_fitted_error, require_predictor
from deltaig.models.sklearn.intake import Call, Intake, without_names
from deltaig.models.sklearn.lineage import is_a, is_pipeline, is_stock, name_of
from deltaig.models.sklearn.scores import class_positions, classifier_scoring

# Modules beside this one, whose `translate(estimator, options)` is None for what is not theirs.
_TRANSLATORS = ("linear", "members", "trees", "smooth")


def read(model: Any, options: ReadOptions) -> Model:
    if (inner := wrappers.unwrap(model)) is not model:
        return read_model(inner, options)
    if is_stock(model, "BaseThresholdClassifier"):
        return wrappers.read_threshold(model, options)
    if is_stock(model, "RANSACRegressor", "SelfTrainingClassifier"):
        return wrappers.read_refitter(model, options)
    if is_pipeline(model) or is_stock(model, "RFE"):
        from deltaig.models.sklearn.pipelines.reader import read_pipeline

        return read_pipeline(model, options)
    return read_estimator(model, options)


def read_estimator(estimator: Any, options: ReadOptions) -> Model:
    """Read an estimator by its own methods, whichever library it comes from."""
    require_predictor(estimator)
    classes = classes_of(estimator)
    parts = members.read_members(estimator, options)
    inputs, intake = _describe(estimator, parts)
    if classes is None and not is_a(estimator, "RegressorMixin"):
        classes = _unlisted_classes(estimator, inputs, intake, options)
    reads_numbers = parts is None and len(inputs.numeric) == inputs.count
    nameless = without_names(estimator) if reads_numbers else None

    def call(method: Callable[[Any], Callable[[Any], Any]]) -> Call:
        if nameless is None:
            return Call.through(intake, method(estimator))
        on_numbers = method(nameless)
        return Call(lambda table: on_numbers(table.numbers()), method(estimator), intake)

    def decisions(own: Any) -> Callable[[Any], Any]:
        assert classes is not None
        return lambda data: class_positions(own.predict(data), classes)

    def translate() -> Translation:
        return _translate(estimator, model, options)

    name = name_of(estimator)
    precision = max([_precision(estimator), *(part.precision for part in parts or ())])
    if classes is None:
        scores = call(lambda own: own.predict)
        model = Model(
            name, name, "regression", "prediction", inputs, scores, translate, precision=precision
        )
        return model
    scoring = classifier_scoring(estimator, classes, options)
    has_probabilities = hasattr(estimator, "predict_proba")
    # A linear classifier's `predict` only picks its largest score.
    has_own_rule = hasattr(estimator, "predict") and not is_stock(
        estimator, "LinearClassifierMixin"
    )
    model = Model(
        name=name,
        family=scoring.family if scoring.scale == "margin" else name,
        task="binary" if len(classes) == 2 else "multiclass",
        scale=scoring.scale,
        inputs=inputs,
        predict_scores=call(
            lambda own: (
                (scoring if own is estimator else classifier_scoring(own, classes, options)).scores
            )
        ),
        translate=translate,
        classes=tuple(classes.tolist()),
        predict_classes=call(decisions) if has_own_rule else None,
        predict_probabilities=call(lambda own: own.predict_proba) if has_probabilities else None,
        precision=precision,
    )
    return model


def _describe(estimator: Any, parts: list[Model] | None) -> tuple[Inputs, Intake]:
    intake = Intake.of(estimator)
    inputs = Inputs(intake.names, getattr(estimator, "n_features_in_", None))
    if parts is not None:
        return members.describe(parts, inputs, intake)
    if overrides(estimator) or is_a(estimator, "DummyRegressor", "DummyClassifier"):
        return inputs, intake
    inputs = replace(inputs, numeric=frozenset(range(inputs.count or 0)))
    if is_a(estimator, "BaseHistGradientBoosting"):
        from deltaig.models.sklearn.trees_histogram import with_categories

        inputs = with_categories(estimator, inputs)
    return inputs, intake


def _unlisted_classes(
    estimator: Any, inputs: Inputs, intake: Intake, options: ReadOptions
) -> np.ndarray | None:
    """Classes 0, 1, … for a classifier of another library that has no `classes_`."""
    methods = [name for name in ("predict_proba", "decision_function") if hasattr(estimator, name)]
    if is_a(estimator, "ClassifierMixin") and not methods:
        raise not_fitted_error(estimator)
    if not methods or options.output_kind == "regression":
        return None
    outputs = Call.through(intake, getattr(estimator, methods[0]))
    as_given = replace(options, output_kind="regression")
    probe = model_of_outputs(name_of(estimator), outputs, as_given, _no_translation, inputs)
    assert options.sample is not None
    return np.arange(max(2, probe.scores(inputs.match(options.sample.take([0]))).shape[1]))


def _no_translation(model: Model) -> Translation:
    raise UnsupportedModelError(
        f"{model.name} has no route for Integrated Gradients. If it is smooth, pass "
        'fallback="finite_difference".'
    )


def _precision(estimator: Any) -> float:
    """Weights fitted on float32 stay float32, and so does arithmetic with short inputs."""
    stored = getattr(estimator, "__dict__", {})
    weights = [stored.get("coef_"), stored.get("dual_coef_"), *stored.get("coefs_", ())]
    is_short = any(getattr(array, "dtype", None) == np.float32 for array in weights)
    return FLOAT32_EPS if is_short else FLOAT64_EPS


def _translate(estimator: Any, model: Model, options: ReadOptions) -> Translation:
    changed = overrides(estimator)
    for module in () if changed else _TRANSLATORS:
        found = import_module(f"{__package__}.{module}").translate(estimator, options)
        if found is not None:
            return found
    if options.fallback is not None:
        return estimate_gradients(estimator, model, options)
    if changed and is_a(estimator, "BaseEstimator"):
        raise UnsupportedModelError(
            f"{model.name} defines its own {min(changed)} method, so its fitted parameters do not "
            'tell what it predicts. If it is smooth, pass fallback="finite_difference".'
        )
    return _no_translation(model)
