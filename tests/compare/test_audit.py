"""An audit's figures against scikit-learn, slow twins and cases worked by hand."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import bootstrap, linregress
from sklearn import metrics as sk
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.svm import LinearSVC
from support.audits import labels, numbers, update
from support.slow_metrics import slow_metrics

import deltaig as dig

TASKS = ["binary", "multiclass", "regression"]


@cache
def audited(task):
    return dig.audit(*update(task), top_k=4, segment_by=["job", "income"])


def linear(weights, intercept=0.0):
    X, signal = numbers(columns=len(weights))
    model = LinearRegression().fit(X, signal)
    model.coef_, model.intercept_ = np.array(weights, dtype=float), intercept
    return model


def classifier_scores(y, decided, probabilities):
    ranked = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
    return {
        "accuracy": sk.accuracy_score(y, decided),
        "macro_f1": sk.f1_score(y, decided, average="macro"),
        "macro_precision": sk.precision_score(y, decided, average="macro", zero_division=0),
        "auc": sk.roc_auc_score(y, ranked, multi_class="ovr"),
        "log_loss": sk.log_loss(y, probabilities),
    }


def standard_scores(model, X, y):
    predicted = model.predict(X)
    if hasattr(model, "classes_"):
        return classifier_scores(y, predicted, model.predict_proba(X))
    return {
        "rmse": sk.root_mean_squared_error(y, predicted),
        "mae": sk.mean_absolute_error(y, predicted),
        "r2": sk.r2_score(y, predicted),
    }


def assert_standard_metrics(result, a, b, X, y):
    first, second = standard_scores(a, X, y), standard_scores(b, X, y)
    for key in first:
        assert result.metrics[f"{key}_a"] == pytest.approx(first[key])
        assert result.metrics[f"{key}_b"] == pytest.approx(second[key])
        assert result.summary.differences[key].value == pytest.approx(second[key] - first[key])


@pytest.mark.parametrize("task", TASKS)
def test_metrics_match_slow_twins_and_scikit_learn(task):
    result = audited(task)
    a, b = result.a, result.b
    scores = [e.scores.reshape(len(e), -1) for e in (a, b)]
    for key, value in slow_metrics(a.cube, b.cube, *scores, k=4).items():
        assert result.metrics[key] == pytest.approx(value, abs=1e-9), key
    assert_standard_metrics(result, *update(task))
    for key, value in result.metrics.items():
        assert (value is None) == bool(result.undefined.get(key)), key
    assert all(low <= result.metrics[k] <= high for k, (low, high) in result.intervals.items())


@pytest.mark.parametrize("task", TASKS)
def test_the_change_adds_up_and_the_shift_is_the_true_mean_shift(task):
    result, (a, _, X, _) = audited(task), update(task)
    assert result.metrics["dce_residual"] < 1e-12
    assert np.abs(result.delta.completeness_error).max() < 1e-12
    assert result.delta.base_values[0] == pytest.approx(result.delta.scores.mean(axis=0), abs=1e-9)
    assert result.a.values == pytest.approx(dig.Explainer(a, result.baseline)(X).values)
    assert len(result.baseline.rows) == 64
    loss, features = result.summary.loss, result.features
    assert features.loss_change.sum() + loss.shift.value == pytest.approx(loss.loss_b - loss.loss_a)
    assert features.mean_abs_delta.is_monotonic_decreasing
    assert features.mean_abs_delta.sum() == pytest.approx(result.metrics["delta_l1"])


def test_rows_give_decisions_outcomes_and_reasons():
    result, (a, b, X, y) = audited("binary"), update("binary")
    rows, before, after = result.rows, a.predict(X), b.predict(X)
    assert rows.decision_a.tolist() == list(before) and rows.decision_b.tolist() == list(after)
    assert rows.score_b.to_numpy() == pytest.approx(b.decision_function(X))
    assert (rows.flip_direction == "no → yes").sum() == ((before == "no") & (after == "yes")).sum()
    fixed = (before != y) & (after == y)
    assert (rows.outcome == "fix").tolist() == fixed.tolist()
    assert result.metrics["fixes"] == fixed.sum()
    assert result.metrics["flip_rate"] == (before != after).mean()
    assert result.summary.confusion.b == sk.confusion_matrix(y, after).tolist()
    sizes = result.delta.to_frame().abs()
    assert rows.reason_1.tolist() == sizes.idxmax(axis=1).tolist()
    relevant = result.features.index[result.features.relevant]
    assert len(relevant) == 10 and {"x0", "x1", "job"} <= set(relevant)
    share = sizes[relevant].sum(axis=1) / sizes.sum(axis=1)
    assert result.metrics["codf_fix"] == pytest.approx(share[fixed].mean())
    changed = result.most_changed
    assert changed.rows.row.tolist() == rows.delta_l1.nlargest(200).index.tolist()
    assert (changed.b.values == result.b.values[changed.rows.row]).all()


def test_named_segments_have_exact_figures():
    result, X = audited("binary"), update("binary")[2]
    levels = {(level.column, level.label): level for level in result.summary.levels}
    inside, rows = X.job == "fixed", result.rows
    assert levels["job", "fixed"].means["flip"].value == pytest.approx(rows.flip[inside].mean())
    rest = levels["job", "fixed"].rest["loss_change"]
    assert rest.value == pytest.approx(rows.loss_change[~inside].mean())
    assert levels["income", "(missing)"].rows == X.income.isna().sum()
    ranges = [level for level in levels.values() if level.low and level.high]
    assert len(ranges) == 3
    assert all(r.rows == X.income.between(r.low, r.high, "left").sum() for r in ranges)


def test_intervals_agree_with_the_bootstrap():
    result, (a, b, X, y) = audited("multiclass"), update("multiclass")
    rows, y = result.rows, np.searchsorted(a.classes_, y)
    outputs = [(p.argmax(axis=1), p) for p in (a.predict_proba(X), b.predict_proba(X))]

    def statistics(at):
        first, second = (classifier_scores(y[at], d[at], p[at]) for d, p in outputs)
        bac = np.corrcoef(rows.delta_l1.to_numpy()[at], rows.abs_delta_score.to_numpy()[at])[0, 1]
        return [bac, *second.values(), *(second[key] - first[key] for key in first)]

    options = {"n_resamples": 80, "method": "percentile", "vectorized": False}
    errors = bootstrap([np.arange(len(y))], statistics, random_state=0, **options).standard_error
    keys = ["accuracy", "macro_f1", "macro_precision", "auc", "log_loss"]
    intervals = [result.intervals[key] for key in ("bac", *(f"{key}_b" for key in keys))]
    intervals += [result.summary.differences[key].interval for key in keys]
    assert np.ptp(intervals, axis=1) / 3.92 == pytest.approx(errors, rel=0.2)


@pytest.mark.parametrize("task", TASKS)
def test_a_model_against_itself_shows_no_change(task):
    _, b, X, y = update(task)
    result = dig.audit(b, b, X, y)
    assert not result.delta.values.any()
    for key in ("delta_l1", "dce", "jsd", "baseline_shift", "stability", "fixes"):
        assert result.metrics[key] == 0, key
    for key in ("bac", "delta_topk", "delta_entropy", "codf_fix", "baseline_sensitivity"):
        assert result.metrics[key] is None, key
    assert result.metrics["rank_overlap"] == 1
    assert result.summary.counts.no_mass == len(X)
    assert result.rows.reason_1.isna().all()


def test_a_pure_shift_and_a_rescaling_are_seen_as_such():
    X, _ = numbers(columns=3)
    shifted = dig.audit(linear([1, 2, 3]), linear([1, 2, 3], -0.5), X).metrics
    assert (shifted["baseline_shift"], shifted["dce"]) == pytest.approx((-0.5, 0.5))
    assert (shifted["delta_l1"], shifted["bac"]) == (0, None)
    a, b = linear([1, 2, 3]), linear([3, 4, 5])
    fit, metrics = linregress(a.predict(X), b.predict(X)), dig.audit(a, b, X).metrics
    assert metrics["score_slope"] == pytest.approx(fit.slope)
    assert metrics["score_correlation"] == pytest.approx(fit.rvalue)
    scaled = dig.audit(a, linear([10, 20, 30]), X, units="standardized")
    assert scaled.metrics["delta_l1"] == 0 and scaled.b.scores.std() == pytest.approx(1)


def test_features_are_marked_and_harm_goes_to_its_cause():
    X, _ = numbers(columns=5)
    y = X.x0 + X.x1 + X.x2
    result = dig.audit(linear([1, 1, 1, 0, 0]), linear([1, -1, 0, 2, 0]), X, y)
    assert result.features.status.sort_index().tolist() == [
        *("kept", "reversed", "dropped", "added", "unused")
    ]
    junk = dig.audit(linear([1, 1, 1, 0, 0]), linear([1, 1, 1, 2, 0]), X, y)
    assert junk.features.loss_change["x3"] > 0.95 * junk.summary.loss.change.value


def test_a_regression_is_fixed_or_broken_by_a_tenth_of_the_rmse():
    result, (a, b, X, y) = audited("regression"), update("regression")
    before, after = np.abs(a.predict(X) - y), np.abs(b.predict(X) - y)
    margin = result.metrics["rmse_a"] / 10
    assert result.metrics["fixes"] == (before - after > margin).sum()
    assert result.metrics["regressions"] == (after - before > margin).sum()


def test_several_regression_outputs():
    X, signal = numbers()
    y = np.column_stack([signal, 10 * X.x3 + signal])
    a, b = Ridge(1000).fit(X, y), Ridge().fit(X, y)
    assert_standard_metrics(dig.audit(a, b, X, y), a, b, X, y)
    assert dig.audit(a, b, X, y, anchor=1).rows.score_b.tolist() == pytest.approx(
        b.predict(X)[:, 1]
    )


def test_stability_is_per_standard_deviation_and_leaves_flags_alone():
    X, _ = numbers(columns=2)
    X = X.assign(x0=100 * X.x0, x1=(X.x1 > 0).astype(int))
    metrics = dig.audit(linear([1, 1]), linear([3, 50]), X).metrics
    assert metrics["stability"] == pytest.approx(2 * X.x0.std(ddof=0))
    whole = dig.audit(linear([1, 1]), linear([3, 50]), X.round())
    assert whole.metrics["stability"] == pytest.approx(2 * X.x0.round().std(ddof=0))
    assert 0 < whole.summary.metric_rows["stability"] < whole.provenance.samples["stability"]
    flags = dig.audit(linear([1, 1]), linear([3, 50]), (X > 0).astype(int))
    assert "moved no row" in flags.undefined["stability"]


@pytest.mark.parametrize("anchor", ["predicted", "true", "top", ("top", "low")])
def test_an_anchor_picks_the_same_coordinate_of_both_models(anchor):
    a, b, X, y = update("multiclass")
    result = dig.audit(a, b, X, y, anchor=anchor)
    if isinstance(anchor, tuple):
        delta = result.delta.contrast(*anchor).values
    else:
        chosen = {"predicted": b.predict(X), "true": y}.get(anchor, anchor)
        delta = result.delta.values[np.arange(len(X)), :, np.searchsorted(a.classes_, chosen)]
    assert result.metrics["delta_l1"] == pytest.approx(np.abs(delta).sum(axis=1).mean())
    assert result.metrics["dce_residual"] < 1e-12
    whole = audited("multiclass").features.loss_change.to_dict()
    assert result.features.loss_change.to_dict() == pytest.approx(whole)


def test_groups_sum_before_they_take_sizes():
    result = dig.audit(*update("binary"), groups={"first": ["x0", "x1"]}, relevant=["x0"])
    delta = result.delta.to_frame()
    assert result.groups.mean_abs_delta["first"] == pytest.approx(
        (delta.x0 + delta.x1).abs().mean()
    )
    assert result.features.group["x1"] == "first"
    assert result.features.index[result.features.relevant].tolist() == ["x0"]


def test_a_threshold_moves_decisions_and_not_scores():
    a, b, X, y = update("binary")
    result = dig.audit(a, b, X, y, threshold=0.7)
    assert (result.rows.decision_b == "yes").tolist() == list(b.predict_proba(X)[:, 1] >= 0.7)
    assert result.metrics["delta_l1"] == audited("binary").metrics["delta_l1"]


@pytest.mark.parametrize("task", TASKS)
def test_rows_with_no_label_are_audited_and_counted(task):
    a, b, X, y = update(task)
    known = np.arange(len(X)) % 4 > 0
    result = dig.audit(a, b, X, pd.Series(y).where(known))
    assert_standard_metrics(result, a, b, X[known], y[known])
    assert result.summary.counts.unlabelled == 100
    assert result.rows.outcome.notna().tolist() == known.tolist()
    assert result.metrics["delta_l1"] == audited(task).metrics["delta_l1"]
    assert dig.audit(a, b, X, np.full(len(X), np.nan)).metrics["fixes"] is None


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_a_floor_does_not_reach_the_standard_metrics(task):
    X, signal = numbers(200, 4)
    y = labels(signal, task)
    a, b = (RandomForestClassifier(4, random_state=n).fit(X[:100], y[:100]) for n in (0, 1))
    with pytest.raises(dig.InputError, match="probability_floor"):
        dig.audit(a, b, X, y)
    result = dig.audit(a, b, X, y, probability_floor=0.01)
    assert_standard_metrics(result, a, b, X, y)
    assert any("after the floor" in note for note in result.notes)
    assert "Mean floored log loss went from" in result.to_html()


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("factor", [30, 1e4])
def test_the_loss_that_is_split_is_the_reported_one_at_extreme_scores(task, factor):
    X, signal = numbers(200, 4)
    a, b = (LogisticRegression(C=c).fit(X, labels(signal, task)) for c in (0.1, 10))
    a.coef_, b.coef_ = a.coef_ * factor, b.coef_ * factor
    y = np.roll(labels(signal, task), 1)
    result = dig.audit(a, b, X, y)
    split, rows, reported = result.summary.loss, result.rows, result.metrics
    assert rows.loss_b.max() == -np.log(np.finfo(float).eps)
    assert split.loss_a == pytest.approx(reported["log_loss_a"]) == rows.loss_a.mean()
    assert split.loss_b == pytest.approx(reported["log_loss_b"]) == rows.loss_b.mean()
    assert reported["log_loss_b"] == pytest.approx(sk.log_loss(y, b.predict_proba(X)), rel=1e-3)
    parts = result.features.loss_change.sum() + split.shift.value
    assert parts == pytest.approx(reported["log_loss_b"] - reported["log_loss_a"], abs=1e-6)


def test_margins_need_standardized_units_and_have_no_log_loss():
    X, signal = numbers()
    a, b = LinearSVC().fit(X, signal > 0), LogisticRegression().fit(X, signal > 0)
    with pytest.raises(dig.InputError, match='units="standardized"'):
        dig.audit(a, b, X)
    result = dig.audit(a, b, X, signal > 0, units="standardized")
    assert result.a.scale == "standardized" and result.a.scores.std() == pytest.approx(1)
    assert result.metrics["auc_a"] == pytest.approx(sk.roc_auc_score(signal > 0, result.a.scores))
    assert result.metrics["log_loss_b"] == pytest.approx(
        sk.log_loss(signal > 0, b.predict_proba(X))
    )
    assert result.metrics["log_loss_a"] is result.summary.loss is None


def test_features_that_change_only_by_rounding_tie_and_explain_no_segment():
    X, _ = numbers(columns=4)
    weights = np.array([1.0, 3.0, 9.0, 2.0])
    a, b = linear(weights), linear(weights * (1 + 1e-15) + [0, 0, 0, 1])
    result = dig.audit(a, b, X, segment_by=[0])
    features = result.features
    assert features.mean_abs_delta.min() > 0
    assert list(features.index[1:]) == sorted(features.index[1:])
    assert {tuple(level.features) for level in result.summary.levels} == {(features.index[0],)}
