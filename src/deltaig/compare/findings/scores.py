"""Findings about scores, decisions and loss: over all rows, and in segments."""

from collections.abc import Iterator

import numpy as np

from deltaig.compare.catalog import STANDARD
from deltaig.compare.findings.case import Case, Ranked, Tier, severity
from deltaig.compare.noise.floor import LEAST_LOSS, LEAST_SCORE, METRIC_LEVEL
from deltaig.compare.segments.found import Found
from deltaig.compare.verdict_records import Finding
from deltaig.text import number, percent, signed

_MOST_SEGMENTS = 2
_WARNING_LEVEL = 0.02
_MOSTLY_SHIFT = 0.65


def score_findings(case: Case) -> Iterator[Ranked]:
    for find in (_decisions_changed, _inverted, _rescaled, _shift, _performance):
        if (ranked := find(case)) is not None:
            yield ranked
    harmed = [found for found in case.segments if found.segment.kind == "harm"]
    yield from (_harmed(case, found) for found in harmed[:_MOST_SEGMENTS])
    changed = [found for found in case.segments if found.segment.kind != "harm"]
    if harmed:
        # Labels are noisy, so harm may be confirmed in only the worst part of what changed.
        worst = harmed[0].rows
        changed = [f for f in changed if f.rows[worst].all() and f.rows.sum() > 1.5 * worst.sum()]
    yield from (
        _changed(case, found) for found in changed[:1] if not harmed or case.is_local(found)
    )


def _decisions_changed(case: Case) -> Ranked | None:
    flips, change = case.summary.counts.flips or 0, case.change
    if not flips or change > 0.01 * case.spread:
        return None
    # Scores that move this little can still flip the few rows that lie right at the boundary.
    if change and (flips < 5 or case.metric("flip_rate") < 5 * change / case.spread):
        return None
    text = (
        f"Decisions changed for {percent(case.metric('flip_rate'))} of rows ({flips:,}) while the "
        f"scores {'hardly moved' if change else 'did not'}. B has another threshold or rule for "
        "turning scores into decisions."
    )
    finding = Finding(
        code="decisions_changed",
        severity=severity(case.beyond_noise("flip_rate")),
        text=text,
        numbers={"flip_rate": case.metric("flip_rate"), "flips": flips, "score_change": change},
    )
    return Ranked(finding, Tier.WHOLE_CHANGE)


def _inverted(case: Case) -> Ranked | None:
    correlation = case.metric("score_correlation")
    # One strong feature that has turned round is a finding of its own.
    if correlation > -0.9 or sum(f.status == "reversed" for f in case.summary.features) < 2:
        return None
    finding = Finding(
        code="scores_inverted",
        severity=severity(case.beyond_noise("score_slope", "score_change")),
        text=f"B's scores run against A's (correlation {number(correlation)}). Check that the "
        "labels, or the sign of the target, were not swapped in B's training data.",
        numbers={"score_correlation": correlation},
    )
    return Ranked(finding, Tier.WHOLE_CHANGE)


def _rescaled(case: Case) -> Ranked | None:
    slope, correlation = case.rescaling, case.metric("score_correlation")
    beyond = case.beyond_noise("score_slope")
    if slope is None or (case.noise is not None and not (beyond or case.noise.metrics_above)):
        return None
    text = (
        f"B's scores are A's rescaled: they spread {slope:.3g} times as far, in much the same "
        f"order (correlation {correlation:.3f}). That alone scales every attribution."
    )
    finding = Finding(
        code="scores_rescaled",
        severity=severity(beyond),
        text=text,
        numbers={"score_slope": slope, "score_correlation": correlation},
    )
    size = abs(slope - 1) * case.spread
    shift = float(np.abs(case.pair.delta_score.mean(axis=0)).sum())
    return Ranked(finding, Tier.WHOLE_CHANGE if size > shift else Tier.BY_SIZE, size)


def _shift(case: Case) -> Ranked | None:
    pair, provenance = case.pair, case.summary.provenance
    shifts = pair.delta_score.mean(axis=0)
    size, change = float(np.abs(shifts).sum()), float(pair.abs_delta_score.mean())
    at = int(np.abs(shifts).argmax())
    along = float((pair.delta_score[:, at] * shifts[at] > 0).mean())
    beyond = case.floor is not None and case.floor.is_shifted(METRIC_LEVEL)
    # Noise moves rows both ways. If nearly all go one way, less evidence earns a warning.
    is_likely = case.floor is None or (along >= 0.85 and case.floor.is_shifted(_WARNING_LEVEL))
    if not (beyond or is_likely or case.has_unnamed_cause):
        return None
    is_small = size < LEAST_SCORE * case.spread and size < 0.9 * change
    # A large change in a few rows moves the mean too, but not the median.
    middle = float(np.median(pair.delta_score[:, at]) * np.sign(shifts[at]))
    if not size or (is_small and not beyond) or middle < 0.4 * abs(shifts[at]):
        return None
    if not beyond and along < 0.7:
        return None
    names = provenance.output_names if len(shifts) > 1 else None
    noun = "output" if provenance.task == "regression" else "class"
    whose = f" for {noun} {names[at]}" if names else ""
    if provenance.task == "binary" and provenance.classes and provenance.anchor is None:
        whose = f" for class {provenance.classes[1]}"
    text = (
        f"Scores{whose} shifted as a whole, by {case.scored(shifts[at], sign=True)} on average: "
        f"{percent(along)} of rows moved {'up' if shifts[at] > 0 else 'down'}"
    )
    flip_rate = case.summary.metrics.get("flip_rate")
    text += f", and {percent(flip_rate)} of decisions flipped." if flip_rate else "."
    cause = "the target's level" if flip_rate is None else "class weights, the base rate"
    finding = Finding(
        code="score_shift",
        severity=severity(beyond) if beyond or not is_small else "info",
        text=text,
        numbers={"shift": float(shifts[at]), "rows_along": along, "flip_rate": flip_rate},
    )
    size *= (
        1 if case.left_by_shift <= _MOSTLY_SHIFT else (1 - case.left_by_shift) / (1 - _MOSTLY_SHIFT)
    )
    return Ranked(finding, Tier.BY_SIZE, size, f" Look for a change in {cause} or the calibration.")


