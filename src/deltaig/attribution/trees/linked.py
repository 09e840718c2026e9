"""Trees under a link or a loss: take the crossings of all trees in path order, and link each state.

Slow twin: `tests/support/slow_trees.py`.
"""

from collections.abc import Callable
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from deltaig.arrays import FLOAT64_EPS, Floats
from deltaig.attribution.compiling import inlined, lean_kernel
from deltaig.attribution.loss import Loss
from deltaig.attribution.route import Credit, Setup
from deltaig.attribution.threads import map_blocks
from deltaig.attribution.trees.crossings import (
    CROSSING,
    FIRST_CROSSING,
    Ordering,
    Path,
    find_crossings,
    make_ordering,
    make_stretches,
    sort_crossings,
)
from deltaig.attribution.trees.layout import Ends, Grove, Layout, answer, latest, signed_gap
from deltaig.attribution.trees.scoring import Scoring, count_scores, make_scoring, score
from deltaig.attribution.trees.tied_jumps import Game, add_change, list_terms, make_game, share_jump
from deltaig.models.forms.links import zero_probability_error

# Sampled orders for a large tie, over the whole baseline, and the least for each of its rows.
_PERMUTATIONS, _LEAST_PAIRS = 1024, 4
# Paths times trees for one thread between chances to hear Ctrl-C.
_PATHS_PER_BLOCK = 100_000
_LOW_WORD = 0xFFFFFFFF


class Starts(NamedTuple):
    ends: Ends
    weights: Floats
    constant: Floats


class Work(NamedTuple):
    """One thread's scratch space. `scores` holds the score before and after a jump."""

    path: Path
    stretches: np.ndarray
    crossings: np.ndarray
    ordering: Ordering
    game: Game
    scoring: Scoring
    raw: Floats
    scores: Floats
    credit: Floats


