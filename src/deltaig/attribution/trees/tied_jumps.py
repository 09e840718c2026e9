"""Share a linked score's jump among the columns that cross at one position, by Shapley value.

The tied columns are the players, and a coalition is those that have moved to the baseline's side.
Each leaf that some coalition reaches is a *term*: it counts when certain players have moved and
certain others have not. Those conditions form a chain of *steps* up to the crossing.
"""

from typing import NamedTuple

import numpy as np

from deltaig.arrays import Floats, Index, Record
from deltaig.attribution.compiling import inlined
from deltaig.attribution.trees.crossings import Path, differ, locate
from deltaig.attribution.trees.layout import Grove
from deltaig.attribution.trees.scoring import Scoring, score

MOST_ENUMERATED = 10

STEP = np.dtype([(name, np.int32) for name in ("above", "column", "moved", "node")])
TERM = np.dtype([(name, np.int32) for name in ("step", "leaf", "before")])


class Game(NamedTuple):
    """Scratch space. `draws` has a seeded number per column, and `pairs` counts sampled pairs."""

    steps: np.ndarray
    terms: np.ndarray
    players: Index
    seat: Index
    keys: np.ndarray
    raws: Floats
    scores: Floats
    draws: np.ndarray
    pairs: int


def make_game(grove: Grove, raw_outputs: int, outputs: int, draws: np.ndarray, pairs: int) -> Game:
    columns = len(grove.columns)
    states = max(1 << min(columns, MOST_ENUMERATED), columns + 2)
    return Game(
        steps=np.empty(len(grove.splits) + len(grove.leaves), STEP),
        terms=np.empty(len(grove.leaves), TERM),
        players=np.empty(columns, np.intp),
        seat=np.full(columns, -1, np.intp),
        keys=np.empty(columns, np.uint64),
        raws=np.empty((states, raw_outputs)),
        scores=np.empty((states, outputs)),
        draws=draws[grove.columns],
        pairs=pairs,
    )


@inlined
def list_terms(
    grove: Grove, path: Path, crossing: Record, game: Game, steps: int, terms: int
) -> tuple[int, int]:
    """Add the terms below one crossing to the `steps` and `terms` so far; return the new counts."""
    at = steps
    root = game.steps[steps]
    root.above, root.column, root.node = -1, -1, crossing.split
    steps += 1
    while at < steps:
        node = np.int64(game.steps[at].node)
        while node >= 0:
            split = grove.splits[node]
            near, far, position = locate(split, path)
            moved = int(position < crossing.position)
            if position == crossing.position:
                step = at
                while step >= 0 and game.steps[step].column != split.column:
                    step = game.steps[step].above
                if step < 0:
                    for moved in range(2):
                        branch = game.steps[steps + moved]
                        branch.above, branch.column, branch.moved = at, split.column, moved
                        branch.node = far if moved else near
                    steps += 2
                    break
                moved = game.steps[step].moved
            node = far if moved else near
        if node < 0:
            term = game.terms[terms]
            term.step, term.leaf, term.before = at, ~node, crossing.before
            terms += differ(grove, ~node, crossing.before)
        at += 1
    return steps, terms


@inlined
def share_jump(
    grove: Grove,
    game: Game,
    terms: int,
    raw: Floats,
    scoring: Scoring,
    weight: float,
    salt: int,
    credit: Floats,
) -> bool:
    """Credit the players with the jump from `raw` on, and return whether that was exact."""
    count = 0
    for at in range(terms):
        step = game.steps[game.terms[at].step]
        while step.above >= 0:
            if game.seat[step.column] < 0:
                game.seat[step.column], game.players[count] = count, step.column
                count += 1
            step = game.steps[step.above]
    if count <= MOST_ENUMERATED:
        _enumerate(grove, game, terms, count, raw, scoring, weight, credit)
    else:
        for pair in range(game.pairs):
            _shuffle(game, count, salt * game.pairs + pair)
            for backwards in range(2):
                for seat in range(count):
                    game.seat[game.players[seat]] = count - 1 - seat if backwards else seat
                _follow(grove, game, terms, count, raw, scoring, weight / (2 * game.pairs), credit)
    for seat in range(count):
        game.seat[game.players[seat]] = -1
    return count <= MOST_ENUMERATED


