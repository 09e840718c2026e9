"""The metric suite, with each figure put into one plain sentence."""

import math
from collections.abc import Callable

from deltaig.compare.catalog import METRICS
from deltaig.compare.findings.readings import HIGH_BAC, LOW_BAC
from deltaig.compare.summary import Summary
from deltaig.report.contents.sheet import Cell, Heading, Sheet, Tone, sheet
from deltaig.report.contents.tables import shift_text
from deltaig.text import UNDEFINED, count, largest, number, percent, signed, span, units

_SHARES = ("flip_rate", "delta_topk", "codf_fix", "codf_reg", "baseline_sensitivity")
_HEADLINE = ("delta_l1", "bac", "jsd", "rank_overlap", "score_slope", "dce_residual")
_COUNTS = ("fixes", "regressions")
_QUIET_NOTE = (
    "Leaving their range is no alarm for BAC, ΔTopK, ΔEntropy, COΔF and rank overlap, which give "
    "the shape of a change and not its size, nor for DCE, fixes and regressions, which repeat "
    "other figures."
)

# A sentence may name the fields that `_reading` fills in. Any other metric shows its `meaning`.
_SENTENCES = {
    "dce": "The features leave {value} {units} of a row's score change to {remainder}.",
    "baseline_shift": "The value that every score starts from moved by {value} {units}.",
    "delta_l1": "A row's contributions moved by {value} {units} in all, on average.",
    "delta_topk": "A row's {k} most changed features carry {value} of its change.{all_features}",
    "rank_overlap": "1 means the same top {k} features in every row, and 0 none.{all_features}",
    "rank_overlap_median": "The same for the median row.",
    "jsd": "0 means that importance is shared out as before, and 0.693 that it has all moved.",
    "codf_fix": "Where B fixes a row, {value} of the change is on the relevant features.",
    "codf_reg": "Where B breaks a row, {value} of the change is on the relevant features.",
    "stability": "Δφ moves by {value} {units} per unit of input noise, at σ = 0.01.",
    "stability_05": "The same at σ = 0.05.",
    "baseline_sensitivity": "Under a second baseline, ΔL1 differs by {value}.",
    "score_change": "A row's score moved by {value} {units} up or down, on average.",
    "score_slope": "B's score moves by {value} for each unit of A's. 1 means no rescaling.",
    "score_correlation": "1 means that B's scores are A's, shifted or rescaled.",
    "flip_rate": "{value} of the rows get another decision.",
}


def suite(summary: Summary) -> Sheet:
    """Every metric but those of performance. One that is undefined gives its reason."""
    headings = [
        Heading("Metric", numeric=False),
        Heading("Value"),
        Heading("95% interval"),
        Heading("Noise limit"),
        Heading("Reading", numeric=False),
    ]
    lines: list[list[Cell | str]] = []
    for key, metric in METRICS.items():
        # A result that was saved before a metric existed lacks it.
        if metric.kind == "performance" or key not in summary.metrics:
            continue
        estimate = summary.estimate(key)
        write = _writer(key, largest([estimate.value, *(estimate.interval or ())]))
        above = summary.noise is not None and key in summary.noise.metrics_above
        value = Cell(_metric_text(summary, key))
        tone: Tone = "plain" if metric.better == "higher" else "bad"
        lines.append(
            [
                Cell(metric.title, detail=key),
                value._replace(tone=tone, detail="beyond noise") if above else value,
                Cell(span(estimate.interval, write), "quiet"),
                Cell(_noise_range(summary, key), "quiet"),
                Cell(_reading(summary, key), "quiet" if estimate.value is None else "plain"),
            ]
        )
    return sheet(headings, lines, _QUIET_NOTE if summary.noise is not None else "")


def headline_metrics(summary: Summary) -> str:
    defined = [key for key in _HEADLINE if summary.metrics.get(key) is not None]
    return " · ".join(f"{METRICS[key].title} {_metric_text(summary, key)}" for key in defined)


def loss_in_words(summary: Summary) -> str:
    split = summary.loss
    if split is None or not split.change.value:
        return ""
    change = split.change
    # Each loss gets digits enough to show the change.
    a, b = (
        number(loss, min(loss, 100 * largest([change.value])))
        for loss in (split.loss_a, split.loss_b)
    )
    bounds = "" if change.interval is None else f" (95% interval {span(change.interval, signed)})"
    return (
        f"Mean {summary.loss_name} went from {a} under A to {b} under B, "
        f"a change of {signed(change.value)}{bounds}. "
        "The bars add up to that change."
    )


def _metric_text(summary: Summary, key: str) -> str:
    return shift_text(summary) if key == "baseline_shift" else _writer(key)(summary.metrics[key])


def _reading(summary: Summary, key: str) -> str:
    value, source = summary.metrics[key], summary.provenance
    if value is None:
        return f"Undefined. {summary.undefined.get(key, '')}".rstrip()
    if key in _WORKED_OUT:
        return _WORKED_OUT[key](summary, value)
    if key not in _SENTENCES:
        return f"{METRICS[key].meaning}."
    covers_all = source.top_k >= len(summary.features)
    return _SENTENCES[key].format(
        value=_metric_text(summary, key),
        units=units(source.units),
        k=source.top_k,
        all_features=" Here that covers every feature." * covers_all,
        remainder="the shift and the residual" if source.method == "occlusion" else "the shift",
    )


def _writer(key: str, like: float | None = None) -> Callable[[float | None], str]:
    if key in _SHARES:
        return percent
    if key in _COUNTS:
        return lambda value: UNDEFINED if value is None else f"{value:,.0f}"
    return lambda value: number(value, like)


def _noise_range(summary: Summary, key: str) -> str:
    low, high = (summary.noise.metrics if summary.noise else {}).get(key, (None, None))
    write = _writer(key, largest([low, high]))
    if low is None:
        return UNDEFINED if high is None else f"≤ {write(high)}"
    return f"≥ {write(low)}" if high is None else span((low, high), write)


def _bac(summary: Summary, value: float) -> str:
    if value >= HIGH_BAC:
        how = "closely follows"
    else:
        how = "partly follows" if value >= LOW_BAC else "does not follow"
    return f"The change in explanation {how} the change in score. That is alignment, not quality."


def _residual(summary: Summary, value: float) -> str:
    if summary.provenance.method == "occlusion":
        return "Occlusion does not add up: this much of a row's score change is unaccounted for."
    return "The shift and the features account for every row's score change, but for this rounding."


def _entropy(summary: Summary, value: float) -> str:
    return f"A row's change is spread as if evenly over {math.exp(value):,.1f} features."


def _outcome(classes: str, numbers: str) -> Callable[[Summary, float], str]:
    def sentence(summary: Summary, value: float) -> str:
        rows = count(int(value), "row")
        if summary.provenance.task == "regression":
            return f"In {rows} the error {numbers} by over a tenth of A's RMSE."
        return f"{rows} went from {classes}."

    return sentence


_WORKED_OUT: dict[str, Callable[[Summary, float], str]] = {
    "bac": _bac,
    "dce_residual": _residual,
    "delta_entropy": _entropy,
    "fixes": _outcome("wrong to right", "fell"),
    "regressions": _outcome("right to wrong", "rose"),
}
