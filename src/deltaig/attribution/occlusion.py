"""Occlusion: a row's score minus its score with one column or group set to the baseline."""

import numpy as np

from deltaig.arrays import Floats, Index
from deltaig.attribution.loss import Loss
from deltaig.attribution.mixtures import Mixer, Players
from deltaig.attribution.route import Credit, Route, Setup
from deltaig.tables.table import Table


def build(setup: Setup) -> Route:
    """Averaged over the baseline's rows with their weights. The values do not add up."""
    players = Players(setup)
    slots, starts, weights = _distinct_patches(setup, players)
    sources, source_of = np.unique(starts, return_inverse=True)

    def explain(rows: Table, loss: Loss | None) -> Credit:
        mixer = Mixer(setup, rows, loss)
        values = np.zeros((len(rows), players.count, mixer.outputs))

        def add_credit(block: Index) -> None:
            differing = players.differ(mixer.rows[block], mixer.baseline[sources])
            at, patch = np.nonzero(differing[:, source_of, slots])
            row, player = block[at], players.live[slots[patch]]
            occluded = mixer.mix(
                row, starts[patch], lambda part: players.of_column != player[part, None]
            )
            drops = mixer.worth(mixer.row_scores[row], row) - occluded
            np.add.at(values, (row, player), weights[patch, None] * drops)

        for block in mixer.blocks(len(slots)):
            add_credit(block)
        return Credit(values, adds_up=False)

    return explain


def _distinct_patches(setup: Setup, players: Players) -> tuple[Index, Index, Floats]:
    """Each distinct value of each live player: its player, a baseline row with it, its weight."""
    slots, starts, weights = [], [], []
    for slot, columns in enumerate(players.members):
        bits = setup.baseline.values[:, columns].view(np.int64)
        _, first, patch = np.unique(bits, axis=0, return_index=True, return_inverse=True)
        slots.append(np.full(len(first), slot))
        starts.append(first)
        weights.append(np.bincount(patch.ravel(), setup.weights))
    return np.concatenate(slots), np.concatenate(starts), np.concatenate(weights)
