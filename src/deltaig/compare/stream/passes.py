"""Run a step over every batch of a feed and merge what it returns, here or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from deltaig.attribution.threads import run_ahead
from deltaig.compare.contender import Contender
from deltaig.compare.options import Progress
from deltaig.compare.stream.batch import Batch
from deltaig.compare.stream.feed import Layout, MemoryPart, Part
from deltaig.compare.tallies.moments import merged
from deltaig.errors import DeltaigError, InputError


class Step:
    """Summarises one batch. Summaries must merge to the same whole in any order and grouping.

    takes_any_length: it needs little memory for a row, so a table in memory is one batch.
    """

    stage: str
    takes_any_length = False

    def __call__(self, models: Sequence[Contender], batch: Batch) -> Any:
        raise NotImplementedError

    def start(self, models: Sequence[Contender], batch: Batch) -> Callable[[], Any]:
        """Do all that needs the models. What is returned gives the summary, on any thread."""
        summary = self(models, batch)
        return lambda: summary

    @property
    def threads(self) -> int:
        return 1

    def merge(self, first: Any, second: Any) -> Any:
        return merged(first, second)


@dataclass(frozen=True, eq=False)
class Job:
    """One pass's work on any part. `whole` saves hashing rows in memory on every pass."""

    step: Step
    layout: Layout
    batch_rows: int
    whole: Batch | None = None

    def run(
        self, models: Sequence[Contender], part: Part, start: int, tick: Callable[[int], None]
    ) -> tuple[int, Any]:
        """The part's row count and summary; `start` is the position of its first row."""
        done, summary = 0, None

        def started() -> Iterator[Callable[[], Any]]:
            nonlocal done
            for batch in self._batches(part, start):
                try:
                    finish = self.step.start(models, batch)
                except DeltaigError as error:
                    if start + done and "counted from 0" in str(error):
                        error.args = (str(error).replace("from 0", f"from row {start + done:,}"),)
                    raise
                done += len(batch)
                tick(len(batch))
                yield finish

        for more in run_ahead(started(), self.step.threads):
            summary = more if summary is None else self.step.merge(summary, more)
        return done, summary

    def _batches(self, part: Part, start: int) -> Iterator[Batch]:
        if self.whole is not None:
            for first in range(0, len(self.whole), self.batch_rows):
                yield self.whole.take(slice(first, first + self.batch_rows))
            return
        for piece in part.pieces(self.batch_rows):
            yield self.layout.batch(piece, start)
            start += len(piece.table)


class Workers(Protocol):
    def run(
        self, job: Job, parts: Sequence[Part], starts: Sequence[int], tick: Callable[[int], None]
    ) -> Iterator[tuple[int, int, Any]]:
        """Each part's number, row count and summary, in any order."""


@dataclass(frozen=True, eq=False)
class Local:
    models: Sequence[Contender]

    def run(
        self, job: Job, parts: Sequence[Part], starts: Sequence[int], tick: Callable[[int], None]
    ) -> Iterator[tuple[int, int, Any]]:
        for number, (part, start) in enumerate(zip(parts, starts, strict=True)):
            yield number, *job.run(self.models, part, start, tick)


@dataclass(eq=False)
class Passes:
    """The passes over one table. The first of them learns `sizes`, the row count of each part."""

    workers: Workers
    parts: Sequence[Part]
    layout: Layout
    batch_rows: int
    progress: Progress | None = None
    row_count: int | None = None
    sizes: list[int] | None = None

    @cached_property
    def whole(self) -> Batch | None:
        """All the rows, if they are in this process's memory."""
        part = self.parts[0]
        if not (isinstance(self.workers, Local) and isinstance(part, MemoryPart)):
            return None
        return self.layout.batch(next(part.pieces(len(part.whole.table))), 0)

    def run(self, step: Step, batch_rows: int | None = None) -> Any:
        sizes, starts, done, whole = [0] * len(self.parts), [0], 0, None
        for size in (self.sizes or sizes)[:-1]:
            starts.append(starts[-1] + size)

        def tick(rows: int) -> None:
            nonlocal done
            done += rows
            if self.progress is not None:
                self.progress(step.stage, done, self.row_count)

        tick(0)
        if self.whole is not None and step.takes_any_length:
            batch_rows = len(self.whole)
        job = Job(step, self.layout, batch_rows or self.batch_rows, self.whole)
        for number, size, summary in self.workers.run(job, self.parts, starts, tick):
            sizes[number] = size
            if summary is not None:
                whole = summary if whole is None else step.merge(whole, summary)
        if self.sizes not in (None, sizes):
            raise changed_error()
        self.sizes, self.row_count = sizes, sum(sizes)
        return whole


def changed_error() -> InputError:
    return InputError(
        "The table gave other rows when it was read again, and an audit reads it several times. "
        "Audit a copy that nothing writes to, or persist a Dask DataFrame that samples at random."
    )
