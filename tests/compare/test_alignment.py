"""What is checked at the door, how models are lined up, and which baseline they share."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from support.audits import assert_same_audit, labels, numbers, people, update

import deltaig as dig


def ridges(X, y):
    return Ridge(100).fit(X, y), Ridge().fit(X, y)


def test_features_are_aligned_by_name():
    X, y = numbers(columns=5)
    a, b = Ridge().fit(X[["x0", "x1", "x2"]], y), Ridge().fit(X[["x3", "x1", "x0"]], y)
    result = dig.audit(a, b, X, y)
    assert result.b.feature_names == ["x0", "x1", "x2", "x3"]
    assert result.features.status[["x2", "x3"]].tolist() == ["dropped", "added"]
    assert np.polyfit(X.x3, result.b.values[:, 3], 1)[0] == pytest.approx(b.coef_[0])


@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_classes_in_another_order_are_aligned(task):
    X, signal = numbers(columns=4)
    y = labels(signal, task)
    a = LogisticRegression().fit(X, y)
    b, order = copy.deepcopy(a), np.roll(np.arange(len(a.classes_)), 1)
    b.classes_ = a.classes_[order]
    b.coef_, b.intercept_ = (-v if task == "binary" else v[order] for v in (a.coef_, a.intercept_))
    metrics = dig.audit(a, b, X, y).metrics
    assert metrics["delta_l1"] == metrics["flip_rate"] == metrics["score_change"] == 0
    assert metrics["auc_b"] == pytest.approx(metrics["auc_a"])


def test_a_native_booster_takes_the_other_models_labels_unless_they_contradict_it():
    import lightgbm

    X, signal = numbers(columns=4)
    y = labels(signal, "binary")
    a, options = LogisticRegression().fit(X, y), {"objective": "binary", "verbose": -1}
    b, reversed_b = (lightgbm.train(options, lightgbm.Dataset(X, y == v), 5) for v in ("yes", "no"))
    result = dig.audit(b, a, X, y)
    assert result.metrics["accuracy_a"] == ((b.predict(X) > 0.5) == (y == "yes")).mean()
    assert "only by number" in result.notes[0]
    with pytest.raises(dig.InputError, match="another coding"):
        dig.audit(a, reversed_b, X, y)
    for coding, said in ((["no", "yes"], "yes"), (["yes", "no"], "no")):
        accuracy = dig.audit(a, reversed_b, X, y, classes=coding).metrics["accuracy_b"]
        assert accuracy == ((reversed_b.predict(X) > 0.5) == (y == said)).mean()


def test_numbered_classes_behind_a_pipeline_take_labels_too():
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from xgboost import XGBClassifier

    X, signal = numbers(columns=4)
    y = labels(signal, "multiclass")
    (names, codes), a = np.unique(y, return_inverse=True), LogisticRegression().fit(X, y)
    b, rotated = (
        make_pipeline(StandardScaler(), XGBClassifier(n_estimators=3)).fit(X, (codes + by) % 3)
        for by in (0, 1)
    )
    assert dig.audit(a, b, X, y).metrics["accuracy_b"] == b.score(X, codes)
    with pytest.raises(dig.InputError, match="another coding"):
        dig.audit(a, rotated, X, y)
    with pytest.raises(dig.InputError, match="pass classes="):
        dig.audit(b, b, X, y)
    assert dig.audit(b, b, X, y, classes=names).metrics["accuracy_a"] == b.score(X, codes)


def test_one_output_against_labels_of_0_and_1_is_a_logit_unless_known_not_to_be():
    X, signal = numbers(columns=3)
    X, y = X.to_numpy(), (signal > 0).astype(float)
    a, b = (LogisticRegression(C=c).fit(X, y) for c in (0.01, 1))
    logits = [lambda rows, model=model: model.decision_function(rows) for model in (a, b)]
    result = dig.audit(*logits, X, y, baseline=X[:2])
    assert result.metrics["accuracy_b"] == b.score(X, y) and "log-odds" in result.notes[0]
    told = dig.audit(*logits, X, y, baseline=X[:2], output_kind="regression")
    assert told.provenance.task == dig.audit(*ridges(X, y), X, y).provenance.task == "regression"


def test_a_small_change_to_a_large_single_precision_score_is_not_rounding():
    from xgboost import XGBRegressor

    X, y = numbers(columns=3)
    a, b = (XGBRegressor(n_estimators=5, max_depth=depth).fit(X, y + 1e6) for depth in (2, 3))
    change = np.abs(b.predict(X) - a.predict(X)).mean()
    assert dig.audit(a, b, X).metrics["score_change"] == pytest.approx(change)


def test_a_model_without_names_skips_the_target_id_and_segment_columns():
    X, y = numbers(columns=3)
    a, b = ridges(X.to_numpy(), y)
    frame = X.assign(y=y, side=np.where(y > 0, "l", "r"))
    frame.insert(0, "key", 2**60 + np.arange(len(X)))
    result = dig.audit(a, b, frame, "y", id_column="key", segment_by="side")
    assert dict(result.metrics) == pytest.approx(dict(dig.audit(a, b, X.to_numpy(), y).metrics))
    assert result.rows.key.tolist() == frame.key.tolist()
    assert {level.label for level in result.summary.levels} == {"l", "r"}


@pytest.mark.parametrize("convert", [pl.from_pandas, np.asarray, csr_matrix])
def test_any_container_gives_the_same_audit(convert):
    X, y = numbers(columns=4)
    a, b = ridges(X, y)
    assert_same_audit(dig.audit(a, b, convert(X), y), dig.audit(a, b, X, y))


def test_auto_takes_shapley_for_both_and_says_why():
    X, y = numbers(60, 3)
    result = dig.audit(Ridge().fit(X, y), KNeighborsRegressor().fit(X, y), X, baseline=X[:4])
    assert result.a.method == result.b.method == "shapley"
    assert "KNeighborsRegressor" in result.provenance.method_reason
    assert result.metrics["dce_residual"] < 1e-12


def test_a_category_to_one_model_switches_for_both():
    from sklearn.ensemble import HistGradientBoostingRegressor as Boosted

    rng = np.random.default_rng(0)
    X = pd.DataFrame({"code": rng.integers(0, 6, 600), "x": rng.integers(0, 6, 600)})
    y = 6.0 * ((X.code >= 1) & (X.x >= 3))
    options = {"max_iter": 1, "learning_rate": 1.0}
    a, b = Boosted(**options).fit(X, y), Boosted(categorical_features=[0], **options).fit(X, y)
    assert a.predict(X) == pytest.approx(b.predict(X))
    assert dig.audit(a, b, X).metrics["delta_l1"] < 1e-6


def test_unseen_categories_are_counted():
    a, b, X, _ = update("binary")
    result = dig.audit(a, b, X.assign(job=X.job.mask(X.index < 7, "pilot")))
    found = [(u.model, u.feature, u.rows, u.examples) for u in result.summary.counts.unseen]
    assert found == [(model, "job", 7, ["pilot"]) for model in "AB"]


def test_a_small_baseline_is_used_whole_and_a_large_one_is_summarised():
    (a, b, X, _), (other, _) = update("regression"), people(1000, seed=1)
    small = dig.audit(a, b, X[:1], baseline=other[:128][X.columns[::-1]])
    assert small.a.base_values[0] == pytest.approx(a.predict(other[:128]).mean())
    large = dig.audit(a, b, X[:5], baseline=other)
    assert large.b.base_values[0] == pytest.approx(b.predict(other).mean())
    assert len(large.baseline.rows) == 64 and "summarised" in large.notes[0]
    weighted = dig.audit(a, b, X[:5], baseline=large.baseline)
    assert weighted.a.values == pytest.approx(large.a.values)


@pytest.mark.parametrize("kind", ["mean", "median"])
def test_a_typical_row_takes_modes_and_rounds_whole_numbers(kind):
    a, b, X, _ = update("regression")
    row = dig.audit(a, b, X, baseline=kind, batch_rows=150).baseline.rows.iloc[0]
    expected = X.drop(columns="job").agg(kind)
    expected["children"] = round(expected["children"])
    assert row.drop("job").tolist() == pytest.approx(expected.tolist(), rel=1e-12)
    assert row.job == X.job.mode()[0]


def test_many_classes_report_their_gap_and_do_not_collapse():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 80)), np.arange(500) % 50
    a, b = (LogisticRegression(C=c).fit(X, y) for c in (0.01, 0.1))
    result = dig.audit(a, b, X)
    reference = result.provenance.reference
    assert reference.effective_size >= 16
    assert reference.gap == pytest.approx(
        np.abs(result.b.base_values - result.b.scores.mean(0)).max()
    )
    assert any("miss a model's mean score" in note for note in result.notes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, y: {"model_b": LogisticRegression()}, "Model B.*not.*fitted"),
        (lambda X, y: {"model_b": update("regression")[0]}, "same task"),
        (lambda X, y: {"model_b": update("multiclass")[0]}, "classes are 'no', 'yes' but"),
        (lambda X, y: {"X": X.drop(columns="job")}, "missing the column 'job'"),
        (lambda X, y: {"X": X[:0], "y": None}, "empty"),
        (lambda X, y: {"X": X[:29], "y": None}, "at least 30"),
        (lambda X, y: {"y": y[1:]}, "399 labels for 400 rows"),
        (lambda X, y: {"X": X[1:], "y": pd.Series(y)[:0:-1]}, "another order"),
        (lambda X, y: {"y": np.zeros(len(X))}, "labels include"),
        (lambda X, y: {"y": "jobs"}, "Is 'job' meant"),
        (lambda X, y: {"baseline": "zero"}, "categories in 'job'"),
        (lambda X, y: {"segment_by": ["incme"]}, "Is 'income' meant"),
        (lambda X, y: {"relevant": [False, True]}, "no such column"),
        (lambda X, y: {"classes": ["no", "no"]}, "each of the 2 classes once"),
        (lambda X, y: {"classes": {"no", "yes"}}, "in the order of their numbers"),
        (lambda X, y: {"anchor": "maybe"}, "not known"),
        (lambda X, y: {"threshold": 50}, "between 0 and 1"),
        (lambda X, y: {"topk": 3}, "Is 'top_k' meant"),
        (lambda X, y: {"policy": {"limits": {"jds": {"max": 1}}}}, "jsd"),
    ],
)
def test_mistakes_are_named(change, message):
    given = dict(zip(("model_a", "model_b", "X", "y"), update("binary"), strict=True))
    with pytest.raises(dig.InputError, match=message):
        dig.audit(**given | change(given["X"], given["y"]))


def test_an_array_is_refused_if_the_models_order_their_columns_differently():
    X, y = numbers(columns=3)
    with pytest.raises(dig.InputError, match="Pass a data frame"):
        dig.audit(Ridge().fit(X, y), Ridge().fit(X.iloc[:, ::-1], y), X.to_numpy())


def test_a_model_without_names_is_not_fed_columns_in_a_doubtful_order():
    X, y = numbers(columns=3)
    a, b = Ridge().fit(X.to_numpy(), y), Ridge().fit(X, y)
    assert dig.audit(a, b, X).metrics["delta_l1"] == 0
    with pytest.raises(dig.InputError, match="not in the order of model B's"):
        dig.audit(a, b, X.iloc[:, ::-1])


def test_auc_tells_confident_rows_apart_as_scikit_learn_does():
    from sklearn.metrics import roc_auc_score

    X, signal = numbers(columns=4)
    y = labels(signal, "multiclass")
    a = LogisticRegression().fit(X, y)
    b = copy.deepcopy(a)
    b.coef_ = a.coef_ * 12
    expected = roc_auc_score(y, b.predict_proba(X), multi_class="ovr")
    assert dig.audit(a, b, X, y).metrics["auc_b"] == pytest.approx(expected, abs=1e-5)


def test_text_labels_for_one_logit_are_told_how_to_be_read():
    X = np.random.default_rng(0).normal(size=(40, 2))
    y = np.where(X[:, 0] > 0, "yes", "no")
    models = (lambda rows: rows[:, 0], lambda rows: -rows[:, 0])
    with pytest.raises(dig.InputError, match=r'output_kind="classification", and classes='):
        dig.audit(*models, X, y)
    result = dig.audit(*models, X, y, output_kind="classification", classes=["no", "yes"])
    assert (result.metrics["accuracy_a"], result.metrics["accuracy_b"]) == (1, 0)
