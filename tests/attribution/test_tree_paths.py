"""The path rules for trees, on real libraries: worked values, and agreement with peers."""

import itertools

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import shap
import treeig
import xgboost as xgb
from catboost import CatBoostRegressor
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from support.slow_trees import slow_tree_values

import deltaig as dig

# Each fits a small table exactly.
LEARNERS = {
    "sklearn": lambda: DecisionTreeRegressor(random_state=1),
    "histogram": lambda: HistGradientBoostingRegressor(
        learning_rate=1, min_samples_leaf=1, max_iter=3
    ),
    "xgboost": lambda: xgb.XGBRegressor(n_estimators=3, learning_rate=1, reg_lambda=0),
    "lightgbm": lambda: lgb.LGBMRegressor(
        n_estimators=3, n_jobs=1, learning_rate=1, min_child_samples=1, verbose=-1
    ),
    "catboost": lambda: CatBoostRegressor(
        iterations=4,
        bootstrap_type="No",
        thread_count=1,
        learning_rate=1,
        l2_leaf_reg=0,
        verbose=0,
        allow_writing_files=False,
    ),
}


@pytest.mark.parametrize("library", LEARNERS)
def test_a_and_not_b_is_shared_evenly(library):
    X = np.array(list(itertools.product([0, 1], repeat=2)) * 10)
    model = LEARNERS[library]().fit(X, X[:, 0] * (1 - X[:, 1]))
    assert_allclose(dig.Explainer(model, [0, 1])([[1, 0]]).values, [[0.5, 0.5]], atol=1e-6)


@pytest.mark.parametrize("library", LEARNERS)
@pytest.mark.parametrize(
    ("least", "n", "credit"),
    [(1, 1, [3, 3]), (1, 4, [0, 6]), (21, 41, [3, 3]), (25, 49, [3, 3]), (26, 49, [6, 0])],
)
def test_whole_steps_against_a_category(library, least, n, credit):
    X = pd.DataFrame(list(itertools.product(range(50), "xy")) * 4, columns=["n", "job"])
    columns = make_column_transformer((StandardScaler(), ["n"]), (OneHotEncoder(), ["job"]))
    y = 6.0 * ((X.n >= least) & (X.job == "x"))
    model = make_pipeline(columns, LEARNERS[library]()).fit(X, y)
    explained = dig.Explainer(model, {"n": 0, "job": "y"})({"n": n, "job": "x"})
    assert_allclose(explained.values, [credit], atol=1e-5)


def boosters():
    return [
        GradientBoostingRegressor(n_estimators=15, random_state=0),
        RandomForestRegressor(5, random_state=0),
        xgb.XGBRegressor(n_estimators=15),
        lgb.LGBMRegressor(n_estimators=15, n_jobs=1, verbose=-1),
    ]


def test_continuous_data_agrees_with_treeig():
    X = np.random.default_rng(0).normal(size=(300, 6))
    for model in boosters():
        model.fit(X, X[:, 0] * X[:, 1] + np.sin(X[:, 2]))
        expected = treeig.TreeIG(model, baseline=X[:3]).attribute(X[10:30] + 0.01)
        assert_allclose(dig.Explainer(model, X[:3])(X[10:30] + 0.01).values, expected, atol=1e-6)


@pytest.mark.parametrize("method", ["ig", "shapley"])
def test_agrees_with_interventional_shap(method):
    """IG does on binary data, and Shapley values do on any."""
    X = np.random.default_rng(0).normal(size=(400, 9))
    X = (X > 0).astype(float) if method == "ig" else X
    rows = X[50:70] if method == "ig" else X[50:70] + 1e-3
    for model in boosters():
        model.fit(X, X[:, 0] * X[:, 1] * X[:, 2] + X[:, 3] * X[:, 4] + X.sum(axis=1) % 2)
        baseline = X[:20] if method == "ig" else X[:20] + 1e-3
        expected = shap.TreeExplainer(model, baseline).shap_values(rows)
        explained = dig.Explainer(model, baseline, method=method)(rows)
        assert_allclose(explained.values, expected, atol=1e-6)


