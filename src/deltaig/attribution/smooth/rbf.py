"""RBF machines in closed form.

Along a path, each vector's kernel is a Gaussian in time, whose mean is a difference of error
functions. Those means give the gradient across the path. Its part along the path then follows from
the change in score.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from deltaig.arrays import Floats
from deltaig.attribution.route import Credit
from deltaig.attribution.smooth import gauss
from deltaig.attribution.smooth.paths import BATCH_NUMBERS, Method, Paths, Points
from deltaig.attribution.smooth.rbf_kernel import Ends, mean_kernels
from deltaig.models.forms.mixing import Mixed, degree_of, pull_back, trace
from deltaig.models.forms.smooth import KernelMachine

# In kernel widths. Below this the closed form divides rounding by a small length, while six Gauss
# nodes are right to rounding for any vector near enough to have a kernel above zero.
_SHORT_PATH = 1e-2
_SHORT_PATH_NODES = 6
# In kernel widths. On a longer piece, a bump could lie unseen between the quadrature's nodes.
_LONGEST_PIECE = 25.0
_SHORTEST_SHARE = 1 / 256


def as_mixed(form: Any) -> Mixed | None:
    """An RBF machine with the stages in front of it, if any; None for any other form."""
    mixed = form if isinstance(form, Mixed) else Mixed((), form)
    return mixed if isinstance(mixed.form, KernelMachine) and mixed.form.kernel == "rbf" else None


def keeps_lines(mixed: Mixed) -> bool:
    return degree_of(mixed.stages) == 1


def longest_pieces(mixed: Mixed, paths: Paths) -> Floats:
    """For quadrature, which a loss or a curved path needs: the longest piece that it may trust."""
    widths = cdist(mixed.mix(paths.ends.features), mixed.mix(paths.starts.features)).ravel()
    return np.maximum(_LONGEST_PIECE / (widths * np.sqrt(mixed.form.gamma)), _SHORTEST_SHARE)


def method(mixed: Mixed) -> Method:
    outputs = len(mixed.form.intercept)
    features = mixed.stages[0].count if mixed.stages else mixed.form.vectors.shape[1]
    paths = BATCH_NUMBERS // (mixed.width + outputs * features)
    # A tile reads all the vectors, which takes too large a share of the time of a few paths.
    return Method(partial(_attribute, mixed), max(32, paths))


def _ends(mixed: Mixed, points: Points) -> Ends:
    """Measured in kernel widths from the machine's middle. Each baseline is measured only once."""
    if "ends" not in points.notes:
        machine, mixture = mixed.form, mixed.mix(points.features)
        exponents = machine.gamma * cdist(mixture, machine.vectors, "sqeuclidean")
        centered = mixture - machine.middle
        products = machine.gamma * centered @ machine.centered.T
        places = np.sqrt(machine.gamma) * centered
        points.notes["ends"] = Ends(places, exponents, np.exp(-exponents), products)
    return points.notes["ends"]


def _attribute(mixed: Mixed, paths: Paths) -> Credit:
    machine, starts, ends = mixed.form, _ends(mixed, paths.starts), _ends(mixed, paths.ends)
    root = np.sqrt(machine.gamma)
    first, last = starts.places[paths.start_of], ends.places[paths.end_of]
    moves = last - first
    lengths = np.linalg.norm(moves, axis=1, keepdims=True)
    # Any point of the line would do as the anchor. The end nearer to the vectors keeps more digits.
    is_nearer = np.square(first).sum(axis=1) < np.square(last).sum(axis=1)
    anchors = np.where(is_nearer[:, None], first, last)
    directions = moves / np.maximum(lengths, _SHORT_PATH)

    means = np.empty((len(paths), machine.width))
    mean_kernels(starts, ends, means)
    changes = (ends.kernels @ machine.coefficients)[paths.end_of]
    changes -= (starts.kernels @ machine.coefficients)[paths.start_of]
    totals = means @ machine.coefficients
    gradients = np.empty((*changes.shape, moves.shape[1]))
    for output, coefficients in enumerate(machine.coefficients.T):
        pulls = means @ (machine.centered * (root * coefficients)[:, None])
        pulls = 2.0 * (pulls - totals[:, [output]] * anchors)
        along = changes[:, [output]] / np.maximum(lengths, _SHORT_PATH)
        along -= (pulls * directions).sum(axis=1, keepdims=True)
        gradients[:, output] = root * (pulls + along * directions)
    origin = np.zeros((1, paths.moves.shape[1]))
    gradients = pull_back(mixed.stages, trace(mixed.stages, origin), gradients)

    short = np.flatnonzero(lengths < _SHORT_PATH)
    if len(short):
        begins = paths.starts.features[paths.start_of[short]]
        gradients[short] = gauss.mean_gradients(
            mixed, paths.head, begins, paths.moves[short], _SHORT_PATH_NODES
        )
    return Credit(paths.credit(gradients), size=paths.size)
