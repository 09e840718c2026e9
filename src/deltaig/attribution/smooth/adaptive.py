"""Adaptive quadrature, for any form with a gradient. Only the pieces of path that need it are cut.

A piece is integrated with Gauss nodes and checked twice. The highest Legendre coefficients that
the nodes can see estimate the error of each feature's credit; and the credits must add up to the
change in score, which finds a steep step that lies between the nodes.

The tolerance is relative to a row's mass: all the credit that its paths gather, counted as
positive. The errors of different pieces are taken to add in squares. Where a row's totals show that
they did not, as when baseline rows are much alike, the row is integrated again, more strictly.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil, log2
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from deltaig.arrays import FLOAT32_EPS, Floats, Index, Mask
from deltaig.attribution.route import Credit, Setup
from deltaig.attribution.smooth import differences
from deltaig.attribution.smooth.head import gauss_rule
from deltaig.attribution.smooth.paths import Method, Paths
from deltaig.errors import InputError
from deltaig.models.forms.smooth import Opaque

# An odd count puts a node at the middle, where a piece is cut.
NODES = 15
_MOST_PIECES = 8192
_SHORTEST_PIECE = 1e-24
_PATHS_PER_TILE = 1024
_ROUNDINGS = 4.0
# Where the gradient jumps, each further digit costs ten times the nodes.
_KINKED_TOLERANCE = 1e-3


def _rules() -> Floats:
    """Rows that take node values to the mean, and to two high and two middle coefficients."""
    nodes, weights = gauss_rule(NODES)
    orders = np.array([0, NODES - 1, NODES - 2, NODES // 2, NODES // 2 - 1])
    return (legvander(2 * nodes - 1, NODES)[:, orders] * np.sqrt(2 * orders + 1)).T * weights


_RULES = _rules()


class _Pieces(NamedTuple):
    """Parts of paths, of one length and in path order, with the head's values at their ends."""

    path: Index
    begin: Floats
    before: Floats
    after: Floats

    def take(self, chosen: Mask | slice) -> "_Pieces":
        return _Pieces._make(part[chosen] for part in self)

    def halve(self, length: float, middle: Floats) -> "_Pieces":
        def pair(first: Any, second: Any) -> Any:
            return np.stack([first, second], axis=1).reshape(-1, *first.shape[1:])

        return _Pieces(
            pair(self.path, self.path),
            pair(self.begin, self.begin + length / 2),
            pair(self.before, middle),
            pair(middle, self.after),
        )


class _Estimate(NamedTuple):
    """What one evaluation says of some pieces, with k outputs.

    credit: (pieces, k, features). highest: its two highest coefficients, (pieces, 2, k, features).
    error, ragged, middle: (pieces, k). The estimate, whether there is a kink, and the head's value.
    """

    credit: Floats
    highest: Floats
    error: Floats
    ragged: Mask
    middle: Floats


