"""From tallies to figures: each metric with its interval, and each feature's line."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from deltaig.arrays import Floats
from deltaig.compare.catalog import METRICS, NO_CHANGE, NO_LABELS
from deltaig.compare.evidence import Figures
from deltaig.compare.pair import Pair, Terms
from deltaig.compare.records import Estimate, Feature, LossSplit
from deltaig.compare.tallies.moments import (
    Joint,
    Moments,
    proportion,
    standard_error,
    student,
    with_error,
)
from deltaig.compare.tallies.performance import standard_metrics
from deltaig.compare.tallies.ranking import RankReader, rank_reader
from deltaig.compare.tallies.tally import Tally

# A feature has reversed if φ_A and φ_B correlate below this, and each model gives it at least
# this share of its importance. The sign of a feature that hardly counts is noise.
_REVERSED_CORRELATION = -0.5
_REVERSED_LEAST_SHARE = 0.005


def figures_of(pair: Pair) -> Figures:
    """For rows that are all in memory."""
    grouped = pair.by_group()
    by_group = None if grouped is None else Tally.of(grouped)
    return figures(Tally.of(pair), by_group, pair, rank_reader(pair))


def figures(tally: Tally, by_group: Tally | None, sample: Pair, ranks: RankReader) -> Figures:
    """`sample` has some of the rows that were tallied, and `ranks` reads them all."""
    found = attribution_metrics(tally, sample) | _score_metrics(tally, sample) | _decisions(tally)
    differences = {}
    for key, (a, b, change) in standard_metrics(tally.labels, sample, ranks, tally.rows).items():
        found[f"{key}_a"], found[f"{key}_b"] = a, b
        if change.value is not None:
            differences[key] = change
    grouped = sample.by_group()
    groups = [] if grouped is None or by_group is None else _features(by_group, grouped.terms)
    ordered = {key: found[key] for key in METRICS if key in found}
    return Figures(ordered, differences, _features(tally, sample.terms), groups)


def attribution_metrics(tally: Tally, sample: Pair) -> dict[str, Estimate]:
    found = {
        key: tally.means[key].estimate(metric.domain, metric.mean.undefined)
        for key, metric in METRICS.items()
        if metric.mean is not None
    }
    if tally.labels is None or not tally.labels.errors.count[0]:
        found["codf_fix"] = found["codf_reg"] = Estimate(reason=NO_LABELS)
    overlap = found["rank_overlap"]
    found["rank_overlap_median"] = _median(tally.overlaps) if tally.overlaps else overlap
    coupling, (in_phi, in_score) = tally.coupling, _rounding(tally, sample.terms)
    if tally.no_mass == tally.rows:
        found["bac"] = Estimate(reason=NO_CHANGE)
    elif np.sqrt(coupling.x.variance) <= in_phi:
        found["bac"] = Estimate(reason="Attributions changed by the same amount in every row.")
    elif np.sqrt(coupling.y.variance) <= in_score:
        found["bac"] = Estimate(reason="The score changed by the same amount in every row.")
    else:
        found["bac"] = _correlation(coupling, sample.delta_l1, sample.abs_delta_score)
    return found


def shift_vector(tally: Tally, terms: Terms) -> Floats:
    """The baseline shift of each output, with none where it is only rounding."""
    shift = tally.shift.mean
    return shift if np.abs(shift).sum() > _rounding(tally, terms)[1] else np.zeros_like(shift)


def loss_split(tally: Tally, sample: Pair) -> LossSplit | None:
    labels = tally.labels
    if labels is None or sample.loss_kind is None or not labels.losses.count[0]:
        return None
    assert labels.terms is not None and labels.shift is not None
    (a, b, change), features = labels.losses.mean, labels.terms.mean.sum()
    return LossSplit(
        loss=sample.loss_kind,
        loss_a=a,
        loss_b=b,
        change=labels.losses[2].estimate(),
        shift=labels.shift.estimate(),
        features=features,
        remainder=change - features - labels.shift.mean,
    )


def _rounding(tally: Tally, terms: Terms) -> tuple[float, float]:
    """How much of a typical row's attributions, and of its score, may be rounding."""
    phi = tally.importance.x.mean.sum() + tally.importance.y.mean.sum()
    both = (tally.scores.x, tally.scores.y)
    scores = sum((np.abs(one.mean) + np.sqrt(one.variance)).sum() for one in both)
    return max(terms.precision, 1e-13) * phi, max(terms.precision * (phi + scores), 1e-13 * phi)


def _score_metrics(tally: Tally, sample: Pair) -> dict[str, Estimate]:
    shift, joint, rows = shift_vector(tally, sample.terms), tally.scores, tally.rows
    size = shift.item() if len(shift) == 1 else np.abs(shift).sum()
    found = {"baseline_shift": Estimate(value=size, rows=rows)}
    flat = [
        np.sqrt(one.variance.sum()) <= 16 * sample.terms.precision * np.abs(one.mean).sum()
        for one in (joint.x, joint.y)
    ]
    constant = Estimate(reason=f"Model {'A' if flat[0] else 'B'}'s score is the same in every row.")
    found["score_correlation"] = constant if any(flat) else _correlation(joint, *sample.scores)
    found["score_slope"] = constant
    if not flat[0]:
        slope = joint.cross.sum() / joint.x.squares.sum()
        x, y = sample.scores[0] - joint.x.mean, sample.scores[1] - joint.y.mean
        influence = (x * (y - slope * x)).sum(axis=1) / joint.x.variance.sum()
        found["score_slope"] = with_error(slope, standard_error(influence, rows), rows)
    return found


