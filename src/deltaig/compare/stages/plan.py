"""All that must be settled before the main pass: the reference, the terms and the samples."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from deltaig.arrays import Floats, Mask
from deltaig.attribution.groups import assign_groups
from deltaig.attribution.threads import thread_count
from deltaig.compare.contender import Method
from deltaig.compare.options import Options
from deltaig.compare.pair import Terms, has_label
from deltaig.compare.stages import extras
from deltaig.compare.stages.alignment import Lineup, choose_method
from deltaig.compare.stages.anchor import read_anchor
from deltaig.compare.stages.explain import Bench, ExplainRows, Kept
from deltaig.compare.stages.lines import LineWriter
from deltaig.compare.stages.reference import (
    POOL_ROWS,
    Population,
    Reference,
    choose_reference,
    read_baseline,
    require_enough_rows,
)
from deltaig.compare.stages.survey import Census, CountRows, ScoreRows, Survey
from deltaig.compare.stream.batch import Batch, HashSample, Largest
from deltaig.compare.stream.feed import Feed, find_column
from deltaig.compare.stream.passes import Local, Passes, changed_error
from deltaig.compare.tallies.levels import Binning
from deltaig.errors import InputError, listing
from deltaig.tables.memory import require_memory
from deltaig.tables.sampling import Quotas
from deltaig.tables.table import Table

# The most attributions of one model that a sample holds, and that a file's audit keeps whole.
_SAMPLE_CELLS = 1 << 21
_KEPT_CELLS = 4_000_000
_EVIDENCE_ROWS = (50, 20_000)
_MOST_CHANGED_ROWS = (10, 200)
# The gain in correlation that shows another pairing of two models' classes to be the better one.
_CLEARLY_BETTER = 0.3
_LINE_NAMES = (
    "row output score_a score_b delta_score shift abs_delta_score delta_l1 decision_a decision_b "
    "flip flip_direction label outcome loss_a loss_b loss_change"
)


@dataclass(frozen=True, eq=False)
class Plan:
    """step: the main pass. pool: a sample of the rows. relevance_rows: those that were permuted."""

    lineup: Lineup
    census: Census
    reference: Reference
    method_reason: str
    step: ExplainRows
    pool: Table
    relevance_rows: int


def rows_within(cells: int, width: int, limits: tuple[int, int]) -> int:
    """How many rows of this width hold that many cells, within limits."""
    return int(np.clip(cells // width, *limits))


def make_plan(lineup: Lineup, feed: Feed, options: Options, passes: Passes, scratch: Any) -> Plan:
    """`scratch` is called for a folder, if the lines of the rows must go to files."""
    layout, is_local = lineup.layout, isinstance(passes.workers, Local)
    shape = (len(lineup.features), layout.outputs)
    if feed.table is not None and is_local:
        require_memory((len(feed.table), *shape, 3), "The attributions of A, B and their change")
    terms, anchor_words = _first_terms(lineup, feed, options)
    name, reason, switches = choose_method(lineup, options.method)
    threads = thread_count(options.n_jobs if is_local else options.n_jobs or 1)
    seed, cut = int(options.seed), options.threshold
    method = Method(
        name, switches, options.permutations, options.tolerance, seed, threads, cut, feed.has_labels
    )
    given = read_baseline(options.baseline, lineup, passes)

    census: Census = passes.run(CountRows(lineup.features, lineup.segment_by))
    rows, width = int(census.buckets.counts.sum()), shape[0] * shape[1]
    require_enough_rows(options.baseline, rows)
    keep = is_local and (feed.table is not None or rows * width <= _KEPT_CELLS)

    def sample(size: int, full: bool = False) -> HashSample:
        quotas = Quotas.of(census.full_buckets if full else census.buckets, size)
        return HashSample(quotas, full)

    evidence = sample(rows_within(_SAMPLE_CELLS, width, _EVIDENCE_ROWS), full=True)
    selections = {"pool": sample(rows_within(_SAMPLE_CELLS, shape[0], (256, POOL_ROWS)))}
    if census.labelled or lineup.segment_by:
        size = rows_within(_SAMPLE_CELLS, shape[0], _EVIDENCE_ROWS)
        if not lineup.segment_by:  # Twice what should hold enough labels to find relevant features.
            wanted = extras.relevance_rows(census.labelled, shape[0])
            size = min(size, 2 * wanted * rows // census.labelled)
        selections["full"] = sample(size, full=True)
    scoring = ScoreRows(selections, keep)
    survey: Survey = passes.run(scoring)
    samples = finish_samples(scoring, survey)
    audited = Population(survey.scores, samples["pool"])
    _check_guessed_classes(lineup, audited.pool.scores)
    reference = choose_reference(options.baseline, given, audited, lineup, passes)
    bench = Bench(reference.baseline, method, _spreads(reference, audited, options))

    permuted = 0
    if census.labelled and terms.relevant is None:
        relevant, permuted = _find_relevant(lineup, bench, samples["full"], census.labelled)
        terms = replace(terms, relevant=relevant)
    if survey.squared_errors is not None:
        terms = replace(terms, fix_margin=float(np.sqrt(survey.squared_errors.mean).mean()) / 10)
    outputs = None if layout.outputs == 1 else layout.classes or range(layout.outputs)
    folder: Path | None = None if keep else scratch()
    step = ExplainRows(
        selections={
            "evidence": evidence,
            "probe": sample(min(extras.probe_rows(rows), evidence.quotas.size)),
            "most_changed": Largest(rows_within(_SAMPLE_CELLS // 8, width, _MOST_CHANGED_ROWS)),
        },
        bench=bench,
        terms=terms,
        binnings=[_binning(name, lineup, census, samples["full"]) for name in lineup.segment_by],
        writer=LineWriter(terms, outputs, anchor_words, _id_column(feed.head, layout.id_at)),
        folder=folder,
        kept=[Kept(own) for own in np.concatenate(survey.kept).swapaxes(0, 1)] if keep else [],
    )
    return Plan(lineup, census, reference, reason, step, audited.pool.table, permuted)


def finish_samples(step: ScoreRows | ExplainRows, summary: Any) -> dict[str, Batch]:
    """A sample that falls short of its quotas shows that the rows are not those of the census."""
    samples = step.finish(summary) if all(summary.picked.values()) else {}
    for name, selection in step.selections.items():
        if (
            isinstance(selection, HashSample)
            and len(samples.get(name, ())) != selection.quotas.size
        ):
            raise changed_error()
    return samples


def _first_terms(lineup: Lineup, feed: Feed, options: Options) -> tuple[Terms, str | None]:
    """What the options alone settle, so that a mistake in them shows before any work."""
    layout, names = lineup.layout, lineup.features
    anchor, words = read_anchor(options.anchor, layout.classes, layout.outputs, feed.has_labels)
    no_groups = options.groups is None
    group_names, groups = ([], None) if no_groups else assign_groups(options.groups or {}, names)
    relevant = None
    if options.relevant is not None:
        wanted = [options.relevant] if isinstance(options.relevant, str) else options.relevant
        relevant = np.zeros(len(names), dtype=bool)
        relevant[[find_column(names, name, "relevant") for name in wanted]] = True
    terms = Terms(
        task=lineup.pair[0].model.task,
        features=names,
        classes=layout.classes,
        top_k=int(options.top_k),
        precision=max(who.model.precision for who in lineup.pair),
        anchor=anchor,
        relevant=relevant,
        group_names=tuple(group_names),
        groups=groups,
    )
    return terms, words


def _check_guessed_classes(lineup: Lineup, scores: Floats) -> None:
    """Refuse a guess at the labels of numbered classes if another pairing clearly fits better."""
    if {"A", "B"}.isdisjoint(lineup.guessed):
        return
    from scipy.optimize import linear_sum_assignment

    scores = np.dstack([-scores, scores]) if scores.shape[2] == 1 else scores
    centered = scores - scores.mean(axis=0)
    unit = centered / np.maximum(
        np.linalg.norm(centered, axis=0), 1e-9 * abs(scores).max() + 1e-300
    )
    correlations = unit[:, 0].T @ unit[:, 1]
    ours, best = linear_sum_assignment(correlations, maximize=True)
    fit, guess = correlations[ours, best], correlations.diagonal()
    if (fit > np.maximum(guess, 0) + _CLEARLY_BETTER).sum() > 1:
        raise InputError(
            f"Model {lineup.guessed[0]} knows its classes only by number. Read as the other "
            "model's labels in sorted order, its scores do not follow that model's, so it may have "
            "been trained on another coding. Pass classes= (--class) with the labels that 0, 1, "
            f"... stand for: {listing(sorted(lineup.layout.classes or ()))} if that order is right."
        )


def _spreads(reference: Reference, audited: Population, options: Options) -> Floats:
    if options.units is None:
        return np.ones(2)
    sizes = np.abs(audited.scores.mean).max(axis=1)
    for label, spread, size in zip("AB", reference.spreads, sizes, strict=True):
        if not spread > 1e-12 * size:
            raise InputError(
                f"Model {label}'s score is the same on all the reference rows, so it has no "
                "spread to standardize by. Pass a baseline of varied rows."
            )
    return reference.spreads


def _find_relevant(
    lineup: Lineup, bench: Bench, sample: Batch, labelled: int
) -> tuple[Mask | None, int]:
    """The relevant features, and how many rows were permuted to find them."""
    targets, count = np.asarray(sample.targets), len(lineup.features)
    known = np.flatnonzero(has_label(targets))
    rows = sample.take(known[: extras.relevance_rows(labelled, count)])
    if count <= extras.RELEVANT_FEATURES:
        return np.ones(count, dtype=bool), 0
    if len(rows) < 2:
        return None, 0
    return extras.relevant_features(lineup, bench, rows), len(rows)


def _binning(name: str, lineup: Lineup, census: Census, sample: Batch) -> Binning:
    table, at = sample.column(name, lineup.features)
    is_category = table is sample.table and bool(lineup.categories[at])
    return Binning.of(name, table, at, census.distinct[name], is_category)


def _id_column(head: Table, at: int | None) -> tuple[str, Any] | None:
    """The IDs' name among the lines, and the one type that all batches give them."""
    if at is None:
        return None
    column, name = head.columns[at], head.names[at]
    if name in _LINE_NAMES.split() or name.startswith("reason_"):
        name = f"{name} (ID)"
    kinds = {"i": pa.int64(), "u": pa.uint64(), "f": pa.float64()}
    return name, pa.string() if column.levels is not None else kinds.get(
        column.dtype.kind, pa.string()
    )
