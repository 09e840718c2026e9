"""Pipelines are credited to the user's own columns."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn import config_context
from sklearn import preprocessing as pre
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.decomposition import PCA, FastICA, TruncatedSVD
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import RFE, SelectKBest, VarianceThreshold, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer, MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline, make_pipeline, make_union
from sklearn.random_projection import SparseRandomProjection
from sklearn.tree import DecisionTreeRegressor
from support.applicants import NUMBERS, TEXTS, applicants
from xgboost import XGBRegressor

import deltaig as dig
from deltaig.errors import InputError, UnsupportedModelError
from deltaig.models.read import read_model
from deltaig.tables.convert import as_table

pytestmark = pytest.mark.filterwarnings("error:.*feature names")

X, y = applicants()
PLAIN = applicants(gaps=False)[0][NUMBERS]


def columns(numeric=None, text=None, **options):
    numeric = numeric or make_pipeline(SimpleImputer(), pre.StandardScaler())
    text = text or pre.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return ColumnTransformer([("num", numeric, NUMBERS), ("cat", text, TEXTS)], **options)


def imputed(*steps):
    return make_pipeline(SimpleImputer(), *steps)


def selecting(numbers, texts, **options):
    branches = [("a", SimpleImputer(), numbers), ("b", pre.OneHotEncoder(), texts)]
    return ColumnTransformer(branches, **options)


COLUMNWISE = {
    "scaled and one-hot": columns(),
    "positions": selecting([-2, 1], [3, 0], remainder="passthrough"),
    "slices": selecting(slice("income", "age"), slice(0, 1)),
    "masks": selecting([False, True, True, False, True, False], [True] + [False] * 5),
    "callables": selecting(
        make_column_selector(dtype_include="number"), make_column_selector(dtype_exclude="number")
    ),
    "remainder": selecting(["income"], TEXTS, remainder=pre.MinMaxScaler()),
    "empty branch": selecting(NUMBERS, []),
    "weights": columns(transformer_weights={"num": 0.3, "cat": -2}),
    "sparse": columns(text=pre.OneHotEncoder(), sparse_threshold=1.0),
    "pandas output": columns().set_output(transform="pandas"),
    "polars output": columns().set_output(transform="polars"),
    "indicators": columns(make_pipeline(SimpleImputer(add_indicator=True), pre.RobustScaler())),
    "union": columns(make_union(imputed(pre.MaxAbsScaler()), MissingIndicator())),
    "union with a drop": columns(
        imputed(
            FeatureUnion([("a", "passthrough"), ("b", "drop"), ("c", pre.Binarizer(threshold=3))])
        )
    ),
    "dropped level": columns(text=pre.OneHotEncoder(drop="first")),
    "infrequent": columns(text=pre.OneHotEncoder(min_frequency=45, drop="if_binary")),
    "imputed text": columns(
        text=make_pipeline(SimpleImputer(strategy="most_frequent"), pre.OneHotEncoder())
    ),
    "ordinal": columns(text=pre.OrdinalEncoder(encoded_missing_value=-1)),
    "target": columns(text=pre.TargetEncoder()),
    "power": columns(imputed(pre.PowerTransformer())),
    "quantile": columns(imputed(pre.QuantileTransformer(n_quantiles=50))),
    "log1p": columns(imputed(pre.FunctionTransformer(np.log1p))),
    "sine": columns(imputed(pre.FunctionTransformer(np.sin))),
    "one-hot bins": columns(imputed(pre.KBinsDiscretizer(3, strategy="uniform"))),
    "ordinal bins": columns(imputed(pre.KBinsDiscretizer(4, encode="ordinal", strategy="uniform"))),
    "splines": columns(imputed(pre.SplineTransformer(include_bias=False))),
    "selectors": make_pipeline(columns(), VarianceThreshold(), SelectKBest(f_regression, k=6)),
    "nested": make_pipeline(
        "passthrough",
        columns(),
        ColumnTransformer([("s", pre.MinMaxScaler(), [5, 0])], remainder="passthrough"),
    ),
}
TREES = {
    "tree": DecisionTreeRegressor(max_depth=6, random_state=0),
    "xgboost": XGBRegressor(n_estimators=8, max_depth=4, n_jobs=1),
    "lightgbm": LGBMRegressor(n_estimators=8, min_child_samples=4, n_jobs=1, verbose=-1),
    "histogram": HistGradientBoostingRegressor(max_iter=5, min_samples_leaf=4),
}


def fitted(*steps, rows=X):
    return make_pipeline(*map(clone, steps)).fit(rows, y)


def swapped_in(model, rows, start):
    """What each column adds to `start` alone, which for an additive model is its credit."""
    starts = start.loc[start.index.repeat(len(rows))].set_index(rows.index)
    moved = [model.predict(starts.assign(**{name: rows[name]})) for name in rows]
    return np.column_stack(moved) - model.predict(start)


@pytest.mark.parametrize("name", COLUMNWISE)
def test_a_linear_model_credits_each_column_with_its_own_effect(name):
    model = fitted(COLUMNWISE[name], Ridge())
    explanation = dig.Explainer(model, X[:1])(X[:40])
    assert explanation.feature_names == list(X)
    np.testing.assert_allclose(explanation.values, swapped_in(model, X[:40], X[:1]), atol=1e-10)


@pytest.mark.parametrize("name", COLUMNWISE)
def test_stumps_credit_each_column_with_its_own_effect(name):
    model = fitted(COLUMNWISE[name], XGBRegressor(n_estimators=40, max_depth=1, n_jobs=1))
    explanation = dig.Explainer(model, X[:1])(X[:40])
    assert explanation.exact
    np.testing.assert_allclose(explanation.values, swapped_in(model, X[:40], X[:1]), atol=2e-5)


@pytest.mark.parametrize("tree", ["tree", "xgboost"])
@pytest.mark.parametrize("scaler", [pre.StandardScaler(), pre.RobustScaler(), pre.MinMaxScaler()])
def test_a_tree_behind_a_scaler_is_explained_as_the_tree_alone(tree, scaler):
    # A cut between 1 and 3 would leave the side of 2 to rounding, and so give two different trees.
    rows = PLAIN.assign(age=PLAIN.age // 45 + 40, loans=PLAIN.loans.clip(1, 2))
    bare, scaled = fitted(TREES[tree], rows=rows), fitted(scaler, TREES[tree], rows=rows)
    np.testing.assert_allclose(bare.predict(rows), scaled.predict(rows), atol=1e-6)
    expected, found = (dig.Explainer(model, rows[:8])(rows[8:80]) for model in (bare, scaled))
    np.testing.assert_allclose(found.values, expected.values, atol=1e-5)


@pytest.mark.parametrize("tree", TREES)
@pytest.mark.parametrize("step", [pre.StandardScaler(), pre.PowerTransformer()])
@pytest.mark.parametrize("top, credit", [(1, (3, 3)), (4, (0, 6))])
def test_whole_steps_hold_through_a_step(tree, step, top, credit):
    grid = pd.DataFrame({"n": np.tile([0, 1, 2, 3, 4, 0], 20), "job": np.repeat(["x", "y"], 60)})
    front = ColumnTransformer([("n", step, ["n"]), ("job", pre.OneHotEncoder(), ["job"])])
    final = clone(TREES[tree])
    if tree != "tree":
        final.set_params(learning_rate=1.0)
    model = make_pipeline(front, final).fit(grid, 6.0 * ((grid.n >= 1) & (grid.job == "x")))
    explanation = dig.Explainer(model, {"n": 0, "job": "y"})({"n": top, "job": "x"})
    np.testing.assert_allclose(explanation.values[0], credit, atol=1e-3)


MONOTONE = [
    pre.StandardScaler(),
    pre.StandardScaler(with_mean=False),
    pre.MinMaxScaler(clip=True),
    pre.MaxAbsScaler(),
    pre.RobustScaler(),
    pre.PowerTransformer(),
    make_pipeline(pre.FunctionTransformer(np.exp2), pre.PowerTransformer("box-cox")),
    pre.QuantileTransformer(n_quantiles=40, output_distribution="normal"),
    pre.KBinsDiscretizer(5, encode="ordinal", strategy="uniform"),
    pre.Binarizer(threshold=3.3),
    pre.FunctionTransformer(np.clip, kw_args={"a_min": 1, "a_max": 30}),
    make_pipeline(pre.FunctionTransformer(np.sqrt), pre.StandardScaler(), pre.MinMaxScaler()),
]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("step", MONOTONE, ids=lambda step: str(step)[:24])
def test_a_cut_comes_back_as_the_last_float_on_its_low_side(step, dtype):
    rows = PLAIN.to_numpy(dtype)
    encoding, trees = read_model(fitted(step, TREES["xgboost"], rows=rows)).translation
    features, cuts = trees.feature[trees.left >= 0], trees.cut[trees.left >= 0]
    table = as_table(rows)
    pulled = encoding.pull_back(features, cuts, table)

    def is_low(places):
        probes = rows[np.zeros(len(cuts), dtype=int)]
        probes[np.arange(len(cuts)), encoding.sources[features]] = places
        return encoding.apply(as_table(probes))[np.arange(len(cuts)), features] <= cuts

    assert is_low(pulled).all()
    assert not is_low(np.nextafter(pulled, np.inf)).any()


def test_zeros_of_a_sparse_output_are_gaps_to_xgboost():
    front = columns(SimpleImputer(), pre.OneHotEncoder(), sparse_threshold=1.0)
    model = fitted(front, TREES["xgboost"])
    dense = model[-1].predict(model[0].transform(X).toarray())
    assert np.abs(dense - model.predict(X)).max() > 0.1
    explanation = dig.Explainer(model, X[:5])(X)
    np.testing.assert_allclose(explanation.scores, model.predict(X), atol=1e-6)
    gaps = read_model(model).translation.encoding.gaps(as_table(X))
    np.testing.assert_array_equal(gaps[:, -1], X.loans == 0)
    after = dig.Explainer(model, X[:5], attribute_after="columntransformer")(X)
    np.testing.assert_allclose(after.scores, model.predict(X), atol=1e-6)
    assert after.feature_names == list(model[0].get_feature_names_out())


def test_an_imputers_marker_is_a_gap():
    blank = X[NUMBERS]
    marked = blank.fillna(-999.0)
    expected = fitted(SimpleImputer(), TREES["tree"], rows=blank)
    found = fitted(SimpleImputer(missing_values=-999.0), TREES["tree"], rows=marked)
    np.testing.assert_allclose(
        dig.Explainer(found, marked[:8])(marked).values,
        dig.Explainer(expected, blank[:8])(blank).values,
    )


@pytest.mark.filterwarnings("ignore:Skipping features")
def test_a_column_that_was_empty_in_training_gets_no_credit():
    model = fitted(SimpleImputer(add_indicator=False), Ridge(), rows=PLAIN.assign(debt=np.nan))
    values = dig.Explainer(model, PLAIN[:1])(PLAIN).values
    np.testing.assert_allclose(values, swapped_in(model, PLAIN, PLAIN[:1]), atol=1e-10)
    assert not values[:, 1].any()


def test_a_dropped_column_may_be_absent():
    model = fitted(selecting(["income"], ["job"]), Ridge())
    whole, few = dig.Explainer(model, X[:4])(X), X[["job", "income"]]
    np.testing.assert_allclose(dig.Explainer(model, few[:4])(few).values, whole.values[:, :2])


def test_steps_that_work_in_place_leave_the_rows_alone():
    rows = PLAIN.to_numpy()
    model = fitted(pre.StandardScaler(copy=False), Ridge(), rows=rows.copy())
    dig.Explainer(model, rows[:3])(rows)
    np.testing.assert_array_equal(rows, PLAIN)


def test_a_step_inside_the_final_model_may_work_in_place():
    inner = make_pipeline(pre.StandardScaler(copy=False), LogisticRegression())
    model = make_pipeline(
        columns(pre.KBinsDiscretizer(3, encode="ordinal", strategy="uniform")),
        FixedThresholdClassifier(inner),
    )
    rows = X.fillna({"income": 20.0})
    explanation = dig.Explainer(model.fit(rows, y > 4), rows[:3])(rows)
    np.testing.assert_allclose(explanation.scores, model.decision_function(rows))


def test_arrays_and_frames_serve_for_each_other():
    front = selecting([1, 2, 4, 5], [0, 3])
    on_frames, on_arrays = fitted(front, Ridge()), fitted(front, Ridge(), rows=X.to_numpy())
    expected = dig.Explainer(on_frames, X[:4])(X).values
    for model, rows in [(on_frames, X.to_numpy()), (on_arrays, X)]:
        np.testing.assert_allclose(dig.Explainer(model, rows[:4])(rows).values, expected, atol=1e-9)


def test_a_global_output_setting_holds_in_other_threads():
    with config_context(transform_output="pandas"):
        by_name = ColumnTransformer([("s", pre.StandardScaler(), ["debt"])])
        model = fitted(SimpleImputer(), by_name, TREES["tree"], rows=X[NUMBERS])
        explainer, expected = dig.Explainer(model, X[:4]), model.predict(X[NUMBERS])
    with ThreadPoolExecutor(1) as pool:
        np.testing.assert_allclose(pool.submit(explainer, X).result().scores, expected)


def test_rows_that_change_between_calls_are_transformed_again():
    rows = PLAIN.to_numpy(copy=True)
    model = fitted(pre.StandardScaler(), Ridge(), rows=rows)
    explainer = dig.Explainer(model, rows[:3])
    explainer(rows)
    rows += 1
    np.testing.assert_allclose(explainer(rows).scores, model.predict(rows))


def test_wrappers_are_seen_through_inside_a_pipeline():
    front = columns().fit(X)
    plain = fitted(columns(), TREES["xgboost"])
    search = GridSearchCV(TREES["xgboost"], {"max_depth": [4]}, cv=2)
    wrapped = FrozenEstimator(make_pipeline(FrozenEstimator(front), search).fit(X, y))
    expected, found = (dig.Explainer(model, X[:4])(X).values for model in (plain, wrapped))
    np.testing.assert_array_equal(found, expected)


def test_recursive_elimination_is_a_selector_and_its_model():
    model = RFE(Ridge(), n_features_to_select=2).fit(PLAIN, y)
    values = dig.Explainer(model, PLAIN[:1])(PLAIN).values
    np.testing.assert_allclose(values, swapped_in(model, PLAIN, PLAIN[:1]), atol=1e-10)


@pytest.mark.parametrize("name", ["tree", "xgboost", "lightgbm"])
@pytest.mark.parametrize("rows", [PLAIN, PLAIN.to_numpy()], ids=["frame", "array"])
def test_recursive_elimination_in_front_of_trees(name, rows):
    model = RFE(TREES[name], n_features_to_select=2).fit(rows, y)
    explanation = dig.Explainer(model, rows[:3])(rows)
    with warnings.catch_warnings(action="ignore"):  # LightGBM 4.6 warns of names that it made up.
        np.testing.assert_allclose(explanation.scores, model.predict(rows), rtol=1e-6)
    np.testing.assert_array_equal(explanation.values.any(axis=0), model.support_)


def test_a_multiclass_target_encoder_has_a_feature_per_class():
    labels = pd.qcut(y, 3, labels=False)
    model = make_pipeline(columns(text=pre.TargetEncoder()), LogisticRegression()).fit(X, labels)
    rows = X[:1].assign(home="own" if X.home[0] == "rent" else "rent")
    values = dig.Explainer(model, X[:1])(rows).values[0]
    np.testing.assert_array_equal(np.abs(values).sum(axis=1) > 0, X.columns == "home")


def test_categories_that_reach_a_booster_are_its_own():
    rows = X.astype({"job": "category", "home": "category"})
    front = ColumnTransformer(
        [("num", pre.StandardScaler(), NUMBERS)],
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    model = fitted(front, TREES["lightgbm"], rows=rows)
    assert read_model(model).inputs.categories[3] == ("own", "rent")
    np.testing.assert_allclose(dig.Explainer(model, rows[:4])(rows).scores, model.predict(rows))


AFFINE_MIXING = {
    "in front": make_pipeline(columns(), PCA(5, whiten=True), pre.StandardScaler(with_mean=False)),
    "in a branch": columns(imputed(PCA(2), pre.MinMaxScaler()), transformer_weights={"num": 3}),
    "in a union": make_pipeline(
        columns(),
        make_union(TruncatedSVD(2), pre.RobustScaler(), SparseRandomProjection(3, random_state=0)),
        SelectKBest(f_regression, k=9),
    ),
    "branches after": make_pipeline(
        columns(),
        FastICA(4, random_state=0, tol=0.1),
        ColumnTransformer([("p", PCA(1), [3, 1])], remainder=pre.MaxAbsScaler()),
    ),
}


@pytest.mark.parametrize("name", AFFINE_MIXING)
def test_projections_are_part_of_the_model(name):
    model = fitted(AFFINE_MIXING[name], Ridge())
    values = dig.Explainer(model, X[:1])(X[:30]).values
    np.testing.assert_allclose(values, swapped_in(model, X[:30], X[:1]), atol=1e-9)


def test_polynomial_features_follow_the_chain_rule():
    model = fitted(columns(imputed(pre.PolynomialFeatures(2), pre.StandardScaler())), Ridge())
    rows = X.dropna()[:12]
    start = rows[:1]
    # A quadratic's slope is linear along the path, so its mean is the mean of the two ends'.
    backward = [-swapped_in(model, start, rows[at : at + 1])[0] for at in range(len(rows))]
    expected = (swapped_in(model, rows, start) + backward) / 2
    np.testing.assert_allclose(dig.Explainer(model, start)(rows).values, expected, atol=1e-9)


class Ratio(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        return self

    def transform(self, X):
        return X.assign(debt=X.debt / X.age)


class Reversed(pre.StandardScaler):
    def transform(self, X):
        return super().transform(X)[:, ::-1]


@pytest.mark.parametrize(
    "steps, cause",
    [
        ((Ratio(), columns(), Ridge()), "Ratio"),
        ((columns(KNNImputer()), Ridge()), "KNNImputer"),
        ((columns(imputed(Reversed())), Ridge()), "Reversed"),
        ((columns(), pre.Normalizer(), Ridge()), "Normalizer"),
        ((columns(), pre.FunctionTransformer(np.fliplr), Ridge()), "fliplr"),
        ((columns(), PCA(3), pre.PowerTransformer(), Ridge()), "PowerTransformer after PCA"),
        ((columns(), PCA(3), TREES["tree"]), "PCA mixes columns"),
    ],
)
def test_a_step_that_cannot_be_followed_is_named_and_leaves_shapley(steps, cause):
    model = fitted(*steps)
    with pytest.raises(UnsupportedModelError, match=cause):
        dig.Explainer(model, X[:2])
    explanation = dig.Explainer(model, X[:2], method="shapley")(X[:5])
    total = explanation.base_values + explanation.values.sum(axis=1)
    np.testing.assert_allclose(total, model.predict(X[:5]))


def test_finite_differences_pass_a_step_that_is_not_understood():
    model = fitted(Ratio(), Ridge(), rows=PLAIN)
    values = dig.Explainer(model, PLAIN[:1], fallback="finite_difference")(PLAIN[:9]).values
    expected = swapped_in(model, PLAIN[:9], PLAIN[:1])
    np.testing.assert_allclose(values[:, [0, 3]], expected[:, [0, 3]], atol=1e-6)


def test_attribute_after_credits_a_steps_named_outputs():
    front = Pipeline([("columns", columns()), ("pca", PCA(3))])
    model = Pipeline([("front", front), ("model", Ridge())]).fit(X, y)
    shuffled = X[X.columns[::-1]]
    explanation = dig.Explainer(model, X[:1], attribute_after="front")(shuffled)
    components = model[0].transform(X)
    assert explanation.feature_names == ["pca0", "pca1", "pca2"]
    expected = (components - components[0]) * model[1].coef_
    np.testing.assert_allclose(explanation.values, expected, atol=1e-12)
    inner = dig.Explainer(model, X[:1], attribute_after="front__columns")(shuffled)
    assert inner.feature_names == list(front[0].get_feature_names_out())
    np.testing.assert_allclose(inner.scores, model.predict(X))


def test_attribute_after_keeps_the_baselines_column_order():
    model = fitted(pre.FunctionTransformer(np.log1p), Ridge(), rows=PLAIN.to_numpy())
    explainer = dig.Explainer(model, PLAIN[:1], attribute_after="functiontransformer")
    explanation = explainer(PLAIN[NUMBERS[::-1]])
    assert explanation.feature_names == NUMBERS
    np.testing.assert_allclose(explanation.scores, model.predict(PLAIN.to_numpy()))


@pytest.mark.parametrize("step", ["nothing", "ridge"])
def test_attribute_after_lists_the_steps(step):
    with pytest.raises(InputError, match="Choose from 'columntransformer'"):
        dig.Explainer(fitted(columns(), Ridge()), X[:1], attribute_after=step)
