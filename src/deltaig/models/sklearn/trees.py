"""Translate scikit-learn's trees, forests and boosted ensembles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.tree import BaseDecisionTree

from deltaig.arrays import Floats, Index
from deltaig.errors import UnsupportedModelError
from deltaig.models.encoding import Encoding
from deltaig.models.forms.links import Link
from deltaig.models.forms.tree_builder import Nodes, build_trees, float32_cuts, require_sound
from deltaig.models.forms.trees import Trees
from deltaig.models.model import ReadOptions, Translation
from deltaig.models.overrides import refuse_overrides
from deltaig.models.sklearn import trees_histogram

_FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
_BAGGING = (ensemble.BaggingClassifier, ensemble.BaggingRegressor)
_ADABOOST = (ensemble.AdaBoostClassifier, ensemble.AdaBoostRegressor)
_BOOSTING = (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor)
_HISTOGRAM = (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)


class _Member(NamedTuple):
    """A fitted `tree_`, what its nodes add to the outputs, and the columns that it was shown."""

    tree: Any
    value: Floats
    columns: Index | None = None


def translate(estimator: Any, options: ReadOptions) -> Translation | None:
    """The translation of a fitted estimator, or None if it is not made of trees."""
    if not _is_made_of_trees(estimator):
        return None
    refuse_overrides(estimator)
    if isinstance(estimator, _HISTOGRAM):
        return trees_histogram.translate(estimator)
    if isinstance(estimator, _BOOSTING):
        form = _gradient_boosting(estimator)
    elif isinstance(estimator, _ADABOOST):
        form = _adaboost(estimator)
    else:
        form = _build(list(_averaged(estimator, 1.0)), estimator.n_features_in_)
        if is_classifier(estimator):
            form = replace(form, link=Link("log_probability", options.probability_floor))
    return Translation(Encoding.identity(estimator.n_features_in_), form)


def validate(estimator: Any) -> None:
    """Refuse an estimator from a file if scikit-learn's compiled code could not walk its trees."""
    if isinstance(estimator, _HISTOGRAM):
        trees_histogram.raw_form(estimator)
    elif isinstance(estimator, (BaseDecisionTree, *_BOOSTING)):
        members = estimator.estimators_.flat if isinstance(estimator, _BOOSTING) else [estimator]
        trees = [_Member(member.tree_, member.tree_.value[:, 0]) for member in members]
        _build(trees, estimator.n_features_in_)


def _is_made_of_trees(estimator: Any) -> bool:
    if isinstance(estimator, _BAGGING + _ADABOOST):
        return _is_made_of_trees(estimator.estimators_[0])
    return isinstance(estimator, (BaseDecisionTree, *_FORESTS, *_BOOSTING, *_HISTOGRAM))


def _averaged(estimator: Any, weight: float) -> Iterator[_Member]:
    """The trees whose values add up to `weight` times the prediction or the probabilities."""
    name = type(estimator).__name__
    if is_classifier(estimator) and getattr(estimator, "n_outputs_", 1) > 1:
        raise UnsupportedModelError(f"This {name} predicts several labels, which share no score.")
    if isinstance(estimator, BaseDecisionTree):
        value = estimator.tree_.value
        yield _Member(estimator.tree_, weight * value.reshape(len(value), -1))
    elif isinstance(estimator, _FORESTS):
        for member in estimator.estimators_:
            yield from _averaged(member, weight / len(estimator.estimators_))
    elif isinstance(estimator, _BAGGING):
        yield from _bagged(estimator, weight / len(estimator.estimators_))
    else:
        raise UnsupportedModelError(f"Bagging over {name} has no exact route.")


def _bagged(bagging: Any, weight: float) -> Iterator[_Member]:
    for member, shown in zip(bagging.estimators_, bagging.estimators_features_, strict=True):
        refuse_overrides(member)
        for tree, value, columns in _averaged(member, weight):
            if is_classifier(bagging):  # A member's sample may lack some of the classes.
                value = value @ np.eye(bagging.n_classes_)[member.classes_.astype(np.intp)]
            yield _Member(tree, value, shown if columns is None else shown[columns])


def _gradient_boosting(estimator: Any) -> Trees:
    if not (estimator.init in (None, "zero") or type(estimator.init) is DummyRegressor):
        raise UnsupportedModelError(
            f"This {type(estimator).__name__} starts from an init estimator, "
            f"{type(estimator.init).__name__}, so it is not a sum of trees."
        )
    factor = 2.0 if estimator.loss == "exponential" else 1.0  # Its log-odds are twice its sum.
    rate, count = factor * estimator.learning_rate, estimator.n_features_in_
    rounds, outputs = estimator.estimators_.shape
    members = [_Member(m.tree_, rate * m.tree_.value[:, 0]) for m in estimator.estimators_.flat]
    start = factor * estimator._raw_predict_init(np.zeros((1, count), dtype=np.float32))[0]
    return _build(members, count, start, np.tile(np.arange(outputs), rounds))


def _adaboost(estimator: Any) -> Trees:
    """Each member gives +1 to the class that it predicts and -1/(K-1) to the others."""
    if not is_classifier(estimator):
        raise UnsupportedModelError(
            "AdaBoostRegressor predicts the weighted median of its members, not a sum of trees."
        )
    count = len(estimator.classes_)
    votes = np.where(np.eye(count), 1.0, -1 / (count - 1))
    votes = votes[:, 1:] - votes[:, :1] if count == 2 else votes
    weights = estimator.estimator_weights_ / estimator.estimator_weights_.sum()
    members = []
    for member, weight in zip(estimator.estimators_, weights, strict=False):  # It may stop early.
        if not isinstance(member, BaseDecisionTree):
            raise UnsupportedModelError(
                f"AdaBoost over {type(member).__name__} is not a sum of trees."
            )
        refuse_overrides(member)
        predicted = member.classes_[member.tree_.value[:, 0].argmax(axis=1)]
        value = weight * votes[np.searchsorted(estimator.classes_, predicted)]
        members.append(_Member(member.tree_, value))
    return _build(members, estimator.n_features_in_)


def _build(
    members: Sequence[_Member],
    feature_count: int,
    intercept: Floats | None = None,
    first_output: Index | None = None,
) -> Trees:
    def chained(field: str) -> Any:
        return np.concatenate([getattr(member.tree, field) for member in members])

    left = chained("children_left")
    splits = left != -1
    cut = np.zeros(len(left))
    cut[splits] = float32_cuts(chained("threshold")[splits])
    nodes = Nodes(
        sizes=np.array([member.tree.node_count for member in members]),
        left=left,
        right=chained("children_right"),
        feature=np.concatenate([_features(member) for member in members]),
        cut=cut,
        missing_left=chained("missing_go_to_left"),
        value=np.concatenate([member.value for member in members]),
    )
    if intercept is None:
        intercept = np.zeros(nodes.value.shape[1])
    return build_trees(nodes, feature_count, intercept, first_output)


def _features(member: _Member) -> Index:
    features = member.tree.feature
    if member.columns is None:
        return features
    require_sound(features < len(member.columns), "a feature index is out of range")
    return np.where(features < 0, features, member.columns[np.maximum(features, 0)])
