"""Random tree models and tables, made to be full of ties, gaps and repeated columns."""

import numpy as np

from deltaig.models.encoding import Encoding
from deltaig.models.forms.links import IDENTITY
from deltaig.models.forms.trees import Trees
from deltaig.models.inputs import Inputs
from deltaig.models.model import Model, Translation

CATEGORY = 0
COLUMNS = 7


def random_rows(rng, count, smooth=False):
    if smooth:
        return rng.uniform(0, 4, (count, COLUMNS))
    rows = np.column_stack(
        [
            rng.integers(0, 5, count),
            *rng.integers(0, 2, (2, count)),
            *rng.integers(0, 5, (2, count)),
            rng.integers(0, 17, count) / 4,
            rng.uniform(0, 4, count),
        ]
    )
    rows[rng.random(rows.shape) < 0.08] = np.nan
    return rows


def random_trees(rng, count, depth, width=1, outputs=1, link=IDENTITY, smooth=False):
    nodes, roots = [], []

    def grow(level):
        at = len(nodes)
        nodes.append([-1, -1, 0, 0.0, False, -1])
        if level < depth and rng.random() < 0.88:
            column = rng.integers(COLUMNS)
            cut = rng.integers(0, 4 if column in (1, 2) else 16) / 4
            cut = rng.uniform(0, 4) if smooth else cut
            group = rng.integers(8) if column == CATEGORY and not smooth else -1
            nodes[at] = [grow(level + 1), grow(level + 1), column, cut, rng.random() < 0.5, group]
        return at

    roots = [grow(0) for _ in range(count)]
    left, right, feature, cut, missing_left, group = map(np.array, zip(*nodes, strict=True))
    is_probability = link.kind == "log_probability"
    if is_probability:
        value = rng.dirichlet(np.ones(width), len(nodes)) / count
    else:
        value = rng.normal(size=(len(nodes), width)) / count**0.5
    return Trees(
        roots=np.array(roots),
        first_output=rng.integers(0, outputs - width + 1, count),
        left=left,
        right=right,
        feature=feature,
        cut=cut,
        missing_left=missing_left,
        category_set=group,
        category_offsets=np.arange(9),
        category_words=rng.integers(1, 31, 8).astype(np.uint32),
        value=value,
        intercept=np.zeros(outputs) if is_probability else rng.normal(size=outputs),
        link=link,
    )


def predict(trees, rows):
    raw = np.tile(trees.intercept, (len(rows), 1))
    for root, first in zip(trees.roots, trees.first_output, strict=True):
        node = np.full(len(rows), root)
        while (trees.left[node] >= 0).any():
            value, group = rows[np.arange(len(rows)), trees.feature[node]], trees.category_set[node]
            member = trees.category_words[group] >> np.nan_to_num(value).astype(np.uint32) & 1
            goes_left = np.where(group < 0, value <= trees.cut[node], member)
            goes_left = np.where(np.isnan(value), trees.missing_left[node], goes_left)
            child = np.where(goes_left, trees.left[node], trees.right[node])
            node = np.where(child < 0, node, child)
        raw[:, first : first + trees.value.shape[1]] += trees.value[node]
    return trees.link(raw)


def cuts_of(trees):
    return [trees.cut[(trees.feature == column) & (trees.left >= 0)] for column in range(COLUMNS)]


def as_model(trees, task="regression"):
    switches = np.isin(np.arange(COLUMNS), trees.feature[trees.category_set >= 0])
    return Model(
        name="random trees",
        family="trees",
        task=task,
        scale="prediction" if task == "regression" else "log-odds",
        inputs=Inputs(count=COLUMNS),
        predict_scores=lambda table: predict(trees, table.values),
        translate=lambda: Translation(Encoding(np.arange(COLUMNS), switches), trees),
    )
