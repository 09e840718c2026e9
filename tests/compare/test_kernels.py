"""The compiled passes of an audit against their slow twins."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad_vec
from scipy.special import logsumexp, softmax
from sklearn.metrics import roc_auc_score

from deltaig import metrics
from deltaig.compare.kernels.hashing import both_keys
from deltaig.compare.kernels.loss_slope import loss_slope
from deltaig.compare.kernels.sweep import sweep
from deltaig.compare.pair import Side
from deltaig.compare.tallies import ranking
from deltaig.compare.tallies.moments import Joint, Moments
from deltaig.tables.convert import as_table
from deltaig.tables.sampling import row_keys, text_keys


def awkward_pair(rng, shape):
    """With zeros, ties, rows of every size, and rows that differ by nothing or by rounding."""
    a, b = rng.normal(size=(2, *shape)) * (rng.random((2, *shape[:2], 1)) < 0.7)
    a[::3], b[::3] = np.round(a[::3]), np.round(b[::3])
    a[1::11], b[1::13] = 0, 0
    b[2::7], b[4::9] = a[2::7], a[4::9] * (1 + 2e-16)
    sizes = 2.0 ** rng.integers(-40, 40, size=(shape[0], 1, 1))
    return a * sizes, np.asfortranarray(b * sizes)


def assert_close(found, expected, scale=1.0):
    np.testing.assert_allclose(found / scale, expected / scale, rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize(
    ("shape", "k"),
    [((1, 1, 1), 10), ((64, 2, 1), 1), ((200, 7, 3), 4), ((131, 10, 1), 10), ((150, 41, 2), 9)],
)
def test_a_sweep_gives_the_figures_of_the_metric_functions(shape, k):
    rng = np.random.default_rng(k)
    (a, b), (rows, features, outputs) = awkward_pair(rng, shape), shape
    relevant, order = rng.random(features) < 0.5, rng.permutation(features)
    slopes, offset = rng.normal(size=(rows, outputs)), 1e6 * rng.random(rows)
    slopes[3::5] = np.nan
    found = sweep((a, b), metrics.rounding(2e-16, offset), k, order, relevant, slopes)

    delta = metrics.difference(a, b, 2e-16, offset)
    size_a, size_b, change = map(metrics.magnitudes, (a, b, delta))
    size = (size_a + size_b).sum(axis=1)
    assert_close(found.size, size, size + 1e-300)
    assert_close(found.total, delta.sum(axis=1), size[:, None] + 1e-300)
    assert_close(found.delta_l1, metrics.row_delta_l1(delta), size + 1e-300)
    assert_close(found.delta_topk, metrics.row_delta_topk(delta, k))
    assert_close(found.delta_entropy, metrics.row_delta_entropy(delta))
    assert_close(found.rank_overlap, metrics.row_rank_overlap(a, b, k))
    assert_close(found.jsd, metrics.row_jsd(a, b))
    assert_close(found.codf, metrics.row_codf(delta, relevant))

    for row, sizes in enumerate(change):
        ranked = sorted(order, key=lambda at: -np.float32(sizes[at] / (sizes.sum() or 1)))
        top = [at for at in ranked if sizes[at]][:3]
        assert found.reasons[:, row].tolist() == [*top, -1, -1, -1][:3]
        assert (found.reason_deltas[: len(top), row] == delta[row, top]).all()

    harm, scale = np.einsum("rfo,ro->rf", delta, slopes), size.max() + 1e-300
    for joints, x, y in [
        (found.phi, a, b),
        (found.importance, size_a, size_b),
        (found.change, change, change),
        (found.harm, harm, harm),
    ]:
        joint, first, second = Joint.swept(joints), Moments.of(x), Moments.of(y)
        for swept, plain in ((joint.x, first), (joint.y, second)):
            assert (swept.count == plain.count).all()
            assert_close(swept.mean, plain.mean, scale)
            assert_close(swept.squares, plain.squares, scale**2)
        assert_close(joint.cross, np.nansum((x - first.mean) * (y - second.mean), 0), scale**2)


@pytest.mark.parametrize("order", ["C", "F"])
def test_compiled_keys_are_the_plain_ones(order):
    rng = np.random.default_rng(0)
    odd = [0.0, -0.0, np.nan, -np.nan, np.inf, 1e300, -1e-300, 0.1, 3.0]
    frame = pd.DataFrame(rng.choice(odd, size=(300, 3))).assign(job=rng.choice(["a", None], 300))
    table = as_table(frame)
    table, salts = table.with_values(np.array(table.values, order=order)), text_keys(table.names)
    expected = [row_keys(table, salts, exact).tolist() for exact in (False, True)]
    assert both_keys(table, salts).tolist() == expected


@pytest.mark.parametrize("range_rows", [7, 100, 1000])
@pytest.mark.parametrize("digits", [0, 1, 9])
def test_auc_counts_a_tie_as_half_in_any_ranges(range_rows, digits, monkeypatch):
    monkeypatch.setattr(ranking, "RANGE_ROWS", range_rows)
    rng = np.random.default_rng(digits)
    labels = rng.integers(-1, 2, size=500)
    scores, known = np.round(rng.normal(size=500) + labels - 1, digits)[:, None], labels >= 0
    values = ranking.rank_values(Side(scores[:, None], 0 * scores, scores))
    batches = [(labels[part], values[part, 0]) for part in np.array_split(np.arange(500), 3)]
    found = ranking.auc(lambda *_: batches, 0, np.bincount(labels[known]), values[:90], 500)
    assert found == pytest.approx(roc_auc_score(labels[known], scores[known]), rel=1e-13)


@pytest.mark.parametrize("outputs", [1, 4])
@pytest.mark.parametrize("move", [0.0, 1e-9, 0.5, 10.0, 200.0])
def test_the_mean_slope_gives_the_change_in_log_loss(outputs, move):
    rng = np.random.default_rng(0)
    a = 5 * rng.normal(size=(50, outputs))
    b = a + move * rng.normal(size=a.shape)
    one_hot = np.eye(max(outputs, 2))[rng.integers(max(outputs, 2), size=50)]

    def loss(scores):
        logits = np.hstack([0 * scores, scores]) if outputs == 1 else scores
        return logsumexp(logits, axis=1) - (logits * one_hot).sum(axis=1)

    slope = loss_slope("log_loss", a, b, one_hot[:, -outputs:])
    assert (slope * (b - a)).sum(axis=1) == pytest.approx(loss(b) - loss(a), rel=1e-9, abs=1e-11)


def test_the_mean_slope_is_right_class_by_class():
    rng = np.random.default_rng(0)
    a, move = rng.normal(size=(2, 150, 5)) * 10 ** rng.uniform(-2, 1.5, size=(2, 150, 1))
    mean, _ = quad_vec(lambda t: softmax(a + t * move, axis=1), 0, 1, epsabs=1e-12, epsrel=0)
    np.testing.assert_allclose(loss_slope("log_loss", a, a + move, 0 * a), mean, rtol=0, atol=1e-10)
