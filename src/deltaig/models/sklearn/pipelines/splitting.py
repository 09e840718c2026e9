"""Cut a pipeline in two, so that credit goes to the outputs of one of its steps."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from deltaig.errors import InputError, listing
from deltaig.models.sklearn.lineage import is_pipeline, is_stock, name_of
from deltaig.models.sklearn.pipelines.front import Front, flatten
from deltaig.models.sklearn.wrappers import thresholded, unwrap
from deltaig.tables.convert import as_table
from deltaig.tables.table import Table


def split_after(model: Any, step: str) -> tuple[Callable[[Table], Table], Any]:
    """The steps up to and including `step`, as a function of tables, and the rest of the model.

    A step of a nested pipeline is named `outer__inner`, as in scikit-learn.
    """
    from sklearn.pipeline import Pipeline

    model = unwrap(model)
    while is_stock(model, "BaseThresholdClassifier"):
        model = unwrap(thresholded(model))
    if not is_pipeline(model):
        raise InputError(
            f"attribute_after={step!r} names a pipeline step, but the model is a "
            f"{name_of(model)}. Leave the option out."
        )
    paths, steps = zip(*flatten(model), strict=True)
    # A nested pipeline's name ends up with the place of its last step.
    ends = {"__".join(p[: n + 1]): at + 1 for at, p in enumerate(paths) for n in range(len(p))}
    choices = [name for name, end in ends.items() if end < len(steps)]
    if step not in choices:
        raise InputError(
            f"attribute_after={step!r} is not a step in front of the pipeline's final model. "
            f"Choose from {listing(choices) or 'none: it has no such step'}."
        )
    rest = Pipeline([(f"step{at}", later) for at, later in enumerate(steps[ends[step] :])])
    return _NamedOutputs(Front(steps[: ends[step]])), rest


class _NamedOutputs:
    def __init__(self, front: Front) -> None:
        self._front, self._inputs = front, front.inputs

    def __call__(self, table: Table) -> Table:
        # Steps without names take the first table's, so that no later one can be in another order.
        if self._inputs.names is None and table.named:
            self._inputs.locate(table)
            self._inputs = replace(self._inputs, names=table.names)
        rows = self._inputs.match(table)
        if not self._front.steps:
            return rows
        output = as_table(self._front(rows))
        if output.named:
            return replace(output, index=table.index)
        names = self._names(self._inputs.names or rows.names) or output.names
        columns = tuple(replace(c, key=name) for c, name in zip(output.columns, names, strict=True))
        # XGBoost reads a sparse matrix's zeros as gaps, so one must stay sparse.
        named = replace(output, columns=columns, index=table.index)
        return named if output.container == "sparse" else replace(named, container="frame")

    def _names(self, given: Sequence[str]) -> Sequence[str] | None:
        """scikit-learn's own names for the outputs, or else those of the columns behind them."""
        names = given
        try:
            for step in self._front.steps:
                names = step.get_feature_names_out(names)
        except (AttributeError, ValueError):
            flow = self._front.flow
            if flow is None or flow.mixing is not None:
                return None
            names = [given[feature.source] for feature in flow.features]
        counts = Counter(names)
        return [f"{name}_{at}" if counts[name] > 1 else str(name) for at, name in enumerate(names)]
