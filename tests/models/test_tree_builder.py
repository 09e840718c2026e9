import numpy as np
import pytest
from lightgbm import LGBMRegressor
from support.tree_data import people
from support.tree_walk import walk

from deltaig.errors import InputError
from deltaig.models.forms.tree_builder import Nodes, build_trees, float32_cuts, join, require_depth
from deltaig.models.read import read_model
from deltaig.tables.convert import as_table


def tree(left, right, **changes):
    count = len(left)
    nodes = Nodes(
        sizes=np.array([count]),
        left=np.array(left),
        right=np.array(right),
        feature=np.zeros(count, int),
        cut=np.zeros(count),
        missing_left=np.zeros(count, bool),
        value=np.arange(count, dtype=float)[:, None],
    )
    changed = {name: np.array(part) for name, part in changes.items()}
    return build_trees(nodes._replace(**changed), 1, np.zeros(1))


@pytest.mark.parametrize(
    ("left", "right", "changes", "fault"),
    [
        ([1, 0, -1], [2, 2, -1], {}, "cycle"),
        ([1, -1], [1, -1], {}, "two parents"),
        ([-1, 2, 1, -1, -1], [-1, 3, 4, -1, -1], {}, "cycle"),
        ([1, -1, -1], [3, -1, -1], {}, "child index"),
        ([1, -1, -1], [-1, -1, -1], {}, "child index"),
        ([1, -1, -1], [2, -1, -1], {"feature": [1, 0, 0]}, "feature index"),
        ([1, -1, -1], [2, -1, -1], {"cut": [np.nan, 0, 0]}, "threshold"),
        ([1, -1, -1], [2, -1, -1], {"value": [[0], [np.nan], [0]]}, "leaf value"),
        ([1, -1, -1], [2, -1], {}, "parts missing"),
    ],
)
def test_a_damaged_tree_is_refused(left, right, changes, fault):
    with pytest.raises(InputError, match=fault):
        tree(left, right, **changes)


def test_nodes_that_no_root_reaches_are_dropped_whatever_they_hold():
    trees = tree([4, 2, -1, -1, -1, -1], [5, 3, -1, -1, -1, -1], feature=[0, 2**31 - 1, 0, 0, 0, 0])
    assert len(trees.left) == 3
    assert walk(trees, np.array([[-1.0], [1.0]])).tolist() == [[4], [5]]


def test_a_very_deep_tree_may_number_its_nodes_in_any_order():
    depth = 100_000
    number = np.r_[0, 1 + np.random.default_rng(0).permutation(2 * depth)]
    left, right = np.full((2, 2 * depth + 1), -1)
    left[number[:-1:2]], right[number[:-1:2]] = number[1::2], number[2::2]
    trees = tree(left, right)
    assert np.array_equal(trees.left, left)
    require_depth(trees, depth)
    with pytest.raises(InputError, match="deeper than the limit of 99,999"):
        require_depth(trees, depth - 1)


@pytest.mark.parametrize("strict", [False, True])
def test_a_cut_is_the_last_float64_on_the_low_side(strict):
    rng, largest = np.random.default_rng(0), float(np.finfo(np.float32).max)
    random = rng.normal(size=500) * 10.0 ** rng.integers(-46, 37, 500)
    thresholds = np.r_[random, random.astype(np.float32), 0, 1, -1, largest, -largest, 1e300]
    cuts, is_low = float32_cuts(thresholds, strict=strict), np.less if strict else np.less_equal
    with np.errstate(over="ignore"):
        assert is_low(cuts.astype(np.float32), thresholds).all()
        assert not is_low(np.nextafter(cuts, np.inf).astype(np.float32), thresholds).any()


def test_joined_forms_keep_their_outputs_and_categories_apart():
    X, y = people()
    models = [LGBMRegressor(n_estimators=2, verbose=-1, n_jobs=1).fit(X, t) for t in (y, y**2, -y)]
    translations = [read_model(model).translation for model in models]
    joined = join([translation.form for translation in translations])
    features = translations[0].encoding.apply(as_table(X))
    assert walk(joined, features) == pytest.approx(np.transpose([m.predict(X) for m in models]))
