"""One compiled sweep over A's and B's attributions, for all that an audit takes from every row.

The functions of `metrics` define these figures and are the slow twin. They would pass over the
attributions some sixty times, which takes ten times as long as explaining a linear model.
"""

from typing import NamedTuple

import numpy as np

from deltaig import metrics
from deltaig.arrays import Floats, Index, Mask
from deltaig.compare.kernels.sweep_kernel import Work, compiled


class Sweep(NamedTuple):
    """Each row's figures, named as in `metrics`, and the moments of each feature over the rows.

    size: ‖φ_A‖₁ + ‖φ_B‖₁. total: Σ Δφ, (rows, outputs).
    reasons: the features with the largest |Δφ|, (REASONS, rows); -1 where no more changed.
    reason_deltas: their Δφ, (REASONS, rows, outputs).
    phi: of A's and B's, (features, outputs). importance: of their sizes, (features,).
    change, harm: of |Δφ|, and of Δφ times the slopes in the rows that have any, (features,).
    """

    size: Floats
    total: Floats
    delta_l1: Floats
    delta_topk: Floats
    delta_entropy: Floats
    rank_overlap: Floats
    jsd: Floats
    codf: Floats
    reasons: Index
    reason_deltas: Floats
    phi: np.ndarray
    importance: np.ndarray
    change: np.ndarray
    harm: np.ndarray


def sweep(
    phi: tuple[Floats, Floats],
    rounding: tuple[float, Floats],
    k: int,
    order: Index,
    relevant: Mask | None = None,
    slopes: Floats | None = None,
) -> Sweep:
    """phi: A's and B's finite attributions, (rows, features, outputs).

    rounding: a share of a row's size and an amount for each row, as `metrics.rounding` gives.
    slopes: of the loss, (rows, outputs); NaN in rows with no label.
    order: the features, as they come among reasons that tie.
    """
    count, features, outputs = phi[0].shape
    relevant = np.zeros(features, dtype=bool) if relevant is None else relevant
    slopes = np.broadcast_to(np.nan, (count, outputs)) if slopes is None else slopes
    work = Work.of(phi[0].shape, k, rounding[0], relevant, order)
    compiled()(*phi, slopes, rounding[1], work)
    rows = {name: work.rows[name].ravel()[:count] for name in work.rows.dtype.names or ()}
    return Sweep(
        size=rows["a"] + rows["b"],
        total=work.totals.reshape(outputs, -1)[:, :count].T,
        delta_l1=rows["change"],
        delta_topk=np.minimum(metrics.ratio(rows["top_change"], rows["change"]), 1.0),
        delta_entropy=rows["entropy_change"],
        rank_overlap=metrics.ratio(rows["in_both"], rows["in_either"]),
        jsd=metrics.divergence(rows["entropy_a"], rows["entropy_b"], rows["entropy_mixed"]),
        codf=metrics.ratio(rows["relevant_change"], rows["change"]),
        reasons=work.reasons,
        reason_deltas=work.deltas.swapaxes(1, 2),
        phi=work.phi,
        importance=work.importance,
        change=work.change,
        harm=work.harm,
    )
