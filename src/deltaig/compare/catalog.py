"""The keys of `result.metrics`, in the order in which they are shown."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from deltaig import metrics
from deltaig.arrays import Floats
from deltaig.compare.pair import Pair
from deltaig.compare.tallies.moments import NOT_NEGATIVE, UNBOUNDED


class Mean(NamedTuple):
    """A metric that is a mean over rows. An audit tallies it and gives it an interval unasked.

    per_row: its value in each row, and NaN in rows that it leaves out. Any function of the pair
        will do, as `metrics.row_delta_l1(pair.delta)` would; `pair.sweep` is only quicker.
    undefined: the reason to give if it leaves out every row.
    """

    per_row: Callable[[Pair], Floats]
    undefined: str | None = None


class Metric(NamedTuple):
    """kind: a "performance" metric has one key for each model, ending in `_a` and `_b`.

    domain: the values that it can take. Its intervals and noise ranges stay within them.
    """

    title: str
    meaning: str
    kind: Literal["attribution", "score", "decision", "performance"] = "attribution"
    better: Literal["higher", "lower"] | None = None
    mean: Mean | None = None
    domain: tuple[float, float] = NOT_NEGATIVE


_SHARE, _CORRELATION = (0.0, 1.0), (-1.0, 1.0)
NO_CHANGE = "No attribution changed."
NO_LABELS = "There are no labels. Pass y (--target)."


def _dce(pair: Pair, shift: Floats | float = 0.0) -> Floats:
    return metrics.row_dce(pair.sweep.total[:, None], pair.delta_score, shift)


def _codf(pair: Pair, rows: np.ndarray) -> Floats:
    return np.empty(0) if pair.terms.relevant is None else pair.sweep.codf.compress(rows)


STANDARD = {
    "accuracy": Metric(
        "Accuracy", "Share of right decisions", "performance", "higher", domain=_SHARE
    ),
    "macro_f1": Metric(
        "Macro F1", "F1, averaged over classes", "performance", "higher", domain=_SHARE
    ),
    "macro_precision": Metric(
        "Macro precision",
        "Precision, averaged over classes",
        "performance",
        "higher",
        domain=_SHARE,
    ),
    "auc": Metric(
        "AUC",
        "Area under the ROC curve, one class against the rest",
        "performance",
        "higher",
        domain=_SHARE,
    ),
    "log_loss": Metric("Log loss", "Mean surprise at the label, in nats", "performance", "lower"),
    "rmse": Metric("RMSE", "Root of the mean squared error", "performance", "lower"),
    "mae": Metric("MAE", "Mean absolute error", "performance", "lower"),
    "r2": Metric(
        "R²",
        "Share of the target's variance explained",
        "performance",
        "higher",
        domain=(-np.inf, 1.0),
    ),
}

METRICS = {
    "bac": Metric(
        "BAC",
        "How closely the change in explanation follows the change in score",
        domain=_CORRELATION,
    ),
    "dce": Metric(
        "DCE",
        "Score change that the features do not account for",
        mean=Mean(_dce),
    ),
    "baseline_shift": Metric(
        "Baseline shift", "B's base value minus A's", "score", domain=UNBOUNDED
    ),
    "dce_residual": Metric(
        "DCE residual",
        "DCE once the baseline shift is taken out",
        mean=Mean(lambda pair: _dce(pair, pair.shift)),
    ),
    "delta_l1": Metric(
        "ΔL1", "Total change in a row's attributions", mean=Mean(lambda pair: pair.delta_l1)
    ),
    "delta_topk": Metric(
        "ΔTopK",
        "Share of a row's change in its k most changed features",
        mean=Mean(lambda pair: pair.sweep.delta_topk, NO_CHANGE),
        domain=_SHARE,
    ),
    "delta_entropy": Metric(
        "ΔEntropy",
        "How widely a row's change is spread, in nats",
        mean=Mean(lambda pair: pair.sweep.delta_entropy, NO_CHANGE),
    ),
    "rank_overlap": Metric(
        "Rank overlap",
        "Overlap of A's and B's top k features in a row",
        mean=Mean(
            lambda pair: pair.sweep.rank_overlap,
            "Every attribution is zero under both models.",
        ),
        domain=_SHARE,
    ),
    "rank_overlap_median": Metric(
        "Median rank overlap", "The same for the median row", domain=_SHARE
    ),
    "jsd": Metric(
        "JSD",
        "How far importance has been redistributed, in nats",
        mean=Mean(
            lambda pair: pair.sweep.jsd,
            "In every row, all the attributions of A or of B are zero.",
        ),
        domain=(0.0, np.log(2)),
    ),
    "codf_fix": Metric(
        "COΔF, fixes",
        "Share of the change on relevant features, where B fixes",
        mean=Mean(lambda pair: _codf(pair, pair.fix), "B fixes no row whose attributions changed."),
        domain=_SHARE,
    ),
    "codf_reg": Metric(
        "COΔF, regressions",
        "The same where B breaks",
        mean=Mean(
            lambda pair: _codf(pair, pair.regression),
            "B breaks no row whose attributions changed.",
        ),
        domain=_SHARE,
    ),
    "stability": Metric("Stability", "Movement of Δφ per unit of input noise, at σ = 0.01"),
    "stability_05": Metric("Stability at 0.05", "The same at σ = 0.05"),
    "baseline_sensitivity": Metric(
        "Baseline sensitivity", "Relative change of ΔL1 under a second baseline"
    ),
    "score_change": Metric(
        "Absolute score change",
        "Mean absolute change of a row's score",
        "score",
        mean=Mean(lambda pair: pair.abs_delta_score),
    ),
    "score_slope": Metric(
        "Score slope", "Slope of B's score on A's; 1 is no rescaling", "score", domain=UNBOUNDED
    ),
    "score_correlation": Metric(
        "Score correlation", "Correlation of B's score with A's", "score", domain=_CORRELATION
    ),
    "flip_rate": Metric(
        "Flip rate", "Share of rows whose decision differs", "decision", domain=_SHARE
    ),
    "fixes": Metric("Fixes", "Rows that were wrong and are now right", "decision", "higher"),
    "regressions": Metric(
        "Regressions", "Rows that were right and are now wrong", "decision", "lower"
    ),
    **{
        f"{key}_{side.lower()}": metric._replace(title=f"{metric.title} of {side}")
        for key, metric in STANDARD.items()
        for side in "AB"
    },
}
