"""Check an audit against a policy. A rule that could not be checked does not pass."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from deltaig.compare.findings.ranking import CODES
from deltaig.compare.noise.floor import SHAPE_METRICS, UNIT_METRICS, Range, outside
from deltaig.compare.policy.rules import (
    EVERY,
    Bound,
    Policy,
    Rule,
    read_policy,
    suggestion,
)
from deltaig.compare.segments.found import LEAST_ROWS
from deltaig.compare.summary import Summary
from deltaig.compare.verdict_records import SMALLEST_GROUP, PolicyResult, RuleResult

if TYPE_CHECKING:
    from deltaig.compare.result import Result

Status = Literal["passed", "failed", "could-not-check"]

_KINDS = {"flip_rate": "flips", "score_change": "score_change", "loss_change": "harm"}
_NO_FLOOR = "The audit has no noise floor. Give it twins that differ from A."
_NO_LABELS = "The audit has no labels."


class _Figure(NamedTuple):
    """A value to hold against a bound, or the reason that there is none.

    neutral: its value when nothing has changed, from which multiples of the noise are measured.
    """

    name: str
    value: float | None
    noise: Range | None = None
    neutral: float = 0.0
    reason: str = ""


def check(result: Result, policy: Policy | Mapping[str, Any] | str | PathLike[str]) -> PolicyResult:
    summary, policy = result.summary, read_policy(policy)
    policy.require_known("features", (line.feature for line in summary.features))
    if summary.groups:
        policy.require_known("groups", (line.feature for line in summary.groups))
    rules = [_check_rule(rule, summary) for rule in policy.rules]
    passed = all(rule.status == "passed" for rule in rules)
    return PolicyResult(passed=passed, rules=rules, source=policy.source)


def _check_rule(rule: Rule, summary: Summary) -> RuleResult:
    if rule.section == "findings":
        status, text = _check_finding(rule.key, summary)
        return RuleResult(rule=rule.name, status=status, limit="forbidden", text=text)
    source = {"limits": _metric, "segments": _segments}.get(rule.section, _features)
    outcomes = [
        (*_hold(figure, rule.bound, summary), figure.value) for figure in source(rule, summary)
    ]
    if not outcomes:
        text = "No segment stands out in this way."
        return RuleResult(rule=rule.name, status="passed", limit=str(rule.bound), text=text)
    # One rule may cover many features or segments. Its worst speaks for it.
    order = ("failed", "could-not-check", "passed")
    direction = 1 if rule.bound == Bound(min=rule.bound.min) else -1
    status, text, value = min(outcomes, key=lambda o: (order.index(o[0]), direction * (o[2] or 0)))
    if len(outcomes) > 1:
        alike = sum(outcome[0] == status for outcome in outcomes)
        verb = {"failed": "fail", "passed": "pass"}.get(status, "could not be checked")
        text += f" {alike:,} of {len(outcomes):,} {verb}."
    return RuleResult(rule=rule.name, status=status, value=value, limit=str(rule.bound), text=text)


def _hold(figure: _Figure, bound: Bound, summary: Summary) -> tuple[Status, str]:
    if figure.value is None:
        return "could-not-check", f"{figure.name} is not known. {figure.reason}".strip()
    ranges: list[tuple[Range, str]] = [((bound.min, bound.max), "limit")]
    if bound.max_abs is not None:
        ranges.append(((-bound.max_abs, bound.max_abs), "limit"))
    if bound.within_noise is not None and figure.noise is not None:
        low, high = (
            None if end is None else end + (bound.within_noise - 1) * (end - figure.neutral)
            for end in figure.noise
        )
        ranges.append(((low, high), "noise limit"))
    stated = f"{figure.name} is {figure.value:,.4g}"
    for (low, high), noun in ranges:
        if outside(figure.value, (low, high)):
            side, end = ("below", low) if outside(figure.value, (low, None)) else ("above", high)
            return "failed", f"{stated}, {side} the {noun} of {end:,.4g}."
    if bound.within_noise is not None and figure.noise is None:
        reason = _NO_FLOOR if summary.noise is None else "The twins give it no noise limit."
        return "could-not-check", f"{stated}. {reason}"
    return "passed", f"{stated}, which is {bound}."


def _metric(rule: Rule, summary: Summary) -> Iterator[_Figure]:
    key, metrics = rule.key, summary.metrics
    ranges = {} if summary.noise is None else summary.noise.metrics
    if key in metrics:
        start = metrics[key[:-1] + "a"] if key.endswith("_b") else float(key in UNIT_METRICS)
        if key in SHAPE_METRICS and key in ranges:
            start = sum(end or 0.0 for end in ranges[key]) / 2
        reason = summary.undefined.get(key, "")
        yield _Figure(key, metrics[key], ranges.get(key), start or 0.0, reason)
        return
    stem = key.removesuffix("_change")
    a, b = metrics.get(f"{stem}_a"), metrics.get(f"{stem}_b")
    if a is None or b is None:
        reason = summary.undefined.get(f"{stem}_b") or summary.undefined.get(f"{stem}_a", "")
        yield _Figure(key, None, reason=reason)
        return
    noise = None
    if f"{stem}_b" in ranges:
        low, high = (None if end is None else end - a for end in ranges[f"{stem}_b"])
        noise = low, high
    # Without the rounding, 0.79 − 0.8 would miss a limit of −0.01.
    yield _Figure(key, float(f"{b - a:.12g}"), noise)


def _features(rule: Rule, summary: Summary) -> Iterator[_Figure]:
    lines = getattr(summary, rule.section)
    limits = {} if summary.noise is None else getattr(summary.noise, rule.section)
    if not lines:
        yield _Figure(rule.name, None, reason="The audit was given no groups.")
    reasons = {
        "loss_change": summary.undefined.get("loss", _NO_LABELS),
        "correlation": "One model's attributions to it are constant.",
        "mean_delta": "With several outputs it needs an anchor.",
    }
    for line in lines:
        if rule.subject in (line.feature, EVERY):
            value = getattr(line, rule.key)
            if rule.key == "share" and not line.mean_abs_delta:
                value = 0.0
            noise = (None, limits[line.feature]) if line.feature in limits else None
            name = f"{rule.key} of {line.feature}"
            yield _Figure(name, value, noise, reason=reasons.get(rule.key, ""))


def _segments(rule: Rule, summary: Summary) -> Iterator[_Figure]:
    """A star covers every segment, a `segment_by` column all of its values, and a rule itself."""
    if rule.key == "flip_rate" and summary.counts.flips is None:
        yield _Figure(rule.name, None, reason="A regression makes no decisions.")
        return
    if rule.key == "loss_change" and not summary.counts.labelled:
        yield _Figure(rule.name, None, reason=_NO_LABELS)
        return
    chosen = [
        segment
        for segment in summary.segments
        if segment.kind == _KINDS[rule.key]
        and (
            rule.subject in (EVERY, segment.rule)
            or (segment.source == "named" and segment.columns == [rule.subject])
        )
    ]
    for segment in chosen:
        noise = None if segment.noise_limit is None else (None, segment.noise_limit)
        name = f"{rule.key} where {segment.rule}"
        yield _Figure(name, segment.rate, noise, reason="None of its rows has a label.")
    if rule.subject != EVERY:
        if not chosen:
            named = [s for s in summary.segments if s.source == "named"]
            known = [s.columns[0] for s in named]
            known += [s.rule for s in named if s.size >= SMALLEST_GROUP]
            hint = f" {suggestion(rule.subject, known)}" if known else ""
            reason = f"The audit has no such segment: name its column in segment_by.{hint}"
            yield _Figure(rule.name, None, reason=reason)
    elif summary.counts.rows < LEAST_ROWS:
        yield _Figure(rule.name, None, reason="There are too few rows to search for segments.")
    elif rule.bound.within_noise is not None and summary.noise is None:
        yield _Figure(rule.name, None, reason=_NO_FLOOR)


def _check_finding(code: str, summary: Summary) -> tuple[Status, str]:
    forbidden = ("warning", "alarm") if code == "warning" else (code,)
    for finding in summary.findings:
        if finding.code in forbidden or finding.severity in forbidden:
            return "failed", finding.text
    needs = "twins" if code == "alarm" else CODES.get(code)
    if needs == "twins" and summary.noise is None:
        return "could-not-check", _NO_FLOOR
    if needs == "labels" and not summary.counts.labelled:
        return "could-not-check", _NO_LABELS
    if code.endswith("_segment") and summary.counts.rows < LEAST_ROWS:
        return "could-not-check", "There are too few rows to search for segments."
    return "passed", f"No finding is {code}."
