"""The main pass: explain each batch under A and B, tally it, and write its lines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from deltaig.arrays import Floats
from deltaig.attribution.baseline import Baseline
from deltaig.compare.contender import Contender, Method, Witness, naming
from deltaig.compare.pair import Pair, Side, Terms
from deltaig.compare.stages.ledger import Page, write_page
from deltaig.compare.stages.lines import LineWriter
from deltaig.compare.stages.survey import Gathering
from deltaig.compare.stream.batch import Batch
from deltaig.compare.tallies.levels import Binning, LevelTally
from deltaig.compare.tallies.tally import Tally
from deltaig.tables.table import Table

# Each holds a batch, and more would only wait for the models.
_MOST_THREADS = 3


@dataclass(frozen=True, eq=False)
class Bench:
    """How rows are explained. It prepares each model once in each process that it is sent to."""

    baseline: Baseline
    method: Method
    spreads: Floats
    _prepared: dict[str, Witness] = field(default_factory=dict, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Bench, (self.baseline, self.method, self.spreads)

    def witness(self, who: Contender) -> Witness:
        if who.label not in self._prepared:
            spread = float(self.spreads[int(who.label == "B")])  # A twin is in A's units.
            self._prepared[who.label] = Witness(who, self.baseline, self.method, spread)
        return self._prepared[who.label]


@dataclass(eq=False)
class Kept:
    """One model's side of every row. Filled in place, as joining batches would double its memory.

    scores: those of the survey, each of which is written over once it has been used.
    """

    scores: Floats
    side: Any = None

    def make_room(self, part: Side) -> None:
        """For parts like this one. Standard errors stay zero in any that are exact."""
        rows, whole = len(self.scores), self.side
        if whole is None:
            values, base = (_like(array, rows) for array in (part.values, part.base))
            whole = Side(values, base, self.scores)
        if whole.errors is None and part.errors is not None:
            whole = replace(whole, errors=np.zeros_like(whole.values))
        self.side = replace(whole, exact=whole.exact and part.exact)

    def put(self, rows: slice, part: Side) -> None:
        """On any thread: first writing to memory takes as long as explaining a linear model."""
        for name, whole in self.side.arrays.items():
            if name in part.arrays:
                whole[rows] = part.arrays[name]


def _like(array: Floats, rows: int) -> Floats:
    return np.empty_like(array, shape=(rows, *array.shape[1:]))


@dataclass(frozen=True, eq=False)
class Outcome:
    """tables: each batch's rows in order, if all are to be kept."""

    tally: Tally
    by_group: Tally | None
    levels: dict[str, LevelTally]
    pages: list[Page]
    picked: dict[str, list[Batch]]
    tables: list[Table]


@dataclass(frozen=True, eq=False)
class ExplainRows(Gathering):
    """folder: where pages go. kept: for A and B, if all rows are to be."""

    bench: Bench
    terms: Terms
    binnings: Sequence[Binning]
    writer: LineWriter
    folder: Path | None
    kept: Sequence[Kept]
    stage = "Explaining"

    def start(self, models: Sequence[Contender], batch: Batch) -> Callable[[], Outcome]:
        a, b = (self._side(who, number, batch) for number, who in enumerate(models))
        return partial(self._digest, batch, a, b)

    @property
    def threads(self) -> int:
        return min(self.bench.method.n_jobs or 1, _MOST_THREADS)

    def _digest(self, batch: Batch, a: Side, b: Side) -> Outcome:
        for kept, side in zip(self.kept, (a, b), strict=False):
            kept.put(batch.span, side)
        pair = Pair(self.terms, a, b, batch.targets)
        batch, grouped = replace(batch, a=a, b=b, size=pair.delta_l1), pair.by_group()
        levels = {}
        for binning in self.binnings:
            codes = binning.codes(*batch.column(binning.column, self.terms.features))
            levels[binning.column] = LevelTally.of(pair, codes, binning)
        lines = self.writer.lines(batch, pair)
        return Outcome(
            tally=Tally.of(pair),
            by_group=None if grouped is None else Tally.of(grouped),
            levels=levels,
            pages=[write_page(batch.span.start, lines, pair, self.folder)],
            picked=self.pick(batch),
            tables=[batch.table] if self.kept else [],
        )

    def _side(self, who: Contender, number: int, batch: Batch) -> Side:
        known = self.kept[number].scores[batch.span] if self.kept else None
        with naming(who.label):
            side = self.bench.witness(who).side(batch.table, known)
        if self.kept:
            self.kept[number].make_room(side)
        return side
