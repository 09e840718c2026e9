"""Each metric as a pure function of arrays.

Attributions are (rows, features) or (rows, features, outputs), and scores (rows,) or (rows,
outputs). Every absolute value also sums over outputs. A metric that is undefined is None. Its
`row_` form gives one value for each row, and NaN for a row that the metric leaves out.

Pass B minus A through `difference`, so that rounding is not taken for a change.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deltaig.arrays import FLOAT64_EPS, Floats, Mask
from deltaig.errors import InputError

# Roundings allowed in a difference, and the least allowance, which long float64 sums need.
_ROUNDINGS = 4
_LEAST_ROUNDING = 1e-13
# Values this close, relative to their size, are equal; this small beside their row, they are zero.
TIE = 1e-9
NEGLIGIBLE = 1e-12


def difference(
    a: ArrayLike, b: ArrayLike, precision: float = FLOAT64_EPS, offset: ArrayLike = 0.0
) -> Floats:
    """`b - a`, with zeros in the rows where the two differ only by rounding.

    precision: the machine epsilon of the arithmetic behind them.
    offset: the size of any larger float64 numbers that they were computed from, such as scores.
    """
    a, b = _alike(a, b)
    delta = b - a
    share, least = rounding(precision, offset)
    delta[_l1(delta) <= share * (_l1(a) + _l1(b)) + least] = 0.0
    return delta


def rounding(precision: float, offset: ArrayLike = 0.0) -> tuple[float, Floats]:
    """What `difference` puts down to rounding: a share of the two rows' L1, plus an amount."""
    return max(_ROUNDINGS * precision, _LEAST_ROUNDING), 16 * FLOAT64_EPS * _floats(offset)


def magnitudes(phi: ArrayLike) -> Floats:
    """|φ| as (rows, features)."""
    phi = np.abs(_floats(phi))
    if phi.ndim not in (2, 3):
        raise InputError(f"Attributions must be (rows, features[, outputs]), not {phi.shape}.")
    return (
        phi if phi.ndim == 2 else phi[:, :, 0] if phi.shape[2] == 1 else np.einsum("rfo->rf", phi)
    )


def row_delta_l1(delta_phi: ArrayLike) -> Floats:
    return _l1(_floats(delta_phi))


def delta_l1(delta_phi: ArrayLike) -> float | None:
    """The mean of ‖Δφ‖₁."""
    return _mean(row_delta_l1(delta_phi))


def bac(delta_phi: ArrayLike, delta_score: ArrayLike) -> float | None:
    """Behaviour-attribution coupling: the correlation over rows of ‖Δφ‖₁ and |Δf|."""
    return correlation(row_delta_l1(delta_phi), _l1(_floats(delta_score)))


def row_dce(delta_phi: ArrayLike, delta_score: ArrayLike, shift: ArrayLike = 0.0) -> Floats:
    delta_phi = _floats(delta_phi)
    total, change = _alike(
        np.einsum("rf...->r...", delta_phi).reshape(len(delta_phi), -1),
        _floats(delta_score).reshape(len(np.atleast_1d(delta_score)), -1),
    )
    shift = _floats(shift)
    return _l1(total - change + (shift.reshape(-1, change.shape[1]) if shift.ndim else shift))


def dce(delta_phi: ArrayLike, delta_score: ArrayLike) -> float | None:
    """Delta conservation error: the mean of |Σ Δφ − Δf|."""
    return _mean(row_dce(delta_phi, delta_score))


def dce_residual(delta_phi: ArrayLike, delta_score: ArrayLike, shift: ArrayLike) -> float | None:
    """`dce` once the shift, B's base value minus A's, is taken out."""
    return _mean(row_dce(delta_phi, delta_score, shift))


def baseline_shift(base_a: ArrayLike, base_b: ArrayLike) -> float:
    """B's base value minus A's, or the L1 of that for several outputs."""
    shift = np.subtract(*_alike(base_b, base_a))
    return float(shift.item() if shift.size == 1 else np.abs(shift).sum())


def row_delta_topk(delta_phi: ArrayLike, k: int = 10) -> Floats:
    sizes = magnitudes(delta_phi)
    total = sizes.sum(axis=1)
    top = total if _checked(k) >= sizes.shape[1] else np.sort(sizes, axis=1)[:, -k:].sum(axis=1)
    return np.minimum(ratio(top, total), 1.0)


def delta_topk(delta_phi: ArrayLike, k: int = 10) -> float | None:
    """The mean share of ‖Δφ‖₁ in its k largest entries."""
    return _mean(row_delta_topk(delta_phi, k))


def row_delta_entropy(delta_phi: ArrayLike) -> Floats:
    return _entropy(_shares(delta_phi))


def delta_entropy(delta_phi: ArrayLike) -> float | None:
    """The mean entropy, in nats, of |Δφ| / ‖Δφ‖₁."""
    return _mean(row_delta_entropy(delta_phi))


def top_features(phi: ArrayLike, k: int = 10) -> Mask:
    """Each row's top k by |φ|. A zero is never in it, and all that tie for the last place are."""
    sizes = magnitudes(phi)
    ranked = np.sort(sizes, axis=1)
    last = ranked[:, -min(_checked(k), sizes.shape[1]), None]
    return sizes > np.maximum(last * (1 - TIE), ranked[:, -1:] * NEGLIGIBLE)


def row_rank_overlap(phi_a: ArrayLike, phi_b: ArrayLike, k: int = 10) -> Floats:
    a, b = (top_features(phi, k) for phi in _alike(phi_a, phi_b))
    return ratio(np.count_nonzero(a & b, axis=1), np.count_nonzero(a | b, axis=1))


