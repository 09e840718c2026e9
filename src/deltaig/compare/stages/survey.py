"""The two passes before any row is explained: a census of the rows, then the models' scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from deltaig.arrays import Floats
from deltaig.attribution.self_check import require_finite
from deltaig.compare.contender import Contender, naming
from deltaig.compare.pair import has_label
from deltaig.compare.stream.batch import Batch, HashSample, Largest
from deltaig.compare.stream.feed import fold_targets
from deltaig.compare.stream.passes import Step
from deltaig.compare.tallies.levels import Distinct, column_texts
from deltaig.compare.tallies.moments import Moments, merged
from deltaig.models.categories import holds_codes, spell
from deltaig.tables.sampling import Buckets, mix, present_labels
from deltaig.tables.table import Table

_EXAMPLES = 5


@dataclass(frozen=True)
class Strangers:
    """Rows with a category that a model never saw, and the first few of those labels."""

    rows: int
    examples: tuple[str, ...]

    def __add__(self, other: Strangers) -> Strangers:
        examples = sorted({*self.examples, *other.examples})[:_EXAMPLES]
        return Strangers(self.rows + other.rows, tuple(examples))


@dataclass(frozen=True, eq=False)
class Census:
    """buckets, full_buckets: the counts that samples by `keys` and by `full_keys` are drawn from.

    digest: a sum of hashes, the same for the same rows in any order.
    flags: how many labels of a regression are 0 or 1. unseen: by model and feature.
    """

    buckets: Buckets
    full_buckets: Buckets
    labelled: int
    flags: int
    digest: int
    unseen: dict[tuple[str, int], Strangers]
    distinct: dict[str, Distinct]


@dataclass(frozen=True, eq=False)
class CountRows(Step):
    features: Sequence[str]
    segment_by: Sequence[str] = ()
    stage = "Reading"
    takes_any_length = True

    def __call__(self, models: Sequence[Contender], batch: Batch) -> Census:
        exact, targets = mix(batch.ties), batch.targets
        labelled = flags = 0
        if targets is not None:
            exact = fold_targets(exact, targets, exact=True)
            labelled = int(has_label(targets).sum())
            flags = int(((targets == 0) | (targets == 1)).sum()) if targets.ndim == 2 else 0
        return Census(
            buckets=Buckets.of(batch.keys),
            full_buckets=Buckets.of(batch.full_keys),
            labelled=labelled,
            flags=flags,
            digest=int(exact.sum(dtype=np.uint64)),
            unseen={key: n for who in models for key, n in _unseen(who, batch.table).items()},
            distinct={
                name: Distinct.of(*batch.column(name, self.features)) for name in self.segment_by
            },
        )


def _unseen(who: Contender, table: Table) -> dict[tuple[str, int], Strangers]:
    found = {}
    for position, known in who.model.inputs.categories.items():
        at = int(who.inputs_at[position])
        if known is None or at < 0:
            continue
        has_text = any(not isinstance(label, Real | np.bool_ | None) for label in known)
        if has_text and holds_codes(table):
            continue  # An array holds the codes of such a column, not its labels.
        codes, labels = present_labels(table, at)
        seen = {*known, *map(spell, known)}
        new = [
            n for n, label in enumerate(labels) if label not in seen and spell(label) not in seen
        ]
        if new:
            examples = sorted(column_texts([labels[n] for n in new]))[:_EXAMPLES]
            found[who.label, at] = Strangers(int(np.isin(codes, new).sum()), tuple(examples))
    return found


@dataclass(frozen=True, eq=False)
class Gathering(Step):
    """A step that also gathers rows: its summaries have `picked`, with a list by selection."""

    selections: Mapping[str, HashSample | Largest]

    def pick(self, batch: Batch) -> dict[str, list[Batch]]:
        return {name: selection.pick(batch) for name, selection in self.selections.items()}

    def merge(self, first: Any, second: Any) -> Any:
        whole = merged(first, second)
        picked = {name: self.selections[name].trim(rows) for name, rows in whole.picked.items()}
        return replace(whole, picked=picked)

    def finish(self, summary: Any) -> dict[str, Batch]:
        return {name: self.selections[name].finish(rows) for name, rows in summary.picked.items()}


@dataclass(frozen=True, eq=False)
class Survey:
    """scores: of A and B, (2, outputs). squared_errors: of A's predictions, in regression.

    kept: each batch's scores in order, if they were asked for.
    """

    scores: Moments
    squared_errors: Moments | None
    picked: dict[str, list[Batch]]
    kept: list[Floats] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class ScoreRows(Gathering):
    keep: bool = False
    stage = "Scoring"

    def __call__(self, models: Sequence[Contender], batch: Batch) -> Survey:
        scores, errors = score_both(models, batch.table), None
        if batch.targets is not None and batch.targets.ndim == 2:
            errors = Moments.of(np.square(scores[:, 0] - batch.targets))
        picked = self.pick(replace(batch, scores=scores))
        return Survey(Moments.of(scores), errors, picked, [scores] if self.keep else [])


def score_both(models: Sequence[Contender], table: Table, what: str = "rows") -> Floats:
    """(rows, 2, outputs)."""
    scores = []
    for who in models:
        with naming(who.label):
            scores.append(who.scores(table))
            require_finite(scores[-1], what)
    # Rows lie innermost, as NumPy is slow over a short axis.
    return np.stack([own.T for own in scores], out=np.empty((2, *scores[0].T.shape))).transpose(
        2, 0, 1
    )
