import numpy as np
import pytest
from support.slow_metrics import slow_metrics

from deltaig import InputError, metrics


def random_pair(seed, outputs):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, 40, 7, outputs)) * (rng.random((2, 40, 7, 1)) < 0.6)
    b[:3], a[3], a[4], b[4] = a[:3], 0, 0, 0  # Rows with no change, and with no attribution.
    return a, b, *rng.normal(size=(2, 40, outputs))


def fast_metrics(a, b, score_a, score_b, k):
    delta, moves = metrics.difference(a, b), score_b - score_a
    return {
        "bac": metrics.bac(delta, moves),
        "dce": metrics.dce(delta, moves),
        "delta_l1": metrics.delta_l1(delta),
        "delta_topk": metrics.delta_topk(delta, k),
        "delta_entropy": metrics.delta_entropy(delta),
        "rank_overlap": metrics.rank_overlap(a, b, k),
        "rank_overlap_median": metrics.rank_overlap_median(a, b, k),
        "jsd": metrics.jsd(a, b),
    }


@pytest.mark.parametrize(("outputs", "k"), [(1, 1), (1, 3), (3, 5), (2, 10)])
def test_metrics_match_their_definitions(outputs, k):
    pair = random_pair(k, outputs)
    assert fast_metrics(*pair, k) == pytest.approx(slow_metrics(*pair, k), abs=1e-9)


def test_two_centered_classes_give_the_binary_figures():
    binary = [array[..., 0] for array in random_pair(0, 1)]
    centered = [np.stack([-array / 2, array / 2], axis=-1) for array in binary]
    assert fast_metrics(*centered, 3) == pytest.approx(fast_metrics(*binary, 3))


@pytest.mark.parametrize("scale", [1e-13, 1e18])
def test_ratios_do_not_depend_on_the_scale(scale):
    pair = random_pair(0, 1)
    scaled, plain = fast_metrics(*(scale * x for x in pair), 3), fast_metrics(*pair, 3)
    expected = plain | {key: scale * plain[key] for key in ("dce", "delta_l1")}
    assert scaled == pytest.approx(expected, rel=1e-9, abs=0)


def test_rounding_is_no_change_and_leaves_ratios_undefined():
    a, _, score, _ = random_pair(0, 1)
    found = fast_metrics(a, a * (1 + 2e-16) / 3 * 3, score, score + 1, 3)
    assert found["delta_l1"] == found["jsd"] == 0
    assert found["bac"] is found["delta_topk"] is found["delta_entropy"] is None
    assert metrics.difference(a, a * (1 + 1e-10)).any()


def test_ties_for_the_last_place_do_not_depend_on_column_order():
    top = metrics.top_features([[3.0, 1.0, 1.0 + 1e-15, 0.5], [0, 0, 2, 0]], k=2)
    assert top.tolist() == [[True, True, True, False], [False, False, True, False]]


def test_worked_values():
    delta = np.array([[1.0, -3.0], [2.0, 2.0], [0.0, 0.0]])
    assert metrics.codf(delta, [0], [True, True, True]) == pytest.approx((0.25 + 0.5) / 2)
    assert metrics.codf(delta, [True, False], []) is None
    assert metrics.stability(delta, delta + 1, [[3, 4], [0, 0], [0, 1]]) == pytest.approx(1.2)
    assert metrics.baseline_sensitivity(delta, delta / 2) == 0.5
    assert metrics.dce_residual(delta, delta.sum(axis=1) + 2, 2) == 0
    assert metrics.baseline_shift(1.0, 0.25) == -0.75
    assert metrics.baseline_shift([1, -1, 0], [0, 0, 0]) == 2
    assert metrics.jsd([[1, 0]], [[0, -5]]) == pytest.approx(np.log(2))
    a, b, y = list("xxyy"), list("xyxx"), list("xyxy")
    assert metrics.flip_rate(a, b) == 0.75
    assert (metrics.fixes(a, b, y), metrics.regressions(a, b, y)) == (2, 1)


def test_arrays_that_do_not_match_are_refused():
    with pytest.raises(InputError, match="shapes"):
        metrics.jsd(np.ones((3, 2)), np.ones((1, 2)))