def build(layout: Layout, baseline: Ends, setup: Setup) -> Callable[[Ends, Loss | None], Credit]:
    link, trees = layout.trees.link, len(layout.split_counts)
    grove, constant, reach = layout.grove(0, trees), layout.constant(), layout.reach().max()
    error = 0.0
    if link.kind == "log_probability":
        # On this grid sums of probabilities are exact, so a class that loses its last vote is 0.
        parts = np.append(grove.leaves, constant)
        least = max(parts[parts > 0].min(), link.floor or 0.0)
        grove = grove._replace(leaves=np.round(grove.leaves / FLOAT64_EPS) * FLOAT64_EPS)
        constant = np.round(constant / FLOAT64_EPS) * FLOAT64_EPS
        error = 4 * trees * FLOAT64_EPS / least
    starts = Starts(baseline, np.array(setup.weights), constant)
    digests = (blake2b(f"{setup.seed} {name}".encode(), digest_size=8) for name in setup.names)
    draws = np.frombuffer(b"".join(digest.digest() for digest in digests), "<u8")
    pairs = max((setup.permutations or _PERMUTATIONS) // (2 * len(setup.weights)), _LEAST_PAIRS)
    largest_block = min(max(_PATHS_PER_BLOCK // (trees * len(setup.weights)), 1), 256)

    def attribute(rows: Ends, loss: Loss | None) -> Credit:
        outputs = 1 if loss is not None else count_scores(link, len(constant))
        values, peaks = np.zeros((*rows.places.shape, outputs)), np.zeros(len(rows.places))
        if not len(grove.splits):
            return Credit(values)
        targets = np.empty((len(values), 0)) if loss is None else np.array(loss.targets, order="C")

        def add_block(block: slice) -> bool:
            scoring = make_scoring(link, loss, len(constant))
            game = make_game(grove, len(constant), outputs, draws, pairs)
            work = _make_work(grove, game, scoring)
            return _add_credit(
                grove, starts, rows.take(block), targets[block], work, values[block], peaks[block]
            )

        block = min(largest_block, -(-len(values) // setup.n_jobs))
        exact = all(map_blocks(add_block, len(values), block, setup.n_jobs))
        if link.kind == "log_probability" and not np.isfinite(values).all():
            raise zero_probability_error()
        # Rounding in the raw sum reaches the score through the link's slope.
        slope = {"exp": peaks[:, None], "signed_square": 2 * reach}.get(link.kind, 1.0)
        return Credit(values, exact, size=(1 + reach) * slope, error=error)

    return attribute


def _make_work(grove: Grove, game: Game, scoring: Scoring) -> Work:
    columns, room = len(grove.columns), len(grove.leaves) + FIRST_CROSSING
    raw_outputs, outputs = game.raws.shape[1], game.scores.shape[1]
    answers = np.empty((2, len(grove.questions.kind)), np.int64)
    return Work(
        path=Path(answers[0], answers[1], np.empty((columns, 3))),
        stretches=make_stretches(room),
        crossings=np.zeros(room, CROSSING),
        ordering=make_ordering(room),
        game=game,
        scoring=scoring,
        raw=np.empty(raw_outputs),
        scores=np.empty((2, outputs)),
        credit=np.zeros((columns, outputs)),
    )


@lean_kernel
def _add_credit(
    grove: Grove,
    starts: Starts,
    rows: Ends,
    targets: Floats,
    work: Work,
    out: Floats,
    peaks: Floats,
) -> bool:
    """Fill `out`, (rows, columns, outputs), and return whether every tie was shared exactly.

    `peaks` gets each row's largest linked score at either end of a path.
    """
    exact, path, linked = True, work.path, work.scoring.linked
    for row in range(len(out)):
        answer(grove.questions, rows.features[row], path.row)
        for at in range(targets.shape[1]):
            work.scoring.target[at] = targets[row, at]
        for start in range(len(starts.weights)):
            answer(grove.questions, starts.ends.features[start], path.start)
            for at, column in enumerate(grove.columns):
                origin = rows.places[row, column]
                path.motions[at, 0] = origin
                gap = signed_gap(origin, starts.ends.places[start, column])
                path.motions[at, 1], path.motions[at, 2] = gap, latest(gap)
            for at in range(len(work.raw)):
                work.raw[at] = starts.constant[at]
            end = find_crossings(grove, path, work.stretches, work.crossings, work.raw)
            score(work.scoring, work.raw, work.scores[0])
            for value in linked:
                peaks[row] = max(peaks[row], value)
            exact &= _sweep(grove, end, starts.weights[start], start, work)
            for value in linked:
                peaks[row] = max(peaks[row], value)
        for at, column in enumerate(grove.columns):
            for output in range(out.shape[2]):
                out[row, column, output], work.credit[at, output] = work.credit[at, output], 0.0
    return exact


@inlined
def _sweep(grove: Grove, end: int, weight: float, salt: int, work: Work) -> bool:
    """Go from the row to the baseline, crediting each jump of the linked score to its columns."""
    crossings, before, after = work.crossings, work.scores[0], work.scores[1]
    keys = work.ordering.keys[: sort_crossings(grove, crossings, end, work.ordering)]
    exact, first = True, 0
    while first < len(keys):
        column = crossings[keys[first] & _LOW_WORD].column
        last, shared = first, False
        while last < len(keys) and keys[last] >> 32 == keys[first] >> 32:
            crossing = crossings[keys[last] & _LOW_WORD]
            shared |= (crossing.column != column) | (crossing.tangled != 0)
            last += 1
        if shared:
            steps = terms = 0
            for at in range(first, last):
                crossing = crossings[keys[at] & _LOW_WORD]
                steps, terms = list_terms(grove, work.path, crossing, work.game, steps, terms)
            exact &= share_jump(
                grove, work.game, terms, work.raw, work.scoring, weight, salt, work.credit
            )
        for at in range(first, last):
            crossing = crossings[keys[at] & _LOW_WORD]
            add_change(grove, crossing.after, crossing.before, 1.0, work.raw)
        score(work.scoring, work.raw, after)
        if not shared:
            for output in range(len(after)):
                work.credit[column, output] += weight * (before[output] - after[output])
        before, after, first = after, before, last
    return exact
