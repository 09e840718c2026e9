import numpy as np
import pytest
from support.updates import audit, book, champion, codes, fit

import deltaig as dig
from deltaig.compare.noise.limits import change_range, freedom, size_limit, value_range


@pytest.mark.parametrize("ways", [1, 4, 50])
def test_false_alarms_are_held_over_all_features_together(ways):
    random = np.random.default_rng(ways)
    alarms = 0
    for _ in range(400):
        scales = random.lognormal(0, 0.5, (20, 1, 1))
        draws = random.normal(size=(20, 6, ways)) * scales
        twins, sizes = draws[:, :5], np.linalg.norm(draws, axis=2).T
        limits = size_limit(sizes[:5], freedom(twins @ twins.transpose(0, 2, 1)), 0.01 / 20, 0.0)
        alarms += (sizes[5] > limits).any()
    assert alarms / 400 <= 0.04


def test_parallel_changes_have_one_degree_of_freedom_and_orthogonal_ones_many():
    factors = np.array([1.0, -2.0, 0.5])
    assert freedom(np.outer(factors, factors)) == pytest.approx(1)
    assert freedom(np.eye(3)) == pytest.approx(5)


def test_ranges_are_prediction_intervals_with_a_least_effect():
    values = np.array([1.0, 2, 3, 4, 5])
    reach = 2.776445 * np.sqrt(2.5 * 1.2)
    assert value_range(values, 0.05, 0.0) == pytest.approx((3 - reach, 3 + reach))
    assert change_range(np.full(5, 0.3), 0.05, 0.1) == pytest.approx((-0.1, 0.4))
    assert size_limit(np.full(5, 1e-9), 1, 0.01, 0.1) == pytest.approx(0.1)


def test_limits_agree_with_what_is_called_above_them():
    X, y = book()
    result = audit(fit(X.assign(debt=np.nan), y), groups={"money": ["income", "debt"]})
    for lines, changed in ((result.features, "debt"), (result.groups, "money")):
        assert list(lines.above_noise) == list(lines.mean_abs_delta > lines.noise_limit)
        assert list(lines.index[lines.above_noise]) == [changed]
    noise = result.summary.noise
    assert {"delta_l1", "flip_rate", "auc_b"} <= set(noise.metrics_above)
    assert noise.metrics["auc_b"][0] < result.metrics["auc_a"]
    unlimited = {key for key, value in result.metrics.items() if value is not None} - {
        *noise.metrics
    }
    assert {key for key in unlimited if not key.endswith("_a")} == {
        "stability",
        "stability_05",
        "baseline_sensitivity",
    }


def test_a_group_of_one_column_has_that_columns_limit():
    groups = {"money": ["income", "debt"], "years": ["age"]}
    noise = audit(fit(*book(seed=2)), groups=groups).summary.noise
    assert noise.groups["years"] == noise.features["age"]
    assert noise.groups["job"] == noise.features["job"]
    assert noise.groups["money"] not in noise.features.values()


def test_one_twin_still_tells_a_gross_fault_from_a_retrain():
    X, y = book()
    assert audit(fit(X.assign(debt=np.nan), y), twins=1).features.above_noise["debt"]
    harmless = audit(fit(*book(seed=2)), twins=1)
    assert codes(harmless) == ["within_noise"]
    assert any("three twins" in note for note in harmless.notes)


def test_a_trifling_feature_that_goes_raises_no_alarm():
    X, y = book()
    result = audit(fit(X.assign(noise=np.nan), y))
    assert result.features.status["noise"] == "dropped"
    assert codes(result) == ["within_noise"]


def test_copies_of_a_are_no_noise_floor():
    a, twins = champion()
    b, (X, y) = fit(*book(seed=2)), book(seed=1)
    result = dig.audit(a, b, X, y, twins=[a, a, a])
    assert result.summary.noise is None
    assert not result.features.above_noise.any()
    assert "identical" in result.findings[codes(result).index("no_noise_floor")].text
    mixed = dig.audit(a, b, X, y, twins=[a, *twins])
    assert mixed.summary.noise.features == pytest.approx(audit(b).summary.noise.features)


@pytest.mark.parametrize("twins", [1, 5])
def test_no_range_leaves_the_values_that_its_metric_can_take(twins):
    X, y = book(40)
    a, rows = fit(X, y), book(120, seed=1)
    result = dig.audit(
        *(a, fit(*book(40, seed=2)), *rows),
        twins=dig.retrain(a, X, y, twins),
        segment_by="job",
        top_k=2,
    )
    shares = "flip_rate rank_overlap rank_overlap_median delta_topk codf_fix codf_reg accuracy_b"
    domains = dict.fromkeys([*shares.split(), "auc_b", "macro_f1_b"], (0, 1))
    domains |= {"jsd": (0, np.log(2)), "delta_entropy": (0, np.log(5)), "fixes": (0, 120)}
    domains |= {"bac": (-1, 1), "score_correlation": (-1, 1)}
    for key, (least, most) in domains.items():
        ends = [end for end in result.summary.noise.metrics[key] if end is not None]
        assert least - 1e-12 <= min(ends) <= max(ends) <= most + 1e-12, key
    assert result.segments.query("kind == 'flips'").noise_limit.between(0, 1).all()
