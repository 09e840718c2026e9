"""Credit a leaf to the columns that open and close each lane's stay in it.

A leaf's value is taken relative to the row's own leaf. That changes no credit, and spares the one
leaf that all of a row's lanes visit.
"""

import numpy as np

from deltaig.arrays import Floats, Record
from deltaig.attribution.compiling import inlined
from deltaig.attribution.lanes import (
    NARROW,
    WIDE,
    as_floats,
    as_integers,
    count_bits,
    get,
    load,
    lowest_bit,
    put,
    splat,
    store,
    to_bits,
)
from deltaig.attribution.packed_lanes import append_lanes
from deltaig.attribution.trees.frames import BIAS, BLOCK, CLOSES, OPENS, ROWS, Work, set_at

_BIAS_BITS = int(np.float64(BIAS).view(np.int64))


def tie_shares(most_columns: int) -> Floats:
    """The share of a leaf for each of the `a` columns that open it and the `b` that close it.

    Indexed [a, b, lasting, opens or closes]. An interval of some length is opened by its `a`
    columns alone, 1/a each, and closed likewise. One that opens and closes in the same instant is
    entered only in the orders that put all `a` before all `b`, which is 1 / C(a + b, a) of them.
    Going toward the row, a leaf's closers lead into it and its openers out, hence the signs.
    """
    counts = np.arange(most_columns + 1.0)
    each = 1.0 / np.maximum(counts, 1.0)
    orders = np.ones((len(counts), len(counts), 2))
    orders[1:, :, 0] = np.cumprod(counts[1:, None] / (counts[1:, None] + counts), axis=0)
    return np.stack([-orders * each[:, None, None], orders * each[:, None]], axis=-1)


@inlined
def credit_leaf(
    values: Floats,
    leaf: int,
    frame: Record,
    planes: int,
    width: int,
    tied: bool,
    shares: Floats,
    work: Work,
) -> None:
    """Add a leaf's credit to `work.sums`. Without `tied`, no lane may have a tie."""
    bench, visitors = work.bench[0], frame.rows[0]
    for row in range(0, ROWS, NARROW):
        visitors &= ~(to_bits(load(bench.own_leaves, row) == splat(np.int64(leaf))) << row)
    for plane in range(planes):
        arrivals, listed = _list_arrivals(frame, visitors, plane, planes, work)
        if tied:
            _add_up(arrivals, frame, planes, True, shares, work)
        else:
            _add_up(arrivals, frame, planes, False, shares, work)
        _add_to_sums(values, leaf, listed, plane, width, work)


@inlined
def hand_over(slot: int, row: int, column: int, width: int, work: Work) -> None:
    """Pay what a row's slot has gathered to the column that had it, and give it to `column`."""
    owner = get(work.owners, slot * ROWS + row)
    put(work.owners, slot * ROWS + row, column)
    for output in range(width):
        here = (((slot >> 3) * width + output) * ROWS + row) * NARROW + (slot & 7)
        there = (owner * width + output) * ROWS + row
        put(work.credit, there, get(work.credit, there) + get(work.sums, here))
        put(work.sums, here, 0.0)


@inlined
def _list_arrivals(
    frame: Record, visitors: int, plane: int, planes: int, work: Work
) -> tuple[int, int]:
    """List the lanes with a column in this plane. Returns how many, and the mask of their rows.

    All rows share one list, since a loop for each would end where the processor cannot foresee.
    """
    bench, end, listed = work.bench[0], 0, visitors
    while visitors:
        row = lowest_bit(visitors)
        visitors &= visitors - 1
        openers = load(work.sets, set_at(get(frame.opening, row), OPENS, plane, work))
        closers = load(work.sets, set_at(get(frame.close, row), CLOSES, plane, work))
        lanes = get(frame.alive, row)
        if planes > 1:
            lanes &= ~to_bits(openers | closers == splat(np.uint8(0)))
            listed ^= (lanes == 0) << row
        end = append_lanes(bench.arrivals, end, lanes, row * WIDE)
        put(bench.counts, row, count_bits(lanes))
        store(bench.sets, row * WIDE, openers)
        store(bench.sets, row * WIDE + BLOCK, closers)
    return end, listed


@inlined
def _add_up(
    arrivals: int, frame: Record, planes: int, tied: bool, shares: Floats, work: Work
) -> None:
    """Keep running totals of the arrivals' shares, by slot.

    As integers they are exact, so one row's part does not depend on the rows before it.
    """
    bench = work.bench[0]
    total, bias = splat(0), load(bench.bias, 0)
    for at in range(arrivals):
        arrival = np.int64(get(bench.arrivals, at))
        row, lane = arrival >> 6, arrival & (WIDE - 1)
        opened, closed = get(bench.sets, arrival), get(bench.sets, arrival + BLOCK)
        openers, closers = load(bench.bits, NARROW * opened), load(bench.bits, NARROW * closed)
        share = closers - openers
        if tied:
            opens, closes = count_bits(opened), count_bits(closed)
            if planes > 1:
                opens = _count_set(get(frame.opening, row), OPENS, lane, planes, work)
                closes = _count_set(get(frame.close, row), CLOSES, lane, planes, work)
            entry = 4 * (opens * len(shares) + closes) + 2 * (get(frame.lasting, row) >> lane & 1)
            share = splat(get(shares, entry)) * openers + splat(get(shares, entry + 1)) * closers
        total = total + as_integers(share * splat(get(bench.weights, lane)) + bias)
        store(bench.totals, row * NARROW, total)


@inlined
def _count_set(bound: int, role: int, lane: int, planes: int, work: Work) -> int:
    count = 0
    for plane in range(planes):
        count += count_bits(get(work.sets, set_at(bound, role, plane, work) + lane))
    return count


@inlined
def _add_to_sums(
    values: Floats, leaf: int, visitors: int, plane: int, width: int, work: Work
) -> None:
    bench, before = work.bench[0], splat(0)
    while visitors:
        row = lowest_bit(visitors)
        visitors &= visitors - 1
        own, after = get(bench.own_leaves, row), load(bench.totals, row * NARROW)
        spare_biases = splat((get(bench.counts, row) - 1) * _BIAS_BITS)
        share, before = as_floats(after - before - spare_biases) - splat(BIAS), after
        for output in range(width):
            value = get(values, leaf * width + output) - get(values, own * width + output)
            cell = ((plane * width + output) * ROWS + row) * NARROW
            store(work.sums, cell, load(work.sums, cell) + share * splat(value))
