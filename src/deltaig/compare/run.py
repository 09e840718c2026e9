"""An audit from start to end. Tables in memory, files and clusters all take this one path."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from deltaig.attribution.explanation import Explanation
from deltaig.attribution.threads import meanwhile
from deltaig.compare.contender import naming
from deltaig.compare.evidence import Evidence
from deltaig.compare.options import Options, Progress
from deltaig.compare.pair import Pair, Side
from deltaig.compare.policy import Policy
from deltaig.compare.records import Provenance
from deltaig.compare.result import Excerpt, Explained, Result, spelled
from deltaig.compare.stages import extras
from deltaig.compare.stages.alignment import Lineup, line_up
from deltaig.compare.stages.explain import Outcome
from deltaig.compare.stages.ledger import Ledger
from deltaig.compare.stages.plan import Plan, finish_samples, make_plan, rows_within
from deltaig.compare.stages.summarise import Origin, summarise, with_verdict
from deltaig.compare.storage.saving import stored_lines
from deltaig.compare.stream.batch import Batch, join_tables
from deltaig.compare.stream.feed import Feed, is_dask, open_feed
from deltaig.compare.stream.passes import Local, Passes
from deltaig.compare.summary import Summary
from deltaig.compare.verdict import judge
from deltaig.errors import DeltaigError
from deltaig.models.forms.linear import Linear
from deltaig.models.read import read_model
from deltaig.tables.table import Table

_BATCH_CELLS = 1 << 20
_BATCH_ROWS = (16, 8192)
# Linear models get through that many rows in less time than it takes to handle a batch.
_LINEAR_BATCH_ROWS = (16, 65_536)
# Methods that call the model thousands of times a row report their progress in smaller steps.
_SLOW_BATCH_ROWS = 512
_TWIN_ROWS = 2000
_EXCERPT_CELLS = 1 << 19
_EXCERPT_ROWS = (20, 2000)
_READ_AS_LOGITS = (
    "Each model's one output was read as log-odds, since all labels are 0 or 1 and some outputs "
    'are negative. If they are predictions, pass output_kind="regression" (--output-kind).'
)


@dataclass(frozen=True, eq=False)
class Venue:
    """Where an audit runs. `scratch` gives a folder that lasts until the result is complete.

    policy: one that will be checked afterwards; a mistake in it shows before the work.
    """

    scratch: Callable[[], Path]
    scheduler: str | None = None
    progress: Progress | None = None
    files: Sequence[Any] | None = None
    policy: Policy | None = None


def run_audit(models: Sequence[Any], X: Any, y: Any, options: Options, venue: Venue) -> Result:
    with _cluster(X, venue) as cluster:
        feed = open_feed(X, y, options.id_column)
        lineup = line_up(models[0], models[1], feed, options)
        if venue.policy is not None:
            venue.policy.require_known("features", lineup.features)
        if cluster is not None:
            cluster.start(lineup.pair, venue.scratch())
            feed = feed.split(cluster.parts_wanted)
        width = max(len(lineup.features) * lineup.layout.outputs, len(feed.head.columns))
        batch_rows = options.batch_rows or rows_within(_BATCH_CELLS, width, _batch_limits(lineup))
        workers = cluster or Local(lineup.pair)
        passes = Passes(
            workers, feed.parts, lineup.layout, batch_rows, venue.progress, feed.row_count
        )
        plan = make_plan(lineup, feed, options, passes, venue.scratch)
        is_slow = options.batch_rows is None and _calls_the_models(lineup, plan)
        are_logits = options.output_kind is None and _are_logits(plan)
        if not are_logits:
            outcome = passes.run(plan.step, min(batch_rows, _SLOW_BATCH_ROWS) if is_slow else None)
    if are_logits:
        result = run_audit(models, X, y, replace(options, output_kind="classification"), venue)
        notes = [_READ_AS_LOGITS, *result.notes]
        return replace(result, summary=result.summary.model_copy(update={"notes": notes}))

    samples = finish_samples(plan.step, outcome)
    origin = Origin(options, venue.files or [None] * 3, feed.targets)
    with meanwhile(lambda: _kept_rows(outcome, feed), plan.step.threads) as kept_rows:
        summary = _conclude(plan, outcome, samples, origin, venue.progress or (lambda *_: None))
    evidence, lines = samples["evidence"], Ledger(outcome.pages).lines()
    shown = evidence.take(
        slice(rows_within(_EXCERPT_CELLS, evidence.a.values[0].size, _EXCERPT_ROWS))
    )
    folder = plan.step.folder
    return Result(
        summary=summary,
        sample=_excerpt(shown, plan, summary.provenance),
        most_changed=_excerpt(samples["most_changed"], plan, summary.provenance),
        baseline=plan.reference.baseline,
        explained=_everything(kept_rows(), plan, summary.provenance),
        row_store=pa.concat_tables(lines) if folder is None else stored_lines(lines, folder),
    )


def _cluster(X: Any, venue: Venue) -> AbstractContextManager[Any]:
    if venue.scheduler is None and not is_dask(X):
        return nullcontext()
    from deltaig.compare.stream.cluster import connect

    return connect(venue.scheduler)


def _batch_limits(lineup: Lineup) -> tuple[int, int]:
    models = (who.model for who in lineup.pair)
    are_linear = all(not m.why_no_ig and isinstance(m.translation.form, Linear) for m in models)
    return _LINEAR_BATCH_ROWS if are_linear else _BATCH_ROWS


def _are_logits(plan: Plan) -> bool:
    """Whether single outputs that were read as predictions, for want of a sign, are log-odds."""
    census, pair = plan.census, plan.lineup.pair
    if plan.lineup.layout.outputs > 1 or not 0 < census.flags == census.labelled:
        return False
    try:
        tasks = {
            read_model(who.fitted, replace(who.read_options, output_kind="classification")).task
            for who in pair
        }
    except DeltaigError:  # The library knows its model for a regression.
        return False
    return tasks == {"binary"} and all(who.scores(plan.pool).min() < 0 for who in pair)


def _calls_the_models(lineup: Lineup, plan: Plan) -> bool:
    return plan.step.bench.method.name == "shapley" and any(w.model.why_no_ig for w in lineup.pair)


def _conclude(
    plan: Plan, outcome: Outcome, samples: dict[str, Batch], origin: Origin, progress: Progress
) -> Summary:
    """The sampled extras, then the summary and its verdict."""
    lineup, bench, terms = plan.lineup, plan.step.bench, plan.step.terms
    probe, rows = samples["probe"], samples["evidence"]
    progress("Testing stability", 0, None)
    sampled = extras.stability(lineup, bench, terms, probe, plan.pool)
    second = plan.reference.second
    sampled["baseline_sensitivity"] = extras.baseline_sensitivity(
        lineup, bench, terms, probe, second
    )

    twins, table = [], rows.table.take(slice(_TWIN_ROWS))
    for done, who in enumerate(lineup.contenders[2:]):
        progress("Explaining twins", done * len(table), len(lineup.contenders[2:]) * len(table))
        with naming(who.label):
            twins.append(replace(bench).witness(who).side(table))
    sizes = {
        "evidence": len(rows),
        "twins": len(table) if twins else 0,
        "stability": len(probe),
        "baseline_sensitivity": sampled["baseline_sensitivity"].rows,
        "relevance": plan.relevance_rows,
    }
    progress("Judging", 0, None)
    evidence = Evidence(
        terms=terms,
        table=_all_columns(rows, lineup.features),
        models=lineup.pair,
        inputs=rows.table,
        categories=lineup.categories,
        keys=rows.keys,
        targets=rows.targets,
        a=rows.a,
        b=rows.b,
        twins=tuple(twins),
        segment_by=lineup.segment_by,
        seed=bench.method.seed,
    )
    summary = summarise(plan, outcome, evidence.pair(rows.a, rows.b), sampled, sizes, origin)
    return with_verdict(summary, judge(evidence, summary))


def _all_columns(rows: Batch, features: Sequence[str]) -> Table:
    named = (replace(c, key=name) for c, name in zip(rows.table.columns, features, strict=True))
    values = np.hstack([rows.table.values, rows.others.values])
    return Table(values, (*named, *rows.others.columns), "frame")


def _excerpt(rows: Batch, plan: Plan, facts: Provenance) -> Excerpt:
    lines = plan.step.writer.lines(rows, Pair(plan.step.terms, rows.a, rows.b, rows.targets))
    a, b = (_explanation(side, rows.table, plan, facts) for side in (rows.a, rows.b))
    return Excerpt(a, b, spelled(lines).to_pandas())


def _kept_rows(outcome: Outcome, feed: Feed) -> Table | None:
    if not outcome.tables:
        return None
    # The copy that joining makes also keeps the result from following the caller's array.
    table = join_tables(outcome.tables)
    return replace(table, index=None if feed.table is None else feed.table.index)


def _everything(table: Table | None, plan: Plan, facts: Provenance) -> Explained | None:
    if table is None:
        return None
    return Explained(*(_explanation(kept.side, table, plan, facts) for kept in plan.step.kept))


def _explanation(side: Side, table: Table, plan: Plan, facts: Provenance) -> Explanation:
    names, outputs = plan.lineup.features, facts.output_names
    trailing = () if outputs is None else (len(outputs),)
    shape = (len(table), *(table.row_shape or (len(names),)), *trailing)
    return Explanation(
        values=side.values.reshape(shape),
        base_values=side.base.reshape(-1, *trailing),
        scores=side.scores.reshape(-1, *trailing),
        table=table,
        feature_names=list(names),
        output_names=None if outputs is None else list(outputs),
        scale=facts.units,
        method=facts.method,
        exact=side.exact,
        standard_errors=None if side.errors is None else side.errors.reshape(shape),
    )
