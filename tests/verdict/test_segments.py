import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor
from support.updates import audit, book, codes, fit

import deltaig as dig
from deltaig.compare.segments.rules import roundest


def step_update(X, inside, **options):
    """A is exact, and B is off by 3 in some rows."""
    truth = 1.0 * (X.iloc[:, 0] == X.iloc[:, 0].min())
    a, b = (fit(X, y, DecisionTreeRegressor(random_state=0)) for y in (truth, truth + 3 * inside))
    y = truth + np.random.default_rng(0).normal(0, 0.5, len(X))
    return lambda rows=slice(None), extra=X, **more: dig.audit(
        a, b, extra.iloc[rows], y.iloc[rows], **options, **more
    )


@pytest.mark.parametrize(
    ("rule", "where"),
    [
        ("job = part-time and age < 30", lambda X: (X.job == "part-time") & (X.age < 30)),
        ("income >= 65", lambda X: X.income >= 65),
        ("age >= 30 and age < 40", lambda X: X.age.between(30, 39)),
        ("noise is missing", lambda X: X.noise.isna()),
    ],
)
def test_a_planted_segment_is_found_as_it_was_written(rule, where):
    X, _ = book()
    inside = where(X)
    result = step_update(X, inside)()
    assert list(result.segments.rule) == [rule, rule]
    harm, change = result.segments.to_dict("records")
    assert (harm["kind"], change["kind"], harm["size"]) == ("harm", "score_change", inside.sum())
    assert (change["rate"], change["rate_rest"]) == pytest.approx((3, 0))
    assert harm["rate"] == pytest.approx(result.rows.loss_change[inside].mean())
    assert harm["features"][0] in harm["columns"]
    assert (result.findings[0].code, result.findings[0].segment) == ("harmed_segment", rule)
    assert not result.segments.above_noise.any()


def test_rounding_outside_a_segment_reads_as_zero():
    X, _ = book()
    truth, step = 0.1 + 0.3 * (X.income > 50), 3.0 * (X.age >= 60)
    a, b = (fit(X, y, DecisionTreeRegressor(max_depth=2)) for y in (truth, truth + step))
    y = truth + np.random.default_rng(0).normal(0, 0.5, len(X))
    assert "against 0.00 in the other rows" in dig.audit(a, b, X, y).findings[0].text


def test_two_segments_are_both_found_once():
    X, _ = book()
    result = step_update(X, (X.age >= 60) | (X.debt < 3))()
    changed = result.segments.query("kind == 'score_change'")
    assert sorted(changed.rule) == ["age >= 60", "debt < 3"]


def test_order_of_rows_and_columns_and_batches_change_nothing():
    X, _ = book()
    run = step_update(X, (X.job == "own") & (X.income < 47.3))
    first = run()
    order = np.random.default_rng(1).permutation(len(X))
    second = run(order, X[X.columns[::-1]], batch_rows=200)
    pd.testing.assert_frame_equal(first.segments, second.segments)
    assert list(map(str, first.findings)) == list(map(str, second.findings))


def test_ids_and_the_target_are_never_conditions():
    X, y = book(seed=1)
    order = np.argsort(y, kind="stable")
    extra = X.assign(outcome=np.where(y, "bad", "good"), serial=np.argsort(order))
    # Raising every score harms exactly the rows of one class, which both columns would give away.
    raised = fit(*book())
    raised[-1].intercept_ += 1.5
    assert not {"outcome", "serial"} & {*audit(raised, 0, extra).segments["columns"].explode()}
    hinted = X.assign(hint=y + np.random.default_rng(0).normal(0, 0.2, len(y)))
    assert "hint" in audit(raised, 0, hinted).segments["columns"][0]


def test_a_table_of_a_few_categories_has_segments():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"a": random.choice(["x", "y"], 600), "b": random.choice(list("pqr"), 600)})
    result = step_update(X, (X.a == "y") & (X.b == "q"))()
    assert result.segments.rule[0] == "a = y and b = q"


@pytest.mark.parametrize("copies", [1, 8])
def test_a_new_seed_gives_no_segment(copies):
    X, y = book(600)
    forests = [RandomForestRegressor(10, max_depth=5, random_state=seed) for seed in range(3)]
    a, *others = (fit(X, y + X.debt / 10, forest) for forest in forests)
    X, y = book(1200 // copies, seed=1)
    rows = np.tile(np.arange(len(X)), copies)
    for b in others:
        assert dig.audit(a, b, X.iloc[rows], (y + X.debt / 10).iloc[rows]).segments.empty


def test_corrupted_labels_are_an_alarm_with_twins():
    X, y = book()
    learner = HistGradientBoostingClassifier(max_iter=25, max_depth=3)
    a = fit(X, y, learner)
    twins = dig.retrain(a, X, y)
    b = dig.retrain(a, X, np.where(X.age < 28, 1 - y, y), 1, resample=False)[0]
    result = dig.audit(a, b, *book(seed=1), twins=twins)
    assert (result.findings[0].segment, result.findings[0].severity) == ("age < 28", "alarm")
    assert codes(result)[0] == "harmed_segment"
    assert (result.segments.rate > result.segments.noise_limit).all()


def test_named_columns_are_reported_even_if_no_model_reads_them():
    X, _ = book(seed=1)
    X["region"] = np.where(X.index % 7 == 0, None, np.where(X.index % 2, "north", "south"))
    result = audit(fit(*book(seed=2)), X=X, segment_by=["region", "age"])
    flips = result.segments.query("source == 'named' and kind == 'flips'").set_index("rule")
    assert list(flips.index[:3]) == ["region = north", "region = south", "region is missing"]
    assert flips["size"].sum() == 2 * len(X)
    north = (X.region == "north").to_numpy()
    assert flips.rate["region = north"] == pytest.approx(result.rows.flip[north].mean())
    assert flips.rate_rest["region = north"] == pytest.approx(result.rows.flip[~north].mean())
    for rule in flips.index[3:]:
        assert flips["size"][rule] == len(X.query(rule))
    assert flips.noise_limit.notna().all()
    assert not flips.above_noise.any()


@pytest.mark.parametrize(
    ("low", "high", "cut"),
    [
        (29, 30, 30),
        (30, 31, 31),
        (64.93, 65.2, 65),
        (-0.3, 0.4, 0),
        (-12.7, -12.2, -12.5),
        (0.29, 0.3, 0.3),
        (1.2e-13, 2.7e-13, 2e-13),
        (1e18, 1.7e18, 1.5e18),
        (1.0, np.nextafter(1.0, 2), np.nextafter(1.0, 2)),
        (7, np.inf, 15),
    ],
)
def test_cuts_are_as_round_as_the_rows_allow(low, high, cut):
    assert roundest(low, high) == cut


def test_a_named_group_too_small_for_the_search_is_a_finding_if_harmed():
    X, _ = book(4000)
    X.loc[:11, "job"] = "pilot"
    run = step_update(X, X.job == "pilot")
    assert "harmed_segment" not in codes(run())
    first = run(segment_by="job").findings[0]
    assert (first.code, first.segment) == ("harmed_segment", "job = pilot")


def test_a_column_that_marks_the_same_rows_is_mentioned():
    X, _ = book()
    X["invoices"] = np.where(X.job == "own", X.age, 0)
    first = step_update(X, X.job == "own")().findings[0]
    assert first.segment == "job = own"
    assert "the same rows have invoices >= " in first.text
