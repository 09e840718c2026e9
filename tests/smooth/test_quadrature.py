from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.smooth_models import BASELINE, ROWS, TARGETS, WEIGHTS, X, mlp
from support.smooth_twins import averaged, centered, dense_credit, log_loss

import deltaig as dig
from deltaig.models.encoding import Encoding
from deltaig.models.forms.smooth import Differentiable
from deltaig.models.inputs import Inputs
from deltaig.models.model import Model, Translation
from deltaig.models.read import read_model

ACTIVATIONS = {"tanh": np.tanh, "logistic": lambda sums: 1 / (1 + np.exp(-sums))}
ORIGIN = np.zeros((1, 2))


def logits(model, rows):
    for weights, bias in zip(model.coefs_[:-1], model.intercepts_, strict=False):
        rows = ACTIVATIONS[model.activation](rows @ weights + bias)
    return rows @ model.coefs_[-1] + model.intercepts_[-1]


def twin(function, rows=ROWS):
    edges = np.linspace(0, 1, 17)
    return averaged(lambda *ends: dense_credit(function, *ends, edges), rows, BASELINE, WEIGHTS)


def differentiable(function, gradient, count=2, seen=None):
    """A model of one output, as a framework's reader would give it."""

    def differentiate(points):
        if seen is not None:
            seen.append(points)
        return function(points)[:, None], lambda weights: weights * gradient(points)

    form = Differentiable(lambda points: function(points)[:, None], differentiate, np.eye(1))
    return Model(
        *("f", "f", "regression", "prediction", Inputs(count=count)),
        predict_scores=lambda table: function(table.values),
        translate=lambda: Translation(Encoding.identity(count), form),
    )


def step_at(threshold, steepness):
    """x1 + tanh of x0, which is a true jump when infinitely steep."""

    def gradient(points):
        slope = 1 - np.tanh(steepness * (points[:, 0] - threshold)) ** 2
        return np.column_stack([slope * min(steepness, 1e9), np.ones(len(points))])

    return lambda points: np.tanh(steepness * (points[:, 0] - threshold)) + points[:, 1], gradient


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("task", TARGETS)
def test_smooth_networks_agree_with_the_twin(task, activation):
    model = mlp(task, activation=activation, gain=2.0)
    head = {"counts": np.exp, "multiclass": centered}.get(task, np.asarray)
    explanation = dig.Explainer(model, BASELINE, baseline_weights=WEIGHTS)(ROWS)
    assert not explanation.exact
    assert_allclose(explanation.values, twin(lambda x: head(logits(model, x))), rtol=0, atol=1e-8)


@pytest.mark.parametrize("task", ["binary", "multiclass", "two outputs"])
def test_each_row_takes_the_loss_of_its_own_target(task):
    model, y = mlp(task, activation="tanh", gain=2.0), TARGETS[task][:3]
    values = dig.LossExplainer(model, BASELINE, baseline_weights=WEIGHTS)(ROWS, y).values
    for row, target, found in zip(ROWS, y, values, strict=True):

        def loss(rows, target=target):
            raw = logits(model, rows)
            return np.square(raw - target).sum(1) if target.ndim else log_loss(raw, target)

        assert_allclose(found, twin(loss, [row])[0], rtol=1e-9, atol=1e-8)


def test_errors_that_cancel_between_features_are_seen():
    # The score is zero all along the diagonal, so any number of nodes adds up perfectly.
    model = differentiable(
        lambda x: np.sin(90 * x[:, 0]) - np.sin(90 * x[:, 1]),
        lambda x: 90 * np.cos(90 * x) * [1, -1],
    )
    values = dig.Explainer(model, ORIGIN)(np.ones((1, 2))).values
    assert_allclose(values, [[np.sin(90), -np.sin(90)]], rtol=0, atol=1e-9)


def test_a_steep_step_between_the_nodes_is_found_and_only_its_path_is_refined():
    seen = []
    explainer = dig.Explainer(differentiable(*step_at(0.33, 1e6), seen=seen), ORIGIN)
    values = explainer(np.array([[1.0, 1.0], [-1.0, 1.0]])).values
    assert_allclose(values, [[2, 1], [0, 1]], rtol=0, atol=1e-7)
    sides = np.vstack(seen)[:, 0]
    assert (sides < 0).sum() < 20 < (sides > 0).sum() < 1500


def test_rows_that_cannot_converge_are_named_and_kept_only_on_request():
    model = differentiable(*step_at(1 / 3, 1e300))
    rows = np.array([[0.2, 1.0], [1.1, 1.0], [0.1, 2.0], [0.7, 3.0]])
    with pytest.raises(dig.InputError, match=r"tolerance at rows 1, 3 \(counted"):
        dig.Explainer(model, ORIGIN)(rows)
    kept = dig.Explainer(model, ORIGIN, keep_unconverged=True)(rows)
    assert_allclose(np.abs(kept.completeness_error), [0, 2, 0, 2], atol=1e-6)


def test_a_path_that_leaves_the_models_domain_is_named():
    def radius(x):
        return np.sqrt(np.square(x).sum(axis=1) - 1)

    model = differentiable(radius, lambda x: x / radius(x)[:, None])
    with pytest.raises(dig.InputError, match=r"no finite gradient .* rows 1 \(counted"):
        dig.Explainer(model, [2.0, 0.0], keep_unconverged=True)(np.array([[3.0, 1], [-2.0, 0]]))


@pytest.mark.parametrize("baseline", [X[20:21], X[20:36], X[20] + 1e-4 * X[:16]], ids=len)
@pytest.mark.parametrize("tolerance", [None, 1e-2, 1e-5])
def test_kinks_are_integrated_to_the_tolerance(tolerance, baseline):
    network, rows = mlp("regression", (16, 8)), X[40:48]
    form = read_model(network).translation.form

    def gradient(points):
        return form.linearize(points)[1](np.ones((1, 1, 1)))[:, 0]

    def mass(start, end):
        points = np.linspace(start, end, 500)
        return np.abs((end - start) * gradient(points)).mean(axis=0).sum(keepdims=True)

    hidden = differentiable(lambda points: form.raw(points)[:, 0], gradient, 5)
    values = dig.Explainer(hidden, baseline, tolerance=tolerance)(rows).values
    errors = np.abs(values - dig.Explainer(network, baseline)(rows).values).max(axis=1)
    assert (errors <= (tolerance or 1e-3) * averaged(mass, rows, baseline)).all()


def test_a_tolerance_beyond_the_models_own_precision_is_refused():
    model = replace(differentiable(*step_at(0.3, 1.0)), precision=1e-7)
    with pytest.raises(dig.InputError, match="tolerance=1e-09 cannot be met"):
        dig.Explainer(model, ORIGIN, tolerance=1e-9)(np.ones((1, 2)))


def test_rows_do_not_depend_on_threads_or_on_each_other():
    model = mlp("multiclass", activation="tanh", gain=3.0)
    one, three = (dig.Explainer(model, X[:30], n_jobs=n_jobs)(X).values for n_jobs in (1, 3))
    assert_array_equal(one, three)
    assert_allclose(dig.Explainer(model, X[:30])(X[[70, 3]]).values, one[[70, 3]], atol=1e-13)
