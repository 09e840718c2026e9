"""Baseline Shapley values from predictions alone: every subset if that is cheap, else sampled."""

import hashlib
from math import comb
from numbers import Integral

import numpy as np

from deltaig.arrays import Floats, Index
from deltaig.attribution.loss import Loss
from deltaig.attribution.mixtures import Mixer, Players
from deltaig.attribution.route import Credit, Route, Setup
from deltaig.errors import InputError
from deltaig.tables.table import Table

DEFAULT_PERMUTATIONS = 128
# Pairs beyond one per baseline row, without which the sampling error could not be measured.
_LEAST_REPEATS = 16
# With no budget given, exact values are worth up to this many predictions a row.
_CHEAP_ENUMERATION = 2048


def build(setup: Setup) -> Route:
    players = Players(setup)
    pairs = _pairs_per_baseline_row(setup)
    count = len(players.live)
    affordable = 2 * int(pairs.sum()) * (count - 1)
    if setup.permutations is None:
        affordable = max(affordable, _CHEAP_ENUMERATION)
    exact = len(pairs) * (2**count - 2) <= affordable
    plan = _Subsets(setup, players) if exact else _Permutations(setup, players, pairs)

    def explain(rows: Table, loss: Loss | None) -> Credit:
        mixer = Mixer(setup, rows, loss)
        values = np.zeros((len(rows), players.count, mixer.outputs))
        errors = None if exact else np.zeros_like(values)
        unexplained = np.zeros((len(rows), mixer.outputs))
        for block in mixer.blocks(plan.mixtures_per_row):
            values[block[:, None], players.live], variance = plan.credit(mixer, block)
            if errors is not None:
                errors[block[:, None], players.live] = np.sqrt(variance)
            unexplained[block] = _gap_to_own_copies(mixer, players, block, setup.weights)
        size = np.abs(mixer.baseline_scores).max(axis=0)
        return Credit(values, exact, size, unexplained, errors)

    return explain


