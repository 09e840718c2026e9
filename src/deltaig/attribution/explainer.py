"""`Explainer` and `LossExplainer`: match tables to a model, run its route, and check the result."""

from collections.abc import Callable, Collection, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from deltaig.arrays import Floats, Index, counts_to
from deltaig.attribution.baseline import as_baseline
from deltaig.attribution.class_baselines import as_class_baselines
from deltaig.attribution.explanation import Explanation
from deltaig.attribution.groups import Groups, assign_groups
from deltaig.attribution.loss import Loss, LossKind
from deltaig.attribution.route import Credit, Route, Setup, sum_to_columns
from deltaig.attribution.routes import build_route
from deltaig.attribution.self_check import check_completeness, relative_tolerance, require_finite
from deltaig.attribution.threads import thread_count
from deltaig.errors import InputError, listing, require_choice
from deltaig.models.categories import holds_codes
from deltaig.models.forms.links import center
from deltaig.models.forms.trees import Trees
from deltaig.models.inputs import Inputs
from deltaig.models.model import Model, ReadOptions
from deltaig.models.read import read_model
from deltaig.tables.convert import as_table
from deltaig.tables.labels import class_positions, numeric_targets
from deltaig.tables.memory import require_memory
from deltaig.tables.table import Column, Table

METHODS = ("ig", "shapley", "occlusion")


class _Start(NamedTuple):
    """The route from a baseline, that baseline's scores, and their weighted mean."""

    setup: Setup
    route: Route
    scores: Floats
    base: Floats

    @classmethod
    def of(cls, setup: Setup, scores: Floats) -> "_Start":
        return cls(setup, build_route(setup), scores, (setup.weights @ scores)[None])


class _Match(NamedTuple):
    """What follows from a table's columns alone, kept for the next table that has the same."""

    columns: tuple[Column, ...]
    container: str
    positions: Index
    names: Sequence[str]
    tolerance: float
    start: _Start


