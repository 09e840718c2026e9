"""The tree kernels against their slow twin, on random trees."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestRegressor
from support.random_trees import (
    CATEGORY,
    COLUMNS,
    as_model,
    cuts_of,
    predict,
    random_rows,
    random_trees,
)
from support.slow_trees import slow_tree_values

import deltaig as dig
from deltaig.attribution.loss import Loss
from deltaig.models.forms.links import Link


def assert_matches_twin(rng, trees, task="regression", smooth=False, method="ig", starts=5):
    rows, baseline = random_rows(rng, 3, smooth), random_rows(rng, starts, smooth)
    weights = rng.random(starts)
    explained = dig.Explainer(
        as_model(trees, task), baseline, baseline_weights=weights, method=method
    )(rows)
    switching = range(COLUMNS) if method == "shapley" else [] if smooth else [CATEGORY]
    expected = slow_tree_values(
        partial(predict, trees), cuts_of(trees), rows, baseline, weights, switching
    )
    assert explained.exact
    assert_allclose(explained.cube, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("method", ["ig", "shapley"])
def test_ties_gaps_and_whole_steps(seed, method):
    rng = np.random.default_rng(seed)
    assert_matches_twin(rng, random_trees(rng, 3, depth=4 + seed % 5), method=method)


@pytest.mark.parametrize("seed", range(2))
def test_continuous_columns(seed):
    rng = np.random.default_rng(seed)
    assert_matches_twin(rng, random_trees(rng, 4, depth=5, smooth=True), smooth=True, starts=3)


@pytest.mark.parametrize("starts", [1, 63, 64, 65])
def test_baselines_that_fill_the_lanes_or_not(starts):
    rng = np.random.default_rng(0)
    assert_matches_twin(rng, random_trees(rng, 2, depth=3), starts=starts)


@pytest.mark.parametrize("smooth", [False, True])
def test_a_row_is_explained_alone_as_in_a_batch_to_the_last_bit(smooth):
    rng = np.random.default_rng(1)
    model = as_model(random_trees(rng, 12, depth=9, smooth=smooth))
    rows = random_rows(rng, 75, smooth)
    rows[::7] = np.round(rows[::7])  # Rows with ties, beside rows without.
    explain = dig.Explainer(model, random_rows(rng, 70, smooth), baseline_weights=rng.random(70))
    assert_array_equal(explain(rows).values, [explain(row[None]).values[0] for row in rows])


def test_rows_and_weights_keep_their_places_in_a_deep_forest():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(900, 6)), rng.dirichlet(np.ones(90))
    forest = RandomForestRegressor(2, random_state=0).fit(X, X[:, 0] * X[:, 1] + X.sum(axis=1))
    values = dig.Explainer(forest, X[:90], baseline_weights=weights, n_jobs=1)(X[-70:]).values
    # Baselines and batches this short are taken in the order given.
    expected = 0
    for part in np.split(np.arange(90), 3):
        explain = dig.Explainer(forest, X[part], baseline_weights=weights[part])
        batches = [explain(rows).values for rows in np.split(X[-70:], 5)]
        expected = expected + weights[part].sum() * np.concatenate(batches)
    assert_allclose(values, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(("width", "outputs"), [(1, 3), (3, 3), (2, 4)])
def test_several_outputs(width, outputs):
    rng = np.random.default_rng(width)
    assert_matches_twin(rng, random_trees(rng, 6, 4, width, outputs))


@pytest.mark.parametrize("kind", ["exp", "sigmoid", "softplus", "signed_square"])
@pytest.mark.parametrize("seed", range(2))
def test_under_a_link(kind, seed):
    rng = np.random.default_rng(seed)
    assert_matches_twin(rng, random_trees(rng, 4, 6, 1, 1 + seed, Link(kind)))


@pytest.mark.parametrize(("classes", "task"), [(2, "binary"), (3, "multiclass")])
@pytest.mark.parametrize("floor", [None, 0.3])
def test_logarithm_of_a_forest(classes, task, floor):
    rng = np.random.default_rng(classes)
    trees = random_trees(rng, 4, 6, classes, classes, Link("log_probability", floor))
    assert_matches_twin(rng, trees, task)


@pytest.mark.parametrize(
    ("task", "outputs", "link"),
    [("regression", 2, "exp"), ("binary", 1, "identity"), ("multiclass", 3, "identity")],
)
def test_loss_along_the_path(task, outputs, link):
    rng = np.random.default_rng(outputs)
    trees = random_trees(rng, 5, 5, 1, outputs, Link(link))
    row, baseline = random_rows(rng, 1), random_rows(rng, 5)
    if task == "regression":
        y = rng.normal(size=(1, 2))
        loss = Loss("squared_error", y)
    else:
        y = [1]
        loss = Loss("log_loss", np.array([[1.0]] if task == "binary" else [[0.0, 1.0, 0.0]]))
    explained = dig.LossExplainer(as_model(trees, task), baseline)(row, y)
    expected = slow_tree_values(
        lambda rows: loss(predict(trees, rows)), cuts_of(trees), row, baseline, None, [CATEGORY]
    )
    assert_allclose(explained.cube, expected, rtol=1e-11, atol=1e-11)


@pytest.mark.parametrize("smooth", [False, True])
def test_the_two_kernels_agree_on_a_large_model(smooth):
    """Far from zero, softplus is the identity, so the linked kernel must give additive credit."""
    rng = np.random.default_rng(5)
    additive = random_trees(rng, 150, 7, smooth=smooth)
    additive.intercept[:] = 60.0
    linked = type(additive)(**{**vars(additive), "link": Link("softplus")})
    rows, baseline = random_rows(rng, 2, smooth), random_rows(rng, 20 if smooth else 530, smooth)
    first, second = (dig.Explainer(as_model(trees), baseline)(rows) for trees in (additive, linked))
    assert_allclose(first.values, second.values, rtol=0, atol=1e-10)


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")
@pytest.mark.parametrize("extreme", [1e-100, 1e100])
def test_extreme_gaps_leave_the_other_paths_alone(extreme):
    rng = np.random.default_rng(3)
    model = as_model(random_trees(rng, 8, depth=6, smooth=True))
    row, others = random_rows(rng, 1, smooth=True), random_rows(rng, 3, smooth=True)
    odd = random_rows(rng, 60, smooth=True)
    row[:, 2], odd[:, 2] = 0.0, extreme

    def total(baseline):
        return len(baseline) * dig.Explainer(model, baseline)(row).values

    apart = sum(total(one[None]) for one in others)
    together = total(np.vstack([odd, others])) - total(np.vstack([odd, row + 1])) + total(row + 1)
    assert_allclose(together, apart, atol=1e-10)