@dataclass(frozen=True, eq=False)
class _Integrator:
    """`batch` pieces are evaluated at once. `longest` gives each path's longest safe piece."""

    form: Any
    precision: float
    tolerance: float
    kinked_tolerance: float
    most_cuts: int
    batch: int
    longest: Callable[[Paths], Floats] | None

    def attribute(self, paths: Paths) -> Credit:
        """A row that cannot meet the tolerance is given an infinite error."""
        with np.errstate(all="ignore"):
            credit, fits = _Refinement(self, paths, 1.0).run()
            for strictness in (4.0, 32.0, 256.0):
                if len(short := np.flatnonzero(~fits)):
                    again, fits[short] = _Refinement(self, paths.keep(short), strictness).run()
                    credit.values[short], credit.error[short] = again.values, again.error
        credit.error[~fits] = np.inf
        return replace(credit, size=paths.size)

    def estimate(self, paths: Paths, pieces: _Pieces, length: float) -> _Estimate:
        moves, rows = paths.moves[pieces.path], paths.end_of[pieces.path]
        points = (pieces.begin + length * gauss_rule(NODES)[0][:, None])[:, :, None] * moves
        points += paths.starts.features[paths.start_of[pieces.path]]
        points = points.reshape(-1, moves.shape[1])
        if isinstance(self.form, Opaque):
            step = differences.relative_step(self.precision)
            raw, pull = differences.linearize(self.form, points, np.tile(moves, (NODES, 1)), step)
        else:
            raw, pull = self.form.linearize(points)
        gradients = pull(paths.head.take(np.tile(rows, NODES)).seeds(raw))
        terms = (_RULES @ gradients.reshape(NODES, -1)).reshape(-1, len(rows), *gradients.shape[1:])
        terms *= length * moves[:, None]
        if not np.isfinite(terms[0]).all():  # A feature that stays put may have any slope.
            terms = np.where(moves[:, None] == 0, 0.0, terms)
        high, middling = np.abs(terms[1:]).sum(axis=3).reshape(2, 2, len(rows), -1).sum(axis=1)
        middle = paths.head.take(rows)(raw.reshape(NODES, len(rows), -1)[NODES // 2])
        # The coefficients of a smooth function fall fast, and those of a step hardly at all.
        return _Estimate(terms[0], terms[1:3].swapaxes(0, 1), high, high > 0.1 * middling, middle)


class _Refinement:
    """One pass over a tile: settle the pieces that are good enough, and halve the others."""

    def __init__(self, integrator: _Integrator, paths: Paths, strictness: float) -> None:
        self.integrator, self.paths, self.strictness = integrator, paths, strictness
        head = paths.head.take(paths.end_of)
        starts, ends = paths.starts.raw[paths.start_of], paths.ends.raw[paths.end_of]
        self.whole = _Pieces(np.arange(len(paths)), np.zeros(len(paths)), head(starts), head(ends))
        self.credit_rounding = self._rounding(starts, ends, 0.0)
        self.rounding = self._rounding(starts, ends, getattr(integrator.form, "hidden_size", 0.0))
        self.longest = integrator.longest(paths) if integrator.longest else np.ones(len(paths))
        # A lower bound on each row's mass, which improves with every round.
        self.mass = paths.average(np.abs(self.whole.after - self.whole.before))
        self.settled_mass = np.zeros_like(self.mass)
        self.tolerance = np.full_like(self.mass, integrator.tolerance)
        self.values = np.zeros((*self.mass.shape, paths.moves.shape[1]))
        # Signed, so that they add up from piece to piece as the errors at kinks do.
        self.highest = np.zeros((len(self.values), 2, *self.values.shape[1:]))
        self.spent = np.zeros(len(paths), dtype=np.intp)

    def _rounding(self, starts: Floats, ends: Floats, hidden_size: float) -> Floats:
        """For each path, the error that is just the model's own rounding."""
        paths, integrator = self.paths, self.integrator
        size = paths.starts.size[paths.start_of] + paths.ends.size[paths.end_of]
        # Where a score happens to be small, the terms hidden in it need not be.
        size += paths.weights @ paths.starts.size + hidden_size
        if (loss := paths.head.take(paths.end_of).loss) is not None:
            slopes = (np.abs(loss.gradient(paths.head.link(raw))) for raw in (starts, ends))
            size = paths.head.gather(size * (np.maximum(*slopes) + integrator.precision * size))
        size += np.abs(self.whole.before) + np.abs(self.whole.after)
        if isinstance(integrator.form, Opaque):
            size /= differences.relative_step(integrator.precision)
        return _ROUNDINGS * integrator.precision * size

    def run(self) -> tuple[Credit, Mask]:
        """The credit, and the rows whose totals give no reason to try more strictly."""
        pieces, batch = self.whole, self.integrator.batch
        for cuts in range(self.integrator.most_cuts + 1):
            self.spent += np.bincount(pieces.path, minlength=len(self.paths))
            mass = np.zeros_like(self.mass)
            halves = [
                self._settle(pieces.take(slice(at, at + batch)), cuts, mass)
                for at in range(0, len(pieces.path), batch)
            ]
            self.mass = np.fmax(self.mass, self.settled_mass + mass)
            pieces = _Pieces(*map(np.concatenate, zip(*halves, strict=True)))
            if not len(pieces.path):
                break
        error = self.tolerance * self.mass + self.paths.average(self.rounding)
        error[np.isinf(self.tolerance)] = np.inf
        miss = self.values.sum(axis=2) - self.paths.average(self.whole.after - self.whole.before)
        worst = np.maximum(np.abs(miss), np.abs(self.highest).sum(axis=1).max(axis=2))
        credit = Credit(self.values.transpose(0, 2, 1), exact=False, error=error)
        return credit, ~(worst > error).any(axis=1)

    def _settle(self, pieces: _Pieces, cuts: int, open_mass: Floats) -> _Pieces:
        """Add the credit of the pieces that are done, and return the halves of the others."""
        integrator, paths, length = self.integrator, self.paths, 0.5**cuts
        rows = paths.end_of[pieces.path]
        weights = paths.weights[paths.start_of[pieces.path], None]
        found = integrator.estimate(paths, pieces, length)
        change = pieces.after - pieces.before
        mass = weights * np.fmax(np.abs(found.credit).sum(axis=2) - found.error, np.abs(change))

        # A long piece of a smooth function can look ragged too, so the first cuts are always made.
        tolerance = np.where(
            found.ragged & (cuts >= 2), integrator.kinked_tolerance, integrator.tolerance
        )
        share = np.sqrt(weights * max(length, 1.0 / _MOST_PIECES))
        allowed = tolerance * np.fmax(mass, share * self.mass[rows]) / (weights * self.strictness)
        is_rounding = found.error <= length * self.credit_rounding[pieces.path]
        adds_up = np.abs(found.credit.sum(axis=2) - change) <= allowed + self.rounding[pieces.path]
        good = (((found.error <= allowed) | is_rounding) & adds_up).all(axis=1)
        good &= length <= self.longest[pieces.path]
        hopeless = (self.spent[pieces.path] >= _MOST_PIECES) | ~np.isfinite(found.middle).all(1)
        hopeless |= (cuts == integrator.most_cuts) | (pieces.begin + length / 64 == pieces.begin)
        done = good | hopeless

        tolerance[is_rounding] = integrator.tolerance
        tolerance[~good] = np.inf
        _combine(np.maximum, self.tolerance, rows[done], tolerance[done])
        _combine(np.add, self.values, rows[done], found.credit[done] * weights[done, None])
        kinked = done & (found.ragged & ~is_rounding).any(axis=1)
        highest = found.highest[kinked] * weights[kinked, None, None]
        _combine(np.add, self.highest, rows[kinked], highest)
        _combine(np.add, self.settled_mass, rows[done], mass[done])
        _combine(np.add, open_mass, rows[~done], mass[~done])
        return pieces.take(~done).halve(length, found.middle[~done])


def _combine(operation: np.ufunc, totals: Floats, rows: Index, parts: Floats) -> None:
    """`operation.at(totals, rows, parts)`, which is slow, for rows that are in order."""
    if len(rows):
        firsts = np.flatnonzero(np.diff(rows, prepend=-1))
        totals[rows[firsts]] = operation(totals[rows[firsts]], operation.reduceat(parts, firsts))


def method(
    setup: Setup, form: Any, points: int, longest: Callable[[Paths], Floats] | None = None
) -> Method:
    """Quadrature that evaluates about `points` points at a time."""
    precision, asked = setup.model.precision, setup.tolerance
    if asked is not None and not precision <= asked < 1:
        raise InputError(
            f"tolerance={asked!r} cannot be met: it is a relative error, and {setup.model.name} "
            f"itself computes to {precision:.1g}. Choose a value between that and 1."
        )
    is_coarse = precision >= FLOAT32_EPS or isinstance(form, Opaque)
    tolerance = asked or max(1e-4 if is_coarse else 1e-7, precision)
    kinked = max(tolerance, _KINKED_TOLERANCE) if form.has_kinks and not asked else tolerance
    # Differences can tell nothing about a piece that is shorter than their step.
    shortest = differences.relative_step(precision) if isinstance(form, Opaque) else _SHORTEST_PIECE
    cuts, batch = ceil(-log2(shortest)), max(1, points // NODES)
    integrator = _Integrator(form, precision, tolerance, kinked, cuts, batch, longest)
    return Method(integrator.attribute, min(_PATHS_PER_TILE, points))
