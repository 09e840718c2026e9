"""What the boosters share: how raw outputs become a score, and the `Model` around that."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deltaig.arrays import FLOAT64_EPS, Floats, Index
from deltaig.errors import InputError, UnsupportedModelError
from deltaig.models.forms.linear import Linear
from deltaig.models.forms.links import IDENTITY, Link, class_scores, log_odds
from deltaig.models.forms.trees import Trees
from deltaig.models.inputs import Inputs
from deltaig.models.model import Model, ReadOptions, Scale, Task, Translation
from deltaig.models.overrides import overrides, refuse_overrides
from deltaig.tables.labels import class_positions
from deltaig.tables.table import Table


@dataclass(frozen=True)
class Head:
    """The score is `link(factor * raw)`, or that of class 1 less class 0 if there are just two.

    cut: for a binary model that does not decide at a score of 0, the score that it must exceed.
    has_probabilities: whether the library's prediction is a probability.
    """

    scale: Scale = "prediction"
    classes: tuple[Any, ...] | None = None
    link: Link = IDENTITY
    factor: float = 1.0
    cut: float = 0.0
    has_probabilities: bool = False

    @property
    def task(self) -> Task:
        if self.classes is None:
            return "regression"
        return "multiclass" if len(self.classes) > 2 else "binary"

    def fold(self, form: Linear | Trees) -> Linear | Trees:
        """The form of the score, given that of the library's raw outputs."""
        paired = self.task == "binary" and len(form.intercept) == 2

        def scored(raw: Floats) -> Floats:
            return self.factor * (class_scores(raw) if paired else raw)

        if isinstance(form, Linear):
            return Linear(scored(form.weights), scored(form.intercept), self.link)
        value, first_output = form.value, form.first_output
        if paired and value.shape[1] == 1:
            signs = np.repeat(2.0 * first_output - 1, np.diff(form.roots, append=len(value)))
            value, first_output = self.factor * value * signs[:, None], 0 * first_output
        else:
            value = scored(value)
        intercept = scored(form.intercept)
        return replace(
            form, value=value, first_output=first_output, intercept=intercept, link=self.link
        )


@dataclass(frozen=True, eq=False)
class Booster:
    """What a booster's reader finds out.

    raw, predict: the library's own outputs for a table, before and after its link.
    translate: the translation of the raw outputs.
    """

    library: str
    inputs: Inputs
    head: Head
    raw: Callable[[Table], Any]
    predict: Callable[[Table], Any]
    translate: Callable[[], Translation]
    precision: float = FLOAT64_EPS


def as_model(original: Any, booster: Booster, options: ReadOptions) -> Model:
    head = booster.head

    def scores(table: Table) -> Floats:
        if head.task == "regression":
            return _matrix(booster.predict(table))
        raw = head.factor * _matrix(booster.raw(table))
        return class_scores(raw) if raw.shape[1] == 2 else raw

    def classes(table: Table) -> Index:
        return (scores(table)[:, 0] > head.cut).astype(np.intp)

    def probabilities(table: Table) -> Floats:
        return _per_class(booster.predict(table))

    def translate() -> Translation:
        refuse_overrides(original, booster.library)
        encoding, form = booster.translate()
        return Translation(encoding, head.fold(form))

    model = Model(
        name=type(original).__name__,
        family=booster.library,
        task=head.task,
        scale=head.scale,
        inputs=booster.inputs,
        predict_scores=scores,
        translate=translate,
        classes=head.classes,
        predict_classes=classes if head.cut else None,
        predict_probabilities=probabilities if head.has_probabilities else None,
        precision=booster.precision,
    )
    methods = overrides(original, booster.library)
    return _with_own_methods(model, original, methods, options) if methods else model


def _with_own_methods(
    model: Model, own: Any, methods: frozenset[str], options: ReadOptions
) -> Model:
    """A subclass's predictions come from its own methods, given the rows as the user gave them."""
    labels = model.classes
    if labels is None:
        return replace(model, predict_scores=lambda table: own.predict(table.to_native()))
    # A native booster's `predict` gives probabilities, and a wrapper's gives classes.
    method = "predict_proba" if hasattr(own, "predict_proba") else "predict"

    def probabilities(table: Table) -> Floats:
        return _per_class(getattr(own, method)(table.to_native()))

    def scores(table: Table) -> Floats:
        return log_odds(probabilities(table), options.probability_floor)

    def classes(table: Table) -> Index:
        return class_positions(own.predict(table.to_native()), labels, len(table))

    if method in methods:
        model = replace(
            model, scale="log-odds", predict_scores=scores, predict_probabilities=probabilities
        )
    return replace(model, predict_classes=classes if method == "predict_proba" else None)


def _matrix(outputs: Any) -> Floats:
    return np.asarray(outputs, dtype=np.float64).reshape(len(outputs), -1)


def _per_class(outputs: Any) -> Floats:
    """One probability per class. One-vs-all outputs are scaled to sum to 1."""
    given = _matrix(outputs)
    if given.shape[1] == 1:
        return np.hstack([1 - given, given])
    return given / given.sum(axis=1, keepdims=True)


def unfitted_error(model: Any) -> InputError:
    return InputError(f"This {type(model).__name__} is not fitted. Fit it, or load a fitted one.")


def multi_label_error(model: Any) -> UnsupportedModelError:
    return UnsupportedModelError(
        f"This {type(model).__name__} is a multi-label classifier, whose labels share no one "
        "score. Pass a function that returns the log-odds of one label."
    )
