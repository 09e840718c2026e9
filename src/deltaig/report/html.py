"""`report.html`: one file, made from the result alone, that asks for nothing from outside."""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any, TypeAlias

from deltaig.compare.result import Result
from deltaig.compare.summary import Summary
from deltaig.compare.verdict_records import SMALLEST_GROUP
from deltaig.report.charts import decisions, features, scores
from deltaig.report.charts.dependence import dependence
from deltaig.report.charts.outputs import which_output
from deltaig.report.charts.shapes import Chart, NoChart
from deltaig.report.contents import provenance, readings, tables
from deltaig.report.contents.overview import NO_LABELS, NO_TWINS, overview
from deltaig.report.contents.rows import most_changed
from deltaig.report.privacy import without_rows
from deltaig.report.templating import environment
from deltaig.text import count, units

Maker: TypeAlias = Callable[[], Chart]

# These bound the file's size, whatever the table's.
_DEPENDENCE_CHARTS, _CLASSES_AT_A_GLANCE = 6, 4
_FEATURES, _SEGMENTS, _LEVELS, _RULES, _UNSEEN = 300, 30, 60, 300, 30


def render(result: Result, rows: bool = True) -> str:
    """The report. With `rows=False` it holds no single row's value, ID or point."""
    summary = result.summary if rows else without_rows(result.summary)
    listed, waterfalls = most_changed(result) if rows else (None, [])
    page = environment().get_template("report.html")
    return page.render(
        summary=summary,
        view=overview(summary),
        units=units(summary.provenance.units),
        method=provenance.method_in_words(summary),
        rows=rows,
        smallest_group=SMALLEST_GROUP,
        no_labels=NO_LABELS,
        no_twins=NO_TWINS,
        count=count,
        what=_what(summary),
        how=_how(result, rows),
        whom=_whom(result, summary, rows),
        listed=listed,
        waterfalls=waterfalls,
        which_output=which_output(summary.provenance),
        helped=_helped(result, rows),
        suite=readings.suite(summary),
        checks=_charts(
            partial(scores.bac, result, rows=rows), partial(features.stability, summary)
        ),
        policy=tables.policy(summary, _RULES),
        facts=provenance.facts(summary),
    )


def _charts(*makers: Maker) -> list[Chart | str]:
    """Each chart, or the line that says why there is none. No line is said twice."""
    made: list[Chart | str] = []
    for make in makers:
        try:
            made.append(make())
        except NoChart as reason:
            if str(reason) not in [line for line in made if isinstance(line, str)]:
                made.append(str(reason))
    return made


def _what(summary: Summary) -> dict[str, Any]:
    makers = [partial(features.change, summary), partial(features.importance, summary)]
    if summary.groups:
        makers.append(partial(features.change, summary, groups=True))
    return {
        "charts": _charts(*makers),
        "features": tables.features(summary, summary.features, _FEATURES),
        "groups": tables.features(summary, summary.groups, _FEATURES, "group"),
    }


def _how(result: Result, rows: bool) -> dict[str, Any]:
    shown = tables.leading(tables.changed(result.summary.features), _DEPENDENCE_CHARTS)
    makers = [partial(dependence, result, feature.feature, rows=rows) for feature in shown]
    return {
        "charts": _charts(*makers) or ["No feature's contribution changed."],
        "rows": len(result.sample.rows) if shown else 0,
    }


def _whom(result: Result, summary: Summary, rows: bool) -> dict[str, Any]:
    segments = tables.found(summary)
    kinds: list[str | None] = list(dict.fromkeys(segment.kind for segment in segments)) or [None]
    makers: list[Maker] = [] if summary.confusion is None else [partial(decisions.flips, summary)]
    if len(summary.provenance.classes or ()) > _CLASSES_AT_A_GLANCE:
        makers.append(partial(decisions.flip_directions, summary))
    makers.append(partial(scores.scores, result, rows=rows))
    columns = groupby(summary.levels, lambda level: level.column)
    return {
        "segment_charts": _charts(*(partial(decisions.segments, summary, kind) for kind in kinds)),
        "segments": tables.segments(segments[:_SEGMENTS]),
        "levels": [tables.levels(list(group), _LEVELS) for _, group in columns],
        "unseen": tables.unseen(summary, _UNSEEN),
        "charts": _charts(*makers),
    }


def _helped(result: Result, rows: bool) -> dict[str, Any]:
    summary = result.summary
    makers: list[Maker]
    if summary.provenance.task == "regression":
        makers = [partial(scores.errors, result, model, rows=rows) for model in "AB"]
    else:
        makers = [partial(decisions.confusion, summary, model) for model in "AB"]
    return {
        "sentence": readings.loss_in_words(summary),
        "loss": _charts(partial(features.loss, summary)),
        "charts": _charts(*makers) if summary.counts.labelled else [],
    }
