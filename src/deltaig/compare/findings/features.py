"""Findings about single features: a possible leak, and reliance that has moved."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from deltaig.compare.findings.case import Case, Ranked, Tier, severity
from deltaig.compare.findings.miscoding import Miscoding, find_miscoding
from deltaig.compare.records import Feature
from deltaig.compare.verdict_records import Finding
from deltaig.text import number, percent

_MOST_FEATURES = 3


def feature_findings(case: Case) -> list[Ranked]:
    causes = list(_causes(case))
    # A column that came or went is no echo of another change.
    named = {item.finding.feature for item in causes}
    lines = (f for f in case.summary.features if f.status in ("added", "dropped"))
    others = (line for line in lines if line.feature not in named and _has_moved(case, line))
    return causes + [
        _reliance(case, line, np.inf)._replace(tier=Tier.SYMPTOM)
        for line in islice(others, _MOST_FEATURES)
    ]


def _causes(case: Case) -> Iterator[Ranked]:
    miscoding = find_miscoding(case)
    if miscoding is not None:
        yield _miscoded(case, miscoding)
    # A model that is given the wrong units does badly, and the other then seems to leak.
    known = None if miscoding is None else miscoding.feature
    leak = _leak(case, known)
    if leak is not None:
        yield leak
    moved = [line for line in case.summary.features[:20] if _has_moved(case, line)]
    least = 0.4 * max((f.mean_abs_delta for f in moved if f.feature == known), default=0.0)
    moved = [line for line in moved if line.feature != known and line.mean_abs_delta >= least]
    if not moved:
        return
    largest = max(case.own_change[line.feature] for line in moved)
    ranked = [_reliance(case, line, largest) for line in moved[:10]]
    ranked.sort(key=lambda item: (item.tier, -item.size))
    if leak is not None:
        # The leak explains why every other feature moved. One line stays for policies to forbid.
        own = (item for item in ranked if item.finding.feature == leak.finding.feature)
        yield next(own, ranked[0])._replace(tier=Tier.OVERALL, size=0.0)
        return
    # Beside a large change, a small one is most likely its echo.
    least = 0.4 * case.own_change[ranked[0].finding.feature or ""]
    yield from (item for item in ranked[:_MOST_FEATURES] if item.size >= least)


def _is_beyond_noise(case: Case, line: Feature) -> bool:
    return case.noise is not None and line.feature in case.noise.features_above


def _twins_keep(case: Case, line: Feature) -> bool:
    at = case.pair.terms.features.index(line.feature)
    kept = [np.abs(twin.phi[1][:, at]).sum(axis=1).mean() for twin in case.twins]
    return bool(min(kept, default=0.0) > 0.5 * line.importance_a)


def _has_moved(case: Case, line: Feature) -> bool:
    """Beyond the noise floor or, without one, large for the feature and beside the others."""
    change = line.mean_abs_delta
    if not change:
        return False
    if case.rescaling is not None:
        change = case.own_change[line.feature]
        if change < 0.5 * line.mean_abs_delta or change < 0.5 * line.importance_b:
            return False
    if line.status == "dropped" and change >= 0.05 * case.spread and _twins_keep(case, line):
        return True
    if case.noise is not None and not case.has_unnamed_cause:
        return _is_beyond_noise(case, line)
    if case.noise is not None and change < 0.6 * case.noise.features[line.feature]:
        return False
    others = [f.mean_abs_delta for f in case.summary.features if f is not line and f.importance_a]
    if line.status in ("added", "dropped", "reversed") and change >= 0.1 * case.spread:
        return True
    typical = float(np.median(others)) if others else 0.0
    return change >= max(0.15 * case.spread, 0.5 * line.importance_a, 2 * typical)


def _miscoded(case: Case, miscoding: Miscoding) -> Ranked:
    line = next(line for line in case.summary.features if line.feature == miscoding.feature)
    finding = Finding(
        code="reliance_moved",
        # However small the change, no retrain is undone by recoding one column.
        severity=severity(case.is_beyond_noise or (bool(case.twins) and miscoding.closed >= 0.5)),
        text=f"{miscoding.text}. Check how it is coded in both models' training data, and here.",
        numbers={**_numbers(case, line), "closed": miscoding.closed, "factor": miscoding.factor},
        feature=line.feature,
    )
    return Ranked(finding, Tier.MISCODED)


def _numbers(case: Case, line: Feature) -> dict[str, float | None]:
    limit = None if case.noise is None else case.noise.features[line.feature]
    keys = {"importance_a", "importance_b", "mean_abs_delta", "share"}
    return {**line.model_dump(include=keys), "noise_limit": limit}


def _leak(case: Case, miscoded: str | None) -> Ranked | None:
    """B leans on one feature far more than A, and gains much or, without labels, mostly on it."""
    features, loss = case.summary.features, case.summary.loss
    total_a = sum(line.importance_a for line in features)
    total_b = sum(line.importance_b for line in features)
    line = max(features, key=lambda f: (f.importance_b - f.importance_a, f.feature))
    # Against a constant A, any model leans on some feature and gains much.
    if not total_a or line.feature == miscoded or not line.importance_b > 2 * line.importance_a:
        return None
    before, after = line.importance_a / total_a, line.importance_b / total_b
    if after < 0.1 or after < 1.5 * before:
        return None
    numbers: dict[str, float | None] = {"share_a": before, "share_b": after}
    text = f"{line.feature} may leak the target. It carries {percent(after)} of B's attributions "
    text += f"against {percent(before)} of A's" if before else "and none of A's"
    if _gains_much(case, line):
        start, end = (float(np.nanmean(side)) for side in case.pair.losses)
        if loss is not None:
            start, end = loss.loss_a, loss.loss_b
        numbers |= {"loss_a": start, "loss_b": end}
        text += f", and {case.loss_name} falls from {number(start)} to {number(end)}"
    elif case.pair.labelled.any() or line.status != "added" or after < 0.5:
        return None
    finding = Finding(
        code="possible_leak",
        severity=severity(_is_beyond_noise(case, line)),
        text=f"{text}. Check that its value is known at the time of prediction.",
        numbers=numbers,
        feature=line.feature,
    )
    return Ranked(finding, Tier.LEAK)


def _gains_much(case: Case, line: Feature) -> bool:
    """Whether a fifth of A's loss is gone, clearly and mostly through this feature."""
    pair, loss = case.pair, case.summary.loss
    changes = pair.loss_change[pair.labelled] if pair.labelled.any() else np.zeros(0)
    if len(changes) < 2:
        return False
    gain, error = -changes.mean(), changes.std(ddof=1) / np.sqrt(len(changes))
    if gain < max(0.2 * np.nanmean(pair.losses[0]), 3 * error):
        return False
    return loss is None or -(line.loss_change or 0.0) >= 0.5 * gain


