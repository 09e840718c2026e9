"""Charts of the summary's features and metrics. They rest on all the rows, and show none."""

from deltaig.compare.records import Estimate, Feature
from deltaig.compare.summary import Summary
from deltaig.report.charts.axes import bar_axis
from deltaig.report.charts.shapes import A_AND_B, NOISE_LIMIT, Bar, Bars, Key, Line, NoChart
from deltaig.report.contents.overview import NO_LABELS
from deltaig.report.contents.tables import changed, leading
from deltaig.text import count, largest, not_shown, number, percent, shorten, signed, units

_INTERVAL = Key("95% interval", "ink", "line")


def change(summary: Summary, most: int = 12, *, groups: bool = False) -> Bars:
    """Each feature's mean |Δφ| against its noise limit, and the baseline shift as its own bar."""
    records, noun = (summary.groups, "group") if groups else (summary.features, "feature")
    if groups and not records:
        raise NoChart("There are no groups. To sum features into groups, pass groups.")
    shown, shift = leading(changed(records), most), abs(summary.metrics["baseline_shift"] or 0.0)
    if not shown and not shift:
        raise NoChart(f"No {noun}'s contribution changed, and the baseline did not shift.")
    size = largest([shift, *(feature.mean_abs_delta for feature in shown)])
    lines = [
        Line(shorten(f.feature), [_change_bar(f, size)], _status(f), f.noise_limit) for f in shown
    ]
    lines.append(_shift_line(summary, size))
    legend = [_INTERVAL] if any(line.bars[0].interval for line in lines) else []
    if summary.noise is not None:
        legend = [Key("Above noise", "change"), Key("Within noise", "faint"), NOISE_LIMIT, *legend]
    rest = [record for record in changed(records) if record not in shown]
    share = percent(sum(record.share or 0.0 for record in rest))
    note = not_shown(len(rest), f"more {noun}", f", with {share} of the change")
    label = f"Mean |Δφ| ({units(summary.provenance.units)})"
    return Bars(f"Change by {noun}", bar_axis(label, lines), lines, legend, note)


def importance(summary: Summary, most: int = 12) -> Bars:
    """How much A and B rely on the most changed features."""
    used = [f for f in summary.features if f.importance_a or f.importance_b]
    unchanged = sorted((f for f in used if not f.mean_abs_delta), key=lambda f: -f.importance_a)
    shown = leading(changed(used) + unchanged, most)
    if not shown:
        raise NoChart("Neither model's score depends on any feature in these rows.")
    size = largest(value for f in shown for value in (f.importance_a, f.importance_b))
    lines = [
        Line(
            shorten(f.feature),
            [
                Bar(f.importance_a, "a", text=number(f.importance_a, size)),
                Bar(f.importance_b, "b", text=number(f.importance_b, size)),
            ],
        )
        for f in shown
    ]
    label = f"Mean |φ| ({units(summary.provenance.units)})"
    return Bars("Importance in A and in B", bar_axis(label, lines), lines, A_AND_B)


def loss(summary: Summary, most: int = 10) -> Bars:
    """The mean change in loss, split over the features and the shift."""
    split = summary.loss
    if split is None:
        labelled = summary.counts.labelled
        raise NoChart(summary.undefined.get("loss", NO_LABELS) if labelled else NO_LABELS)
    moved = [feature for feature in summary.features if feature.loss_change]
    moved.sort(key=lambda feature: -abs(feature.loss_change or 0.0))
    if not moved and not split.shift.value:
        raise NoChart("The loss did not change.")
    shown = sorted(moved[:most], key=lambda feature: -(feature.loss_change or 0.0))
    parts = [(shorten(feature.feature), _loss_estimate(feature)) for feature in shown]
    if len(moved) > most:
        rest = sum(feature.loss_change or 0.0 for feature in moved[most:])
        parts.append((count(len(moved) - most, "other feature"), Estimate(value=rest)))
    parts.append(("Baseline shift", split.shift))
    if summary.provenance.method == "occlusion":
        parts.append(("Not accounted for", Estimate(value=split.remainder)))
    size = largest([split.change.value, *(part.value for _, part in parts)])

    def bar(part: Estimate) -> Bar:
        value = part.value or 0.0
        return Bar(value, "harm" if value > 0 else "gain", 0.0, part.interval, signed(value, size))

    lines = [Line(label, [bar(part)]) for label, part in parts]
    lines.append(Line("Whole change", [bar(split.change)], apart=True, total=True))
    name = summary.loss_name
    legend = [Key("B is worse", "harm"), Key("B is better", "gain"), _INTERVAL]
    label = f"Change in mean {name} ({units(split.loss)})"
    return Bars(f"Change in {name} by feature", bar_axis(label, lines), lines, legend)


def stability(summary: Summary) -> Bars:
    """How far Δφ moves when the inputs are disturbed, at both sizes of disturbance."""
    estimates = {"σ = 0.01": "stability", "σ = 0.05": "stability_05"}
    size = largest(summary.metrics[key] for key in estimates.values())
    if not size:
        undefined = summary.metrics["stability"] is None
        raise NoChart(
            f"Stability is undefined. {summary.undefined['stability']}"
            if undefined
            else "Stability is 0: small changes to the inputs did not move Δφ."
        )
    lines = [
        Line(label, [Bar(value, "change", 0.0, summary.intervals.get(key), number(value, size))])
        for label, key in estimates.items()
        if (value := summary.metrics[key]) is not None
    ]
    label = f"Movement of Δφ per unit of noise ({units(summary.provenance.units)})"
    note = "The noise has σ times each column's standard deviation. Lower is steadier."
    return Bars("Stability under input noise", bar_axis(label, lines), lines, [_INTERVAL], note)


def _change_bar(feature: Feature, size: float) -> Bar:
    return Bar(
        feature.mean_abs_delta,
        "faint" if feature.above_noise is False else "change",
        interval=_interval(feature.mean_abs_delta_low, feature.mean_abs_delta_high),
        text=number(feature.mean_abs_delta, size),
    )


def _status(feature: Feature) -> str:
    return "" if feature.status == "kept" else feature.status


def _shift_line(summary: Summary, size: float) -> Line:
    """The shift's size, against the limit on its own side of zero."""
    shift = summary.metrics["baseline_shift"] or 0.0
    limits = (summary.noise.metrics if summary.noise else {}).get("baseline_shift", (None, None))
    limit = limits[shift >= 0]
    way = "" if not shift or len(summary.shift) > 1 else "up" if shift > 0 else "down"
    bar = Bar(abs(shift), "other", text=number(abs(shift), size))
    return Line("Baseline shift", [bar], way, None if limit is None else abs(limit), apart=True)


def _loss_estimate(feature: Feature) -> Estimate:
    bounds = _interval(feature.loss_change_low, feature.loss_change_high)
    return Estimate(value=feature.loss_change, interval=bounds)


def _interval(low: float | None, high: float | None) -> tuple[float, float] | None:
    return None if low is None or high is None else (low, high)
