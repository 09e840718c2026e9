"""The protocol behind the published figures: occlusion of the predicted class's score.

That score changes its meaning with the predicted class, so it serves the replication only.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.inspection import permutation_importance
from sklearn.pipeline import Pipeline

from deltaig import metrics
from deltaig.arrays import Floats, Index
from deltaig.attribution.class_baselines import central_row
from deltaig.attribution.explainer import Explainer
from deltaig.attribution.mixtures import BATCH_CELLS
from deltaig.study.config import ExperimentSettings
from deltaig.study.datasets import Dataset
from deltaig.study.protocols.outcome import Comparison
from deltaig.tables.convert import as_table

_TOP_K = 10
_NOISY_ROWS = 50
_SIGMAS = {"delta_stability_sigma001": 0.01, "delta_stability_sigma005": 0.05}
_LEAST_PROBABILITY = 1e-15
# The published shares add this to their denominators, which mutes rows of mere rounding.
_GUARD = 1e-12


@dataclass(frozen=True, eq=False)
class Occluded:
    """One model on the explained rows: `phi`, the same under a second baseline, and with noise."""

    model: Pipeline
    scores: Floats
    decisions: Index
    phi: Floats
    second_phi: Floats
    noisy_phi: dict[str, Floats]


def describe(settings: ExperimentSettings) -> dict[str, object]:
    return {
        "score": "the predicted class's, chosen again for each model and each occluded row",
        "method": "occlusion",
        "baseline": f"the training {settings.baseline_method or 'mean'}",
        "probability_floor": _LEAST_PROBABILITY,
    }


def prepare(model: Pipeline, data: Dataset, settings: ExperimentSettings) -> Occluded:
    """All that depends on one model alone, which several experiments may share."""
    X, _ = data.explained
    kind = settings.baseline_method or "mean"
    first, second = (
        Explainer(partial(_score, model), _baseline(data, name), method="occlusion")
        for name in (kind, "mean" if kind == "median" else "median")
    )
    explanation = first(X)
    noisy = {}
    for column, sigma in _SIGMAS.items():
        rows, noise = _noise(data, sigma, settings.random_state)
        noisy[column] = first(X[rows] + noise).values
    return Occluded(
        model, explanation.scores, model.predict(X), explanation.values, second(X).values, noisy
    )


def compare(a: Occluded, b: Occluded, data: Dataset, settings: ExperimentSettings) -> Comparison:
    delta, change = _change(a.phi, b.phi), _change(a.scores, b.scores)
    second = _change(a.second_phi, b.second_phi)
    # Two rows with no attributions at all agree.
    overlap = np.nan_to_num(metrics.row_rank_overlap(a.phi, b.phi, _TOP_K), nan=1.0)
    figures: dict[str, float | None] = {
        "delta_mag_l1": metrics.delta_l1(delta),
        "delta_topk_frac": _top_share(delta),
        "delta_entropy": _mean_of_all(metrics.row_delta_entropy(delta)),
        "rank_overlap_mean": float(overlap.mean()),
        "rank_overlap_median": float(np.median(overlap)),
        "delta_js": _mean_of_all(metrics.row_jsd(a.phi, b.phi)),
        "dce": metrics.dce(delta, change),
        "bac": metrics.bac(delta, change) or 0.0,
        **_focus(a, b, delta, data, settings.random_state),
    }
    for column, sigma in _SIGMAS.items():
        rows, noise = _noise(data, sigma, settings.random_state)
        moved = _change(a.noisy_phi[column], b.noisy_phi[column])
        figures[column] = metrics.stability(delta[rows], moved, noise)
    for column, measure in (("mag", metrics.delta_l1), ("topk", _top_share)):
        before, after = measure(delta) or 0.0, measure(second) or 0.0
        figures[f"baseline_sens_delta_{column}_pct"] = 100 * (after - before) / (before + _GUARD)
    sizes = {"importance_a": a.phi, "importance_b": b.phi, "mean_abs_delta": delta}
    means = {name: metrics.magnitudes(phi).mean(axis=0) for name, phi in sizes.items()}
    return Comparison(figures, pd.DataFrame(means, index=data.features))


def _score(model: Pipeline, X: Floats) -> Floats:
    if hasattr(model, "decision_function"):
        margins = model.decision_function(X)
        # An SVM's decision need not be its largest margin.
        return margins if margins.ndim == 1 else margins[np.arange(len(X)), model.predict(X)]
    chosen = model.predict_proba(X).max(axis=1)
    odds = np.maximum(chosen, _LEAST_PROBABILITY) / np.maximum(1 - chosen, _LEAST_PROBABILITY)
    return np.log(odds)


def _baseline(data: Dataset, kind: str) -> Floats:
    center = np.nanmedian if kind == "median" else np.nanmean
    row = central_row(as_table(data.X_train), data.categories, center).values
    return row * data.categories if kind == "zero" else row


def _noise(data: Dataset, sigma: float, seed: int) -> tuple[Index, Floats]:
    """Some of the explained rows, and noise for them in raw units. Categories and gaps stay put."""
    X, _ = data.explained
    rows = np.random.default_rng(seed).choice(len(X), min(_NOISY_ROWS, len(X)), replace=False)
    noise = np.random.default_rng(seed).normal(scale=sigma, size=X[rows].shape)
    return rows, np.where(data.categories | np.isnan(X[rows]), 0.0, noise)


def _change(a: Floats, b: Floats) -> Floats:
    """B minus A, rounding and all as published, unless there is nothing else in any row."""
    return b - a if metrics.difference(a.reshape(1, -1), b.reshape(1, -1)).any() else 0.0 * a


def _focus(
    a: Occluded, b: Occluded, delta: Floats, data: Dataset, seed: int
) -> dict[str, float | None]:
    """COΔF. Its importances cost more than all the attributions, so they are found only if used."""
    right_a, right_b = (side.decisions == data.explained[1] for side in (a, b))
    cases = {"codf_fix": right_b & ~right_a, "codf_reg": right_a & ~right_b}
    if (right_a == right_b).all():
        return dict.fromkeys(cases)
    relevant = np.argsort(np.abs(accuracy_drops(b.model, data, seed)), kind="stable")[-_TOP_K:]
    shares = metrics.row_codf(delta, relevant)
    return {
        name: _mean_of_all(shares[rows]) if rows.any() else None for name, rows in cases.items()
    }


def accuracy_drops(model: Pipeline, data: Dataset, seed: int) -> Floats:
    """scikit-learn's `permutation_importance`, from its own shuffles but in a few large calls.

    A forest spends most of a small call on overhead, and rows that a shuffle leaves alone are free.
    """
    X, y = data.X_test, data.y_test
    orders: list[Index] = []

    def record(model: Pipeline, positions: Index, y: Index) -> float:
        orders.append(positions[:, 0].copy())
        return 0.0

    # Every column gets the same shuffles, which follow one call on the rows as they are.
    positions = np.arange(len(X))[:, None]
    permutation_importance(model, positions, y, scoring=record, n_repeats=3, random_state=seed)
    was_right, drops = model.predict(X) == y, np.zeros(X.shape[1])
    batch = max(1, BATCH_CELLS // X.shape[1])
    for order in orders[1:]:
        changed = np.argwhere(X[order] != X)
        for first in range(0, len(changed), batch):
            rows, columns = changed[first : first + batch].T
            shuffled = X[rows]
            shuffled[np.arange(len(rows)), columns] = X[order[rows], columns]
            np.add.at(drops, columns, 1.0 * was_right[rows] - (model.predict(shuffled) == y[rows]))
    return drops / (len(X) * len(orders[1:]))


def _top_share(delta: Floats) -> float:
    mass = metrics.row_delta_l1(delta)
    return _mean_of_all(metrics.row_delta_topk(delta, _TOP_K) * mass / (mass + _GUARD))


def _mean_of_all(values: Floats) -> float:
    """A row with no mass counts as 0."""
    return float(np.nan_to_num(values).mean())
