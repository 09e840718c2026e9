"""Plain functions, and estimators that only look like scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge

import deltaig as dig
from deltaig.errors import InputError, UnsupportedModelError

X = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 2)), columns=["a", "b"])
ZERO = {"a": 0.0, "b": 0.0}


def explain(model, baseline=ZERO, **options):
    return dig.Explainer(model, baseline, **({"method": "shapley"} | options))(X[["b", "a"]])


def test_one_output_is_taken_as_given():
    for kind, scale in [(None, "prediction"), ("classification", "log-odds")]:
        explanation = explain(lambda rows: 2 * rows.a - rows.b, output_kind=kind)
        assert explanation.scale == scale
        np.testing.assert_allclose(explanation.values, np.column_stack([-X.b, 2 * X.a]))


def test_two_outputs_become_a_difference_and_more_are_centered():
    np.testing.assert_allclose(explain(lambda rows: rows).scores, X.b - X.a)
    three = explain(lambda rows: rows.assign(c=0.0))
    np.testing.assert_allclose(three.scores[:, 2], -(X.a + X.b) / 3)
    np.testing.assert_allclose(explain(lambda rows: rows, output_kind="regression").scores, X)


def test_probabilities_are_refused_unless_they_are_a_regressions_outputs():
    with pytest.raises(UnsupportedModelError, match="returns probabilities"):
        explain(lambda rows: softmax(rows, axis=1))
    shares = explain(lambda rows: softmax(rows, axis=1), output_kind="regression")
    np.testing.assert_allclose(shares.scores.sum(axis=1), 1)


def test_logits_that_add_up_to_one_at_the_baseline_are_not_refused():
    np.testing.assert_allclose(explain(lambda rows: rows, {"a": 0.0, "b": 1.0}).scores, X.b - X.a)


@pytest.mark.filterwarnings("error")
def test_a_model_inside_a_function_does_not_warn_of_names():
    model = Ridge().fit(X.to_numpy(), X.a)
    explanation = explain(lambda rows: model.predict(rows))
    np.testing.assert_allclose(explanation.values, (X * model.coef_)[["b", "a"]])


def test_a_function_may_write_to_its_rows():
    def doubled(rows):
        rows *= 2
        return rows.sum(axis=1)

    rows = X.to_numpy(copy=True)
    explanation = dig.Explainer(doubled, np.zeros(2), method="shapley")(rows)
    np.testing.assert_array_equal(rows, X)
    np.testing.assert_allclose(explanation.values, 2 * X)


@pytest.mark.parametrize(
    "function, cause",
    [
        (lambda rows: None, "not an array of numbers"),
        (lambda rows: ["yes"] * len(rows), "not an array of numbers"),
        (lambda rows: rows.sum().sum(), "for each row"),
        (lambda rows: rows.c, "no attribute 'c'"),
    ],
)
def test_a_function_that_gives_no_scores_is_told_so(function, cause):
    with pytest.raises(InputError, match=cause):
        explain(function, X[:3])


def test_gradients_of_a_function_are_estimated_only_on_request():
    with pytest.raises(UnsupportedModelError, match="finite_difference"):
        explain(lambda rows: rows.a**2 * rows.b, method="ig")
    found = explain(lambda rows: rows.a**2 * rows.b, method="ig", fallback="finite_difference")
    assert not found.exact
    np.testing.assert_allclose(found.values, np.outer(X.a**2 * X.b, [1 / 3, 2 / 3]), atol=1e-6)


class Regressor:
    def predict(self, rows):
        return 3 * rows.a


class Classifier:
    def predict_proba(self, rows):
        return np.column_stack([expit(-rows.a), expit(rows.a)])


class Margin:
    classes_ = ("good", "bad")

    def decision_function(self, rows):
        return rows.b


@pytest.mark.parametrize(
    "model, scale, expected",
    [
        (Regressor(), "prediction", 3 * X.a),
        (Classifier(), "log-odds", X.a),
        (Margin(), "margin", X.b),
    ],
)
def test_an_estimator_of_another_library_is_read_by_its_methods(model, scale, expected):
    explanation = explain(model)
    assert explanation.scale == scale
    np.testing.assert_allclose(explanation.scores, expected)


def test_finite_differences_keep_the_shape_of_an_image():
    images = np.random.default_rng(0).normal(size=(3, 2, 2))
    explainer = dig.Explainer(
        lambda batch: batch[:, 0, 1] * batch[:, 1, 0],
        np.zeros((1, 2, 2)),
        fallback="finite_difference",
    )
    half = images[:, 0, 1] * images[:, 1, 0] / 2
    expected = half[:, None, None] * [[0, 1], [1, 0]]
    np.testing.assert_allclose(explainer(images).values, expected, atol=1e-8)