def _performance(case: Case) -> Ranked | None:
    """By the first standard metric that is beyond the noise floor, or else by the main loss."""
    summary = case.summary
    known = [key for key in ("log_loss", "rmse", *STANDARD) if key in summary.differences]
    beyond = [key for key in known if case.beyond_noise(f"{key}_b")]
    if not known:
        return None
    key = (beyond or known)[0]
    change, metric = summary.differences[key], STANDARD[key]
    a, b = case.metric(f"{key}_a"), case.metric(f"{key}_b")
    is_worse = (b > a) == (metric.better == "lower")
    if not beyond:
        is_clear = change.interval is not None and change.interval[0] * change.interval[1] > 0
        is_excused = is_worse and case.noise is not None
        if not is_clear or abs(b - a) < LEAST_LOSS * abs(a) or is_excused:
            return None
    text = f"B does {'worse' if is_worse else 'better'}. {metric.title} goes from "
    text += f"{a:,.4g} to {b:,.4g}" if abs(a) < 1000 else f"{number(a)} to {number(b)}"
    if change.interval is not None:
        low, high = (signed(end) for end in change.interval)
        text += f" (95% interval of the change: {low} to {high})"
    sign = 1 if is_worse else -1
    line = max(summary.features, key=lambda f: (sign * (f.loss_change or 0.0), f.feature))
    whole = 0.0 if summary.loss is None else sign * (summary.loss.change.value or 0.0)
    through = whole > 0 and sign * (line.loss_change or 0.0) >= 0.5 * whole
    finding = Finding(
        code="performance_worse" if is_worse else "performance_better",
        severity=severity(bool(beyond)) if is_worse else "info",
        text=text + (f", mostly through {line.feature}." if through else "."),
        numbers={f"{key}_a": a, f"{key}_b": b},
        feature=line.feature if through else None,
    )
    return Ranked(finding, Tier.SYMPTOM if is_worse else Tier.OVERALL)


def _harmed(case: Case, found: Found) -> Ranked:
    segment = found.segment
    rate, rest = segment.rate or 0.0, segment.rate_rest or 0.0
    text = (
        f"B does worse where {_where(found)}: {case.loss_name} rises by {number(rate)} there, "
        f"against {signed(rest, like=rate)} in the other rows"
    )
    return _segment_finding(case, found, "harmed_segment", text)


def _changed(case: Case, found: Found) -> Ranked:
    segment = found.segment
    rate, rest = segment.rate or 0.0, segment.rate_rest or 0.0
    text = f"The change concentrates where {_where(found)}: "
    if segment.kind == "flips":
        text += f"{percent(rate)} of decisions flip there, against {percent(rest)} elsewhere"
    else:
        there, elsewhere = case.scored(rate), number(rest, like=rate)
        text += f"scores move by {there} there, against {elsewhere} elsewhere"
    return _segment_finding(case, found, "changed_segment", text)


def _where(found: Found) -> str:
    return f"{found.segment.rule} ({found.segment.size:,} rows, {percent(found.segment.share)})"


def _segment_finding(case: Case, found: Found, code: str, text: str) -> Ranked:
    segment = found.segment
    behind = f". The features behind it: {', '.join(segment.features)}" if segment.features else ""
    alike = f". Nearly the same rows have {'; '.join(found.aliases)}" if found.aliases else ""
    finding = Finding(
        code=code,
        severity=severity(segment.above_noise),
        text=f"{text}{behind}{alike}.",
        numbers=segment.model_dump(include={"size", "share", "rate", "rate_rest", "noise_limit"}),
        feature=next(iter(segment.features), None),
        segment=segment.rule,
    )
    moved = case.pair.abs_delta_score[found.rows]
    weight = segment.share * float(moved.mean())
    if not case.is_local(found):
        tier = Tier.CENTRED_HARM if _is_centre(case, found) else Tier.SYMPTOM
        return Ranked(finding, tier, weight)
    if segment.share > 0.4:
        return Ranked(finding, Tier.BY_SIZE, float(moved.mean()))
    return Ranked(finding, Tier.LOCAL_HARM, weight)


def _is_centre(case: Case, found: Found) -> bool:
    """Whether most of the harm lies here, on a much changed column, though other rows move too.

    A linear model cannot keep bad labels to their segment: they flatten all of its coefficients.
    """
    segment, moved = found.segment, case.pair.abs_delta_score
    inside = segment.share * (segment.rate or 0.0)
    leading = sorted(case.own_change, key=lambda name: -case.own_change[name])[:3]
    return (
        segment.kind == "harm"
        and segment.share <= 0.4
        # A shift harms one class, and so the rows where it is common.
        and case.left_by_shift > _MOSTLY_SHIFT
        and inside >= 0.7 * (1 - segment.share) * (segment.rate_rest or 0.0)
        and any(name in segment.columns for name in leading)
        and bool(moved[found.rows].mean() >= 1.2 * moved[~found.rows].mean())
    )
