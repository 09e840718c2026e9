"""The lines of `result.segments` for the `segment_by` columns, whatever their figures."""

from collections.abc import Iterator

import numpy as np

from deltaig.arrays import Mask
from deltaig.compare.records import Level
from deltaig.compare.segments.found import Found, Kind, Segmenter
from deltaig.compare.tallies.levels import Binning, column_texts
from deltaig.compare.verdict_records import SMALLEST_GROUP, Segment
from deltaig.tables.table import Table

# The key of `Level.means` that holds each kind's rate.
RATES: dict[Kind, str] = {"harm": "loss_change", "flips": "flip", "score_change": "abs_delta_score"}


def named_segments(segmenter: Segmenter) -> Iterator[Found]:
    """One line for each value and each kind of change. The figures cover every audited row."""
    summary = segmenter.summary
    for column in dict.fromkeys(level.column for level in summary.levels):
        levels = [level for level in summary.levels if level.column == column]
        for level, rows in zip(levels, _rows(levels, segmenter.evidence.table), strict=True):
            for kind, key in RATES.items():
                if key not in level.means:
                    continue
                rate = level.means[key].value
                limit = None if rate is None else segmenter.noise_limit(kind, rows, rate)
                parts = level.loss_features if kind == "harm" else {}
                parts = parts or level.features
                segment = Segment(
                    rule=rule_of(level),
                    kind=kind,
                    source="named",
                    columns=[column],
                    size=level.rows,
                    share=level.rows / summary.counts.rows,
                    rate=rate,
                    rate_rest=level.rest[key].value,
                    features=[name for name, part in parts.items() if part > 0][:3],
                    noise_limit=limit,
                    above_noise=rate is not None and limit is not None and rate > limit,
                )
                yield Found(segment, rows)


def overlooked_harm(segmenter: Segmenter, found: list[Found], named: list[Found]) -> list[Found]:
    """The named groups that B clearly harms and no found rule covers, such as very small ones."""
    harmed = [one for one in named if one.segment.kind == "harm"]
    covered = np.logical_or.reduce([one.rows for one in found if one.segment.kind == "harm"])
    clear = [
        one
        for one in harmed
        if one.rows.sum() >= SMALLEST_GROUP
        and (one.rows & covered).sum() < 0.5 * one.rows.sum()
        and (segmenter.floor is None or one.segment.above_noise)
        and segmenter.stands_out("harm", one.rows, segmenter.pair.labelled, tries=len(harmed))
    ]
    return sorted(clear, key=lambda one: -one.segment.share * (one.segment.rate or 0.0))


def rule_of(level: Level) -> str:
    bounds = [
        f"{level.column} {sign} {column_texts([bound])[0]}"
        for sign, bound in ((">=", level.low), ("<", level.high))
        if bound is not None
    ]
    if level.label == "(missing)":
        return f"{level.column} is missing"
    return " and ".join(bounds) or f"{level.column} = {level.label}"


def _rows(levels: list[Level], table: Table) -> Iterator[Mask]:
    at = table.names.index(levels[0].column)
    if levels[0].low is None and levels[0].high is None:
        texts = tuple(level.label for level in levels if level.label not in _REST)
        codes = Binning(levels[0].column, texts).codes(table, at)
        places = {text: code for code, text in enumerate((*texts, *_REST))}
        yield from (codes == places[level.label] for level in levels)
        return
    values = table.select([at]).numbers()[:, 0]
    for level in levels:
        if level.label in _REST:
            yield np.isnan(values)
        else:
            above = values >= (-np.inf if level.low is None else level.low)
            yield above if level.high is None else above & (values < level.high)


_REST = ("(other)", "(missing)")
