"""Per-class baselines for occlusion: each row is measured against the baseline of its class."""

import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from deltaig.arrays import Floats, Index, Mask
from deltaig.attribution import occlusion
from deltaig.attribution.baseline import Baseline, as_baseline
from deltaig.attribution.loss import Loss
from deltaig.attribution.route import Credit, Setup
from deltaig.errors import InputError, listing
from deltaig.models.model import Model
from deltaig.tables.convert import as_table, concat
from deltaig.tables.labels import class_positions
from deltaig.tables.sampling import present_labels
from deltaig.tables.table import Table


class ClassBaselines:
    """A mapping from each class to its baseline: one row, a table, or rows with weights."""

    def __init__(self, by_class: Mapping[Any, Any]) -> None:
        if not isinstance(by_class, Mapping) or not by_class:
            raise InputError("ClassBaselines takes a mapping from each class to its baseline.")
        self.classes = list(by_class)
        parts = [as_baseline(baseline) for baseline in by_class.values()]
        first = parts[0].table
        if any(sorted(part.table.names) != sorted(first.names) for part in parts):
            raise InputError("The classes' baselines differ in their columns. Give all the same.")
        self._table = concat(
            [part.table.select([part.table.names.index(n) for n in first.names]) for part in parts]
        )
        owners = np.repeat(np.arange(len(parts)), [len(part.table) for part in parts])
        # (classes, rows of all the baselines)
        self._weights = np.eye(len(parts))[owners].T * np.concatenate([p.weights for p in parts])

    def __getitem__(self, label: Any) -> Baseline:
        weights = self._weights[class_positions([label], self.classes, 1)[0]]
        return as_baseline(self._table, weights)

    def __repr__(self) -> str:
        return f"<ClassBaselines for {listing(self.classes)}>"

    def pooled(self, method: str, weights: Any) -> Baseline:
        """All the classes' rows as one baseline, for an explainer with these options."""
        if method != "occlusion":
            raise InputError('Per-class baselines need method="occlusion".')
        if weights is not None:
            raise InputError("Per-class baselines carry their weights. Leave out baseline_weights.")
        return Baseline(self._table, self._weights.mean(axis=0))

    def occlude(
        self, setup: Setup, rows: Table, scores: Floats, labels: Any, loss: Loss | None
    ) -> tuple[Credit, Floats]:
        """The rows' credit, and each row's weights on the pooled baseline."""
        classes = self._classes_of(setup.model, rows, scores, labels)
        values = None
        for at in np.unique(classes):
            members, own = classes == at, self._weights[at] > 0
            part = replace(setup, baseline=setup.baseline.take(own), weights=self._weights[at, own])
            credit = occlusion.build(part)(rows.take(members), loss and loss.take(members))
            values = np.empty((len(rows), *credit.values.shape[1:])) if values is None else values
            values[members] = credit.values
        assert values is not None
        return Credit(values, adds_up=False), self._weights[classes]

    def _classes_of(self, model: Model, rows: Table, scores: Floats, labels: Any) -> Index:
        if labels is None:
            if model.classes is None:
                raise InputError(f"{model.name} predicts no classes. Pass the rows' classes as y.")
            labels = np.array(model.classes, dtype=object)[model.decisions(rows, scores)]
        try:
            classes = class_positions(labels, self.classes, len(rows))
        except InputError as error:
            raise InputError(str(error).replace("the model's", "the baselines'")) from None
        if (classes < 0).any():
            raise InputError("Some rows have no class, and so no baseline. Leave those rows out.")
        return classes


def as_class_baselines(baseline: Any, model: Any) -> ClassBaselines | None:
    """A plain mapping counts too, if its keys are the model's classes and so not its columns."""
    if isinstance(baseline, Mapping) and baseline and not any(map(np.isscalar, baseline.values())):
        classes = getattr(model, "classes_", None)
        if classes is not None and set(baseline) <= set(np.ravel(classes).tolist()):
            return ClassBaselines(baseline)
    return baseline if isinstance(baseline, ClassBaselines) else None


def class_means(X: Any, y: Any, categories: Collection[str] = ()) -> ClassBaselines:
    """Each class's mean row, as the baselines of `Explainer(..., method="occlusion")`.

    Text, booleans, declared categories and the columns named in `categories` take their most
    common value. Gaps, and rows with no label, are left out.
    """
    import pandas as pd

    table = as_table(X)
    if absent := [name for name in categories if name not in table.names]:
        raise InputError(f"categories names {listing(absent)}, which X does not have.")
    coded = table.categories | np.isin(table.names, list(categories))
    classes = pd.factorize(np.ravel(y))[1].tolist()
    positions = class_positions(y, classes, len(table))
    return ClassBaselines(
        {label: central_row(table.take(positions == at), coded) for at, label in enumerate(classes)}
    )


def central_row(table: Table, categories: Mask, center: Callable[..., Any] = np.nanmean) -> Table:
    """The unrounded `center` of each column, or a category's mode, the first by name in a tie."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # An empty column.
        row = center(np.where(np.isinf(table.values), np.nan, table.values), axis=0)
    for at in np.flatnonzero(categories & ~np.isnan(row)).tolist():
        codes, labels = present_labels(table, at)
        counts = np.bincount(codes[codes >= 0])
        if labels:
            mode = min(range(len(labels)), key=lambda code: (-counts[code], str(labels[code])))
            row[at] = table.values[np.argmax(codes == mode), at]
        else:
            row[at] = np.nan
    # An integer type would cut the mean's fraction off.
    columns = [
        column if is_category or column.dtype.kind == "f" else replace(column, dtype=row.dtype)
        for column, is_category in zip(table.columns, categories, strict=True)
    ]
    return replace(table.with_values(row[None]), columns=tuple(columns))
