"""Read CatBoost's classifier, regressor and ranker, and its plain `CatBoost` class."""

from dataclasses import replace
from functools import partial
from typing import Any

import catboost
import numpy as np
import pandas as pd

from deltaig.arrays import Floats, Index
from deltaig.errors import InputError, UnsupportedModelError, listing
from deltaig.models.boosters.catboost_format import read_contents
from deltaig.models.boosters.head import Booster, Head, as_model, multi_label_error, unfitted_error
from deltaig.models.categories import coded_matrix, spell
from deltaig.models.encoding import Encoding
from deltaig.models.forms.links import Link
from deltaig.models.forms.tree_builder import require_sound
from deltaig.models.inputs import Inputs
from deltaig.models.model import Model, ReadOptions, Translation
from deltaig.tables.table import PerTable, Table

_BINARY_LOSSES = ("Logloss", "CrossEntropy", "Focal")
_MULTI_LABEL_LOSSES = ("MultiLogloss", "MultiCrossEntropy")
_EXPONENTIAL_LOSSES = ("Poisson", "Tweedie")


def read(model: Any, options: ReadOptions) -> Model:
    if not isinstance(model, catboost.CatBoost):
        raise UnsupportedModelError(f"CatBoost's {type(model).__name__} is not a model.")
    if not model.is_fitted():
        raise unfitted_error(model)
    names = tuple(model.feature_names_)
    count, categorical = len(names), model.get_cat_feature_indices()
    textual = [*categorical, *model.get_text_feature_indices()]
    require_sound(all(0 <= at < count for at in textual), "a feature index is out of range")
    trees, obstacle = read_contents(model._serialize_model(), count)
    loss = model._object._get_loss_function_name()
    head = _head(model, loss, len(trees.intercept))

    def predict_as(kind: str, table: Table) -> Any:
        data = _frame(table, names, textual, categorical) if textual else table.numbers()
        return catboost.CatBoost.predict(model, data, kind)  # A ranker's own takes no kind.

    def translate() -> Translation:
        if obstacle or loss == "RMSEWithUncertainty":
            raise UnsupportedModelError(
                obstacle or "CatBoost's RMSEWithUncertainty puts only one output under a link."
            )
        coders = dict.fromkeys(textual, _unread)
        coders |= {at: partial(_codes, model, number) for number, at in enumerate(categorical)}
        apply = PerTable(partial(coded_matrix, coders=coders))
        switches = np.isin(np.arange(count), textual)
        encoding = Encoding(np.arange(count), switches, apply, lambda t: np.isnan(apply(t)))
        scale, bias = model.get_scale_and_bias()
        form = replace(trees, value=scale * trees.value, intercept=trees.intercept + bias)
        return Translation(encoding, form)

    inputs = Inputs(
        names=None if names == tuple(map(str, range(count))) else names,
        count=count,
        categories=dict.fromkeys(textual),
        numeric=frozenset(range(count)) - set(textual),
    )
    raw, predict = (partial(predict_as, kind) for kind in ("RawFormulaVal", _kind(head, loss)))
    return as_model(model, Booster("catboost", inputs, head, raw, predict, translate), options)


def _head(model: Any, loss: str, outputs: int) -> Head:
    if loss in _MULTI_LABEL_LOSSES:
        raise multi_label_error(model)
    classes = tuple(np.asarray(model.classes_).tolist())
    if loss.startswith("MultiClass"):
        scale = "log-odds" if loss == "MultiClass" else "margin"
        if len(classes) != outputs:
            classes = tuple(range(outputs))
        return Head(scale, classes, has_probabilities=True)  # type: ignore[arg-type]
    if classes or loss in _BINARY_LOSSES or hasattr(model, "predict_proba"):
        # With a custom loss too, a classifier's probabilities are the sigmoid or softmax.
        classes = classes if len(classes) == max(outputs, 2) else tuple(range(max(outputs, 2)))
        threshold = np.float64(model._object._get_binclass_probability_threshold())
        with np.errstate(divide="ignore"):
            cut = -np.log(1 / threshold - 1) if outputs == 1 else 0.0
        return Head("log-odds", classes, cut=cut, has_probabilities=True)
    return Head(link=Link("exp")) if loss in _EXPONENTIAL_LOSSES else Head()


def _kind(head: Head, loss: str) -> str:
    """CatBoost's name for the prediction after the link."""
    if head.classes is not None:
        return "Probability"
    if loss == "RMSEWithUncertainty":
        return loss
    return "Exponent" if head.link.kind == "exp" else "RawFormulaVal"


def _frame(
    table: Table, names: tuple[str, ...], textual: list[int], categorical: list[int]
) -> pd.DataFrame:
    numbers = coded_matrix(table, dict.fromkeys(textual, _unread))
    columns: dict[str, Any] = dict(zip(names, numbers.T, strict=True))
    for at in textual:
        texts, positions = _texts(table, at)
        codes, distinct = pd.factorize(np.array(texts, dtype=object))
        column = pd.Categorical.from_codes(codes[positions], distinct)
        columns[names[at]] = column if at in categorical else column.astype(object)
    return pd.DataFrame(columns, copy=False)


def _texts(table: Table, at: int) -> tuple[list[str], Index]:
    """A column's distinct labels as the text that CatBoost hashes, and each row's among them."""
    labels, positions = table.distinct(at)
    rejected: list[Any] = [np.nan] if (positions < 0).any() else []
    rejected += [
        label
        for label in labels
        if label is None or (isinstance(label, float) and not label.is_integer())
    ]
    if rejected:
        raise InputError(
            f"Column {table.names[at]!r} is a category and holds {listing(rejected)}. CatBoost "
            "itself rejects gaps and fractions there. Fill them as they were filled in training."
        )
    whole = (int(label) if isinstance(label, bool | np.bool_) else label for label in labels)
    return [spell(label) for label in whole], positions


def _codes(model: Any, number: int, table: Table, at: int) -> Floats:
    """The model keeps only hashes, so CatBoost finds each label among its one-hot values."""
    texts, positions = _texts(table, at)
    codes = [model._object._calc_cat_feature_perfect_hash(text, number) for text in texts]
    return np.array(codes, dtype=np.float64)[positions]


def _unread(table: Table, at: int) -> Floats:
    return np.zeros(len(table))
