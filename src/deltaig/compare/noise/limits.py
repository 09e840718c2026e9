"""Parametric limits from a handful of twins, as pure functions of arrays.

Five twins cannot bound a rate of false alarms below one in six by their ranks, so each limit comes
from a distribution, and then keeps a least distance from what the twins did.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtri, stdtrit

from deltaig.arrays import Floats

# A fresh training sample lies √2 times as far from A as a bootstrap of A's own sample does.
LEAST_RATIO = 1.5
# With one or two twins the exact multipliers run into the hundreds, and nothing could be seen.
MOST_RATIO = 12.0
# A tree's noise comes in lumps, so it has heavier tails than a sum of many squares.
_MOST_FREEDOM = 5.0
_BORROWED_FREEDOM = 4


def freedom(products: Floats) -> Floats:
    """In how many independent ways retraining moves something, from (..., twins, twins) products.

    A coefficient moves every row's attribution in step, so any two twins' changes are parallel
    and their size varies a lot. A forest's changes are almost orthogonal, and their size hardly
    varies. The mean squared cosine of two draws is about one over the degrees of freedom.
    """
    first, second = np.triu_indices(products.shape[-1], 1)
    if not len(first):
        return np.ones(products.shape[:-2])
    lengths = np.sqrt(np.einsum("...tt->...t", products))
    both = lengths[..., first] * lengths[..., second]
    cosines = np.divide(products[..., first, second], both, np.ones_like(both), where=both > 0)
    return 1 / np.clip((cosines**2).mean(axis=-1), 1 / _MOST_FREEDOM, 1.0)


def size_limit(sizes: Floats, ways: ArrayLike, level: float, least: float) -> Floats:
    """The size that one more twin would pass with probability `level`.

    sizes: (twins,), or (twins, features) for a family that lends its members their typical noise.
    ways: from `freedom`. A squared size is taken as a scaled chi-square of that many degrees, or
        of fewer if the sizes vary more than that allows, so its ratio to the twins' mean is F.
    least: the smallest excess over the twins' typical size that counts.
    """
    twins = len(sizes)
    squares = (sizes**2).mean(axis=0)
    typical = np.sqrt(squares)
    ways = np.asarray(ways)
    if twins > 1:
        variance = sizes.var(axis=0, ddof=1)
        seen = sizes.mean(axis=0) ** 2 / np.where(variance > 0, 2 * variance, np.nan)
        ways = np.maximum(np.fmin(ways, seen), 1.0)
    own, borrowed = twins * ways, 0
    if sizes.ndim == 2 and squares.any():
        noisy = squares[squares > 0]
        borrowed = min(len(noisy) // 2, _BORROWED_FREEDOM)
        pooled = (own * squares + borrowed * np.median(noisy)) / (own + borrowed)
        squares = np.maximum(squares, pooled)
    ratio = np.clip(np.sqrt(fdtri(ways, own + borrowed, 1 - level)), LEAST_RATIO, MOST_RATIO)
    return np.maximum(ratio * np.sqrt(squares), typical + least)


def value_range(values: Floats, level: float, least: float) -> tuple[float, float]:
    """Student's prediction interval for one more twin, at least `least` to either side."""
    twins, centre = len(values), float(values.mean())
    deviation = values.std(ddof=1) * np.sqrt(1 + 1 / twins) if twins > 1 else 0.0
    # Two or three twins can agree closely by luck.
    deviation = max(deviation, abs(centre) / twins**2)
    reach = max(float(_multiplier(max(twins - 1, 1), level) * deviation), least)
    return centre - reach, centre + reach


def change_range(changes: Floats, level: float, least: float) -> tuple[float, float]:
    """The range of a signed change from A.

    Resampled twins lean one way, towards a worse fit, while a harmless B may lie right beside A.
    So the range is laid around both.
    """
    low, high = value_range(changes, level, least)
    centre = float(changes.mean())
    about_zero = _multiplier(len(changes), level) * float(np.sqrt((changes**2).mean()))
    reach = max(about_zero, abs(centre) + least)
    return max(low - max(centre, 0.0), -reach), min(high - min(centre, 0.0), reach)


def least_kept(importances: Floats, level: float) -> Floats:
    """The importance below which a feature is all but dropped, from (models, features).

    It is zero unless every model keeps the feature, and never above an eighth of the lowest.
    """
    models, lowest = len(importances), importances.min(axis=0)
    is_kept = lowest > 0.3 * importances.max(axis=0)
    logs = np.log(np.where(is_kept, importances, 1.0))
    reach = _multiplier(models - 1, level) * logs.std(axis=0, ddof=1) * np.sqrt(1 + 1 / models)
    return np.where(is_kept, np.minimum(np.exp(logs.mean(axis=0) - reach), lowest / 8), 0.0)


def _multiplier(degrees: int, level: float) -> float:
    return min(float(stdtrit(degrees, 1 - level / 2)), MOST_RATIO)