@pytest.mark.parametrize("scale", [1e-200, 1e-13, 1e18, 1e200])
def test_the_units_of_a_column_do_not_matter(scale):
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = X[:, 0] * X[:, 1] * X[:, 2]
    plain, scaled = (
        dig.Explainer(HistGradientBoostingRegressor(max_iter=9).fit(Z, y), Z[:9])(Z[9:30])
        for Z in (X, X * [scale, 1, 1])
    )
    assert_allclose(scaled.values, plain.values, atol=1e-12)


@pytest.mark.parametrize("binary", [True, False])
def test_a_branch_with_scores_of_columns(binary):
    rng = np.random.default_rng(0)
    X = np.eye(80) * (1 if binary else rng.uniform(1, 2, 80))
    model = DecisionTreeRegressor(random_state=0).fit(X, rng.normal(size=80))
    assert model.get_depth() > 64
    rows, baseline = (rng.random((2, 4, 80)) < 0.04) * (1 if binary else rng.uniform(1, 3, 80))
    cuts = [model.tree_.threshold[model.tree_.feature == column] for column in range(80)]
    expected = slow_tree_values(lambda Z: model.predict(Z)[:, None], cuts, rows, baseline)
    assert_allclose(dig.Explainer(model, baseline)(rows).cube, expected, atol=1e-12)
    from_sparse = dig.Explainer(model, sparse.csr_array(baseline))(sparse.csr_array(rows))
    assert_allclose(from_sparse.cube, expected, atol=1e-12)


def test_several_outputs_with_ties_on_branches_of_many_columns():
    rng = np.random.default_rng(0)
    X = (rng.random((300, 14)) < 0.15) * rng.integers(1, 4, (300, 14))
    model = DecisionTreeRegressor(random_state=0).fit(X, rng.normal(size=(300, 2)))
    assert model.get_depth() > 16
    cuts = [model.tree_.threshold[model.tree_.feature == column] for column in range(14)]
    expected = slow_tree_values(model.predict, cuts, X[:10], X[10:14])
    assert_allclose(dig.Explainer(model, X[10:14])(X[:10]).cube, expected, rtol=0, atol=1e-12)


def test_an_infinite_end_switches():
    X = np.random.default_rng(0).normal(size=(300, 2))
    model = lgb.LGBMRegressor(n_estimators=9, n_jobs=1, verbose=-1).fit(X, X[:, 0] * X[:, 1])
    explain = dig.Explainer(model, [-1.5, -1.5])
    switch = dig.Explainer(model, [-1.5, -1.5], categories=["x0"])
    assert_allclose(explain([[np.inf, 1.3]]).values, switch([[99.5, 1.3]]).values, atol=1e-12)


def test_a_large_tie_under_a_link_is_sampled_and_says_so():
    X = (np.random.default_rng(0).random((500, 12)) < 0.5).astype(float)
    model = RandomForestClassifier(10, random_state=0).fit(X, X.sum(axis=1) > 6)
    explain = dig.Explainer(model, np.zeros(12), probability_floor=0.01)
    assert explain(np.arange(12) < 10).exact
    sampled = explain(np.ones(12))
    assert not sampled.exact
    assert_allclose(sampled.completeness_error, 0, atol=1e-12)

    def log_odds(rows):
        return np.diff(np.log(np.maximum(model.predict_proba(rows), 0.01)))

    expected = slow_tree_values(log_odds, [[0.5]] * 12, [np.ones(12)], [np.zeros(12)])
    assert_allclose(sampled.cube, expected, atol=0.12)


def test_a_zero_probability_on_the_way_needs_a_floor():
    X = np.repeat([[0.0], [1.0], [2.0]], 6, axis=0)
    y = [0, 1] * 3 + [0] * 6 + [0, 1] * 3
    model = RandomForestClassifier(7, bootstrap=False).fit(X, y)
    with pytest.raises(dig.InputError, match="probability_floor"):
        dig.Explainer(model, [0.0])([[2.0]])
