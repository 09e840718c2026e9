"""Read XGBoost's scikit-learn wrappers and its native `Booster`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xgboost

from deltaig.arrays import FLOAT32_EPS, Floats, Mask
from deltaig.errors import UnsupportedModelError
from deltaig.models.boosters import ubjson
from deltaig.models.boosters.head import Booster, Head, as_model, multi_label_error, unfitted_error
from deltaig.models.boosters.xgboost_format import (
    LINKS,
    ensemble,
    feature_count,
    output_count,
    raw_form,
)
from deltaig.models.boosters.xgboost_labels import read_labels
from deltaig.models.categories import Coder, coded_matrix, holds_codes, whole_codes
from deltaig.models.encoding import Encoding
from deltaig.models.forks import fork_safe
from deltaig.models.forms.linear import Linear
from deltaig.models.forms.links import IDENTITY
from deltaig.models.forms.trees import Trees
from deltaig.models.inputs import Inputs
from deltaig.models.model import Model, ReadOptions, Translation
from deltaig.tables.convert import as_table
from deltaig.tables.table import PerTable, Table

# The self-check allows some dozens of epsilons, and an addition loses at most half of one.
_ADDITIONS_PER_EPSILON = 64


@fork_safe
def read(model: Any, options: ReadOptions) -> Model:
    booster, learner = _fitted_booster(model)
    is_linear = learner["gradient_booster"]["name"] == "gblinear"
    # A wrapper stops at the best round; a native booster predicts with every tree.
    best = None if booster is model or is_linear else booster.attr("best_iteration")
    rounds = None if best is None else int(best) + 1
    form = raw_form(learner, rounds)
    inputs, coders = _inputs(learner, form)
    marker = getattr(model, "missing", None)
    features = _Features(coders, np.nan if marker is None else marker)
    objective, head = learner["objective"]["name"], _head(model, learner)

    def predict(table: Table, margin: bool = False) -> Any:
        matrix = features.matrix(table)
        if is_linear:
            data = xgboost.DMatrix(matrix, missing=features.marker)
            return booster.predict(data, output_margin=margin, validate_features=False)
        return booster.inplace_predict(
            matrix,
            iteration_range=(0, rounds or 0),
            predict_type="margin" if margin else "value",
            missing=features.marker,
            validate_features=False,
        )

    def translate() -> Translation:
        is_known = objective in LINKS or objective.startswith("multi:soft")
        if not is_known and (objective != "binary:hinge" or head.classes is None):
            raise UnsupportedModelError(f"XGBoost's objective {objective!r} has no exact route.")
        count = feature_count(learner)
        switches = np.isin(np.arange(count), list(coders))
        encoding = Encoding(np.arange(count), switches, features.apply, features.gaps)
        if not is_linear:
            return Translation(encoding, form)
        # XGBoost 3.2 adds the first base score to every output, so the intercept is asked for.
        intercept = predict(as_table(np.full(count, np.nan)), True).ravel().astype(np.float64)
        return Translation(
            replace(encoding, apply=features.zero_filled), replace(form, intercept=intercept)
        )

    found = Booster(
        "xgboost",
        inputs,
        head,
        lambda table: predict(table, True),
        predict,
        translate,
        _precision(form),
    )
    return as_model(model, found, options)


def _fitted_booster(model: Any) -> tuple[Any, dict[str, Any]]:
    if not isinstance(model, xgboost.Booster | xgboost.XGBModel):
        raise UnsupportedModelError(f"XGBoost's {type(model).__name__} is not a model.")
    try:
        booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
        saved = booster.save_raw("ubj")
    except ValueError:  # Both XGBoost's own error and scikit-learn's NotFittedError.
        raise unfitted_error(model) from None
    return booster, ubjson.decode(bytes(saved))["learner"]


def _precision(form: Linear | Trees) -> float:
    """Each tree's leaf is added in float32, and rounds at the size of the running sum.

    Those roundings mostly cancel. Beside an intercept that dwarfs the leaves they do not: a leaf
    below half its last digit is simply lost, so the error grows with the number of trees.
    """
    if isinstance(form, Linear) or not form.intercept.any():
        return FLOAT32_EPS
    outputs, intercept = len(form.intercept), np.abs(form.intercept).max()
    leaves = np.maximum.reduceat(np.abs(form.value), form.roots).sum() / outputs
    additions = len(form.roots) * form.value.shape[1] / outputs
    return FLOAT32_EPS * max(
        1.0, additions / _ADDITIONS_PER_EPSILON * intercept / (intercept + leaves)
    )


def _head(model: Any, learner: dict[str, Any]) -> Head:
    objective, outputs = learner["objective"]["name"], output_count(learner)
    if objective.startswith("multi:"):
        classes = tuple(range(outputs))
        return Head("log-odds", classes, has_probabilities=objective == "multi:softprob")
    is_native = isinstance(model, xgboost.Booster)
    link = LINKS.get(objective, IDENTITY)
    if not (objective.startswith("binary:") if is_native else hasattr(model, "predict_proba")):
        return Head(link=link)
    if outputs > 1:
        raise multi_label_error(model)
    if link.kind == "sigmoid":
        return Head("log-odds", (0, 1), has_probabilities=True)
    if objective == "binary:hinge":
        return Head("margin", (0, 1))
    # The wrapper cuts any prediction at 0.5, even one that is not a probability.
    cut = 0.0 if is_native else np.log(0.5) if link.kind == "exp" else 0.5
    return Head("log-odds" if objective == "binary:logitraw" else "margin", (0, 1), cut=cut)


def _inputs(learner: dict[str, Any], form: Linear | Trees) -> tuple[Inputs, dict[int, Coder]]:
    count, names = feature_count(learner), tuple(learner.get("feature_names", ()))
    categorical = {at for at, kind in enumerate(learner.get("feature_types", ())) if kind == "c"}
    if isinstance(form, Trees):
        categorical.update(np.unique(form.feature[form.category_set >= 0]).tolist())
    stored = dict(enumerate(ensemble(learner).get("cats", {}).get("enc", ())))
    labelled = {at: read_labels(stored.get(at)) for at in sorted(categorical)}
    inputs = Inputs(
        count=count,
        categories={at: labels for at, (labels, _) in labelled.items()},
        numeric=frozenset(range(count)) - categorical,
    )
    if names and names != tuple(map(str, range(count))):
        inputs = replace(inputs, names=names)
    return inputs, {at: coder for at, (_, coder) in labelled.items()}


class _Features:
    """A table as XGBoost reads it. `marker` is the wrapper's `missing` value."""

    def __init__(self, coders: dict[int, Coder], marker: float) -> None:
        self.coders, self.marker = coders, marker
        self._coded = PerTable(partial(coded_matrix, coders=coders))

    def matrix(self, table: Table) -> Floats:
        """What XGBoost is handed: categories as their training codes, absent entries as NaN."""
        matrix = self._coded(table) if self.coders and not holds_codes(table) else table.numbers()
        if table.container == "sparse":
            return np.where((matrix == 0) & ~np.signbit(matrix), np.nan, matrix)
        return matrix

    def apply(self, table: Table) -> Floats:
        matrix = self.matrix(table)
        if not np.isnan(self.marker):
            with np.errstate(over="ignore"):
                marked = matrix.astype(np.float32) == np.float32(self.marker)
            matrix = np.where(marked, np.nan, matrix)
        return whole_codes(matrix, self.coders, lambda codes: np.floor(codes.astype(np.float32)))

    def gaps(self, table: Table) -> Mask:
        return np.isnan(self.apply(table))

    def zero_filled(self, table: Table) -> Floats:
        """The linear booster skips what is missing."""
        matrix = self.apply(table)
        return np.where(np.isnan(matrix), 0.0, matrix)