class Explainer:
    """Explain a model's scores against a baseline.

    baseline: one row, a table of rows (used whole, never paired with X), or an object with
        `rows` and `weights`. Occlusion also takes one for each class, such as `class_means(X, y)`.
    method: "ig" (Integrated Gradients), "shapley" or "occlusion". It is never changed silently.
    probability_floor: the least probability, for models whose log-odds could be infinite.
    output_kind: "regression" or "classification", for networks and plain functions.
    attribute_after: a pipeline step; credit then goes to its outputs and not the user's columns.
    fallback: "finite_difference" lets IG explain a smooth estimator that has no route.
    groups: names for sets of columns, each of which then gets one value.
    categories: further columns that switch at the midpoint of a tree's path, as categories do.
    permutations, seed: the sampling budget and seed, where Shapley values are sampled.
    tolerance, keep_unconverged: the relative error that quadrature must meet, and whether rows
        that miss it are returned anyway.
    n_jobs: threads; every core by default.
    """

    def __init__(
        self,
        model: Any,
        baseline: Any,
        *,
        method: str = "ig",
        baseline_weights: Any = None,
        probability_floor: float | None = None,
        output_kind: str | None = None,
        attribute_after: str | None = None,
        fallback: str | None = None,
        groups: Groups | None = None,
        categories: Collection[str] = (),
        permutations: int | None = None,
        seed: int = 0,
        tolerance: float | None = None,
        keep_unconverged: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        require_choice("method", method, METHODS)
        self._front: Callable[[Table], Table] = lambda table: table
        self._fitted = model
        if attribute_after is not None:
            from deltaig.models.sklearn.pipelines.splitting import split_after

            self._front, model = split_after(model, attribute_after)
        self.method = method
        self._by_class = as_class_baselines(baseline, model)
        if self._by_class is None:
            self.baseline = as_baseline(baseline, baseline_weights)
        else:
            self.baseline = self._by_class.pooled(method, baseline_weights)
        given = self._front(self.baseline.table)
        self.model = read_model(model, ReadOptions(probability_floor, output_kind, fallback, given))
        self._inputs = _pin_names(self.model.inputs, given)
        positions = self._inputs.locate(given, "The baseline")
        rows = self._inputs.arrange(given, positions)
        scores = self.model.scores(rows)
        require_finite(scores, "baseline rows")
        self._outputs = scores.shape[1]

        names = rows.names if given.named else self._inputs.names or rows.names
        categories = {categories} if isinstance(categories, str) else set(map(str, categories))
        if unknown := sorted(categories.difference(names, given.names)):
            raise InputError(f"categories names {listing(unknown)}, not among {listing(names)}.")
        self._group_names, self._groups = None, None
        if groups is not None:
            self._group_names, self._groups = assign_groups(groups, names)
        self._setup = Setup(
            model=self.model,
            baseline=rows,
            weights=self.baseline.weights,
            switches=rows.categories | np.array([name in categories for name in names]),
            names=names,
            method=method,
            groups=None if method == "ig" else self._groups,
            n_jobs=thread_count(n_jobs),
            seed=seed,
            permutations=permutations,
            tolerance=tolerance,
            keep_unconverged=keep_unconverged,
        )
        self._start = _Start.of(self._setup, scores)
        self._last: _Match | None = None
        self._options: dict[str, Any] = {
            "method": method,
            "probability_floor": probability_floor,
            "output_kind": output_kind,
            "attribute_after": attribute_after,
            "fallback": fallback,
            "groups": groups and deepcopy(dict(groups)),
            "categories": categories,
            "permutations": permutations,
            "seed": seed,
            "tolerance": tolerance,
            "keep_unconverged": keep_unconverged,
            "n_jobs": n_jobs,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy reads the model again: what a reader or a route builds need not pickle."""
        return partial(type(self), **self._options), (self._fitted, self._by_class or self.baseline)

    def __call__(self, X: Any, y: Any = None) -> Explanation:
        """Explain each row. Features follow the order of X; a column that is not read gets 0.

        y: under per-class baselines, each row's class; the model's own decision by default.
        """
        if y is not None and self._by_class is None:
            raise InputError("Only per-class baselines and LossExplainer take y. Leave it out.")
        return self._explain(as_table(X, copy=True), y, None)

    def explain_scored(self, table: Table, scores: Floats | None) -> Explanation:
        """The same, given what `model.scores` gives for these rows, which saves a model pass.

        The result shares the table's memory.
        """
        return self._explain(table, None, None, scores)

    def _explain(
        self, given: Table, y: Any, loss: Loss | None, scores: Floats | None = None
    ) -> Explanation:
        table = self._front(given)
        match = self._match(table)
        start, rows = match.start, self._inputs.arrange(table, match.positions)
        require_memory((*table.values.shape, self._outputs), "The attributions")
        scores = self.model.scores(rows) if scores is None else scores
        require_finite(scores, "rows")
        _require_one_coding(self.model, rows, start.setup.baseline)
        if self._by_class is None:
            credit, weights = start.route(rows, loss), self.baseline.weights
            base = start.base.repeat(len(scores), axis=0)
        else:
            credit, weights = self._by_class.occlude(self._setup, rows, scores, y, loss)
            base = weights @ start.scores
        if loss is not None:
            base, scores, credit = _in_loss_units(loss, scores, credit, weights, start.scores)
        elif self.model.task == "multiclass" and not credit.is_centered:
            credit = replace(credit, values=center(credit.values))
        if credit.adds_up:
            check_completeness(self._setup, match.tolerance, credit, base, scores)
        return self._package(table, match, credit, base, scores)

    def _match(self, table: Table) -> _Match:
        last = self._last
        if last and last.columns is table.columns and last.container == table.container:
            return last
        inputs, start = self._inputs, self._start
        # Even the baseline's default integer labels hold, if these are the same in another order.
        is_pinned = self._setup.baseline.container == table.container == "frame"
        is_pinned = is_pinned and set(table.names) == set(self._setup.names)
        if is_pinned:
            inputs = replace(inputs, names=self._setup.names)
        positions = inputs.locate(table)
        rows = self._inputs.arrange(table, positions)
        if _follows_types(self._setup):
            baseline = self._setup.baseline.typed_like(rows)
            if last and baseline.columns == last.start.setup.baseline.columns:
                start = last.start
            elif baseline is not self._setup.baseline:
                setup = replace(self._setup, baseline=baseline)
                start = _Start.of(setup, self.model.scores(baseline))
        is_named = table.named or is_pinned
        names = self._group_names or (table.names if is_named else self._setup.names)
        tolerance = relative_tolerance(self._setup, rows)
        match = _Match(table.columns, table.container, positions, names, tolerance, start)
        self._last = match
        return match

    def _package(
        self, table: Table, match: _Match, credit: Credit, base: Floats, scores: Floats
    ) -> Explanation:
        names, positions = match.names, match.positions
        outputs = scores.shape[1]
        row_shape = table.row_shape if self._groups is None else None
        trailing = () if outputs == 1 else (outputs,)

        def to_features(values: Floats) -> Floats:
            if self._groups is not None:
                if self._setup.groups is None:
                    values = sum_to_columns(values, self._groups, len(names))
            elif not counts_to(positions, len(names)):
                read = positions >= 0
                values = sum_to_columns(values[:, read], positions[read], len(names))
            return values.reshape(len(table), *(row_shape or (len(names),)), *trailing)

        errors = credit.standard_errors
        return Explanation(
            values=to_features(credit.values),
            base_values=base.reshape(-1, *trailing),
            scores=scores.reshape(-1, *trailing),
            table=replace(table),  # What readers keep for the table must not live as long.
            feature_names=list(names),
            output_names=list(self.model.classes or range(outputs)) if trailing else None,
            scale=self._scale,
            method=self.method,
            exact=credit.exact,
            standard_errors=None if errors is None else to_features(errors),
        )

    @property
    def _scale(self) -> str:
        return self.model.scale


class LossExplainer(Explainer):
    """Explain each row's loss against its own target: the values add up to a loss difference.

    loss: "log_loss" for classifiers with log-odds, or "squared_error" for regression; by default
    whichever suits the model. Other keywords are those of `Explainer`.
    """

    def __init__(
        self, model: Any, baseline: Any, loss: LossKind | None = None, **options: Any
    ) -> None:
        require_choice("loss", loss, ("log_loss", "squared_error", None))
        if options.get("output_kind") is None and loss is not None:
            options["output_kind"] = "classification" if loss == "log_loss" else "regression"
        super().__init__(model, baseline, **options)
        suited: LossKind = "squared_error" if self.model.task == "regression" else "log_loss"
        if self.model.scale == "margin":
            raise InputError(
                f"{self.model.name} gives margins, which are not log-odds, so it has no log loss. "
                "Calibrate it first, or explain its margin with Explainer."
            )
        if loss not in (None, suited):
            raise InputError(f"A {self.model.task} model takes loss={suited!r}, not {loss!r}.")
        self.loss = suited

    def __call__(self, X: Any, y: Any) -> Explanation:  # type: ignore[override]
        table, outputs = as_table(X, copy=True), self._outputs
        if self.model.task == "regression":
            targets = numeric_targets(y, outputs, len(table))
        else:
            classes = self.model.classes or range(max(2, outputs))
            positions = class_positions(y, classes, len(table))
            targets = np.eye(len(classes))[positions][:, -outputs:]
            targets[positions < 0] = np.nan
        if np.isnan(targets).any():
            raise InputError("Some rows have no label, and so no loss. Leave those rows out.")
        return self._explain(table, y, Loss(self.loss, targets))

    @property
    def _scale(self) -> str:
        return self.loss


def _in_loss_units(
    loss: Loss, scores: Floats, credit: Credit, weights: Floats, baseline_scores: Floats
) -> tuple[Floats, Floats, Credit]:
    base = np.zeros((len(scores), 1))
    steepest = np.abs(loss.gradient(scores))
    for weight, start in zip(weights.T, baseline_scores, strict=True):
        starts = np.broadcast_to(start, scores.shape)
        base += weight[..., None] * loss(starts)
        steepest = np.maximum(steepest, np.abs(loss.gradient(starts)))
    # Rounding in the score reaches the loss through the loss's slope.
    size = (steepest * (credit.size + np.abs(scores))).sum(axis=1, keepdims=True)
    return base, loss(scores), replace(credit, size=size)


def _follows_types(setup: Setup) -> bool:
    """Whether the cuts lie elsewhere in float32, so that the baseline must take the rows' types."""
    if setup.method == "occlusion" or setup.model.why_no_ig:
        return False
    encoding, form = setup.model.translation
    return isinstance(form, Trees) and encoding.rounds


def _require_one_coding(model: Model, rows: Table, baseline: Table) -> None:
    """Some boosters read an array's categories as codes, but a frame's as labels."""
    if model.family not in ("xgboost", "lightgbm") or len(model.inputs.numeric) == len(
        rows.columns
    ):
        return
    array, other = (rows, baseline) if holds_codes(rows) else (baseline, rows)
    if not holds_codes(array) or holds_codes(other):
        return
    try:
        as_labels = model.scores(replace(array, container="frame"))
    except InputError:
        return  # They cannot be labels.
    if not np.allclose(as_labels, model.scores(array), rtol=1e-6, atol=0):
        raise InputError(
            f"Only one of the baseline and the rows is a data frame. {model.name} reads categories "
            "as labels in a frame but as codes in an array, and here the two differ. Pass both as "
            "frames, or both as arrays of codes."
        )


def _pin_names(inputs: Inputs, baseline: Table) -> Inputs:
    """A model without names takes the baseline's, so that X cannot be in another order."""
    if inputs.names is not None:
        return inputs
    inputs.locate(baseline, "The baseline")
    names = baseline.names if baseline.named else None
    return replace(inputs, names=names, count=len(baseline.columns))