class _Subsets:
    """Exact values. Subset s holds the live players whose bits are set in s."""

    def __init__(self, setup: Setup, players: Players) -> None:
        self._players, self._weights = players, setup.weights
        count = len(players.live)
        self._subsets = np.arange(2**count)
        self.mixtures_per_row = len(setup.weights) * 2**count
        bits = np.zeros(players.count, dtype=np.intp)
        bits[players.live] = 1 << np.arange(count)
        self._player_bits, self._column_bits = bits[players.live], bits[players.of_column]
        # A subset's weight for a player who joins it; nobody can join the full set.
        shares = [1 / (count * comb(count - 1, size)) for size in range(count)]
        self._shares = np.array([*shares, 0.0])[np.bitwise_count(self._subsets)]

    def credit(self, mixer: Mixer, block: Index) -> tuple[Floats, float]:
        game = np.zeros((len(block), len(self._subsets), mixer.outputs))
        step = max(1, mixer.batch // len(self._subsets))
        for first in range(0, len(self._weights), step):
            starts = np.arange(first, min(first + step, len(self._weights)))
            game += np.einsum(
                "rbso,b->rso", self._worths(mixer, block, starts), self._weights[starts]
            )
        values = np.empty((len(block), len(self._player_bits), mixer.outputs))
        for at, bit in enumerate(self._player_bits):
            without = self._subsets[self._subsets & bit == 0]
            gains = game[:, without | bit] - game[:, without]
            values[:, at] = np.einsum("rso,s->ro", gains, self._shares[without])
        return values, 0.0

    def _worths(self, mixer: Mixer, block: Index, starts: Index) -> Floats:
        """(rows, baseline rows, subsets, outputs), scoring only the mixtures that are distinct."""
        differing = self._players.differ(mixer.rows[block], mixer.baseline[starts])
        whole = (differing @ self._player_bits)[:, :, None]
        same_as = self._subsets & whole
        worths = np.empty((*same_as.shape, mixer.outputs))
        worths[:] = mixer.worth(mixer.row_scores[block], block)[:, None, None]
        worths[:, :, 0] = _start_worths(mixer, block, starts)
        is_new = (same_as == self._subsets) & (same_as > 0) & (same_as != whole)
        row, start, subset = np.nonzero(is_new)
        worths[row, start, subset] = mixer.mix(
            block[row], starts[start], lambda part: subset[part, None] & self._column_bits > 0
        )
        return np.take_along_axis(worths, same_as[..., None], axis=2)


class _Permutations:
    """Sampled values. Each baseline row has its own pairs: an order of players and its reverse.

    Every order runs from its baseline row's score to the row's, so the values add up exactly, and
    a pair is exact wherever players interact two at a time.
    """

    def __init__(self, setup: Setup, players: Players, pairs: Index) -> None:
        self._players, self._pairs = players, pairs
        self._start = np.repeat(np.arange(len(pairs)), pairs)
        self._weights = setup.weights[:, None, None, None]
        self.mixtures_per_row = 2 * len(self._start) * len(players.live)
        # A player's place comes from its name alone, so two models agree on the order of the
        # columns that they share, whatever else each reads.
        names = [min(setup.names[at] for at in members) for members in players.members]
        places = [_draws(setup.seed, name, len(self._start)) for name in names]
        self._orders = np.argsort(np.stack(places, axis=1), axis=1)
        # A pair's variance, by baseline row, weighs this much in the variance of the result. Rows
        # with a single pair borrow the mean variance of the others.
        shares, repeated = np.square(setup.weights) / pairs, pairs > 1
        shares += shares[~repeated].sum() / repeated.sum()
        by_row = np.where(repeated, shares / np.maximum(pairs - 1, 1), 0.0)
        self._variance_weights = by_row[self._start, None, None, None]

    def credit(self, mixer: Mixer, block: Index) -> tuple[Floats, Floats]:
        """The values and their variance, each (rows, live players, outputs)."""
        step = max(1, mixer.batch // (2 * len(self._players.live)))
        parts = [slice(first, first + step) for first in range(0, len(self._start), step)]
        gains = np.concatenate(
            [self._paired_gains(mixer, block, self._start[at], self._orders[at]) for at in parts]
        )
        sums = np.add.reduceat(gains, np.cumsum(self._pairs) - self._pairs)
        means = sums / self._pairs[:, None, None, None]
        squares = np.square(gains - means[self._start]) * self._variance_weights
        return (means * self._weights).sum(axis=0), squares.sum(axis=0)

    def _paired_gains(self, mixer: Mixer, block: Index, starts: Index, orders: Index) -> Floats:
        """(pairs, rows, live players, outputs): each player's mean gain in an order and back."""
        pairs, players = len(starts), self._players
        starts, orders = np.tile(starts, 2), np.concatenate([orders, orders[:, ::-1]])
        turns = np.zeros((len(orders), players.count), dtype=np.int32)
        turns[:, players.live] = np.argsort(orders, axis=1)
        turns = turns.take(players.of_column, axis=1)

        differing = players.differ(mixer.rows[block], mixer.baseline[starts])
        row, walk, turn = np.nonzero(np.take_along_axis(differing, orders[None], axis=2))
        chain = row * len(orders) + walk
        is_first = np.diff(chain, prepend=-1) != 0
        inner = np.flatnonzero(~np.roll(is_first, -1))
        after = mixer.worth(mixer.row_scores[block], block)[row]
        after[inner] = mixer.mix(
            block[row[inner]],
            starts[walk[inner]],
            lambda part: (
                turns.take(walk[inner[part]], 0) <= turn[inner[part], None].astype(np.int32)
            ),
        )
        before = np.roll(after, 1, axis=0)
        before[is_first] = _start_worths(mixer, block, starts)[row[is_first], walk[is_first]]

        gains = np.zeros((len(orders), len(block), len(players.live), mixer.outputs))
        gains[walk, row, orders[walk, turn]] = after - before
        return (gains[:pairs] + gains[pairs:]) / 2


def _pairs_per_baseline_row(setup: Setup) -> Index:
    """One pair for every baseline row, and the rest of the budget in proportion to weight."""
    budget = DEFAULT_PERMUTATIONS if setup.permutations is None else setup.permutations
    if not isinstance(budget, Integral) or budget < 1:
        raise InputError(f"permutations={budget!r} must be a whole number, 1 or more.")
    rows = len(setup.weights)
    repeats = max((budget + 1) // 2 - rows, min(rows, _LEAST_REPEATS))
    # The offset keeps round weights away from the points where rounding would decide.
    due = np.floor(np.cumsum(setup.weights) * repeats + np.sqrt(0.2)).astype(np.intp)
    return 1 + np.diff(due, prepend=0)


def _draws(seed: int, name: str, count: int) -> Floats:
    digest = hashlib.sha256(f"{seed} {name}".encode(errors="surrogatepass")).digest()
    return np.random.default_rng(int.from_bytes(digest)).random(count)


def _start_worths(mixer: Mixer, block: Index, starts: Index) -> Floats:
    """(rows, baseline rows, outputs): under a loss, a baseline row's worth depends on the row."""
    scores = mixer.baseline_scores[starts]
    return mixer.worth(np.broadcast_to(scores, (len(block), *scores.shape)), block)


def _gap_to_own_copies(mixer: Mixer, players: Players, block: Index, weights: Floats) -> Floats:
    """A row's copy in the baseline may be rounded otherwise, and no player can take that gap."""
    copies = ~players.differ(mixer.rows[block], mixer.baseline).any(axis=2)
    ends = mixer.worth(mixer.row_scores[block], block)[:, None]
    gaps = np.abs(ends - _start_worths(mixer, block, np.arange(len(weights))))
    return np.einsum("rb,rbo->ro", copies * weights, gaps)