def _reliance(case: Case, line: Feature, largest: float) -> Ranked:
    name, a, b = line.feature, line.importance_a, line.importance_b
    sizes = f"its mean absolute attribution goes from {number(a)} to {case.scored(b)}"
    broken, advice = False, ""
    if line.status == "dropped" or b < 0.25 * a:
        verb = "no longer uses" if line.status == "dropped" else "hardly uses"
        text, broken = f"B {verb} {name}: {sizes}", True
        advice = " Check that the column was filled, and in the same units, in B's training data."
    elif line.status == "added":
        text = f"B relies on {name}, which A did not use: {sizes}"
    elif line.status == "reversed":
        text = f"B uses {name} in the opposite direction to A"
        if (line.correlation or 0.0) < -0.9 and a / 1.3 < b < 1.3 * a:
            broken, advice = True, " Check that its sign or its coding has not changed."
    elif b > 1.5 * a:
        text = f"Reliance moved to {name}: {sizes}"
        if b > 3 * max(a, case.spread) and (line.correlation or 0.0) > 0.8:
            broken, advice = True, " Check that B was trained on it in the same units."
    elif a > 1.5 * b:
        text = f"Reliance moved away from {name}: {sizes}"
    else:
        text = f"B relies on {name} about as much as A, but differently"
    numbers = _numbers(case, line)
    limit = numbers["noise_limit"]
    text += f". It accounts for {percent(line.share or 0.0)} of the change in attributions, "
    text += f"{case.scored(line.mean_abs_delta)} a row"
    text += "." if limit is None else f", against a noise limit of {number(limit)}."
    change, tier = case.own_change[name], Tier.BY_SIZE
    where = case.segmenter.along(name) if change == largest and b > 0.1 * a > 0 else None
    text += f" The change in scores stands out where {where}." if where else ""
    finding = Finding(
        code="reliance_moved",
        severity=severity(_is_beyond_noise(case, line)),
        text=text + advice,
        numbers=numbers,
        feature=name,
        segment=where,
    )
    if b < 0.01 * a and change >= 0.2 * largest:
        # This hardly happens as a side effect, and it can upset other features by more.
        tier, change = Tier.BROKEN_FEATURE, 2 * change
    elif broken and change >= 0.6 * largest and not case.is_side_effect(name):
        tier = Tier.BROKEN_FEATURE
    elif change == largest and change >= max(0.75 * max(a, b), 0.25 * case.spread):
        # Such a feature moves the mean score too, often by more than its own attributions.
        tier = Tier.REMADE_FEATURE
    return Ranked(finding, tier, change)
