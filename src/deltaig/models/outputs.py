"""The task and score of a model that only returns numbers: a network or a plain function."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from deltaig.arrays import FLOAT64_EPS, Floats
from deltaig.errors import InputError, UnsupportedModelError
from deltaig.models.forms.links import class_scores
from deltaig.models.inputs import Inputs
from deltaig.models.model import Model, ReadOptions, Task, Translation
from deltaig.tables.table import Table

_PROBE_ROWS = 16


def output_task(count: int, output_kind: str | None) -> Task:
    """One output is a prediction and several are class scores, unless `output_kind` says not."""
    if output_kind == "regression" or (output_kind is None and count == 1):
        return "regression"
    return "binary" if count <= 2 else "multiclass"


def output_scores(outputs: Floats, task: Task) -> Floats:
    """Outputs, along the last axis, as scores. The map is linear, so it suits weights too."""
    return outputs if task == "regression" or outputs.shape[-1] == 1 else class_scores(outputs)


def model_of_outputs(
    name: str,
    outputs: Callable[[Table], Any],
    options: ReadOptions,
    translate: Callable[[Model], Translation],
    inputs: Inputs | None = None,
) -> Model:
    """The `Model` of a callable that gives a NumPy-readable array, with a row for each row.

    It is called on `options.sample`, to learn the number of outputs and their precision, and to
    refuse probabilities. `translate` is handed the finished `Model`.
    """
    if options.sample is None:
        raise InputError(f"{name} cannot be read without rows to call it on. Pass a baseline.")

    def as_matrix(table: Table) -> np.ndarray:
        return _numbers(name, outputs(table), len(table))

    def predict_scores(table: Table) -> Floats:
        return output_scores(as_matrix(table).astype(np.float64, copy=False), model.task)

    inputs = inputs or Inputs()
    sample = inputs.match(options.sample.take(slice(_PROBE_ROWS)), "The baseline")
    model = Model(
        name, name, "regression", "prediction", inputs, predict_scores, lambda: translate(model)
    )
    with model.blamed():
        seen = as_matrix(sample)
    task = output_task(seen.shape[1], options.output_kind)
    model = replace(model, precision=max(_epsilon(seen), FLOAT64_EPS))
    if task != "regression":
        _refuse_probabilities(name, seen, as_matrix, sample)
        classes = tuple(range(max(2, seen.shape[1])))
        model = replace(model, task=task, scale="log-odds", classes=classes)
    return model


def _numbers(name: str, returned: Any, rows: int) -> np.ndarray:
    array = np.asarray(returned)
    if array.dtype.kind == "O" and array.ndim:
        with suppress(TypeError, ValueError):
            array = array.astype(np.float64)
    if array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} returned {returned!r:.60}, which is not an array of numbers. It must "
            "return one score, or one vector of scores, for each row."
        )
    # A squeeze drops the row axis of a single row.
    if array.size == 0 or (rows > 1 and array.shape[:1] != (rows,)):
        raise InputError(
            f"{name} returned shape {array.shape} for {rows} rows. It must return one score, or "
            "one vector of scores, for each row."
        )
    return array.reshape(rows, -1)


def _refuse_probabilities(
    name: str, seen: np.ndarray, outputs: Callable[[Table], np.ndarray], sample: Table
) -> None:
    if not _are_probabilities(seen):
        return
    # Logits such as (0, 1) look like probabilities at one row, but not at its neighbours too.
    moved = np.where(sample.categories, sample.values, sample.values * 1.5 + 2.0)
    with suppress(Exception):
        nearby = outputs(sample.with_values(moved))
        if np.isfinite(nearby).all() and not _are_probabilities(nearby):
            return
    raise UnsupportedModelError(
        f"{name} returns probabilities: its outputs are not negative and add up to 1. Attributions "
        "are taken on scores, so return the logits, or the logarithms of the probabilities. If "
        'these are regression outputs, pass output_kind="regression".'
    )


def _are_probabilities(outputs: np.ndarray) -> bool:
    # Float32 probabilities often arrive as float64.
    tolerance = max(1e-5, 8 * _epsilon(outputs))
    sums = outputs.sum(axis=1, dtype=np.float64)
    return bool(outputs.shape[1] > 1 and (outputs >= 0).all() and (abs(sums - 1) < tolerance).all())


def _epsilon(array: np.ndarray) -> float:
    return float(np.finfo(array.dtype).eps) if array.dtype.kind == "f" else FLOAT64_EPS
