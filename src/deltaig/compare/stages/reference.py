"""The baseline that A and B share, and a second one to test how much it matters."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deltaig.arrays import Floats, Index
from deltaig.attribution.baseline import Baseline, as_baseline
from deltaig.attribution.tilting import effective_size, tilt
from deltaig.compare.records import ReferenceInfo
from deltaig.compare.stages.alignment import Lineup, baseline_layout
from deltaig.compare.stages.survey import CountRows, ScoreRows, score_both
from deltaig.compare.stages.typical import Profile, ProfileColumns, exact_medians, zero_row
from deltaig.compare.stream.batch import Batch, HashSample
from deltaig.compare.stream.feed import Feed, open_feed
from deltaig.compare.stream.passes import Local, Passes
from deltaig.compare.tallies.moments import Moments
from deltaig.errors import InputError
from deltaig.tables.convert import concat
from deltaig.tables.sampling import Quotas
from deltaig.tables.table import Table

BASELINE_ROWS = 64
POOL_ROWS = 2048
_LEAST_ROWS = 30
_MOST_GIVEN_ROWS = 128
_LEAST_SECOND_ROWS = 16
# Weights may be worth no less than this share of their rows. Above twice that, no others are tried.
_LEAST_EFFECTIVE_SHARE = 0.25
_TRIES = 8
# A gap below this many standard deviations of the score is a match.
MATCHED = 1e-7


@dataclass(frozen=True, eq=False)
class Population:
    """A table's scores under A and B, (2, outputs), and a fair sample of its rows with theirs."""

    scores: Moments
    pool: Batch

    def __len__(self) -> int:
        return int(self.scores.count.flat[0])

    def matched(self, rows: Index) -> tuple[Baseline, Index, float]:
        """A baseline from among these rows of the pool, the rows that it took, and its gap."""
        mean, spread = self.scores.mean.ravel(), np.sqrt(self.scores.variance.ravel())
        unit = np.maximum(spread, 1e-6 * np.abs(mean).max() + 1e-300)
        size, tries = min(BASELINE_ROWS, len(rows)), []
        for taken in rows[: len(rows) // size * size].reshape(-1, size)[:_TRIES]:
            scores = self.pool.scores[taken].reshape(size, -1)
            weights = tilt(scores, mean, _LEAST_EFFECTIVE_SHARE * size)
            gaps = np.abs(weights @ scores - mean)
            miss, share = max((gaps / unit).max(), MATCHED), effective_size(weights) / size
            tries.append(((miss, -share), taken, weights, float(gaps.max())))
            if miss == MATCHED and share >= 2 * _LEAST_EFFECTIVE_SHARE:
                break
        _, taken, weights, gap = min(tries, key=lambda tried: tried[0])
        return Baseline(self.pool.table.take(taken), weights), taken, gap


@dataclass(frozen=True, eq=False)
class Reference:
    """second: another baseline, drawn apart from the first; None if there are too few rows.

    spreads: each model's standard deviation of scores on the reference rows.
    """

    baseline: Baseline
    second: Baseline | None
    info: ReferenceInfo
    spreads: Floats


def read_baseline(baseline: Any, lineup: Lineup, passes: Passes) -> Baseline | Population | None:
    """Read what the user gave, before the audited rows are: a large table becomes a population."""
    if baseline is None or isinstance(baseline, str):
        if baseline == "zero":
            zero_row(lineup.layout.like, lineup.categories, lineup.features)
        return None
    if (
        hasattr(baseline, "rows")
        and hasattr(baseline, "weights")
        and not hasattr(baseline, "shape")
    ):
        given = as_baseline(baseline)
        return replace(given, table=baseline_layout(lineup, given.table).select(given.table))
    feed = open_feed(baseline, what="The baseline")
    layout = baseline_layout(lineup, feed.head)
    table = _if_small(feed)
    if table is not None:
        return as_baseline(layout.select(table))
    own = Passes(Local(lineup.pair), feed.parts, layout, passes.batch_rows, passes.progress)
    census = own.run(CountRows(lineup.features))
    step = ScoreRows({"pool": HashSample(Quotas.of(census.buckets, POOL_ROWS))})
    survey = own.run(step)
    return Population(survey.scores, step.finish(survey)["pool"])


def require_enough_rows(baseline: Any, rows: int) -> None:
    if baseline is None and rows < _LEAST_ROWS:
        raise InputError(
            f"The table has {rows} row{'s' * (rows > 1)}, and it takes at least {_LEAST_ROWS} to "
            "serve as their own reference. Pass baseline= (--baseline) with typical rows, such as "
            "the training data."
        )


def choose_reference(
    kind: Any,
    given: Baseline | Population | None,
    audited: Population,
    lineup: Lineup,
    passes: Passes,
) -> Reference:
    if isinstance(kind, str):
        return _single_row(kind, audited, lineup, passes)
    if isinstance(given, Baseline):
        return _as_given(given, audited, lineup)
    whole = audited if given is None else given
    everyone = np.arange(len(whole.pool))
    baseline, taken, gap = whole.matched(everyone)
    rest = np.setdiff1d(everyone, taken)
    second = whole.matched(rest)[0] if len(rest) >= _LEAST_SECOND_ROWS else None
    source = "audited rows" if given is None else "rows of the baseline table"
    words = f"{len(taken)} of the {len(whole):,} {source}, weighted to both models' mean scores"
    info = _describe("matched", words, baseline, len(whole), gap)
    return Reference(baseline, second, info, _spreads(whole.scores.variance))


def _if_small(feed: Feed) -> Table | None:
    tables: list[Table] = []
    for part in feed.parts:
        for piece in part.pieces(_MOST_GIVEN_ROWS + 1):
            tables.append(piece.table)
            if sum(map(len, tables)) > _MOST_GIVEN_ROWS:
                return None
    return concat(tables)


def _as_given(baseline: Baseline, audited: Population, lineup: Lineup) -> Reference:
    rows, variance = len(baseline.table), audited.scores.variance
    if rows > 1:
        scores = score_both(lineup.pair, baseline.table, "baseline rows")
        centered = scores - np.tensordot(baseline.weights, scores, 1)
        variance = np.tensordot(baseline.weights, np.square(centered), 1)
    second = None
    if len(audited) >= _LEAST_SECOND_ROWS:
        second = audited.matched(np.arange(len(audited.pool)))[0]
    words = "the one row that was given" if rows == 1 else f"the {rows:,} rows that were given"
    return Reference(
        baseline, second, _describe("given", words, baseline, rows), _spreads(variance)
    )


def _single_row(kind: Any, audited: Population, lineup: Lineup, passes: Passes) -> Reference:
    pool = audited.pool.table
    profile: Profile = passes.run(ProfileColumns(lineup.categories))
    row = second = profile.row(pool, profile.moments.mean)
    if kind == "zero":
        row = zero_row(pool, lineup.categories, lineup.features)
    elif kind == "median":
        row = profile.row(pool, exact_medians(passes, profile.moments.count))
    else:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # An empty column.
            medians = np.nanmedian(np.where(np.isfinite(pool.values), pool.values, np.nan), axis=0)
        second = profile.row(pool, medians)
    words = (
        "a row of zeros" if kind == "zero" else f"the {kind} of the {len(audited):,} audited rows"
    )
    baseline = as_baseline(row)
    info = _describe(kind, words, baseline, len(audited))
    return Reference(baseline, as_baseline(second), info, _spreads(audited.scores.variance))


def _spreads(variance: Floats) -> Floats:
    return np.sqrt(variance.mean(axis=1))


def _describe(
    kind: Any, words: str, baseline: Baseline, source_rows: int, gap: float | None = None
) -> ReferenceInfo:
    return ReferenceInfo(
        kind=kind,
        description=words,
        rows=len(baseline.table),
        source_rows=source_rows,
        effective_size=baseline.effective_size,
        gap=gap,
    )
