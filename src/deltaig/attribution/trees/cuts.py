"""Find where each lane's path crosses a split, and cut its stay in the node there.

Positions are float32 quotients of exact terms, so equal fractions tie exactly.
"""

import numpy as np

from deltaig.arrays import Floats, Index, Record
from deltaig.attribution.compiling import inlined
from deltaig.attribution.lanes import (
    WIDE,
    as_integers,
    at_most,
    from_bits,
    get,
    load,
    lowest_bit,
    put,
    splat,
    store,
    to_bits,
    where,
)
from deltaig.attribution.packed_lanes import compare
from deltaig.attribution.trees.frames import (
    CLOSES,
    MIDPOINT,
    NEVER,
    OPENS,
    SLIDES,
    SWITCHES,
    VARIES,
    Work,
    bounds_of,
    set_at,
)
from deltaig.attribution.trees.layout import signed_gap
from deltaig.attribution.trees.leaf_credit import hand_over


@inlined
def measure_gaps(origins: Floats, starts: Floats, column: int, work: Work) -> None:
    """Find how a column moves from each row to each baseline row."""
    sliding = switching = 0
    for row, origin in enumerate(origins):
        unit = 1.0 if np.isnan(origin) else _unit(origin, starts)
        work.origins[column, row, 0], work.origins[column, row, 1] = origin, unit
        for lane in range(WIDE):
            gap = signed_gap(origin, starts[lane])
            work.gaps[column, row, lane] = gap * unit
            sliding += gap >= 0
            switching += np.isnan(gap)
    paths = len(origins) * WIDE
    work.motions[column] = (
        SLIDES if sliding == paths else SWITCHES if switching == paths else VARIES
    )


@inlined
def _unit(origin: float, starts: Floats) -> float:
    """A power of two that brings a column's gaps into float32's range, and so loses no digit.

    It is 1 if any gap is of an everyday size, so that one extreme gap cannot push out the others.
    """
    widest = 0.0
    for start in starts:
        gap = abs(start - origin)
        if 1e-20 < gap < 1e20:
            return 1.0
        widest = gap if widest < gap < np.inf else widest
    exponent = int(np.float64(widest).view(np.int64)) >> 52
    return float(np.int64(max(2046 - exponent, 1) << 52).view(np.float64)) if widest else 1.0


@inlined
def cut_stays(
    split: Record, crossing: int, motion: int, planes: int, width: int, work: Work
) -> None:
    """Write, for the rows in `crossing`, the bound that closes the near child and opens the far."""
    frame, bench = work.frames[split.frame], work.bench[0]
    # The compiler cannot tell that the loop leaves these alone.
    place, whole_place, column = split.place, split.whole_place, split.column
    slot, repeated, bounds = split.slot, split.repeated, bounds_of(split)
    goes_on = max(split.children[0], split.children[1]) >= 0
    none, zero, bit = splat(np.uint8(0)), splat(np.int8(0)), splat(np.uint8(1 << (slot & 7)))
    while crossing:
        row = lowest_bit(crossing)
        crossing &= crossing - 1
        opening, close, new = get(frame.opening, row), get(frame.close, row), bounds + row * WIDE
        position = _locate(place, whole_place, motion, column * work.gaps.shape[1] + row, work)
        position = where(from_bits(get(bench.crosses, row)), position, splat(np.int32(NEVER)))
        first, last = load(work.positions, opening), load(work.positions, close)
        if goes_on:
            # Beyond either bound only one child is entered, so one clipped position serves both.
            clipped = where(position > first, position, first)
            store(work.positions, new, where(last > clipped, clipped, last))
        before, after = compare(position, first), compare(last, position)
        too_early, after_opening = to_bits(zero > before), to_bits(before > zero)
        too_late, before_close = to_bits(zero > after), to_bits(after > zero)
        for plane in range(planes):
            own = bit if planes == 1 or plane == slot >> 3 else none
            openers = load(work.sets, set_at(opening, OPENS, plane, work))
            closers = load(work.sets, set_at(close, CLOSES, plane, work))
            store(work.sets, set_at(new, OPENS, plane, work), _join(openers, own, before))
            store(work.sets, set_at(new, CLOSES, plane, work), _join(closers, own, after))
            if repeated:
                # No order of tied columns enters a node that one column opens and closes at once.
                too_early |= ~(after_opening | to_bits(openers & own == none))
                too_late |= ~(before_close | to_bits(closers & own == none))
        put(bench.too_early, row, too_early)
        put(bench.too_late, row, too_late)
        put(bench.after_opening, row, after_opening)
        put(bench.before_close, row, before_close)
        hand_over(slot, row, column, width, work)


@inlined
def _locate(place: float, whole_place: float, motion: int, cell: int, work: Work) -> Index:
    """Each lane's position at a split, if it crosses. `cell` numbers the column and row."""
    midpoint, end = splat(np.int32(MIDPOINT)), as_integers(splat(np.float32(1)))
    if motion == SWITCHES:
        return midpoint
    origin, unit = get(work.origins, 2 * cell), get(work.origins, 2 * cell + 1)
    gap, distance = load(work.gaps, cell * WIDE), splat(np.float32(abs(place - origin) * unit))
    if motion == SLIDES:
        return at_most(as_integers(distance / gap), end)
    whole_distance = splat(np.float32(-abs(whole_place - origin) * unit))
    distance = where(splat(np.int32(0)) > as_integers(gap), whole_distance, distance)
    return where(gap == gap, at_most(as_integers(distance / gap), end), midpoint)


@inlined
def _join(columns: Index, own: Index, inward: Index) -> Index:
    """A bound's columns: `own` alone where a split lies inward of it, and with them on a tie."""
    zero = splat(np.int8(0))
    return where(inward > zero, own, where(zero > inward, columns, columns | own))
