"""Which of a classifier's own outputs is its score, and on what scale."""

from collections.abc import Callable
from copy import copy
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from deltaig.arrays import Floats, Index
from deltaig.models.forms.links import class_scores, log_odds
from deltaig.models.model import Model, ReadOptions, Scale
from deltaig.models.overrides import overrides
from deltaig.models.read import read_model
from deltaig.models.sklearn.intake import natively
from deltaig.models.sklearn.lineage import is_a, is_stock, name_of

_LOGIT_CLASSES = (
    "LogisticRegression",
    "LinearDiscriminantAnalysis",
    "QuadraticDiscriminantAnalysis",
    "NearestCentroid",
    "HistGradientBoostingClassifier",
)
_MARGIN_FAMILIES = {
    "BaseSVC": "SVM",
    "LinearSVC": "SVM",
    "_RidgeClassifierMixin": "ridge",
    "AdaBoostClassifier": "AdaBoost",
    "Perceptron": "perceptron",
    "PassiveAggressiveClassifier": "SVM",
    "OneVsOneClassifier": "one-vs-one",
}
_SGD_FAMILIES = {"hinge": "SVM", "squared_hinge": "SVM", "perceptron": "perceptron"}
_SEPARATE_LOGITS = "one-vs-rest log-odds"


class Scoring(NamedTuple):
    """`scores` takes the library's own data. `family` matters for margins alone."""

    scores: Callable[[Any], Any]
    scale: Scale = "log-odds"
    family: str = "log-odds"


def classifier_scoring(estimator: Any, classes: np.ndarray, options: ReadOptions) -> Scoring:
    floor = options.probability_floor
    # Probabilities that a subclass computes need not follow from its parent's raw scores.
    if "predict_proba" not in overrides(estimator):
        known = _known_scoring(estimator, len(classes), options)
        if known is not None:
            return known
    if hasattr(estimator, "predict_proba"):
        return Scoring(lambda data: log_odds(_probabilities(estimator.predict_proba(data)), floor))
    if hasattr(estimator, "decision_function"):
        return Scoring(
            lambda data: _one_if_two(estimator.decision_function(data)),
            "margin",
            name_of(estimator),
        )
    return Scoring(lambda data: log_odds(_vote_shares(estimator, classes, data), floor))


def class_positions(labels: Any, classes: np.ndarray) -> Index:
    """Where each predicted label stands in `classes`, which need not be sorted."""
    order, labels = np.argsort(classes), np.ravel(labels)
    positions = order[np.searchsorted(classes, labels, sorter=order).clip(max=len(classes) - 1)]
    if (classes[positions] != labels).any():
        raise ValueError("predict returned a label that is not in classes_.")
    return positions


def _known_scoring(estimator: Any, count: int, options: ReadOptions) -> Scoring | None:
    if is_a(estimator, "MLPClassifier"):
        return Scoring(_network_logits(estimator, count))
    if is_a(estimator, "_BaseNB"):
        return Scoring(lambda data: _floored(estimator.predict_log_proba(data), options))
    if is_stock(estimator, "StackingClassifier"):
        final = read_model(estimator.final_estimator_, options)
        scores = natively(final.predict_scores, final.inputs)
        return Scoring(lambda data: scores(estimator.transform(data)), final.scale, final.family)
    if not hasattr(estimator, "decision_function"):
        return None
    decide = estimator.decision_function
    if is_a(estimator, *_LOGIT_CLASSES):
        return Scoring(decide)
    if is_a(estimator, "GradientBoostingClassifier"):
        factor = 2.0 if estimator.loss == "exponential" else 1.0
        return Scoring(lambda data: factor * decide(data))
    if is_a(estimator, "SGDClassifier"):
        if estimator.loss != "log_loss":
            return Scoring(decide, "margin", _SGD_FAMILIES.get(estimator.loss, estimator.loss))
        return Scoring(decide) if count == 2 else Scoring(decide, "margin", _SEPARATE_LOGITS)
    if is_a(estimator, "BaseSVC") and count > 2:
        return Scoring(_summed_pair_margins(estimator, count), "margin", "pairwise SVM")
    if is_stock(estimator, "OneVsRestClassifier"):
        return _one_vs_rest([read_model(member, options) for member in estimator.estimators_])
    family = next((f for kind, f in _MARGIN_FAMILIES.items() if is_a(estimator, kind)), None)
    return None if family is None else Scoring(decide, "margin", family)


def _network_logits(network: Any, count: int) -> Callable[[Any], Floats]:
    """The network's own forward pass without its head, whose probabilities saturate."""
    headless = copy(network)
    headless.out_activation_ = "identity"
    return lambda data: headless.predict_proba(data)[:, 1 if count == 2 else 0 :]


def _floored(log_probabilities: Floats, options: ReadOptions) -> Floats:
    """Naive Bayes works in logarithms, so it needs no floor where its probabilities underflow."""
    if options.probability_floor is None and np.isfinite(log_probabilities).all():
        return class_scores(log_probabilities)
    return log_odds(np.exp(log_probabilities), options.probability_floor)


def _summed_pair_margins(machine: Any, count: int) -> Callable[[Any], Floats]:
    pairwise = copy(machine)
    pairwise.decision_function_shape = "ovo"
    first, second = np.array(list(combinations(range(count), 2))).T
    signs = np.eye(count)[first] - np.eye(count)[second]
    return lambda data: pairwise.decision_function(data) @ signs


def _one_vs_rest(members: list[Model]) -> Scoring:
    first = members[0]
    calls = [natively(member.predict_scores, member.inputs) for member in members]
    if len(members) == 1:
        return Scoring(calls[0], first.scale, first.family)
    family = first.family if first.scale == "margin" else _SEPARATE_LOGITS
    return Scoring(lambda data: np.column_stack([call(data) for call in calls]), "margin", family)


def _vote_shares(estimator: Any, classes: np.ndarray, data: Any) -> Floats:
    """Shares of the vote stand for probabilities, as in a forest. A bare label is one vote."""
    certain = np.eye(len(classes))
    if not is_stock(estimator, "VotingClassifier"):
        return certain[class_positions(estimator.predict(data), classes)]
    votes = [certain[np.ravel(member.predict(data))] for member in estimator.estimators_]
    return np.average(votes, axis=0, weights=estimator._weights_not_none)


def _probabilities(returned: Any) -> Floats:
    """One column per class. Some libraries return the second class's alone."""
    matrix = np.asarray(returned, dtype=np.float64).reshape(len(returned), -1)
    return np.hstack([1.0 - matrix, matrix]) if matrix.shape[1] == 1 else matrix


def _one_if_two(returned: Any) -> Floats:
    matrix = np.asarray(returned, dtype=np.float64).reshape(len(returned), -1)
    return class_scores(matrix) if matrix.shape[1] == 2 else matrix