def rank_overlap(phi_a: ArrayLike, phi_b: ArrayLike, k: int = 10) -> float | None:
    """The mean Jaccard index of the top k of |φ_A| and of |φ_B|."""
    return _mean(row_rank_overlap(phi_a, phi_b, k))


def rank_overlap_median(phi_a: ArrayLike, phi_b: ArrayLike, k: int = 10) -> float | None:
    """The median of the same."""
    overlap = row_rank_overlap(phi_a, phi_b, k)
    return None if np.isnan(overlap).all() else float(np.nanmedian(overlap))


def row_jsd(phi_a: ArrayLike, phi_b: ArrayLike) -> Floats:
    a, b = map(_shares, _alike(phi_a, phi_b))
    return divergence(_entropy(a), _entropy(b), _entropy((a + b) / 2))


def divergence(entropy_a: Floats, entropy_b: Floats, entropy_of_mean: Floats) -> Floats:
    excess = entropy_of_mean - (entropy_a + entropy_b) / 2
    excess[excess < 64 * FLOAT64_EPS] = 0.0  # Rounding of the entropies themselves.
    return np.minimum(excess, np.log(2))


def jsd(phi_a: ArrayLike, phi_b: ArrayLike) -> float | None:
    """The mean Jensen–Shannon divergence, in nats, of normalised |φ_A| and |φ_B|."""
    return _mean(row_jsd(phi_a, phi_b))


def row_codf(delta_phi: ArrayLike, relevant: Any) -> Floats:
    sizes = magnitudes(delta_phi)
    chosen = np.zeros(sizes.shape[1], dtype=bool)
    chosen[list(relevant)] = True
    inside = sizes[:, chosen].sum(axis=1)
    return ratio(inside, inside + sizes[:, ~chosen].sum(axis=1))


def codf(delta_phi: ArrayLike, relevant: Any, rows: Any) -> float | None:
    """The mean share of ‖Δφ‖₁ on the `relevant` features, in `rows`. Both are masks or positions.

    `codf_fix` takes the rows that B fixes, and `codf_reg` those that it breaks.
    """
    return _mean(row_codf(_floats(delta_phi)[list(rows)], relevant))


def row_stability(delta_phi: ArrayLike, moved_delta_phi: ArrayLike, noise: ArrayLike) -> Floats:
    before, after = _alike(delta_phi, moved_delta_phi)
    return ratio(_l1(after - before), np.linalg.norm(_floats(noise), axis=1))


def stability(delta_phi: ArrayLike, moved_delta_phi: ArrayLike, noise: ArrayLike) -> float | None:
    """The mean of ‖Δφ(x + ε) − Δφ(x)‖₁ / ‖ε‖₂, where `noise` is ε as (rows, columns)."""
    return _mean(row_stability(delta_phi, moved_delta_phi, noise))


def baseline_sensitivity(delta_phi: ArrayLike, other_delta_phi: ArrayLike) -> float | None:
    """The size of the relative change in `delta_l1` when Δφ is taken from another baseline."""
    first, second = delta_l1(delta_phi), delta_l1(other_delta_phi)
    return abs(second - first) / first if first and second is not None else None


def flip_rate(decisions_a: ArrayLike, decisions_b: ArrayLike) -> float | None:
    """The share of decisions that differ."""
    return _mean(np.not_equal(decisions_a, decisions_b).astype(np.float64))


def fixes(decisions_a: ArrayLike, decisions_b: ArrayLike, labels: ArrayLike) -> int:
    """How many rows go from wrong to right."""
    return int((np.not_equal(decisions_a, labels) & np.equal(decisions_b, labels)).sum())


def regressions(decisions_a: ArrayLike, decisions_b: ArrayLike, labels: ArrayLike) -> int:
    """How many rows go from right to wrong."""
    return fixes(decisions_b, decisions_a, labels)


def correlation(x: ArrayLike, y: ArrayLike) -> float | None:
    """Pearson's correlation; None if either is constant to rounding."""
    x, y = _alike(x, y)
    if len(x) < 2 or any(v.std() <= TIE * np.abs(v).mean() for v in (x, y)):
        return None
    return float(np.corrcoef(x / np.abs(x).max(), y / np.abs(y).max())[0, 1])


def _floats(array: ArrayLike) -> Floats:
    return np.asarray(array, dtype=np.float64)


def _alike(a: ArrayLike, b: ArrayLike) -> tuple[Floats, Floats]:
    a, b = _floats(a), _floats(b)
    if a.shape != b.shape:
        raise InputError(f"Arrays of shapes {a.shape} and {b.shape} cannot be compared row by row.")
    return a, b


def _checked(k: int) -> int:
    if k < 1:
        raise InputError(f"k={k!r} must be 1 or more.")
    return k


def _l1(array: Floats) -> Floats:
    return np.einsum("rv->r", np.abs(array).reshape(len(array), int(np.prod(array.shape[1:]))))


def ratio(part: np.ndarray, whole: np.ndarray) -> Floats:
    return part / np.where(whole > 0, whole, np.nan)


def _shares(phi: ArrayLike) -> Floats:
    sizes = magnitudes(phi)
    return ratio(sizes, np.einsum("rf->r", sizes)[:, None])


def _entropy(shares: Floats) -> Floats:
    logs = np.maximum(shares, 1e-300)
    return 0.0 - np.einsum("rf,rf->r", shares, np.log(logs, out=logs))


def _mean(values: Floats) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None
