"""Linear models under a link or a loss.

The raw outputs move in a straight line, so a feature's credit is its move, times its weight, times
the head's average slope along that line.
"""

from functools import partial

import numpy as np

from deltaig.attribution.route import Credit, Route, Setup
from deltaig.attribution.smooth.paths import BATCH_NUMBERS, Method, Paths, Tiling
from deltaig.models.forms.smooth import Layer, Network


def build(setup: Setup) -> Route:
    network = Network.of_linear(setup.model.translation.form)
    return partial(Tiling(setup, network).run, method(network, len(setup.baseline)))


def method(network: Network, starts: int) -> Method:
    (layer,) = network.layers
    features, outputs = layer.weights.shape
    # A path takes a few numbers per output, and a row shares its own among its paths.
    per_path = outputs * (4 + features // starts)
    return Method(partial(_attribute, layer), max(1, BATCH_NUMBERS // per_path))


def _attribute(layer: Layer, paths: Paths) -> Credit:
    starts, ends, head = paths.starts, paths.ends, paths.head
    slopes = head.take(paths.end_of).mean_slopes(starts.raw[paths.start_of], ends.raw[paths.end_of])
    slopes = slopes.reshape(len(ends), len(starts), -1) * paths.weights[:, None]
    # Measured from one start, a feature that never moves gets exactly nothing.
    origin = starts.features[0]
    moves = (ends.features - origin)[:, :, None] * slopes.sum(axis=1, keepdims=True)
    moves -= np.matmul((starts.features - origin).T, slopes)
    return Credit(head.gather(moves * layer.weights), head.is_separable, paths.size)
