"""Pipelines in front of a model of any library, credited to the user's own columns."""

from collections.abc import Callable
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from deltaig.errors import UnsupportedModelError
from deltaig.models.finite_difference import estimate_gradients
from deltaig.models.model import Model, ReadOptions, Translation
from deltaig.models.read import read_model
from deltaig.models.sklearn.checks import require_fitted
from deltaig.models.sklearn.intake import Call, natively
from deltaig.models.sklearn.lineage import is_stock
from deltaig.models.sklearn.pipelines.composition import compose
from deltaig.models.sklearn.pipelines.front import Front, flatten
from deltaig.models.sklearn.pipelines.tracing import is_skipped
from deltaig.tables.table import Table


def read_pipeline(pipeline: Any, options: ReadOptions) -> Model:
    *steps, last = (step for _, step in flatten(pipeline))
    if is_skipped(last):
        raise UnsupportedModelError(
            "The pipeline ends in 'passthrough', so it has no score. Pass the whole pipeline, "
            "which ends in a regressor or a classifier."
        )
    if is_stock(last, "RFE"):
        # It is a selector, and holds the model that it fitted on the selected columns.
        require_fitted(last)
        selector, last = copy(last), last.estimator_
        final = read_model(last, replace(options, sample=None))
        # That model was shown a frame from scikit-learn 1.10 on, and a bare array before.
        output = "default" if final.inputs.names is None else "pandas"
        selector._sklearn_output_config = {"transform": output}
        steps.append(selector)
    elif all(map(is_skipped, steps)):
        return read_model(last, options)
    else:
        final = read_model(last, replace(options, sample=None))
    front = Front(steps, final)
    is_linear = is_stock(last, "LinearModel", "LinearClassifierMixin")

    def handed_on(table: Table) -> Any:
        # The output is kept for later calls, and steps inside the final model may write to it.
        return front(table) if is_linear else deepcopy(front(table))

    def behind_front(call: Callable[[Table], Any]) -> Call:
        finish = natively(call, final.inputs)

        def on_table(table: Table) -> Any:
            blocks = table.blocks(front.flow.width if front.flow else 0)
            return np.concatenate([finish(handed_on(block)) for block in blocks])

        return Call(on_table, lambda data: finish(front.transform(data)), front.intake)

    def translate() -> Translation:
        if front.flow is None and options.fallback is not None:
            return estimate_gradients(pipeline, model, options)
        return compose(front, final)

    decide, probabilities = final.predict_classes, final.predict_probabilities
    model = replace(
        final,
        name=f"Pipeline({final.name})",
        inputs=front.inputs,
        predict_scores=behind_front(final.predict_scores),
        predict_classes=decide and behind_front(decide),
        predict_probabilities=probabilities and behind_front(probabilities),
        translate=translate,
    )
    return model
