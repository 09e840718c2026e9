"""One model in an audit, answering in the audit's own order of features and classes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from deltaig.arrays import Floats, Index, Mask
from deltaig.attribution.baseline import Baseline
from deltaig.attribution.explainer import Explainer
from deltaig.attribution.route import sum_to_columns
from deltaig.compare.pair import Side
from deltaig.errors import DeltaigError
from deltaig.models.model import Model, ReadOptions
from deltaig.models.read import read_model
from deltaig.tables.table import Table


@contextmanager
def naming(label: str) -> Iterator[None]:
    """Say which model an error is about."""
    try:
        yield
    except DeltaigError as error:
        error.args = (f"Model {label}: {error}",)
        raise


@dataclass(frozen=True, eq=False)
class Contender:
    """Its methods take a table of all the audit's features.

    label: "A", "B" or "twin 1". fitted: the user's own object.
    inputs_at: for each of the model's inputs, its feature; -1 for one that it never reads.
    class_order: for each of the audit's classes, the model's position for it; None if they agree.
    """

    label: str
    fitted: Any
    read_options: ReadOptions
    inputs_at: Any = None
    class_order: Index | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A worker reads the model for itself: what a reader builds need not pickle."""
        return {name: value for name, value in vars(self).items() if name != "model"}

    @cached_property
    def model(self) -> Model:
        return read_model(self.fitted, self.read_options)

    def aligned(self, **changes: Any) -> Contender:
        changed = replace(self, **changes)
        vars(changed)["model"] = self.model
        return changed

    @cached_property
    def features(self) -> Index:
        """The features that it reads, in the audit's order."""
        return np.sort(self.inputs_at[self.inputs_at >= 0])

    def inputs(self, table: Table) -> Table:
        return self.model.inputs.arrange(table, self.inputs_at)

    def scores(self, table: Table) -> Floats:
        return self.reordered(self.model.scores(self.inputs(table)))

    def reordered(self, array: Floats, undo: bool = False) -> Floats:
        """Outputs, on the last axis, in the audit's class order. Swapping two negates the score."""
        if self.class_order is None:
            return array
        if array.shape[-1] == 1:
            return -array
        return array[..., np.argsort(self.class_order) if undo else self.class_order]

    def decisions(self, table: Table, scores: Floats) -> Index:
        own = self.model.decisions(self.inputs(table), self.reordered(scores, undo=True))
        return own if self.class_order is None else np.argsort(self.class_order)[own]

    def probabilities(self, table: Table) -> Floats | None:
        own = self.model.probabilities(self.inputs(table))
        return None if own is None else self.reordered(np.asarray(own, dtype=np.float64))

    def gaps(self, table: Table) -> Mask:
        """The values that the model takes for missing, markers such as -999 included."""
        gaps = np.isnan(table.values)
        if self.model.why_no_ig is None:
            read = self.inputs_at >= 0
            own = self.model.translation.encoding.gaps(self.inputs(table))
            gaps[:, self.inputs_at[read]] |= own[:, read]
        return gaps


@dataclass(frozen=True, eq=False)
class Method:
    """How every model in an audit is explained and judged.

    switches: the features that switch at the midpoint, for all models alike.
    with_probabilities: whether labels or a threshold call for the libraries' own probabilities.
    """

    name: str
    switches: Mask
    permutations: int | None
    tolerance: float | None
    seed: int
    n_jobs: int | None
    threshold: float | None
    with_probabilities: bool


class Witness:
    """A contender under a baseline, which explains rows as a `Side`."""

    def __init__(self, who: Contender, baseline: Baseline, method: Method, spread: float) -> None:
        self._who, self._method, self._spread = who, method, spread
        table = baseline.table.select(who.features)
        names = table.names if table.named else who.model.inputs.names or table.names
        self._explainer = Explainer(
            who.model,
            Baseline(table, baseline.weights),
            method=method.name,
            categories={names[at] for at in np.flatnonzero(method.switches[who.features])},
            permutations=method.permutations,
            tolerance=method.tolerance,
            seed=method.seed,
            n_jobs=method.n_jobs,
        )

    def explain(self, table: Table, scores: Floats | None = None) -> Side:
        """Attributions and scores alone. Known `scores` save a model pass."""
        who = self._who
        own = None if scores is None else who.reordered(scores, undo=True)
        explanation = self._explainer.explain_scored(table.select(who.features), own)

        def in_audit_terms(array: Floats) -> Floats:
            array = who.reordered(array)
            if array.ndim == 3:
                array = sum_to_columns(array, who.features, len(table.columns))
            else:
                array = np.asfortranarray(array)  # NumPy is slow over a short innermost axis.
            return array if self._spread == 1 else array / self._spread

        cube, errors = explanation.cube, explanation.standard_errors
        return Side(
            values=in_audit_terms(cube),
            base=in_audit_terms(explanation.base_values.reshape(len(table), -1)),
            scores=in_audit_terms(explanation.scores.reshape(len(table), -1)),
            errors=None if errors is None else np.abs(in_audit_terms(errors.reshape(cube.shape))),
            scale=who.model.scale,
            spread=self._spread,
            exact=explanation.exact,
        )

    def side(self, table: Table, scores: Floats | None = None) -> Side:
        """The same with a classifier's decisions, and its probabilities where they are needed."""
        who, method, side = self._who, self._method, self.explain(table, scores)
        if who.model.task == "regression":
            return side
        is_exact_logit = side.scale == "log-odds" and who.read_options.probability_floor is None
        is_needed = method.threshold is not None or (
            method.with_probabilities and not is_exact_logit
        )
        probabilities = who.probabilities(table) if is_needed else None
        if method.threshold is None:
            decisions = who.decisions(table, side.own_scores)
        elif probabilities is not None:
            decisions = (probabilities[:, 1] >= method.threshold).astype(np.intp)
        else:
            cut = np.log(method.threshold / (1 - method.threshold))
            decisions = (side.own_scores[:, 0] >= cut).astype(np.intp)
        return replace(side, decisions=decisions, probabilities=probabilities)
