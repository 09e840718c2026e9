"""The tables of features, segments and policy rules."""

from collections.abc import Sequence

from deltaig.compare.records import Estimate, Feature, Level
from deltaig.compare.summary import Summary
from deltaig.compare.verdict_records import Segment
from deltaig.report.contents.sheet import Cell, Heading, Sheet, sheet
from deltaig.text import count, largest, not_shown, number, percent, shorten, signed, units

_STATUSES = {
    "passed": Cell("passed", "good"),
    "failed": Cell("failed", "bad"),
    "could-not-check": Cell("could not check", "warn"),
}
_SEGMENT_KINDS = {"flips": "flip rate", "harm": "change in loss", "score_change": "score change"}


def shift_text(summary: Summary) -> str:
    """Several outputs have a size of shift, and only one has a direction."""
    shift = summary.metrics["baseline_shift"]
    several = summary.provenance.output_names is not None and summary.provenance.anchor is None
    return number(shift, sign=not several)


def _remarks(feature: Feature) -> str:
    """What sets a feature apart, in a few words."""
    words = ["above noise"] if feature.above_noise else []
    return ", ".join(words if feature.status == "kept" else [feature.status, *words])


def changed(records: Sequence[Feature]) -> list[Feature]:
    return [record for record in records if record.mean_abs_delta > 0]


def leading(records: Sequence[Feature], most: int) -> list[Feature]:
    """The most changed, in order. A small change beyond noise displaces a larger one within it."""
    kept = {r.feature for r in sorted(records, key=lambda r: not r.above_noise)[:most]}
    return [record for record in records if record.feature in kept]


def features(
    summary: Summary, records: Sequence[Feature], most: int, noun: str = "feature"
) -> Sheet:
    shown = leading(records, most)
    importance = largest(size for f in shown for size in (f.importance_a, f.importance_b))
    change = largest(f.mean_abs_delta for f in shown)
    loss = largest(f.loss_change for f in shown)
    headings = [
        Heading(noun.capitalize(), numeric=False),
        Heading("Change"),
        Heading("Noise limit"),
        Heading("In A", minor=True),
        Heading("In B", minor=True),
        Heading("Share", minor=True),
        Heading("Loss change", minor=True),
        Heading("", numeric=False),
    ]
    lines: list[list[Cell | str]] = [
        [
            shorten(f.feature),
            number(f.mean_abs_delta, change),
            Cell(number(f.noise_limit, change), "quiet"),
            number(f.importance_a, importance),
            number(f.importance_b, importance),
            percent(f.share),
            signed(f.loss_change, loss),
            Cell(_remarks(f), "bad" if f.above_noise else "quiet"),
        ]
        for f in shown
    ]
    note = (
        f"Mean sizes of contributions, in {units(summary.provenance.units)}. "
        f"The baseline shift is {shift_text(summary)}. "
    )
    note += not_shown(len(records) - len(shown), f"more {noun}")
    return sheet(headings, lines, note.rstrip())


def found(summary: Summary) -> list[Segment]:
    """The segments that the search found. The levels tell of those that the user named."""
    return [segment for segment in summary.segments if segment.source == "found"]


def segment_rate(segment: Segment, rate: float | None) -> str:
    if segment.kind == "flips":
        return percent(rate)
    return number(rate, largest([segment.rate, segment.rate_rest]), sign=segment.kind == "harm")


def segments(shown: Sequence[Segment]) -> Sheet:
    headings = [
        Heading("Segment", numeric=False),
        Heading("Rows"),
        Heading("Measure", numeric=False),
        Heading("Inside"),
        Heading("Rest"),
        Heading("Noise limit", minor=True),
        Heading("Through", numeric=False, minor=True),
    ]
    lines: list[list[Cell | str]] = [
        [
            shorten(segment.rule, 260),
            f"{segment.size:,}",
            _SEGMENT_KINDS[segment.kind],
            Cell(segment_rate(segment, segment.rate), "bad" if segment.above_noise else "plain"),
            Cell(segment_rate(segment, segment.rate_rest), "quiet"),
            Cell(segment_rate(segment, segment.noise_limit), "quiet"),
            ", ".join(shorten(name) for name in segment.features[:3]),
        ]
        for segment in shown
    ]
    return sheet(headings, lines)


def levels(shown: Sequence[Level], most: int) -> Sheet:
    """The values of one `segment_by` column."""

    def mean(level: Level, key: str) -> float | None:
        return level.means.get(key, Estimate()).value

    change = largest(mean(level, "abs_delta_score") for level in shown)
    loss = largest(mean(level, "loss_change") for level in shown)
    headings = [
        Heading(shorten(shown[0].column), numeric=False),
        Heading("Rows"),
        Heading("Flip rate"),
        Heading("Score, B − A", minor=True),
        Heading("Score change"),
        Heading("Accuracy of A", minor=True),
        Heading("Accuracy of B", minor=True),
        Heading("Loss change"),
        Heading("Most changed feature", numeric=False, minor=True),
    ]
    lines: list[list[Cell | str]] = [
        [
            shorten(level.label),
            f"{level.rows:,}",
            percent(mean(level, "flip")),
            signed(mean(level, "delta_score"), change),
            number(mean(level, "abs_delta_score"), change),
            number(mean(level, "accuracy_a"), 0.5),
            number(mean(level, "accuracy_b"), 0.5),
            signed(mean(level, "loss_change"), loss),
            shorten(next((name for name, size in level.features.items() if size), "")),
        ]
        for level in shown[:most]
    ]
    return sheet(headings, lines, left_out(len(shown) - most, "value"))


def unseen(summary: Summary, most: int) -> Sheet:
    """Categories that a model never saw in training."""
    entries = summary.counts.unseen
    headings = [
        Heading("Feature", numeric=False),
        Heading("New to", numeric=False),
        Heading("Rows"),
        Heading("Such as", numeric=False),
    ]
    lines: list[list[Cell | str]] = [
        [
            shorten(entry.feature),
            entry.model,
            f"{entry.rows:,}",
            ", ".join(shorten(example, 60) for example in entry.examples[:5]),
        ]
        for entry in entries[:most]
    ]
    return sheet(headings, lines, left_out(len(entries) - most, "feature"))


def policy(summary: Summary, most: int) -> Sheet:
    """The rules that did not pass come first."""
    rules = [] if summary.policy is None else summary.policy.rules
    ordered = sorted(rules, key=lambda rule: rule.status == "passed")
    headings = [
        Heading("Result", numeric=False),
        Heading("Rule", numeric=False),
        Heading("Outcome", numeric=False),
    ]
    lines: list[list[Cell | str]] = [
        [_STATUSES[rule.status], shorten(rule.rule, 200), shorten(rule.text, 600)]
        for rule in ordered[:most]
    ]
    return sheet(headings, lines, left_out(len(rules) - most, "rule"))


def left_out(how_many: int, noun: str) -> str:
    return f"audit.json has {count(how_many, f'more {noun}')}." if how_many > 0 else ""
