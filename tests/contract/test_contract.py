"""What must hold for every model family."""

import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from support.families import FAMILIES, fitted

import deltaig as dig

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

WEIGHTS = np.arange(1.0, 7.0)


class Case:
    def __init__(self, name):
        self.family = FAMILIES[name]
        self.model, X, y = fitted(name)
        self.baseline, self.rows, self.y = X[:6], X[20:32], y[20:32]
        self.explainer = self.build(self.baseline, n_jobs=1)
        self.result = self.explainer(self.rows)

    def build(self, baseline, kind=dig.Explainer, **options):
        return kind(
            self.model, baseline, baseline_weights=WEIGHTS, **self.family.options, **options
        )

    def assert_same(self, values, expected):
        assert_allclose(values, expected, rtol=0, atol=min(self.family.rounding, 1e-8))


@pytest.fixture(scope="module", params=FAMILIES)
def case(request):
    return Case(request.param)


def test_values_add_up_to_the_score(case):
    result = case.result
    assert np.abs(result.values).max() > 0.01
    total = result.base_values + result.values.sum(axis=1)
    assert_allclose(total, result.scores, rtol=0, atol=case.family.rounding)
    assert case.family.exact in (None, result.exact)
    if case.family.target == "classes":
        case.assert_same(result.values.sum(axis=2), 0)


def without_votes(margins):
    """A multiclass SVC reports votes + s / (3 (|s| + 1)); this gives back s."""
    squashed = 3 * (margins - np.round(margins))
    return margins if margins.ndim == 1 else squashed / (1 - np.abs(squashed))


def test_the_score_is_the_librarys_own(case):
    model, scores = case.model, case.result.scores
    if case.family.native:
        model = case.family.model
    if case.result.scale == "prediction":
        assert_allclose(scores, model.predict(case.rows), atol=case.family.rounding)
    elif case.result.scale == "log-odds":
        least = case.family.options.get("probability_floor", 0)
        logs = np.log(np.maximum(model.predict_proba(case.rows), least))
        expected = logs[:, 1] - logs[:, 0] if scores.ndim == 1 else (logs.T - logs.mean(axis=1)).T
        assert_allclose(scores, expected, atol=case.family.rounding)
    else:
        margins = model.decision_function(case.rows)
        if getattr(model[-1] if hasattr(model, "steps") else model, "support_", None) is not None:
            margins = without_votes(margins)
        expected = margins if scores.ndim == 1 else (margins.T - margins.mean(axis=1)).T
        assert_allclose(scores, expected, atol=case.family.rounding)


def test_unused_features_get_zero(case):
    result = case.explainer(case.rows.assign(note="unread"))
    for name in ("constant", "note"):
        assert not result.values[:, result.feature_names.index(name)].any()


def test_row_order_and_batch_size_do_not_matter(case):
    case.assert_same(case.explainer(case.rows[::-1]).values[::-1], case.result.values)
    parts = [case.explainer(part).values for part in (case.rows[:1], case.rows[1:])]
    case.assert_same(np.concatenate(parts), case.result.values)


def test_column_order_and_threads_do_not_matter(case):
    result = case.build(case.baseline.iloc[:, ::-1], n_jobs=3)(case.rows.iloc[:, ::-1])
    assert result.feature_names[::-1] == case.result.feature_names
    case.assert_same(result.values[:, ::-1], case.result.values)


def test_polars_gives_the_same(case):
    case.assert_same(case.explainer(pl.from_pandas(case.rows)).values, case.result.values)


def test_an_explainer_can_be_pickled(case):
    copy = pickle.loads(pickle.dumps(case.explainer))
    case.assert_same(copy(case.rows).values, case.result.values)


def test_loss_adds_up(case):
    if case.result.scale == "margin":
        with pytest.raises(dig.InputError, match="margins"):
            case.build(case.baseline, dig.LossExplainer)
        return
    result = case.build(case.baseline, dig.LossExplainer)(case.rows, case.y)
    assert np.abs(result.values).max() > 1e-3
    assert_allclose(result.completeness_error, 0, atol=1e-5 * max(result.base_values.max(), 1))


def test_a_model_against_itself_shows_no_change(case):
    options = {key: value for key, value in case.family.options.items() if key != "fallback"}
    audit = dig.audit(case.model, case.model, case.rows, baseline=case.baseline, **options)
    assert not audit.delta.values.any()
    assert audit.metrics["delta_l1"] == audit.metrics["baseline_shift"] == 0
    assert audit.metrics["bac"] is None
