"""What a verdict is drawn from: a bounded sample of the rows, under every model.

An audit ends with `verdict.judge(evidence, summary) -> Verdict`. That summary is exact and whole
but for the verdict's own parts. The audit then stores the noise, segments and findings, appends
the notes, and fills in `noise_limit` and `above_noise` of features and groups from the noise.
`policy.check(result, policy) -> PolicyResult` then needs nothing but `result.summary`.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from deltaig.arrays import Floats, Mask
from deltaig.compare.contender import Contender
from deltaig.compare.pair import Pair, Side, Terms
from deltaig.compare.records import Estimate, Feature
from deltaig.tables.table import Table


@dataclass(frozen=True, eq=False)
class Figures:
    """The metrics of one pair, and its features and groups in the order of `Terms`.

    `metrics` lacks only those that need a further model pass: stability and baseline sensitivity.
    """

    metrics: dict[str, Estimate]
    differences: dict[str, Estimate]
    features: list[Feature]
    groups: list[Feature]


@dataclass(frozen=True, eq=False)
class Evidence:
    """Up to 20,000 rows in the order of a seeded hash, so that any first part is a fair sample.

    table: the features first, in the order of `terms.features`; then the `segment_by` columns
        and any others that no model reads, but never the target or the IDs. Neither that order nor
        the order of a column's levels is the same from one run to the next: go by names and labels.
    models, inputs: A and B, and the features alone, in the container that they came in.
    categories: the features that are categories by their type or to any model.
    keys: a hash of each row's features, which its duplicates share. Split on its lowest bit.
    targets: as for `Pair`.
    twins: each twin under the same baseline, on the first rows only (up to 2,000). The baseline
        matches the mean scores of A and B alone, so a twin's `base` carries a sampling accident:
        take its mean shift from its `scores`.
    """

    terms: Terms
    table: Table
    models: tuple[Contender, Contender]
    inputs: Table
    categories: Mask
    keys: NDArray[np.uint64]
    targets: np.ndarray | None
    a: Side
    b: Side
    twins: tuple[Side, ...] = ()
    segment_by: tuple[str, ...] = ()
    seed: int = 0

    def pair(self, first: Side, second: Side) -> Pair:
        """The per-row quantities of any two sides, on the rows that both cover."""
        rows = slice(min(len(first), len(second)))
        targets = None if self.targets is None else self.targets[rows]
        return Pair(self.terms, first.take(rows), second.take(rows), targets)

    def rescore(self, model: int, values: Floats) -> Floats:
        """The scores that A (0) or B (1) gives to other values of the features."""
        scores = self.models[model].scores(self.inputs.with_values(values))
        return scores / (self.a, self.b)[model].spread

    def figures(self, first: Side, second: Side) -> Figures:
        """The figures of any two sides, on the rows that both cover, as the audit computes them."""
        from deltaig.compare.tallies.figures import figures_of

        return figures_of(self.pair(first, second))
