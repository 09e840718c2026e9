"""ReLU networks, exactly. Between two flips of any unit, the network is linear along the path."""

from functools import partial
from itertools import pairwise

import numpy as np

from deltaig.arrays import Floats
from deltaig.attribution import lanes
from deltaig.attribution.route import Credit
from deltaig.attribution.smooth.paths import BATCH_NUMBERS, Method, Paths
from deltaig.attribution.smooth.relu_kernel import Segments, Units, gather_slopes, trace_flips
from deltaig.models.forms.smooth import Network, stacked_product

_CACHED_PATHS = 128


def applies(network: Network) -> bool:
    """Whether every hidden layer of a merged network is a ReLU."""
    return all(layer.activation == "relu" for layer in network.layers[:-1])


def method(network: Network) -> Method:
    per_path = (len(network.layers[0].weights) + network.width) * len(network.layers[-1].bias)
    # A flip costs a pass through the deeper layers, and a tile must not outlast a Ctrl-C.
    work = network.width * (1 + sum(layer.weights.size for layer in network.layers[2:]))
    paths = max(1, min(BATCH_NUMBERS // per_path, 2**32 // work))
    return Method(partial(_attribute, network, _units(network)), paths)


def _units(network: Network) -> Units:
    layers = network.layers
    bounds = np.cumsum([0, *(len(layer.bias) for layer in layers)])
    widths = np.diff(bounds)
    outgoing = _aligned(bounds[-2], widths[1:].max())
    incoming = _aligned(bounds[-1] - bounds[2], widths[1:-1].max(initial=0))
    for at, layer in enumerate(layers[1:], start=1):
        outgoing[bounds[at - 1] : bounds[at], : widths[at]] = layer.weights
        if at > 1:
            rows = slice(bounds[at] - bounds[2], bounds[at + 1] - bounds[2])
            incoming[rows, : widths[at - 1]] = layer.weights.T
    leaks = np.array([layer.leak for layer in layers[:-1]], dtype=np.float64)
    layer_of = np.repeat(np.arange(len(layers)), widths)
    return Units(bounds, layer_of, leaks, outgoing, incoming, layers[-1].weights.T.copy())


def _aligned(rows: int, width: int) -> Floats:
    """Rows of at least this width that each start on a cache line."""
    return lanes.zeros((rows, -(-width // 8) * 8), np.float64)


def _first_rates(network: Network, units: Units, starts: Floats, ends: Floats) -> Floats:
    """How fast the sums of the hidden layers after the first change, as each path begins."""
    bounds = units.bounds
    deep = np.empty((len(ends), len(starts), bounds[-2] - bounds[1]))
    gates = [
        np.where(starts[:, low:high] > 0, 1.0, leak)
        for (low, high), leak in zip(pairwise(bounds[:-2]), units.leaks, strict=False)
    ]
    # A few paths at a time, so that what lies between the layers stays in the cache.
    step = max(1, _CACHED_PATHS // len(starts))
    for first in range(0, len(ends), step):
        own, rates = (
            deep[first : first + step],
            ends[first : first + step, None] - starts[:, : bounds[1]],
        )
        for at, gate in enumerate(gates, start=1):
            rates = stacked_product(rates * gate, network.layers[at].weights)
            own[..., bounds[at] - bounds[1] : bounds[at + 1] - bounds[1]] = rates
    return deep.reshape(len(ends) * len(starts), -1)


def _sums(network: Network, points: Floats) -> Floats:
    """What enters each unit's activation, for all layers side by side."""
    sums = []
    for layer in network.layers:
        sums.append(points @ layer.weights + layer.bias)
        points = np.where(sums[-1] > 0, sums[-1], layer.leak * sums[-1])
    return np.hstack(sums)


def _trace(units: Units, starts: Floats, ends: Floats, rates: Floats, outputs: int) -> Segments:
    paths = len(starts) * len(ends)
    room = paths * (1 + units.bounds[-2])
    while True:
        lengths, flipped = np.empty(room), np.empty(room, dtype=np.intp)
        before, after = np.empty((2, room, outputs))
        firsts = np.zeros(paths + 1, dtype=np.intp)
        segments = Segments(firsts, flipped, lengths, before, after)
        if trace_flips(units, starts, ends, rates, segments, _aligned(7, units.bounds[-1])):
            used = slice(firsts[-1])
            return Segments(firsts, flipped[used], lengths[used], before[used], after[used])
        room *= 2


def _attribute(network: Network, units: Units, paths: Paths) -> Credit:
    first, head = network.layers[0], paths.head
    if "sums" not in paths.starts.notes:
        paths.starts.notes["sums"] = _sums(network, paths.starts.features)
    starts, ends = paths.starts.notes["sums"], paths.ends.features @ first.weights + first.bias
    outputs, is_plain = len(units.readout), head.degree == 1
    rates = _first_rates(network, units, starts, ends)
    segments = _trace(units, starts, ends, rates, 0 if is_plain else outputs)
    if is_plain:
        spans = np.column_stack([segments.length] * outputs)
    else:
        own = head.take(np.repeat(paths.end_of, np.diff(segments.firsts)))
        spans = segments.length[:, None] * own.mean_slopes(segments.before, segments.after)
    slopes = np.zeros((len(paths), outputs, len(first.bias)))
    gather_slopes(units, starts, segments, spans, slopes, _aligned(4, units.bounds[-1]))
    if head.loss is not None:
        slopes = slopes.sum(axis=1, keepdims=True)
    gradients = stacked_product(slopes, first.weights.T)
    return Credit(paths.credit(gradients), head.is_separable, paths.size)
