"""The kernel of `sweep`. Its innermost loops run over a block of rows, so any width vectorises.

Lines of a block are fields of one record: the compiler can then see that they do not overlap.
"""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numba import typeof, types

from deltaig.arrays import Floats, Index, Record
from deltaig.attribution.compiling import inlined, kernel, lean_kernel
from deltaig.attribution.lanes import zeros
from deltaig.metrics import NEGLIGIBLE, TIE

BLOCK = 64
REASONS = 3
_LEAST_REASON = np.float32(1e-9)
_RANK_BITS = (1 << 29) - 1  # Those that a float64 has to spare when it holds a float32.
_ROOT_OF_HALF = int(np.float64(0.5**0.5).view(np.int64))
_SERIES = tuple((2 / odd, 2 / (odd - 2)) for odd in range(19, 0, -4))


def _lines(names: str) -> np.dtype:
    return np.dtype([(name, np.float64, BLOCK) for name in names.split()])


# |φ_A|, |φ_B|, |Δφ|, and Δφ times the loss's slope, each summed over outputs.
_FEATURE = _lines("a b change harm")
# Sums over features.
_ROWS = _lines(
    "a b change top_change relevant_change entropy_a entropy_b entropy_mixed entropy_change "
    "in_both in_either"
)
_SCRATCH = _lines("x y z present labelled")
_JOINT = np.dtype([(name, np.float64) for name in ("count", "x", "y", "xx", "yy", "xy")])