@inlined
def add_change(grove: Grove, leaf: int, before: int, sign: float, raw: Floats) -> None:
    first = grove.outputs[leaf]
    for output in range(grove.leaves.shape[1]):
        raw[first + output] += sign * (grove.leaves[leaf, output] - grove.leaves[before, output])


@inlined
def _enumerate(
    grove: Grove,
    game: Game,
    terms: int,
    count: int,
    raw: Floats,
    scoring: Scoring,
    weight: float,
    credit: Floats,
) -> None:
    coalitions = 1 << count
    for coalition in range(coalitions):
        for output in range(len(raw)):
            game.raws[coalition, output] = raw[output]
    for at in range(terms):
        term, moved, free = game.terms[at], 0, coalitions - 1
        step = game.steps[term.step]
        while step.above >= 0:
            moved |= step.moved << game.seat[step.column]
            free &= ~(1 << game.seat[step.column])
            step = game.steps[step.above]
        others = free
        while True:
            add_change(grove, term.leaf, term.before, 1.0, game.raws[moved | others])
            if others == 0:
                break
            others = (others - 1) & free
    for coalition in range(coalitions):
        score(scoring, game.raws[coalition], game.scores[coalition])
    for coalition in range(coalitions - 1):
        # Of all orders, size! (count - size - 1)! / count! begin with this coalition and a player.
        share, size = weight / count, 0
        for seat in range(count):
            if coalition >> seat & 1:
                size += 1
                share *= size / (count - size)
        for seat in range(count):
            joined = game.scores[coalition | 1 << seat]
            for output in range(len(joined)):
                jump = game.scores[coalition, output] - joined[output]
                credit[game.players[seat], output] += share * jump


@inlined
def _shuffle(game: Game, count: int, salt: int) -> None:
    """Order the players by a hash of their own draws, which no other model or column affects."""
    for seat in range(count):
        player = game.players[seat]
        key = game.draws[player] + np.uint64(salt + 1) * np.uint64(0x9E3779B97F4A7C15)
        key = (key ^ key >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
        key = (key ^ key >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
        slot = seat
        while slot and game.keys[slot - 1] > key:
            game.keys[slot], game.players[slot] = game.keys[slot - 1], game.players[slot - 1]
            slot -= 1
        game.keys[slot], game.players[slot] = key, player


@inlined
def _follow(
    grove: Grove,
    game: Game,
    terms: int,
    count: int,
    raw: Floats,
    scoring: Scoring,
    weight: float,
    credit: Floats,
) -> None:
    """Credit the players with their jumps as they move one by one, in the order of their seats."""
    for moves in range(count + 2):
        for output in range(len(raw)):
            game.raws[moves, output] = 0.0 if moves else raw[output]
    for at in range(terms):
        term, entered, left = game.terms[at], 0, count + 1
        step = game.steps[term.step]
        while step.above >= 0:
            if step.moved:
                entered = max(entered, game.seat[step.column] + 1)
            else:
                left = min(left, game.seat[step.column] + 1)
            step = game.steps[step.above]
        if entered < left:
            add_change(grove, term.leaf, term.before, 1.0, game.raws[entered])
            add_change(grove, term.leaf, term.before, -1.0, game.raws[left])
    for moves in range(count + 1):
        score(scoring, game.raws[moves], game.scores[moves])
        for output in range(len(raw)):
            game.raws[moves + 1, output] += game.raws[moves, output]
    for player in game.players[:count]:
        for output in range(game.scores.shape[1]):
            jump = (
                game.scores[game.seat[player], output] - game.scores[game.seat[player] + 1, output]
            )
            credit[player, output] += weight * jump
