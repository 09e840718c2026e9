"""The ranked findings. A code never changes its meaning, since policies name it."""

from typing import Literal

from deltaig.compare.catalog import METRICS
from deltaig.compare.findings.case import Case, Ranked, Tier
from deltaig.compare.findings.features import feature_findings
from deltaig.compare.findings.readings import readings
from deltaig.compare.findings.scores import score_findings
from deltaig.compare.noise.floor import Range
from deltaig.compare.verdict_records import Finding, Noise
from deltaig.text import number, percent

# Each code, and what an audit must have before its absence means anything.
CODES: dict[str, Literal["labels", "twins"] | None] = {
    "no_change": None,
    "within_noise": "twins",
    "beyond_noise": "twins",
    "no_noise_floor": None,
    "possible_leak": "labels",
    "reliance_moved": None,
    "score_shift": None,
    "scores_rescaled": None,
    "scores_inverted": None,
    "decisions_changed": None,
    "harmed_segment": "labels",
    "changed_segment": None,
    "performance_worse": "labels",
    "performance_better": "labels",
    "change_explained": None,
    "change_unexplained": None,
    "large_change": None,
    "importance_redistributed": None,
}
_PLAINEST = ("flip_rate", "score_change", "delta_l1")


def findings_of(case: Case) -> list[Finding]:
    """The likeliest cause first, then its symptoms, and last what describes the change."""
    if not any(case.metric(key) for key in _PLAINEST):
        text = f"B and A agree on all {case.summary.counts.rows:,} rows, in scores and in "
        text += "attributions." if case.pair.flip is None else "decisions and attributions."
        numbers = {key: case.summary.metrics[key] for key in _PLAINEST}
        return [Finding(code="no_change", severity="info", text=text, numbers=numbers)]
    ranked = [*feature_findings(case), *score_findings(case)]
    if case.noise is None:
        ranked += [_no_floor(case), *readings(case)]
    elif case.is_beyond_noise or any(item.finding.alarm for item in ranked):
        ranked += [_beyond(case, case.noise), *readings(case)]
    else:
        ranked.append(_within(case, case.noise))
    first, *rest = sorted(ranked, key=lambda item: (item.tier, -item.size))
    lead = first.finding.model_copy(update={"text": first.finding.text + first.advice})
    return [lead, *(item.finding for item in rest)]


def _size_of_change(case: Case) -> tuple[str, dict[str, float | None]]:
    flip_rate, change = case.summary.metrics["flip_rate"], case.change
    text = f"Scores move by {case.scored(change)} on average"
    if flip_rate is not None:
        text += f" and {percent(flip_rate)} of decisions flip"
    return text, {"score_change": change, "flip_rate": flip_rate}


def _no_floor(case: Case) -> Ranked:
    text, numbers = _size_of_change(case)
    if case.evidence.twins:
        advice = "Every twin is identical to A. Make them with dig.retrain, which also resamples."
    else:
        advice = "Pass twins (--twin), such as dig.retrain(model_a, X_train, y_train), to find out."
    text += ". The audit has no noise floor, so it cannot say whether retraining alone does that. "
    finding = Finding(code="no_noise_floor", severity="info", text=text + advice, numbers=numbers)
    return Ranked(finding, Tier.OVERALL)


def _within(case: Case, noise: Noise) -> Ranked:
    text, numbers = _size_of_change(case)
    limit = case.noise_limit
    text = (
        f"The change is within retraining noise, by {_twins(noise)}. {text}; retraining alone "
        f"can move scores by up to {number(limit)}. No feature or metric exceeds its limit."
    )
    numbers |= {"noise_limit": limit, "twins": noise.twins}
    finding = Finding(code="within_noise", severity="info", text=text, numbers=numbers)
    return Ranked(finding, Tier.OVERALL, 1.0)


def _beyond(case: Case, noise: Noise) -> Ranked:
    above = noise.metrics_above
    keys = [*(key for key in _PLAINEST if key in above), *(k for k in above if k not in _PLAINEST)]
    parts = [_against(key, case.metric(key), noise.metrics[key]) for key in keys[:2]]
    # A column in no group is a group of its own, and need not be named twice.
    groups = [name for name in noise.groups_above if name not in noise.features_above]
    for names, noun in ((noise.features_above, "feature"), (groups, "group")):
        if len(names) == 1:
            parts.append(f"the {noun} {names[0]} exceeds its limit")
        elif names:
            first = ", ".join(names[:3]) + ", …" * (len(names) > 3)
            parts.append(f"{len(names):,} {noun}s exceed their limits ({first})")
    text = f"The change is more than retraining noise, by {_twins(noise)}"
    finding = Finding(
        code="beyond_noise",
        severity="alarm",
        text=text + (f": {'; '.join(parts)}." if parts else "."),
        numbers={"twins": noise.twins, **{key: case.metric(key) for key in keys[:2]}},
    )
    return Ranked(finding, Tier.OVERALL, 1.0)


def _against(key: str, value: float, limits: Range) -> str:
    low, high = limits
    limit = high if high is not None and value > high else low
    title = METRICS[key].title
    title = title[0].lower() + title[1:] if title[1].islower() else title
    return f"{title} is {number(value)} against a limit of {number(limit)}"


def _twins(noise: Noise) -> str:
    return "one twin" if noise.twins == 1 else f"{noise.twins} twins"
