import re
from copy import deepcopy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from support.updates import audit, book, champion, codes, fit

import deltaig as dig
from deltaig.compare.findings.ranking import CODES

X, Y = book()


def edited(factor=1.0, shift=0.0):
    model = deepcopy(champion()[0])
    model[-1].coef_ *= factor
    model[-1].intercept_ = model[-1].intercept_ * factor + shift
    return model


FAULTS = {
    "empty": (lambda: fit(X.assign(debt=np.nan), Y), "reliance_moved", "debt", "no longer uses"),
    "larger": (lambda: fit(X.assign(debt=X.debt * 100), Y), "reliance_moved", "debt", "units"),
    "smaller": (lambda: fit(X.assign(debt=X.debt / 100), Y), "reliance_moved", "debt", "units"),
    "swapped": (
        lambda: fit(X.replace({"own": "part-time", "part-time": "own"}), Y),
        *("reliance_moved", "job", "job = own as A treated job = part-time"),
    ),
    "reversed": (lambda: fit(X.assign(debt=16 - X.debt), Y), "reliance_moved", "debt", "opposite"),
    "weights": (
        lambda: fit(X, Y, LogisticRegression(class_weight={0: 1, 1: 3})),
        *("score_shift", None, "100% of rows moved up"),
    ),
    "rescaled": (lambda: edited(factor=2.5), "scores_rescaled", None, "2.5 times"),
    "threshold": (
        lambda: FixedThresholdClassifier(champion()[0], threshold=0.25).fit(X, Y),
        *("decisions_changed", None, "scores did not"),
    ),
}


@pytest.mark.parametrize("twins", [5, 0])
@pytest.mark.parametrize("fault", FAULTS)
def test_the_cause_comes_first(fault, twins):
    make, code, feature, words = FAULTS[fault]
    result = audit(make(), twins)
    first = result.findings[0]
    assert (first.code, first.feature) == (code, feature)
    assert words in first.text
    assert first.severity == ("alarm" if twins else "warning")
    assert len(result.findings) <= 8
    assert all(finding.numbers and finding.code in CODES for finding in result.findings)
    if not twins:
        assert "no_noise_floor" in codes(result)
        assert not any(finding.alarm for finding in result.findings)
        assert not result.features.above_noise.any()
    elif feature:
        assert result.features.above_noise[feature]


@pytest.mark.parametrize("labels", [True, False])
def test_a_leak_is_not_taken_for_a_better_model(labels):
    def leaky(rows, y):
        return rows.assign(calls=y + np.random.default_rng(0).normal(0, 0.3, len(y)))

    result = audit(fit(leaky(X, Y), Y), X=leaky(*book(seed=1)), labels=labels)
    assert (result.findings[0].code, result.findings[0].feature) == ("possible_leak", "calls")


def test_a_modest_new_feature_is_no_leak():
    a = fit(X.drop(columns="job"), Y)
    result = dig.audit(a, champion()[0], *book(seed=1))
    assert "possible_leak" not in codes(result)
    assert (result.findings[0].code, result.findings[0].feature) == ("reliance_moved", "job")


def test_a_dropped_column_is_named_beside_a_far_larger_change():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 4)), columns=[*"pqrs"])
    a = LinearRegression().fit(X, X.sum(axis=1))
    b = LinearRegression().fit(X[[*"pqr"]], 9 * X.p + X.q + X.r)
    moved = [f for f in dig.audit(a, b, X).findings if f.code == "reliance_moved"]
    assert [finding.feature for finding in moved] == ["p", "s"]
    assert "no longer uses s: its mean absolute attribution" in moved[1].text


def test_the_same_model_is_no_change():
    assert codes(audit(champion()[0])) == codes(audit(champion()[0], 0)) == ["no_change"]


def test_a_harmless_retrain_is_within_noise():
    assert codes(audit(fit(*book(seed=2)))) == ["within_noise"]


@pytest.mark.parametrize(("factor", "shift"), [(1, -1.0), (2.5, 0.0)])
def test_a_shift_or_a_rescaling_blames_no_feature(factor, shift):
    found = codes(audit(edited(factor, shift)))
    assert "reliance_moved" not in found
    assert ("scores_rescaled" in found) == (factor != 1)


def test_the_joint_readings():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 6)), columns=list("abcdef"))
    a = LinearRegression().fit(rows, rows.a + 0.1 * rows.b)
    b = LinearRegression().fit(rows, 3 * rows.e + 0.1 * rows.f)
    found = codes(dig.audit(a, b, rows))
    assert {"change_explained", "large_change", "importance_redistributed"} <= set(found)
    assert "change_unexplained" not in found

    # Occlusion sees nothing of a step that any one of three columns can hold up.
    def stepped(table):
        return table.a + 0.001 * table.b + 5.0 * (table[["c", "d", "e"]].max(axis=1) > 3)

    far = rows.assign(**{name: rows[name] / 4 + 9 * (rows.f > 0) for name in "cde"})
    result = dig.audit(lambda table: table.a, stepped, far, method="occlusion", baseline="zero")
    assert "change_unexplained" in codes(result)
    assert "change_explained" not in codes(result)


def test_a_multiclass_shift_names_its_class():
    labels = np.array(["low", "mid", "top"])[Y + (X.debt > 9)]
    a = fit(X, labels)
    b = fit(X, labels, LogisticRegression(class_weight={"top": 8}))
    first = dig.audit(a, b, X, labels, twins=dig.retrain(a, X, labels, 3)).findings[0]
    assert first.code == "score_shift"
    assert "for class top" in first.text


def test_every_code_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "findings.md").read_text(encoding="utf-8")
    assert set(CODES) <= set(re.findall(r"^\| `(\w+)`", page, re.MULTILINE))


@pytest.mark.parametrize(("rows", "is_named"), [(9, False), (10, True)])
def test_what_is_shown_without_rows_names_no_rare_category(rows, is_named):
    table = pd.DataFrame({"x": np.arange(200) / 200, "job": "usual"})
    table.loc[: 2 * rows - 1, "job"] = ["SECRET-1", "SECRET-2"] * rows
    truth = table.x + 5 * (table.job == "SECRET-1") - 5 * (table.job == "SECRET-2")
    swapped = table.replace({"SECRET-1": "SECRET-2", "SECRET-2": "SECRET-1"})
    a, b = (fit(one, truth, LinearRegression()) for one in (table, swapped))
    policy = {"findings": {"forbid": "warning"}, "segments": {"?": {"score_change": {"max": 1}}}}
    result = dig.audit(a, b, table, truth, segment_by="job", policy=policy)
    assert result.findings[0].feature == "job"
    assert ("SECRET" in result.to_html(rows=False)) == is_named
