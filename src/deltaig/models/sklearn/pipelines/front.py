"""The fitted steps in front of a pipeline's final model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deltaig.errors import UnsupportedModelError
from deltaig.models.inputs import Inputs
from deltaig.models.model import Model
from deltaig.models.sklearn.checks import require_fitted
from deltaig.models.sklearn.intake import Intake, vocabularies_of, without_names
from deltaig.models.sklearn.lineage import is_pipeline, is_stock
from deltaig.models.sklearn.pipelines.columnwise_steps import SCALERS
from deltaig.models.sklearn.pipelines.flow import Flow, Survey
from deltaig.models.sklearn.pipelines.tracing import is_skipped, trace, unread_columns
from deltaig.models.sklearn.wrappers import unwrap
from deltaig.tables.table import PerTable, Table

_LONG_TYPES = {np.dtype(np.float64), np.dtype(np.int64)}


def flatten(model: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The steps of nested pipelines in order, each with the names that lead to it."""
    model = unwrap(model)
    if is_pipeline(model):
        for name, step in model.steps:
            # imbalanced-learn's samplers act in training alone.
            is_sampler = hasattr(step, "fit_resample") and not hasattr(step, "predict")
            yield from flatten("passthrough" if is_sampler else step, (*path, name))
    else:
        yield path, model


class Front:
    """Runs the real steps, and holds what tracing them found.

    flow: the features that leave the steps; None if `obstacle` says why they are not known.
    """

    def __init__(self, steps: Sequence[Any], final: Model | None = None) -> None:
        self.steps = [step for step in steps if not is_skipped(step)]
        for step in self.steps:
            require_fitted(step)
        first = self.steps[0] if self.steps else None
        intake, count = Intake.of(first), getattr(first, "n_features_in_", None)
        self.survey = survey = Survey()
        self.flow: Flow | None = None
        self.obstacle = ""
        try:
            self.flow = trace(self.steps, count, survey) if self.steps else None
        except UnsupportedModelError as error:
            self.obstacle = str(error)
        if final is not None and self.flow is not None and self.flow.mixing is None:
            self._ask(final, self.flow)
        self.intake = replace(intake, vocabularies=survey.vocabularies)
        self.inputs = Inputs(
            names=intake.names,
            count=count,
            categories=survey.categories,
            numeric=frozenset(survey.numeric - set(survey.categories)),
            unread=unread_columns(first, count or 0),
        )
        self._outputs = PerTable(self._run)
        self._first_on_arrays = without_names(first) if self._may_pass_arrays(first) else None

    def __call__(self, table: Table) -> Any:
        """The steps' output. Scores, features and gaps all need it, so it lives with the table."""
        return self._outputs(table)

    def transform(self, data: Any, start: int = 0) -> Any:
        for step in self.steps[start:]:
            data = step.transform(data)
        return data

    def _run(self, table: Table) -> Any:
        if self._first_on_arrays is not None and table.container != "sparse":
            dtypes = {column.dtype for column in table.columns}
            # scikit-learn has its own rules for a mix of short types.
            if dtypes <= _LONG_TYPES:
                return self.transform(self._first_on_arrays.transform(table.values), start=1)
        return self.intake.run(self.transform, table)

    def _may_pass_arrays(self, first: Any) -> bool:
        """Whether the first step would only copy a frame into floats, and forget its names."""
        settings = getattr(first, "_sklearn_output_config", {})
        return (
            is_stock(first, *SCALERS)
            and first.copy
            and {self.intake.output, settings.get("transform", "default")} == {"default"}
        )

    def _ask(self, final: Model, flow: Flow) -> None:
        """Columns that reach the final model untouched must hold what it expects."""
        survey, vocabularies = self.survey, vocabularies_of(final.predict_scores)
        for at, feature in enumerate(flow.features):
            if at in final.inputs.numeric:
                survey.need_numbers([feature])
            if feature.raw and at in final.inputs.categories:
                survey.categories.setdefault(feature.source, final.inputs.categories[at])
            if feature.raw and at in vocabularies:
                survey.vocabularies.setdefault(feature.source, vocabularies[at])
