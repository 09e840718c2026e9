"""From an audit's figures to its verdict: the noise floor, the segments and the findings."""

from collections.abc import Iterator

from deltaig.compare.evidence import Evidence
from deltaig.compare.findings.case import Case
from deltaig.compare.findings.ranking import findings_of
from deltaig.compare.noise.floor import Floor, spread_of
from deltaig.compare.segments.found import LEAST_ROWS, Segmenter
from deltaig.compare.segments.named import named_segments, overlooked_harm
from deltaig.compare.summary import Summary
from deltaig.compare.verdict_records import Verdict


def judge(evidence: Evidence, summary: Summary) -> Verdict:
    pair = evidence.pair(evidence.a, evidence.b)
    spread = spread_of(pair)
    floor = Floor.of(evidence, spread)
    noise = None if floor is None else floor.limits(summary)
    segmenter = Segmenter(evidence, summary, pair, spread, floor)
    found, named = segmenter.find(), list(named_segments(segmenter))
    notable = [*found, *overlooked_harm(segmenter, found, named)]
    case = Case(evidence, summary, pair, spread, floor, noise, segmenter, notable)
    return Verdict(
        noise=noise,
        segments=[one.segment for one in (*found, *named)],
        findings=findings_of(case),
        notes=list(_notes(case)),
    )


def _notes(case: Case) -> Iterator[str]:
    rows, given = len(case.pair), len(case.evidence.twins)
    if rows < LEAST_ROWS:
        yield f"Segments are not searched for in fewer than {LEAST_ROWS} rows."
    if case.segments and rows < case.summary.counts.rows:
        yield f"The sizes and rates of found segments are estimates from {rows:,} of the rows."
    if case.noise is None:
        return
    if case.noise.twins < given:
        copies = given - case.noise.twins
        yield f"The noise floor leaves out the twins that are identical to A: {copies} of {given}."
    if case.noise.twins < 3:
        yield "With fewer than three twins the noise limits are wide and rough. Five are advised."