class Work(NamedTuple):
    """What the kernel fills. `scratch`, `features`, `top` and `slopes` serve each block in turn.

    relevant: 1 or 0 for each feature. order: as for `sweep`; ranks: its inverse.
    features: one more than there are, which stays zero.
    top: (k + 2,) like those: two of infinities, and then each row's largest values in order.
    rows: (blocks,). totals: (outputs, blocks, BLOCK). reasons: (REASONS, rows).
    deltas: (REASONS, outputs, rows).
    phi: (features, outputs) joints. importance, change, harm: (features,) joints.
    """

    k: int
    rounding: float
    relevant: Floats
    order: Index
    ranks: Index
    scratch: np.ndarray
    features: np.ndarray
    top: np.ndarray
    slopes: Floats
    rows: np.ndarray
    totals: Floats
    reasons: Index
    deltas: Floats
    phi: np.ndarray
    importance: np.ndarray
    change: np.ndarray
    harm: np.ndarray

    @classmethod
    def of(
        cls, shape: tuple[int, ...], k: int, rounding: float, relevant: Any, order: Any
    ) -> "Work":
        count, features, outputs = shape
        blocks, k = -(-count // BLOCK), min(k, features)
        top = zeros((k + 2,), _FEATURE)
        top[:2] = np.inf
        return cls(
            int(k),
            float(rounding),
            np.array(relevant, np.float64),
            np.array(order, np.intp),
            ranks=np.argsort(order),
            scratch=zeros((1,), _SCRATCH),
            features=zeros((features + 1,), _FEATURE),
            top=top,
            slopes=zeros((outputs, BLOCK), np.float64),
            rows=zeros((blocks,), _ROWS),
            totals=zeros((outputs, blocks, BLOCK), np.float64),
            reasons=np.empty((REASONS, count), np.int32),
            deltas=np.empty((REASONS, outputs, count)),
            phi=np.zeros((features, outputs), _JOINT),
            importance=np.zeros(features, _JOINT),
            change=np.zeros(features, _JOINT),
            harm=np.zeros(features, _JOINT),
        )


@cache
def compiled() -> Any:
    """`_sweep` for any layout of the arrays, so that none is copied and it compiles only once."""
    work = typeof(Work.of((1, 1, 1), 1, 0.0, [0], [0]))
    arrays = (types.Array(types.float64, axes, "A", readonly=True) for axes in (3, 3, 2, 1))
    return _sweep.compile((*arrays, work))


@lean_kernel
def _sweep(a: Floats, b: Floats, slopes: Floats, least: Floats, work: Work) -> None:
    for block in range(len(work.rows)):
        first, last = block * BLOCK, (block + 1) * BLOCK
        _read(a[first:last], b[first:last], slopes[first:last], work, block)
        _drop_rounding(least[first:last], work, block)
        _add_shares(work, work.rows[block])
        _rank(work, work.rows[block])
        _find_reasons(a, b, work, block)


@inlined
def _read(a: Floats, b: Floats, slopes: Floats, work: Work, block: int) -> None:
    """Sum over outputs, and over features. Places beyond the last row hold zeros."""
    lines, rows = work.scratch[0], work.rows[block]
    for r in range(BLOCK):
        lines.present[r] = r < len(a)
        lines.labelled[r] = r < len(a) and not np.isnan(slopes[r, 0])
        lines.x[r] = lines.y[r] = 0.0
        for output in range(a.shape[2]):
            work.slopes[output, r] = slopes[r, output] if lines.labelled[r] else 0.0
    for at in range(a.shape[1]):
        feature = work.features[at]
        for r in range(BLOCK):
            feature.a[r] = feature.b[r] = feature.change[r] = feature.harm[r] = 0.0
        for output in range(a.shape[2]):
            for r in range(len(a)):
                lines.x[r], lines.y[r] = a[r, at, output], b[r, at, output]
            total, slope = work.totals[output, block], work.slopes[output]
            for r in range(BLOCK):
                delta = lines.y[r] - lines.x[r]
                feature.a[r] += abs(lines.x[r])
                feature.b[r] += abs(lines.y[r])
                feature.change[r] += abs(delta)
                feature.harm[r] += delta * slope[r]
                total[r] += delta
            _add_joint(work.phi[at, output], lines.x, lines.y, lines.present)
        for r in range(BLOCK):
            rows.a[r] += feature.a[r]
            rows.b[r] += feature.b[r]
            rows.change[r] += feature.change[r]
        _add_joint(work.importance[at], feature.a, feature.b, lines.present)


@inlined
def _drop_rounding(least: Floats, work: Work, block: int) -> None:
    lines, rows = work.scratch[0], work.rows[block]
    for r in range(len(least)):
        if rows.change[r] <= work.rounding * (rows.a[r] + rows.b[r]) + least[r]:
            rows.change[r] = 0.0
            for output in range(len(work.totals)):
                work.totals[output, block, r] = 0.0
    for at in range(len(work.order)):
        feature = work.features[at]
        for r in range(BLOCK):
            feature.change[r] *= rows.change[r] > 0
            feature.harm[r] *= rows.change[r] > 0
        _add_joint(work.change[at], feature.change, feature.change, lines.present)
        _add_joint(work.harm[at], feature.harm, feature.harm, lines.labelled)


@inlined
def _add_shares(work: Work, rows: Record) -> None:
    """A row with nothing to share out gets entropies of NaN."""
    lines = work.scratch[0]
    for r in range(BLOCK):
        lines.x[r], lines.y[r], lines.z[r] = 1 / rows.a[r], 1 / rows.b[r], 1 / rows.change[r]
    for at in range(len(work.order)):
        feature, counts = work.features[at], work.relevant[at]
        for r in range(BLOCK):
            a, b = feature.a[r] * lines.x[r], feature.b[r] * lines.y[r]
            rows.entropy_a[r] -= _times_log(a)
            rows.entropy_b[r] -= _times_log(b)
            rows.entropy_mixed[r] -= _times_log((a + b) / 2)
            rows.entropy_change[r] -= _times_log(feature.change[r] * lines.z[r])
            rows.relevant_change[r] += counts * feature.change[r]


@inlined
def _rank(work: Work, rows: Record) -> None:
    """The change in the top k, and the overlap of A's top k with B's."""
    lines, top = work.scratch[0], work.top
    for at in range(0, len(work.order), 2):
        one, two = work.features[at], work.features[at + 1]
        for place in range(min(at + 2, work.k) - 1, -1, -1):
            places = top[place:]
            upper, up, own = places[0], places[1], places[2]
            for r in range(BLOCK):
                own.a[r] = _after(one.a[r], two.a[r], own.a[r], up.a[r], upper.a[r])
                own.b[r] = _after(one.b[r], two.b[r], own.b[r], up.b[r], upper.b[r])
                own.change[r] = _after(
                    one.change[r], two.change[r], own.change[r], up.change[r], upper.change[r]
                )
    first, last = top[2], top[work.k + 1]
    for r in range(BLOCK):
        lines.x[r] = max(last.a[r] * (1 - TIE), first.a[r] * NEGLIGIBLE)
        lines.y[r] = max(last.b[r] * (1 - TIE), first.b[r] * NEGLIGIBLE)
    for place in range(2, work.k + 2):
        own = top[place]
        for r in range(BLOCK):
            rows.top_change[r] += own.change[r]
            own.a[r] = own.b[r] = own.change[r] = 0.0
    for at in range(len(work.order)):
        feature = work.features[at]
        for r in range(BLOCK):
            in_a, in_b = feature.a[r] > lines.x[r], feature.b[r] > lines.y[r]
            rows.in_both[r] += in_a & in_b
            rows.in_either[r] += in_a | in_b


@inlined
def _find_reasons(a: Floats, b: Floats, work: Work, block: int) -> None:
    """Single precision makes ties of what differs only by rounding, and leaves room for a rank."""
    lines, rows = work.scratch[0], work.rows[block]
    for r in range(BLOCK):
        lines.x[r] = lines.y[r] = lines.z[r] = 0.0
    for at in range(len(work.order)):
        feature, rank = work.features[at], _RANK_BITS - work.ranks[at]
        for r in range(BLOCK):
            share = np.float32(feature.change[r] / rows.change[r])
            key = np.int64(np.float64(share).view(np.int64) | rank).view(np.float64)
            key = key if share > _LEAST_REASON else np.float64(0)
            lines.z[r] = max(lines.z[r], min(key, lines.y[r]))
            lines.y[r] = max(lines.y[r], min(key, lines.x[r]))
            lines.x[r] = max(lines.x[r], key)
    for place, keys in enumerate((lines.x, lines.y, lines.z)):
        for row in range(block * BLOCK, min((block + 1) * BLOCK, len(a))):
            bits = np.float64(keys[row % BLOCK]).view(np.int64)
            at = work.reasons[place, row] = work.order[~bits & _RANK_BITS] if bits else -1
            for output in range(a.shape[2]):
                work.deltas[place, output, row] = b[row, at, output] - a[row, at, output]


@inlined
def _after(one: float, two: float, own: float, up: float, upper: float) -> float:
    """What a place in a descending list holds after two insertions, from it and the two above."""
    return max(max(own, min(max(one, two), up)), min(min(one, two), upper))


# Its sums vectorise only if they may be taken in any order.
@partial(kernel, _nrt=False, forceinline=True, fastmath={"reassoc", "contract"})
def _add_joint(joint: Record, x: Floats, y: Floats, weights: Floats) -> None:
    """Merge in the means, and the sums of products about them, of the rows of weight 1."""
    if joint.count == 0:
        joint.x, joint.y = x[0], y[0]  # Measured from near their mean, squares keep their digits.
    count, mean_x, mean_y = joint.count, joint.x, joint.y
    sum_x = sum_y = xx = yy = xy = 0.0
    for r in range(BLOCK):
        from_x, from_y = weights[r] * (x[r] - mean_x), weights[r] * (y[r] - mean_y)
        count, sum_x, sum_y = count + weights[r], sum_x + from_x, sum_y + from_y
        xx, yy, xy = xx + from_x * from_x, yy + from_y * from_y, xy + from_x * from_y
    step_x, step_y = sum_x / max(count, 1.0), sum_y / max(count, 1.0)
    joint.count, joint.x, joint.y = count, mean_x + step_x, mean_y + step_y
    joint.xx += max(xx - sum_x * step_x, 0.0)
    joint.yy += max(yy - sum_y * step_y, 0.0)
    joint.xy += xy - sum_x * step_y


@partial(kernel, _nrt=False, forceinline=True, fastmath={"contract"})
def _times_log(x: float) -> float:
    """x log x, by the series of artanh. A call of the C library's log would not vectorise."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_OF_HALF) >> 52
    near_one = np.int64(bits - (exponent << 52)).view(np.float64)
    s, series = (near_one - 1) / (near_one + 1), 0.0
    for high, low in _SERIES:
        series = series * ((s * s) * (s * s)) + (high * (s * s) + low)
    return x * (np.int32(exponent) * np.log(2.0) + s * series)
