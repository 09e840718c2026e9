"""Findings about single features: a possible leak, and reliance that has moved."""

from collections.abc import Iterator

import numpy as np

from deltaig.compare.findings.case import Case, Ranked, Tier, severity
from deltaig.compare.records import Feature
from deltaig.compare.segments.rules import Field
from deltaig.compare.verdict_records import SMALLEST_GROUP, Finding
from deltaig.text import number, percent

_MOST_FEATURES = 3
_MOST_LEVELS = 50


def feature_findings(case: Case) -> Iterator[Ranked]:
    leak = _leak(case)
    if leak is not None:
        yield leak
    moved = [line for line in case.summary.features[:20] if _has_moved(case, line)]
    if not moved:
        return
    ranked = [_reliance(case, line, moved[0].mean_abs_delta) for line in moved[:10]]
    ranked.sort(key=lambda item: (item.tier, -item.size))
    if leak is not None:
        # The leak explains why every other feature moved. One line stays for policies to forbid.
        own = (item for item in ranked if item.finding.feature == leak.finding.feature)
        yield next(own, ranked[0])._replace(tier=Tier.OVERALL, size=0.0)
        return
    # Beside a large change, a small one is most likely its echo.
    least = 0.4 * (ranked[0].finding.numbers["mean_abs_delta"] or 0.0)
    yield from (item for item in ranked[:_MOST_FEATURES] if item.size >= least)


def _is_beyond_noise(case: Case, line: Feature) -> bool:
    return case.noise is not None and line.feature in case.noise.features_above


def _has_moved(case: Case, line: Feature) -> bool:
    """Beyond the noise floor or, without one, large for the feature and beside the others."""
    change = line.mean_abs_delta
    if not change:
        return False
    if case.rescaling is not None:
        a, b = (phi[:, case.pair.terms.features.index(line.feature)] for phi in case.first.phi)
        change = min(change, float(np.abs(b - case.rescaling * a).sum(axis=1).mean()))
        if change < 0.5 * line.mean_abs_delta or change < 0.5 * line.importance_b:
            return False
    if case.noise is not None and not case.has_unnamed_cause:
        return _is_beyond_noise(case, line)
    if case.noise is not None and change < 0.6 * case.noise.features[line.feature]:
        return False
    others = [f.mean_abs_delta for f in case.summary.features if f is not line and f.importance_a]
    if line.status in ("added", "dropped", "reversed") and change >= 0.1 * case.spread:
        return True
    typical = float(np.median(others)) if others else 0.0
    return change >= max(0.15 * case.spread, 0.5 * line.importance_a, 2 * typical)


def _leak(case: Case) -> Ranked | None:
    """B leans on one feature far more than A, and gains much or, without labels, mostly on it."""
    features, loss = case.summary.features, case.summary.loss
    total_a = sum(line.importance_a for line in features)
    total_b = sum(line.importance_b for line in features)
    line = max(features, key=lambda f: (f.importance_b - f.importance_a, f.feature))
    # Against a constant A, any model leans on some feature and gains much.
    if not total_a or not line.importance_b > 2 * line.importance_a:
        return None
    before, after = line.importance_a / total_a, line.importance_b / total_b
    if after < 0.2 or after < 1.5 * before:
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
    sizes = f"its mean attribution goes from {number(a)} to {case.scored(b)}"
    broken, advice, swap = False, "", None
    if line.status == "dropped" or b < 0.25 * a:
        verb = "no longer uses" if line.status == "dropped" else "hardly uses"
        text, broken = f"B {verb} {name}: {sizes}", True
        advice = " Check that the column was filled, and in the same units, in B's training data."
    elif swap := _swapped_labels(case, line):
        text = f"B treats {name} = {swap[0]} as A treated {name} = {swap[1]}, and the reverse"
        broken, advice = True, " Check that the labels were not swapped or recoded."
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
    limit = None if case.noise is None else case.noise.features[name]
    text += f". It accounts for {percent(line.share or 0.0)} of the change in attributions, "
    text += f"{case.scored(line.mean_abs_delta)} a row"
    text += "." if limit is None else f", against a noise limit of {number(limit)}."
    harmed = (found.segment for found in case.segments if found.segment.kind == "harm")
    where = None if broken else next((s.rule for s in harmed if s.columns == [name]), None)
    text += f" The harm concentrates where {where}." if where else ""
    finding = Finding(
        code="reliance_moved",
        severity=severity(_is_beyond_noise(case, line)),
        text=text + advice,
        numbers={
            "importance_a": a,
            "importance_b": b,
            "mean_abs_delta": line.mean_abs_delta,
            "share": line.share,
            "noise_limit": limit,
        },
        feature=name,
        segment=where,
    )
    change, tier = line.mean_abs_delta, Tier.BY_SIZE
    if (b < 0.01 * a or swap) and change >= 0.2 * largest:
        # These hardly happen as side effects, and they can upset other features by more.
        tier, change = Tier.BROKEN_FEATURE, (5 if swap else 2) * change
    elif broken and change >= 0.6 * largest:
        tier = Tier.BROKEN_FEATURE
    elif change == largest and change >= max(0.75 * max(a, b), 0.25 * case.spread):
        # Such a feature moves the mean score too, often by more than its own attributions.
        tier = Tier.REMADE_FEATURE
    return Ranked(finding, tier, change)


def _swapped_labels(case: Case, line: Feature) -> tuple[str, str] | None:
    """Two values whose rows' scores have each moved by what A put between the two."""
    field, pair = Field.of(case.evidence.table, line.feature), case.pair
    rows = np.flatnonzero(~np.isnan(field.values))[:5000]
    if len(set(field.values[rows[: 2 * _MOST_LEVELS]].tolist())) > _MOST_LEVELS:
        return None  # A measurement shows itself in its first rows, which spares the sort.
    levels, codes, counts = np.unique(field.values[rows], return_inverse=True, return_counts=True)
    if not 2 <= len(levels) <= _MOST_LEVELS:
        return None
    at = pair.terms.features.index(line.feature)
    means = np.eye(len(levels))[codes].T / counts[:, None]
    effects = means @ pair.a.values[rows, at]
    moves = means @ (pair.b.scores[rows] - pair.a.scores[rows])
    # expected[u, v] is how the scores of u's rows move if B takes them for v.
    expected = effects[None] - effects[:, None]
    gaps = np.abs(expected).sum(axis=2)
    fits = (np.abs(moves[:, None] - expected).sum(axis=2) < 0.6 * gaps) & (
        counts[:, None] >= SMALLEST_GROUP
    )
    explained = np.where(fits & fits.T, gaps * (counts[:, None] + counts) / len(rows), 0.0)
    if explained.max() < 0.5 * line.mean_abs_delta:
        return None
    first, second = np.unravel_index(explained.argmax(), explained.shape)
    return field.show(levels[first]), field.show(levels[second])
