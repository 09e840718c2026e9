"""Read LightGBM's scikit-learn wrappers and its native `Booster`."""

from dataclasses import replace
from typing import Any

import lightgbm
import numpy as np

from deltaig.arrays import Floats, Index, Mask
from deltaig.errors import UnsupportedModelError
from deltaig.models.boosters.head import Booster, Head, as_model, unfitted_error
from deltaig.models.boosters.lightgbm_format import ZERO, Text, raw_form
from deltaig.models.boosters.lightgbm_labels import Labels
from deltaig.models.categories import coded_matrix, whole_codes
from deltaig.models.encoding import Encoding
from deltaig.models.forks import fork_safe
from deltaig.models.forms.links import IDENTITY, Link
from deltaig.models.forms.tree_builder import float32_cuts
from deltaig.models.forms.trees import Trees
from deltaig.models.inputs import Inputs
from deltaig.models.model import Model, ReadOptions, Translation
from deltaig.tables.table import PerTable, Table

# The link from the raw score to what `predict` returns. A custom objective has none.
_LINKS = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), IDENTITY),
    **dict.fromkeys(("lambdarank", "rank_xendcg", "custom"), IDENTITY),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), Link("exp")),
    **dict.fromkeys(("binary", "cross_entropy"), Link("sigmoid")),
    "cross_entropy_lambda": Link("softplus"),
}
_MULTICLASS = ("multiclass", "multiclassova")


@fork_safe
def read(model: Any, options: ReadOptions) -> Model:
    booster = _fitted_booster(model)
    text = Text.parse(booster.model_to_string())
    form, zero_gaps, nan_gaps = raw_form(text)
    objective = text.header.get("objective", "custom").split(" ")
    labels = Labels(text, _declared_categories(text, form), booster.pandas_categorical or [])
    features = _Features(labels, zero_gaps)
    settings = {} if model is booster else _prediction_settings(model)

    def predict(table: Table, raw: bool = False) -> Any:
        return booster.predict(features.matrix(table), raw_score=raw, **settings)

    def translate() -> Translation:
        obstacles = {
            "linear trees, whose leaves are not constant": text.has_linear_leaves,
            "pred_early_stop, which skips trees": settings.get("pred_early_stop"),
            "both settings of zero_as_missing": (zero_gaps & nan_gaps).any(),
            f"the objective {objective[0]!r}": objective[0] not in (*_LINKS, *_MULTICLASS),
        }
        if found := [name for name, applies in obstacles.items() if applies]:
            raise UnsupportedModelError(f"This LightGBM model uses {found[0]}.")
        columns = np.arange(text.feature_count)
        switches = np.isin(columns, list(labels.categories))
        encoding = Encoding(columns, switches, features.apply, features.gaps, _pull_back)
        return Translation(encoding, form)

    head = _head(model, text, objective, options)
    found = Booster(
        "lightgbm", _inputs(text, labels), head, lambda t: predict(t, True), predict, translate
    )
    return as_model(model, found, options)


def _fitted_booster(model: Any) -> Any:
    if isinstance(model, lightgbm.Booster):
        return model
    if not isinstance(model, lightgbm.LGBMModel):
        raise UnsupportedModelError(
            f"LightGBM's {type(model).__name__} is not one model. Pass a Booster or a wrapper."
        )
    if not model.__sklearn_is_fitted__():
        raise unfitted_error(model)
    return model.booster_


def _prediction_settings(wrapper: Any) -> dict[str, Any]:
    given = wrapper.get_params()
    settings = {name: value for name, value in given.items() if name.startswith("pred_early_stop")}
    return settings | ({"num_threads": wrapper.n_jobs} if (wrapper.n_jobs or 0) > 0 else {})