def _decisions(tally: Tally) -> dict[str, Estimate]:
    found = dict.fromkeys(("fixes", "regressions"), Estimate(reason=NO_LABELS))
    found["flip_rate"] = Estimate(reason="A regression makes no decisions.")
    if tally.flips is not None:
        found["flip_rate"] = proportion(tally.rows - int(np.trace(tally.flips)), tally.rows)
    if tally.labels is not None and (labelled := int(tally.labels.errors.count[0])):
        found["fixes"] = Estimate(value=tally.labels.fixes, rows=labelled)
        found["regressions"] = Estimate(value=tally.labels.regressions, rows=labelled)
    return found


def _correlation(joint: Joint, x: Floats, y: Floats) -> Estimate:
    """Pooled over outputs. The interval is on Fisher's scale and assumes no distribution."""
    rows = int(joint.x.count.flat[0])
    spread_x, spread_y = np.sqrt(joint.x.variance.sum()), np.sqrt(joint.y.variance.sum())
    r = float(np.clip(joint.cross.sum() / rows / spread_x / spread_y, -1, 1))
    if rows < 4 or abs(r) > 1 - 1e-12:
        return Estimate(value=r, interval=(r, r) if rows >= 4 else None, rows=rows)
    x, y = (x - joint.x.mean) / spread_x, (y - joint.y.mean) / spread_y
    influence = (x * y - r * (x * x + y * y) / 2).reshape(len(x), -1).sum(axis=1)
    reach = student(rows) * standard_error(influence, rows - 3) / (1 - r * r)
    low, high = np.tanh(np.arctanh(r) + np.array([-reach, reach]))
    return Estimate(value=r, interval=(min(low, r), max(high, r)), rows=rows)


def _median(counts: Counter[float]) -> Estimate:
    values = np.array(sorted(counts))
    reached = np.cumsum([counts[value] for value in values.tolist()])
    rows = int(reached[-1])
    reach = int(np.ceil(0.98 * np.sqrt(rows)))  # 1.96 standard deviations of a fair binomial.
    ranks = np.array([(rows - 1) // 2 - reach, (rows - 1) // 2, rows // 2, rows // 2 + reach])
    low, lower, upper, high = values[np.searchsorted(reached, ranks.clip(0, rows - 1), "right")]
    return Estimate(value=(lower + upper) / 2, interval=(low, high), rows=rows)


def _features(tally: Tally, terms: Terms) -> list[Feature]:
    a, b = tally.importance.x.mean, tally.importance.y.mean
    phi, total = tally.phi, tally.change.mean.sum()
    uses_a, uses_b = a > 1e-12 * a.sum(), b > 1e-12 * b.sum()
    spread_a, spread_b = (np.sqrt(one.variance.sum(axis=1)) for one in (phi.x, phi.y))
    varies = uses_a & uses_b & (spread_a > 1e-9 * a) & (spread_b > 1e-9 * b)
    covariance = phi.cross.sum(axis=1) / tally.rows
    correlation = np.clip(covariance / np.where(varies, spread_a * spread_b, np.nan), -1, 1)
    counts = (a >= _REVERSED_LEAST_SHARE * a.sum()) & (b >= _REVERSED_LEAST_SHARE * b.sum())
    status = np.select(
        [~uses_a & ~uses_b, ~uses_a, ~uses_b, counts & (correlation < _REVERSED_CORRELATION)],
        ["unused", "added", "dropped", "reversed"],
        "kept",
    )
    signed = np.where(tally.change.mean > 0, (phi.y.mean - phi.x.mean)[:, 0], 0.0)
    columns = _with_intervals("mean_abs_delta", tally.change, least=0.0)
    if tally.labels is not None and tally.labels.terms is not None:
        columns |= _with_intervals("loss_change", tally.labels.terms, least=-np.inf)
    records = []
    for at, name in enumerate(terms.features):
        line: dict[str, Any] = {key: column[at] for key, column in columns.items()}
        records.append(
            Feature(
                feature=name,
                importance_a=a[at],
                importance_b=b[at],
                share=tally.change.mean[at] / total if total else None,
                mean_delta=signed[at] if phi.cross.shape[1] == 1 else None,
                correlation=correlation[at] if varies[at] else None,
                status=status[at].item(),
                relevant=None if terms.relevant is None else bool(terms.relevant[at]),
                group=None if terms.groups is None else terms.group_names[terms.groups[at]],
                **line,
            )
        )
    return records


def _with_intervals(name: str, moments: Moments, least: float) -> dict[str, list[float]]:
    """The columns that are known, of a mean for each feature over the same rows."""
    rows, mean = int(moments.count[0]), moments.mean
    if rows < 2:
        return {name: mean.tolist()} if rows else {}
    reach = student(rows) * np.sqrt(moments.variance / (rows - 1))
    low, high = np.maximum(mean - reach, least), mean + reach
    return {name: mean.tolist(), f"{name}_low": low.tolist(), f"{name}_high": high.tolist()}
