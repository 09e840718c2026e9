import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer
from support import slow_shapley

import deltaig as dig

RNG = np.random.default_rng(0)
X, WEIGHTS = RNG.normal(size=(30_011, 3)), RNG.dirichlet(np.ones(5))
Y = np.exp(X[:200] @ [0.3, -0.5, 0.1])


@pytest.mark.parametrize("classes", [2, 3])
def test_a_long_table_gives_the_same_in_either_layout(classes):
    model = LogisticRegression().fit(X[:200], (4 * Y).astype(int) % classes)
    explainer = dig.Explainer(model, X[:5], baseline_weights=WEIGHTS)
    slopes = model.coef_ - (model.coef_.mean(axis=0) if classes > 2 else 0)
    cube = explainer(X).cube
    assert_allclose(cube, (X - WEIGHTS @ X[:5])[:, :, None] * slopes.T, rtol=0, atol=1e-14)
    assert_array_equal(cube, explainer(np.asfortranarray(X)).cube)


@pytest.mark.parametrize("model", [make_pipeline(SplineTransformer(), Ridge()), PoissonRegressor()])
def test_occlusion_matches_its_definition(model):
    model.fit(X[:200], Y)
    options = {"baseline_weights": WEIGHTS, "groups": {"ends": [0, 2]}, "method": "occlusion"}
    expected = [
        slow_shapley.occlusion(model.predict, row, X[:5], WEIGHTS, [[0, 2], [1]]) for row in X[5:9]
    ]
    assert_allclose(dig.Explainer(model, X[:5], **options)(X[5:9]).values, expected, atol=1e-13)


@pytest.mark.parametrize("method", ["ig", "shapley", "occlusion"])
def test_the_closed_form_is_checked_against_the_model(method):
    model = Ridge().fit(X[:200], Y)
    explainer = dig.Explainer(model, X[:5], method=method)
    model.coef_[0] += 1e-8
    with pytest.raises(dig.SelfCheckError):
        explainer(X[5:9])
