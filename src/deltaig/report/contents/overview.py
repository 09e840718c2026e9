"""What every output leads with: the verdict, the key figures, the findings and performance."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from deltaig.compare.catalog import STANDARD
from deltaig.compare.records import Estimate
from deltaig.compare.summary import Summary
from deltaig.compare.verdict_records import Finding
from deltaig.report.contents import tables
from deltaig.report.contents.sheet import Cell, Heading, Sheet, Tone, sheet
from deltaig.text import count, largest, number, percent, shorten, signed, span, units

NO_TWINS = (
    "There is no noise floor, so a change cannot be told from retraining noise. "
    "To get one, pass retrains of A as twins (--twin)."
)
NO_LABELS = "There are no labels. To see whether B is better, pass y (--target)."

_LONGEST_TEXT, _MOST_NOTES = 1000, 12
_SEVERITIES: dict[str, tuple[str, Tone]] = {
    "alarm": ("Alarm", "bad"),
    "warning": ("Warning", "warn"),
    "info": ("Note", "quiet"),
}


class Statement(NamedTuple):
    """A few words that stand out, and the sentence or figure that goes with them."""

    label: str
    text: str
    tone: Tone = "plain"
    detail: str = ""


@dataclass(frozen=True)
class Overview:
    """models: A's name and B's. scope: the rows, the score and its units, in a line."""

    models: tuple[str, str]
    scope: str
    reference: str
    verdict: Statement
    figures: list[Statement]
    findings: list[Statement]
    performance: Sheet
    notes: list[str]


def overview(summary: Summary) -> Overview:
    source = summary.provenance
    names = [
        shorten(model.name if model.file is None else f"{model.file} · {model.name}", 140)
        for model in (source.model_a, source.model_b)
    ]
    return Overview(
        models=(names[0], names[1]),
        scope=" · ".join(
            [
                count(summary.counts.rows, "row")
                + f" of {shorten(source.data_file)}" * bool(source.data_file),
                count(len(summary.features), "feature"),
                score_in_words(summary),
            ]
        ),
        reference=source.reference.description,
        verdict=_verdict(summary),
        figures=_figures(summary),
        findings=[_finding(finding) for finding in summary.findings],
        performance=_performance(summary),
        notes=_notes(summary),
    )


def score_in_words(summary: Summary) -> str:
    source = summary.provenance
    scale = f"scores in {units(source.units)}"
    if source.task == "binary" and source.classes:
        return f"{scale}, for class “{shorten(source.classes[1], 60)}”"
    if source.output_names is None:
        return scale
    noun = ("class", "classes") if source.task == "multiclass" else ("output", "outputs")
    several = count(len(source.output_names), *noun)
    if source.anchor is None:
        return f"{scale}, with sizes summed over {several}"
    return f"{several} · {scale}, anchored on {shorten(source.anchor, 140)}"


def _finding(finding: Finding) -> Statement:
    label, tone = _SEVERITIES[finding.severity]
    return Statement(label, shorten(finding.text, _LONGEST_TEXT), tone, finding.code)


def _notes(summary: Summary) -> list[str]:
    notes = [shorten(note, _LONGEST_TEXT) for note in summary.notes[:_MOST_NOTES]]
    rest = len(summary.notes) - len(notes)
    return [*notes, tables.left_out(rest, "note")] if rest else notes


def _verdict(summary: Summary) -> Statement:
    severities = [finding.severity for finding in summary.findings]
    alarms, warnings = severities.count("alarm"), severities.count("warning")
    raised = " and ".join(
        count(how_many, noun)
        for how_many, noun in ((alarms, "alarm"), (warnings, "warning"))
        if how_many
    )
    found = f"The audit raised {raised or 'no alarm'}."
    codes = {finding.code for finding in summary.findings}
    if "no_change" in codes:
        label, found = "No change", "A and B score and explain these rows alike."
    elif summary.noise is None:
        label, found = "B differs from A", f"{found} {NO_TWINS}"
    else:
        within = "within_noise" in codes and not warnings
        label = "Within retraining noise" if within else "B differs from A"
        found = f"{found} Noise limits come from {count(summary.noise.twins, 'retrain')} of A."
    if summary.policy is not None:
        return _policy_verdict(summary, found, bool(alarms))
    if alarms:
        return Statement("Review before release", found, "bad")
    if label == "B differs from A":
        return Statement(label, found, "warn" if warnings else "plain")
    return Statement(label, found, "good")


def _policy_verdict(summary: Summary, found: str, alarmed: bool) -> Statement:
    assert summary.policy is not None
    statuses = [rule.status for rule in summary.policy.rules]
    failed, unchecked = statuses.count("failed"), statuses.count("could-not-check")
    rules = count(len(statuses), "rule")
    if summary.policy.passed:
        label = "Policy passed, with alarms" if alarmed else "Policy passed"
        return Statement(
            label, f"{len(statuses):,} of {rules} passed. {found}", "warn" if alarmed else "good"
        )
    if not failed:
        text = f"{unchecked:,} of {rules} could not be checked, which does not pass. {found}"
        return Statement("Policy could not be checked", text, "bad")
    others = f" and {unchecked:,} could not be checked" if unchecked else ""
    return Statement("Policy failed", f"{failed:,} of {rules} failed{others}. {found}", "bad")


def _figures(summary: Summary) -> list[Statement]:
    metrics, scale = summary.metrics, units(summary.provenance.units)
    figures = []
    if summary.counts.flips is not None:
        flips = f"{summary.counts.flips:,} of {count(summary.counts.rows, 'row')}"
        figures.append(Statement("Decisions changed", percent(metrics["flip_rate"]), detail=flips))
    if metrics["fixes"] is not None and metrics["regressions"] is not None:
        figures.append(
            Statement(
                "Fixed / broken",
                f"{int(metrics['fixes']):,} / {int(metrics['regressions']):,}",
                detail=f"of {count(summary.counts.labelled, 'labelled row')}",
            )
        )
    moved = number(metrics["score_change"])
    figures.append(Statement("Mean absolute score change", moved, detail=scale))
    if summary.noise is not None:
        above = sum(bool(feature.above_noise) for feature in summary.features)
        among = f"of {len(summary.features):,}"
        figures.append(Statement("Features above noise", f"{above:,}", detail=among))
    if len(figures) < 4:
        figures.append(Statement("Baseline shift", tables.shift_text(summary), detail=scale))
    return figures


def _direction(summary: Summary, key: str) -> Cell:
    """Whether the paired interval leaves out zero, and whether retraining alone loses as much."""
    change, noise = summary.differences.get(key, Estimate()), summary.noise
    if change.value is None:
        return Cell("")
    if change.value == 0:
        return Cell("same", "quiet")
    if change.interval is None or change.interval[0] <= 0 <= change.interval[1]:
        return Cell("unclear", "quiet")
    if (change.value > 0) == (STANDARD[key].better == "higher"):
        return Cell("better", "good")
    if noise is not None and f"{key}_b" in noise.metrics.keys() - noise.metrics_above:
        return Cell("worse, within noise", "quiet")
    return Cell("worse", "bad")


def _performance(summary: Summary) -> Sheet:
    lines: list[list[Cell | str]] = []
    for key, metric in STANDARD.items():
        a, b = summary.metrics.get(f"{key}_a"), summary.metrics.get(f"{key}_b")
        if a is None and b is None:
            continue
        change = summary.differences.get(key, Estimate())
        size = largest([a, b])
        size = 0.5 if 0.5 < size <= 1 else size
        # A difference that the usual digits would hide gets one digit more.
        size /= 10 if 0 < abs(change.value or 0) < size / 500 else 1
        lines.append(
            [
                metric.title,
                number(a, size),
                number(b, size),
                signed(change.value, size),
                Cell(span(change.interval, partial(signed, like=size)), "quiet"),
                _direction(summary, key),
            ]
        )
    headings = [
        Heading("Metric", numeric=False),
        Heading("A"),
        Heading("B"),
        Heading("B − A"),
        Heading("95% interval", minor=True),
        Heading("B is", numeric=False),
    ]
    note = "The intervals allow for the choice of rows, not for retraining."
    return sheet(headings, lines, note)
