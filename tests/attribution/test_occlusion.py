import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from support import slow_shapley

import deltaig as dig
from deltaig.attribution import mixtures


def two_outputs(X):
    return np.column_stack([X[:, 0] * X[:, 1] + np.sin(X[:, 2] * X[:, 3]), X.max(axis=1)])


@pytest.fixture(scope="module")
def wine():
    X, codes = load_wine(return_X_y=True, as_frame=True)
    X, y = (X - X.mean()) / X.std(), np.array(["red", "rosé", "white"])[codes]
    return LogisticRegression(C=0.002).fit(X, y), X, y


@pytest.mark.parametrize("batch", [7, mixtures.BATCH_ROWS])
@pytest.mark.parametrize("players", [[[0], [1], [2], [3]], [[3, 0], [1], [2]]])
def test_it_matches_the_definition(monkeypatch, players, batch):
    monkeypatch.setattr(mixtures, "BATCH_ROWS", batch)
    rng = np.random.default_rng(0)
    X, baseline = rng.integers(0, 3, (2, 9, 4)).astype(float)
    weights = rng.dirichlet(np.ones(9))
    groups = {f"group {at}": columns for at, columns in enumerate(players)}
    options = {"baseline_weights": weights, "groups": groups, "output_kind": "regression"}
    e = dig.Explainer(two_outputs, baseline, method="occlusion", **options)(X)
    expected = [slow_shapley.occlusion(two_outputs, row, baseline, weights, players) for row in X]
    np.testing.assert_allclose(e.values, expected, atol=1e-14)


def test_it_does_not_add_up_and_says_by_how_much():
    e = dig.Explainer(lambda X: X[:, 0] * X[:, 1], [0.0, 0.0], method="occlusion")([2.0, 3.0])
    np.testing.assert_array_equal(e.values, [[6, 6]])
    np.testing.assert_array_equal(e.completeness_error, [6])


def test_squared_error_is_occluded_as_a_whole():
    explainer = dig.LossExplainer(lambda X: X.sum(axis=1), [0.0, 0.0], method="occlusion")
    np.testing.assert_array_equal(explainer([[1.0, 2.0]], [4.0]).values, [[1 - 4, 1 - 9]])


@pytest.mark.parametrize("by", ["label", "decision"])
def test_each_row_is_measured_against_the_mean_of_its_class(wine, by):
    model, X, y = wine
    assert (model.predict(X) != y).any()
    explainer = dig.Explainer(model, dig.class_means(X, y), method="occlusion")
    e = explainer(X, y) if by == "label" else explainer(X)
    starts = X.groupby(y).mean().loc[y if by == "label" else model.predict(X)]
    slopes = (model.coef_ - model.coef_.mean(axis=0)).T
    expected = (X.to_numpy() - starts.to_numpy())[:, :, None] * slopes
    np.testing.assert_allclose(e.values, expected, atol=1e-13)
    np.testing.assert_allclose(e.completeness_error, 0, atol=1e-13)


def test_class_baselines_of_several_rows_under_a_loss(wine):
    model, X, y = wine
    tables = {label: X[y == label][: 2 + at] for at, label in enumerate(model.classes_)}
    tables["red"] = tables["red"][X.columns[::-1]]
    e = pickle.loads(pickle.dumps(dig.LossExplainer(model, tables, method="occlusion")))(X, y)
    for label, table in tables.items():
        own = dig.LossExplainer(model, table, method="occlusion")(X[y == label], y[y == label])
        np.testing.assert_allclose(e.values[y == label], own.values, atol=1e-14)
        np.testing.assert_allclose(e.base_values[y == label], own.base_values, atol=1e-14)


def test_class_means_take_modes_and_skip_gaps():
    X = pd.DataFrame(
        {
            "job": pd.Series(["b", "a", None, "c", "c"], dtype=object),
            "children": pd.array([1, 2, None, 0, 9], dtype="Int64"),
            "zone": [7, 7, 1, 3, 3],
        }
    )
    means = dig.class_means(X, ["no", "no", "no", "yes", None], categories=["zone"])
    assert means["no"].rows.to_numpy().tolist() == [["a", 1.5, 7]]
    assert means["yes"].rows.to_numpy().tolist() == [["c", 0, 3]]


def test_misuse_of_class_baselines_is_named(wine):
    model, X, y = wine
    with pytest.raises(dig.InputError, match='method="occlusion"'):
        dig.Explainer(model, dig.class_means(X, y))
    partial = dig.class_means(X[y != "red"], y[y != "red"])
    with pytest.raises(dig.InputError, match="'red', but the baselines' classes"):
        dig.Explainer(model, partial, method="occlusion")(X, y)
    with pytest.raises(dig.InputError, match="Only per-class baselines"):
        dig.Explainer(model, X[:3], method="occlusion")(X, y)
