"""Charts of who is affected: segments, flipped decisions and confusion matrices."""

import numpy as np

from deltaig.compare.summary import Summary
from deltaig.compare.verdict_records import Segment
from deltaig.report.charts.axes import bar_axis
from deltaig.report.charts.shapes import NOISE_LIMIT, Bar, Bars, Counts, Key, Line, NoChart
from deltaig.report.contents.overview import NO_LABELS
from deltaig.report.contents.tables import found, segment_rate
from deltaig.text import count, not_shown, shorten, units

_MOST_CLASSES = 10
_OTHER_CUT_OFF = " To test another cut-off, pass threshold (--threshold)."
_NO_DECISIONS = "A regression makes no decisions, so nothing flips."


def segments(summary: Summary, kind: str | None = None, most: int = 6) -> Bars:
    """Each segment's rate beside that of the other rows, for one kind of change."""
    rated = [s for s in found(summary) if s.rate is not None and s.rate_rest is not None]
    kind = kind or (rated[0].kind if rated else None)
    shown = [segment for segment in rated if segment.kind == kind][:most]
    if not shown:
        raise NoChart(
            "No segment stands out. To see columns of your choice, pass segment_by (--segment-by)."
        )
    lines = [
        Line(
            shorten(s.rule, 260),
            [
                Bar(rate or 0.0, colour, text=segment_rate(s, rate))
                for rate, colour in ((s.rate, "change"), (s.rate_rest, "other"))
            ],
            _segment_remark(s),
            s.noise_limit,
        )
        for s in shown
    ]
    loss = "share of wrong decisions" if summary.loss is None else units(summary.loss.loss)
    title, label = {
        "flips": ("Where decisions flip", "Share of rows whose decision flips"),
        "harm": ("Where B does worse", f"Mean change in loss ({loss})"),
        "score_change": (
            "Where scores move",
            f"Mean absolute score change ({units(summary.provenance.units)})",
        ),
    }[shown[0].kind]
    write = (lambda share: f"{share * 100:.4g}%") if kind == "flips" else None
    legend = [Key("Segment", "change"), Key("Other rows", "other")]
    legend += [NOISE_LIMIT] if any(line.limit is not None for line in lines) else []
    return Bars(title, bar_axis(label, lines, write), lines, legend)


def flips(summary: Summary) -> Counts:
    """A's decisions against B's."""
    if summary.confusion is None:
        raise NoChart(_NO_DECISIONS)
    counts = np.array(summary.confusion.flips)
    if not _off_diagonal(counts).any():
        raise NoChart("No decision flips." + _OTHER_CUT_OFF * (len(counts) == 2))
    return _counts(summary, [counts], 0, "Decisions of A and B", "A decides", "B decides", "change")


def flip_directions(summary: Summary, most: int = 8) -> Bars:
    """The commonest flips."""
    flips(summary)
    assert summary.confusion is not None
    counts, names = _off_diagonal(np.array(summary.confusion.flips)), _class_names(summary)
    order = np.argsort(-counts, axis=None, kind="stable")[: min(most, np.count_nonzero(counts))]
    lines = [
        Line(
            f"{names[a]} → {names[b]}",
            [Bar(float(counts[a, b]), "change", text=f"{counts[a, b]:,}")],
        )
        for a, b in zip(*np.unravel_index(order, counts.shape), strict=True)
    ]
    others = int(counts.sum() - counts.flat[order].sum())
    note = not_shown(others, "flip", " in other directions")
    return Bars("Flips from A to B", bar_axis("Rows", lines, whole=True), lines, note=note)


def confusion(summary: Summary, model: str) -> Counts:
    """One model's decisions against the labels, with the same classes and shades for A and B."""
    matrices = summary.confusion
    if matrices is None:
        raise NoChart("A regression has no confusion matrix. See its errors instead.")
    if matrices.a is None or matrices.b is None:
        raise NoChart(NO_LABELS)
    both = [np.array(matrices.a), np.array(matrices.b)]
    title = f"Confusion matrix of {model}"
    return _counts(
        summary, both, "AB".index(model), title, "Label", f"{model} decides", model.lower()
    )


def _segment_remark(segment: Segment) -> str:
    through = ", ".join(shorten(name) for name in segment.features[:3])
    return count(segment.size, "row") + (through and f", through {through}")


def _counts(
    summary: Summary,
    matrices: list[np.ndarray],
    which: int,
    title: str,
    down: str,
    across: str,
    colour: str,
) -> Counts:
    """Only disagreements are shaded, because the diagonal would drown them."""
    names, missed = _class_names(summary), np.array([_off_diagonal(m) for m in matrices])
    involved = missed.sum(axis=(0, 1)) + missed.sum(axis=(0, 2))
    kept = np.sort(np.argsort(-involved, kind="stable")[:_MOST_CLASSES])
    square = np.ix_(kept, kept)
    labels = heads = [names[at] for at in kept]
    if max(map(len, labels)) * len(labels) > 44:
        heads = [f"({at + 1})" for at in range(len(kept))]
    shades = missed[which][square] / max(1, *(matrix[square].max() for matrix in missed))
    shades = np.where(shades > 0, 0.15 + 0.85 * shades, 0.0)
    note = "Counts of rows. Disagreements are shaded."
    if len(kept) < len(names):
        note += f" These are the {len(kept)} of {len(names):,} classes with the most."
    counts = matrices[which][square].tolist()
    return Counts(title, down, across, labels, heads, counts, shades.tolist(), colour, note)


def _off_diagonal(counts: np.ndarray) -> np.ndarray:
    return counts - np.diag(np.diag(counts))


def _class_names(summary: Summary) -> list[str]:
    return [shorten(label, 60) for label in summary.provenance.classes or ()]
