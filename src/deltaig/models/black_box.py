"""Plain scoring functions, and estimators of other libraries that predict as scikit-learn's do."""

import warnings
from typing import Any

from deltaig.errors import InputError, UnsupportedModelError
from deltaig.models.finite_difference import estimate_gradients
from deltaig.models.model import Model, ReadOptions, Translation
from deltaig.models.outputs import model_of_outputs
from deltaig.tables.table import Table


def read(model: Any, options: ReadOptions) -> Model:
    if isinstance(model, type):
        raise InputError(
            f"{model.__name__} is a class, not a model. Make one, fit it, and pass the result."
        )
    if any(hasattr(model, name) for name in ("predict", "predict_proba", "decision_function")):
        from deltaig.models.sklearn.estimator import read_estimator

        return read_estimator(model, options)
    if callable(model):
        return _read_function(model, options)
    advice = "Pass a fitted model, or a function from rows to scores."
    if isinstance(model, str) or hasattr(model, "__fspath__"):
        advice = "If it is the path of a saved model, load the model first."
    found = "None" if model is None else f"a {type(model).__name__}"
    raise InputError(f"The model is {found}, which cannot predict. {advice}")


def _read_function(function: Any, options: ReadOptions) -> Model:
    def outputs(table: Table) -> Any:
        with warnings.catch_warnings():
            # Rows from any file or frame come with names, which a model inside need not know.
            warnings.filterwarnings("ignore", "X has feature names, but", UserWarning)
            # The function may write to what it is given.
            return function(table.with_values(table.values.copy()).to_native())

    def translate(model: Model) -> Translation:
        if options.fallback is None:
            raise UnsupportedModelError(
                f"{model.name} has no gradient that deltaig can read. If it is smooth, pass "
                'fallback="finite_difference".'
            )
        return estimate_gradients(function, model, options)

    name = getattr(function, "__name__", type(function).__name__)
    return model_of_outputs(f"The function {name}", outputs, options, translate)
