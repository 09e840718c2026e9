"""Estimators made of other estimators that each see the user's columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deltaig.errors import DeltaigError
from deltaig.models.forms.linear import Linear
from deltaig.models.forms.links import IDENTITY, Link
from deltaig.models.forms.tree_builder import join
from deltaig.models.forms.trees import Trees
from deltaig.models.inputs import Inputs
from deltaig.models.model import Model, ReadOptions, Translation
from deltaig.models.read import read_model
from deltaig.models.sklearn.intake import Intake, vocabularies_of
from deltaig.models.sklearn.lineage import is_a, is_stock
from deltaig.models.sklearn.wrappers import unwrap

_UNLIKE_MEMBERS = ("_BaseVoting", "_BaseStacking")
_ONE_PER_OUTPUT = ("MultiOutputRegressor", "OneVsRestClassifier")
_ALIKE_MEMBERS = (*_ONE_PER_OUTPUT, "OneVsOneClassifier", "OutputCodeClassifier", "RegressorChain")


def read_members(estimator: Any, options: ReadOptions) -> list[Model] | None:
    """Members that between them show what the whole reads. None if it has no such members."""
    if is_stock(estimator, "CalibratedClassifierCV"):
        fitted = [pair.estimator for pair in estimator.calibrated_classifiers_]
    elif is_stock(estimator, "TransformedTargetRegressor"):
        fitted = [estimator.regressor_]
    elif is_stock(estimator, *_UNLIKE_MEMBERS):
        fitted = estimator.estimators_
    elif is_stock(estimator, *_ALIKE_MEMBERS):
        fitted = estimator.estimators_[:1]
    else:
        return None
    try:
        return [read_model(member, options) for member in fitted]
    except DeltaigError:
        # The whole may have a score though a member has none.
        return []


def describe(members: Sequence[Model], inputs: Inputs, intake: Intake) -> tuple[Inputs, Intake]:
    """What the members, which may be whole pipelines, ask of the columns between them."""
    alike = [member for member in members if member.inputs.count == inputs.count]
    categories: dict[int, Any] = {}
    for member in alike:
        for at, labels in member.inputs.categories.items():
            # Members fitted on different folds may each have missed some labels.
            merged = (*(categories.get(at) or ()), *(labels or ()))
            categories[at] = tuple(dict.fromkeys(merged)) or None
    numeric = frozenset(at for member in alike for at in member.inputs.numeric) - set(categories)
    inputs = replace(inputs, categories=categories, numeric=numeric)
    if alike and alike[0].inputs.names == inputs.names:
        inputs = replace(inputs, spelling=alike[0].inputs.spelling)
    vocabularies = {at: v for m in alike for at, v in vocabularies_of(m.predict_scores).items()}
    return inputs, replace(intake, vocabularies=vocabularies)


def translate(estimator: Any, options: ReadOptions) -> Translation | None:
    if is_a(estimator, "TransformedTargetRegressor"):
        return _behind_exp(estimator, options)
    return _side_by_side(estimator, options) if is_a(estimator, *_ONE_PER_OUTPUT) else None


def _behind_exp(estimator: Any, options: ReadOptions) -> Translation | None:
    """A model of the target's logarithm is that model under an exp link."""
    target = estimator.transformer_
    if not is_stock(target, "FunctionTransformer") or target.inverse_func is not np.exp:
        return None
    inner = read_model(estimator.regressor_, replace(options, fallback=None))
    if inner.why_no_ig:
        return None
    encoding, form = inner.translation
    if not isinstance(form, Linear | Trees) or form.link != IDENTITY:
        return None
    return Translation(encoding, replace(form, link=Link("exp")))


def _side_by_side(estimator: Any, options: ReadOptions) -> Translation | None:
    """One member per output."""
    if is_a(estimator, "OneVsRestClassifier") and not hasattr(estimator, "decision_function"):
        return None
    members = [read_model(one, replace(options, fallback=None)) for one in estimator.estimators_]
    if any(member.why_no_ig for member in members):
        return None
    if len(members) == 1:
        return members[0].translation
    encodings, forms = zip(*(member.translation for member in members), strict=True)
    # Pipelines and category codes are fitted member by member, so no one encoding serves them all.
    has_steps = any(is_a(unwrap(member), "Pipeline", "RFE") for member in estimator.estimators_)
    if has_steps or any(encoding.switches.any() for encoding in encodings):
        return None
    kinds = {type(form) for form in forms}
    if kinds not in ({Linear}, {Trees}) or len({form.link for form in forms}) > 1:
        return None
    if kinds == {Trees}:
        return Translation(encodings[0], join(forms))
    weights = np.hstack([form.weights for form in forms])
    intercept = np.concatenate([form.intercept for form in forms])
    return Translation(encodings[0], Linear(weights, intercept, forms[0].link))
