"""A plain walk of the `Trees` form, and a proof of a translation against its library."""

import numpy as np

from deltaig.models.forms.linear import Linear
from deltaig.models.forms.links import center
from deltaig.models.model import ReadOptions
from deltaig.models.read import read_model
from deltaig.tables.convert import as_table


def walk(trees, features):
    """The linked score of each row, taking all rows down one tree at a time."""
    raw = np.tile(trees.intercept, (len(features), 1))
    for root, first in zip(trees.roots, trees.first_output, strict=True):
        node = np.full(len(features), root)
        while len(rows := np.flatnonzero(trees.left[node] != -1)):
            at = node[rows]
            x = features[rows, trees.feature[at]]
            left = x <= trees.cut[at]
            for i in np.flatnonzero((trees.category_set[at] >= 0) & ~np.isnan(x)):
                left[i] = _is_member(trees, trees.category_set[at[i]], x[i])
            left = np.where(np.isnan(x), trees.missing_left[at], left)
            node[rows] = np.where(left, trees.left[at], trees.right[at])
        raw[:, first : first + trees.value.shape[1]] += trees.value[node]
    return trees.link(raw)


def _is_member(trees, number, code):
    assert code == int(code), "a category's code must be whole"
    start, stop = trees.category_offsets[number : number + 2]
    word = start + int(code) // 32
    return start <= word < stop and bool(int(trees.category_words[word]) >> int(code) % 32 & 1)


def form_scores(translation, table):
    encoding, form = translation
    features = encoding.apply(table)
    if isinstance(form, Linear):
        return form.link(features @ form.weights + form.intercept)
    return walk(form, features)


def assert_translates(estimator, X, expected, **options):
    """Both the model's scores and its translation's must be `expected`. Returns the model."""
    model = read_model(estimator, ReadOptions(**options))
    table = model.inputs.match(as_table(X))
    expected = np.asarray(expected, dtype=np.float64).reshape(len(table), -1)
    walked = form_scores(model.translation, table)
    if model.task == "multiclass":
        expected, walked = center(expected), center(walked)
    tolerance = max(16 * model.precision, 1e-12) * (1 + np.abs(expected).max())
    np.testing.assert_allclose(model.scores(table), expected, rtol=0, atol=tolerance)
    np.testing.assert_allclose(walked, expected, rtol=0, atol=tolerance)
    return model


def rows_at_thresholds(trees, X, rows_each=4):
    """Rows of `X` with one value put on a cut, or one float64 or float32 to either side of it."""
    splits = (trees.left != -1) & (trees.category_set == -1) & (np.abs(trees.cut) < 1e30)
    rng, probes = np.random.default_rng(0), []
    for feature, cut in set(zip(trees.feature[splits], trees.cut[splits], strict=True)):
        values = [
            np.nextafter(kind(cut), kind(towards))
            for kind in (np.float64, np.float32)
            for towards in (-np.inf, cut, np.inf)
        ]
        block = np.repeat(X[rng.integers(len(X), size=rows_each)], len(values), axis=0)
        block[:, feature] = np.tile(values, rows_each)
        probes.append(block)
    return np.concatenate([X[:0], *probes])


def assert_translates_at_thresholds(estimator, X, predict, **options):
    """`predict` gives the expected scores of an array."""
    trees = read_model(estimator, ReadOptions(**options)).translation.form
    rows = np.concatenate([X, rows_at_thresholds(trees, X)])
    return assert_translates(estimator, rows, predict(rows), **options)