def _head(model: Any, text: Text, objective: list[str], options: ReadOptions) -> Head:
    (name, *details), outputs = objective, text.output_count
    # In random-forest mode the raw score is the sum, but the link takes the mean.
    factor = outputs / max(len(text.trees), 1) if "average_output" in text.header else 1.0
    if name == "binary":
        factor *= float(dict(detail.split(":") for detail in details)["sigmoid"])
    link = Link("signed_square") if "sqrt" in details else _LINKS.get(name, IDENTITY)
    is_wrapper = isinstance(model, lightgbm.LGBMClassifier)
    classes = tuple(model.classes_.tolist() if is_wrapper else range(max(outputs, 2)))
    if name in _MULTICLASS:
        scale = "log-odds" if name == "multiclass" else "margin"
        return Head(scale, classes, factor=factor, has_probabilities=True)  # type: ignore[arg-type]

    is_classifier = is_wrapper
    if isinstance(model, lightgbm.Booster):
        if name == "custom":  # Only the user knows what it was for.
            default = "classification" if outputs > 1 else "regression"
            is_classifier = (options.output_kind or default) == "classification"
        else:
            is_classifier = link.kind == "sigmoid"
    if not is_classifier:
        return Head(link=link, factor=factor)
    if len(classes) != max(outputs, 2):
        raise UnsupportedModelError(
            f"This LGBMClassifier has {len(classes)} classes but {outputs} outputs under the "
            f"objective {name!r}. Train it on every class, with an objective that suits them."
        )
    if link.kind == "sigmoid":
        return Head("log-odds", classes, factor=factor, has_probabilities=True)
    # The wrapper cuts any built-in objective's prediction at 0.5.
    cuts = {"exp": np.log(0.5), "softplus": np.log(np.expm1(0.5)), "signed_square": np.sqrt(0.5)}
    cut = 0.0 if name == "custom" else cuts.get(link.kind, 0.5)
    return Head("margin", classes, factor=factor, cut=cut)


def _declared_categories(text: Text, form: Trees) -> list[int]:
    """The columns split by sets. One that was constant in training shows only in the parameters."""
    infos = text.header["feature_infos"].split(" ")
    listed = set(text.parameter("categorical_feature").split(","))
    declared = {
        at
        for at, info in enumerate(infos)
        if (str(at) in listed if info == "none" else not info.startswith("["))
    }
    return sorted(declared.union(np.unique(form.feature[form.category_set >= 0]).tolist()))


def _inputs(text: Text, labels: Labels) -> Inputs:
    count, names = text.feature_count, tuple(text.header["feature_names"].split(" "))
    inputs = Inputs(count=count, categories=labels.categories)
    if labels.owners is not None:
        inputs = replace(inputs, numeric=frozenset(range(count)) - set(inputs.categories))
    automatic = (tuple(f"{prefix}{at}" for at in range(count)) for prefix in ("Column_", ""))
    return inputs if names in automatic else replace(inputs, names=names, spelling=_spelling)


def _spelling(name: str) -> str:
    return name.replace(" ", "_")


class _Features:
    """A table as LightGBM reads it. `zero_gaps` marks the columns in which zero is missing."""

    def __init__(self, labels: Labels, zero_gaps: Mask) -> None:
        self.labels, self.zero_gaps = labels, zero_gaps
        # Scores, features and gaps all need these.
        self._coders = PerTable(labels.coders)
        self._coded = PerTable(lambda table: coded_matrix(table, self._coders(table)))

    def matrix(self, table: Table) -> Any:
        """What LightGBM is handed: categories as their training codes."""
        matrix = self._coded(table)
        return matrix.astype(np.float32) if _is_rounded(table) else matrix

    def apply(self, table: Table) -> Floats:
        matrix = self.matrix(table).astype(np.float64, copy=False)
        if self.zero_gaps.any():
            matrix = np.where(self.zero_gaps & (np.abs(matrix) <= ZERO), np.nan, matrix)
        return whole_codes(matrix, self.labels.declared, np.trunc)

    def gaps(self, table: Table) -> Mask:
        """Also the columns that only a table shows to be categories, so that they switch."""
        gaps = np.isnan(self.apply(table))
        gaps[:, list(self._coders(table))] = True
        return gaps


def _is_rounded(table: Table) -> bool:
    """LightGBM rounds an array of integers to float32, but not a frame of them."""
    return table.container == "array" and all(dtype.kind in "iu" for dtype in table.dtypes)


def _pull_back(features: Index, cuts: Floats, table: Table) -> Floats:
    return float32_cuts(cuts) if _is_rounded(table) else cuts
