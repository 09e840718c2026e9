"""Explain one saved model on a table in files, and write the attributions as they come."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from deltaig.attribution.baseline import Baseline
from deltaig.attribution.explainer import METHODS, Explainer
from deltaig.attribution.explanation import Explanation
from deltaig.compare.options import Options, Progress
from deltaig.compare.stages import reference
from deltaig.compare.stages.alignment import Lineup, line_up
from deltaig.compare.stages.plan import finish_samples, rows_within
from deltaig.compare.stages.survey import CountRows, ScoreRows
from deltaig.compare.stream.batch import HashSample
from deltaig.compare.stream.feed import open_feed
from deltaig.compare.stream.passes import Local, Passes
from deltaig.errors import DeltaigError, InputError, listing, require_choice
from deltaig.from_files.tables import open_baseline, open_for
from deltaig.models.files import load_model
from deltaig.models.model import ReadOptions
from deltaig.tables.files.layout import Schema
from deltaig.tables.files.opening import Format, Location
from deltaig.tables.files.source import FileSource
from deltaig.tables.files.writing import require_writable, write_frames
from deltaig.tables.sampling import Quotas
from deltaig.tables.table import Table

_BATCH_CELLS, _BATCH_ROWS = 1 << 20, (16, 8192)


class Written(NamedTuple):
    """What a reader of the file should know. reference: the baseline, in words."""

    rows: int
    method: str
    scale: str
    exact: bool
    reference: str
    notes: list[str]


def explain_file(
    model: Path,
    data: Location,
    out: Path,
    targets: Sequence[str],
    *,
    form: Format,
    allow_pickle: bool,
    baseline: Location | None,
    attribute_after: str | None,
    progress: Progress,
    **options: Any,
) -> Written:
    """`options` are those of an audit that also apply to one model."""
    require_choice("method", options["method"], METHODS)
    chosen = Options(**options)
    read = ReadOptions(chosen.probability_floor, chosen.output_kind, chosen.fallback)
    require_writable(out)
    fitted = load_model(model, allow_pickle)
    progress("Opening the table", 0, None)
    source = open_for({"": fitted}, data, Schema((), targets, None, chosen.id_column), form, read)
    id_column = source.given.get(chosen.id_column or "")
    chosen = replace(chosen, baseline=open_baseline(baseline, source, form), id_column=id_column)
    _refuse_overwriting(out, source, chosen.baseline)

    # The baseline is chosen as an audit of the model against itself would choose it.
    feed = open_feed(source, [source.given[name] for name in targets] or None, id_column)
    try:
        lineup = line_up(fitted, fitted, feed, chosen)
        layout = lineup.layout
        width = len(lineup.features) * layout.outputs
        size = chosen.batch_rows or rows_within(_BATCH_CELLS, width, _BATCH_ROWS)
        passes = Passes(Local(lineup.pair), feed.parts, layout, size, progress, source.row_count)
        start, words, notes = _choose_baseline(chosen.baseline, lineup, passes)
    except DeltaigError as error:
        error.args = (str(error).removeprefix("Model A: "),)
        raise
    shared = {name: options[name] for name in options.keys() - {"id_column", "batch_rows"}}
    explainer = Explainer(fitted, start, attribute_after=attribute_after, **shared)
    exact = []

    def frames() -> Iterator[pd.DataFrame]:
        done = 0
        for table in source.batches(size):
            progress("Explaining", done, source.row_count)
            explanation = explainer(layout.select(table))
            exact.append(explanation.exact)
            ids = None if id_column is None else table.select([table.names.index(id_column)])
            yield _lines(explanation, done, ids)
            done += len(table)

    write_frames(frames(), out)
    return Written(source.row_count, chosen.method, explainer.model.scale, all(exact), words, notes)


def _choose_baseline(kind: Any, lineup: Lineup, passes: Passes) -> tuple[Baseline, str, list[str]]:
    """The baseline, the same in words, and notes on what the passes over the rows found."""
    given = reference.read_baseline(kind, lineup, passes)
    census = passes.run(CountRows(lineup.features))
    reference.require_enough_rows(kind, int(census.buckets.counts.sum()))
    pool = HashSample(Quotas.of(census.buckets, reference.POOL_ROWS))
    scoring = ScoreRows({"pool": pool})
    survey = passes.run(scoring)
    rows = reference.Population(survey.scores, finish_samples(scoring, survey)["pool"])
    chosen = reference.choose_reference(kind, given, rows, lineup, passes)
    words = chosen.info.description.replace("audited ", "")
    notes = [note.replace("model A and model B", "the model") for note in lineup.notes]
    notes += [
        f"Column {lineup.features[at]!r} has categories that the model never saw, such as "
        f"{listing(found.examples)}, in {found.rows:,} of its rows."
        for (label, at), found in census.unseen.items()
        if label == "A"
    ]
    return chosen.baseline, words.replace("both models' mean scores", "the mean score"), notes


def _lines(explanation: Explanation, first_row: int, ids: Table | None) -> pd.DataFrame:
    """One line for each row and output: what identifies it, its score, and its attributions."""
    rows, features, outputs = explanation.cube.shape
    leading: dict[str, Any] = {"row": np.arange(first_row, first_row + rows).repeat(outputs)}
    own_ids = {} if ids is None else {ids.names[0]: _plain(ids).repeat(outputs)}
    if explanation.output_names is not None:
        leading["output"] = np.tile(list(map(str, explanation.output_names)), rows)
    leading |= {"score": explanation.scores.ravel(), "base_value": explanation.base_values.ravel()}
    values = explanation.cube.transpose(0, 2, 1).reshape(rows * outputs, features)
    frame = pd.DataFrame(values, columns=explanation.feature_names)
    # A feature keeps its name, even if that is "score".
    for name, column in reversed([*own_ids.items(), *leading.items()]):
        while name in frame.columns or (name in own_ids and column is not own_ids[name]):
            name = "_" + name
        frame.insert(0, name, column)
    return frame


def _plain(ids: Table) -> Any:
    """IDs in a type that every batch shares, whatever gaps and sizes it has."""
    column = ids.to_frame().iloc[:, 0]
    if ids.columns[0].levels is None:
        return column.array
    kind = pd.Series(ids.columns[0].levels).dtype.kind
    return column.astype(object).astype({"i": "Int64", "u": "UInt64"}.get(kind, "string")).array


def _refuse_overwriting(out: Path, *inputs: Any) -> None:
    sources = [source for source in inputs if isinstance(source, FileSource)]
    paths = [span.sheet.path for source in sources for span in source.spans]
    if out.exists() and any(os.path.samefile(out, path) for path in paths):
        raise InputError(f"{out} is one of the inputs, and would be lost. Write to another file.")
