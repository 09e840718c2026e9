"""A column in other units or with swapped labels is named, whatever else it upsets."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from sklearn.linear_model import LinearRegression

import deltaig as dig

random = np.random.default_rng(0)
X = pd.DataFrame(random.gamma(4, 2, (1600, 3)), columns=["debt", "income", "age"])
X["plan"] = random.choice(3, len(X), p=[0.7, 0.2, 0.1])
# The plan decides which way age counts, so swapping two plans changes age's attributions most.
Y = X.debt - X.income + 2 * (X.age - 8) * np.where(X.plan == 1, -1, 1) + random.normal(size=len(X))


def fit(rows, y=Y, seed=0):
    model = LGBMRegressor(n_estimators=60, colsample_bytree=0.9, random_state=seed, verbose=-1)
    return model.fit(rows[:1000], y[:1000])


def first(b, rows=X):
    return dig.audit(fit(X), b, rows[1000:], Y[1000:]).findings[0]


@pytest.mark.parametrize("is_audited_so", [False, True])
@pytest.mark.parametrize("factor", [0.001, 2.2, 60])
def test_the_factor_between_two_units_is_found(factor, is_audited_so):
    scaled = X.assign(debt=X.debt * factor)
    finding = first(fit(scaled, seed=1), scaled if is_audited_so else X)
    assert (finding.code, finding.feature) == ("reliance_moved", "debt")
    assert finding.numbers["factor"] == pytest.approx(factor, rel=0.1)


def test_swapped_codes_are_named_though_another_feature_changes_more():
    b = fit(X.assign(plan=X.plan.replace({0: 1, 1: 0})), seed=1)
    result = dig.audit(fit(X), b, X[1000:])
    assert result.features.index[0] == "age"
    assert "plan = 0 as A treated plan = 1" in result.findings[0].text


def test_bad_labels_in_a_tail_and_a_shift_are_not_taken_for_other_units():
    assert first(fit(X, Y + 20 * (X.debt > 11))).code == "harmed_segment"
    assert first(fit(X, Y + 8, seed=1)).code == "score_shift"


def test_a_model_that_refuses_far_values_is_still_audited():
    def guarded(rows):
        if rows.debt.max() > 50:
            raise ValueError("debt is out of range")
        return 12 * rows.debt - rows.income

    a = LinearRegression().fit(X, X.debt - X.income)
    assert dig.audit(a, guarded, X[:200]).findings[0].feature == "debt"
