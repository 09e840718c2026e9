"""The noise floor: how far the twins move each metric and feature, and where B goes further."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, softmax

from deltaig.arrays import Floats, Mask
from deltaig.compare.catalog import METRICS, STANDARD
from deltaig.compare.evidence import Evidence, Figures
from deltaig.compare.noise.limits import change_range, freedom, least_kept, size_limit, value_range
from deltaig.compare.pair import Pair, Side
from deltaig.compare.records import Feature
from deltaig.compare.summary import Summary
from deltaig.compare.verdict_records import Noise

# The chance of a false alarm that all the features share, and that of each single metric.
FAMILY_LEVEL = 0.01
METRIC_LEVEL = 0.001
# The least effects, as fractions of the score's spread, of the rows, and of A's own loss.
LEAST_FEATURE = 0.1
LEAST_SCORE = 0.1
LEAST_ROWS = 0.01
LEAST_LOSS = 0.02
# The metrics whose value is 1, and not 0, when nothing has changed.
UNIT_METRICS = ("rank_overlap", "rank_overlap_median", "score_slope", "score_correlation")
# These describe a change of any size, and have no value when nothing has changed.
SHAPE_METRICS = ("bac", "delta_topk", "delta_entropy", "codf_fix", "codf_reg")
# Leaving their range is no alarm. The others repeat a metric, or jump with a trifling feature.
_QUIET_METRICS = (
    *SHAPE_METRICS,
    *("dce", "fixes", "regressions", "rank_overlap", "rank_overlap_median"),
)

Range = tuple[float | None, float | None]


def spread_of(pair: Pair) -> float:
    """The mean distance of A's scores from their mean, or of B's if A is constant."""
    a, b = (float(np.abs(side - side.mean(axis=0)).sum(axis=1).mean()) for side in pair.scores)
    return a if a > 1e-9 * b else b


@dataclass(frozen=True, eq=False)
class Floor:
    """The changes from A to each twin that differs from it, and to B on the same first rows."""

    evidence: Evidence
    twins: tuple[Pair, ...]
    update: Pair
    spread: float

    @classmethod
    def of(cls, evidence: Evidence, spread: float) -> Floor | None:
        """None if no twin differs from A, since copies of A say nothing about retraining."""
        pairs = (evidence.pair(evidence.a, twin) for twin in evidence.twins)
        twins = tuple(pair for pair in pairs if pair.delta_l1.any() or pair.delta_score.any())
        if not twins:
            return None
        update = evidence.pair(evidence.a, evidence.b.take(slice(len(twins[0]))))
        return cls(evidence, twins, update, spread)

    def limits(self, summary: Summary) -> Noise:
        twins = [self.evidence.figures(pair.a, pair.b) for pair in self.twins]
        update = self.evidence.figures(self.update.a, self.update.b)
        deltas = self._deltas
        products = _products(deltas)
        features = self._feature_limits(
            [twin.features for twin in twins], update.features, summary.features, products
        )
        groups = {}
        if summary.groups:
            members = np.eye(len(update.groups))[self.evidence.terms.groups]
            summed = [np.einsum("rfo,fg->rgo", delta, members, optimize=True) for delta in deltas]
            groups = self._feature_limits(
                [twin.groups for twin in twins], update.groups, summary.groups, _products(summed)
            )
            terms = self.evidence.terms
            for group, own in zip(terms.group_names, members.T, strict=True):
                if own.sum() == 1:  # It cannot be within noise as a feature and not as a group.
                    groups[group] = features[terms.features[own.argmax()]]
        ways = float(freedom(products.sum(axis=0)))
        metrics = self._metric_ranges(twins, update, summary, ways)
        return Noise(
            twins=len(self.twins),
            rows=len(self.update),
            metrics=metrics,
            features=features,
            groups=groups,
            metrics_above=[
                key
                for key, limits in metrics.items()
                if key not in _QUIET_METRICS and outside(summary.metrics[key], limits)
            ],
            features_above=_above(summary.features, features),
            groups_above=_above(summary.groups, groups),
        )

    def is_shifted(self, level: float) -> bool:
        """Whether B moves some output's mean score, or mean probability, beyond the noise.

        Mean log-odds follow a model's confidence in rows that are clear anyway, which resampling
        upsets. The mean probability stays near the base rate, so it shows a shift much sooner.
        """
        pairs = (self.update, *self.twins)
        shifts = np.array([pair.delta_score.mean(axis=0) for pair in pairs])
        outputs = shifts.shape[1]
        tests = [(shifts, LEAST_SCORE * self.spread / outputs)]
        if self.update.a.scale == self.update.b.scale == "log-odds":
            start = _mean_probability(self.update.a)
            moves = np.array([_mean_probability(pair.b) - start for pair in pairs])
            tests.append((moves, 2 * LEAST_ROWS))
        return any(
            outside(moved[0], change_range(moved[1:], level / outputs, least))
            for table, least in tests
            for moved in table.T
        )

    def score_freedom(self, rows: Mask) -> float:
        """In how many independent ways retraining moves the scores of some of the first rows."""
        changes = np.stack([pair.delta_score[rows].ravel() for pair in self._draws])
        return float(freedom(changes @ changes.T))

    @property
    def _draws(self) -> tuple[Pair, ...]:
        """A direction needs two draws. If B is harmless, it can stand in for the second."""
        return self.twins if len(self.twins) > 1 else (*self.twins, self.update)

    @cached_property
    def _deltas(self) -> list[Floats]:
        return [pair.delta for pair in self._draws]

    def _feature_limits(
        self,
        twins: Sequence[Sequence[Feature]],
        update: Sequence[Feature],
        whole: Sequence[Feature],
        products: Floats,
    ) -> dict[str, float]:
        sizes = np.array([[line.mean_abs_delta for line in twin] for twin in twins])
        level = FAMILY_LEVEL / max(int(sizes.any(axis=0).sum()), 1)
        limits = size_limit(sizes, freedom(products), level, LEAST_FEATURE * self.spread)
        # Noise comes in lumps, and a lump that one twin gave to one feature could fall on another.
        limits = np.clip(sizes.max(), limits, 2 * limits)
        # Retraining can move a feature by almost its whole size and yet never drop it. Where B
        # does, the limit is the largest loss of importance that retraining could explain.
        a, b = np.array([(line.importance_a, line.importance_b) for line in update]).T
        kept = least_kept(np.array([a, *([f.importance_b for f in twin] for twin in twins)]), level)
        is_lost = (b < kept) & (a >= LEAST_FEATURE * self.spread)
        limits = np.where(is_lost, np.minimum(limits, a - kept), limits)
        # What B does in rows that the twins never saw is no evidence against it.
        overall = {line.feature: line.mean_abs_delta for line in whole}
        return {
            line.feature: float(limit) + max(overall[line.feature] - line.mean_abs_delta, 0.0)
            for line, limit in zip(update, limits, strict=True)
        }

    def _metric_ranges(
        self, twins: Sequence[Figures], update: Figures, summary: Summary, ways: float
    ) -> dict[str, Range]:
        ranges: dict[str, Range] = {}
        for key, whole in summary.metrics.items():
            if key.endswith("_a") or key not in update.metrics:
                continue
            start = summary.metrics.get(key[:-1] + "a") if key.endswith("_b") else 0.0
            seen = [
                self._measure(key, figures, pair, summary)
                for figures, pair in zip([update, *twins], [self.update, *self.twins], strict=True)
            ]
            values = np.array([value for value in seen[1:] if value is not None])
            if start is None or not len(values):
                continue
            if key.endswith("_b"):
                low, high = self._performance_range(key[:-2], values, twins, start)
            else:
                low, high = self._range(key, values, ways, summary)
            drift = 0.0 if whole is None or seen[0] is None else whole - start - seen[0]
            least, most = _domain(key, summary)
            ranges[key] = (
                None if low is None else max(start + low + min(drift, 0.0), least),
                None if high is None else min(start + high + max(drift, 0.0), most),
            )
        return ranges

    def _measure(self, key: str, figures: Figures, pair: Pair, summary: Summary) -> float | None:
        """A metric on the first rows, as the whole audit would have it; B's own as B minus A."""
        if key.endswith("_b"):
            change = figures.differences.get(key[:-2])
            return None if change is None else change.value
        if key == "baseline_shift" and summary.provenance.reference.kind == "matched":
            shift = pair.delta_score.mean(axis=0)
            return float(shift[0] if len(shift) == 1 else np.abs(shift).sum())
        value = figures.metrics[key].value
        if value is not None and key in ("fixes", "regressions"):
            return value * summary.counts.labelled / max(int(pair.labelled.sum()), 1)
        return value

    def _range(self, key: str, values: Floats, ways: float, summary: Summary) -> Range:
        least_score, least_rows = LEAST_SCORE * self.spread, self._least_rows

        def most(sizes: Floats, least: float) -> float:
            return float(size_limit(sizes, ways, METRIC_LEVEL, least))

        match key:
            case "delta_l1" | "score_change" | "dce_residual":
                return None, most(values, least_score)
            case "flip_rate":
                return None, most(values, least_rows)
            case "fixes" | "regressions":
                return None, most(values, least_rows * summary.counts.labelled)
            case "jsd":  # This and the next grow with the square of a change.
                return None, most(np.sqrt(values), 0.1) ** 2
            case "score_correlation":
                return 1 - most(np.sqrt(np.maximum(1 - values, 0.0)), 0.1) ** 2, None
            case "rank_overlap" | "rank_overlap_median":
                return 1 - most(1 - values, 0.2 if key.endswith("median") else 0.05), None
            case "score_slope":
                low, high = change_range(values - 1, METRIC_LEVEL, LEAST_SCORE)
                return 1 + low, 1 + high
            case "baseline_shift" | "dce":
                low, high = change_range(values, METRIC_LEVEL, least_score)
                signed = key == "baseline_shift" and self.update.delta_score.shape[1] == 1
                return low if signed else None, high
        return value_range(values, METRIC_LEVEL, 0.05)

    def _performance_range(
        self, key: str, changes: Floats, twins: Sequence[Figures], start: float
    ) -> Range:
        """Only the worse side is limited, and never more tightly than the rows can measure it."""
        found = (twin.differences[key].interval for twin in twins if key in twin.differences)
        width = max((interval[1] - interval[0] for interval in found if interval), default=0.0)
        if STANDARD[key].better == "higher":
            return change_range(changes, METRIC_LEVEL, max(width, self._least_rows))[0], None
        return None, change_range(changes, METRIC_LEVEL, max(width, LEAST_LOSS * start))[1]

    @property
    def _least_rows(self) -> float:
        """A share of the rows, and in a small table at least three of them."""
        return LEAST_ROWS + 3 / len(self.update)


def outside(value: float | None, limits: Range) -> bool:
    low, high = limits
    if value is None:
        return False
    return (low is not None and value < low) or (high is not None and value > high)


def _domain(key: str, summary: Summary) -> tuple[float, float]:
    """The values that a metric can take here, and the one that rounding may have given it."""
    least, most = METRICS[key].domain
    if key in ("fixes", "regressions"):
        most = summary.counts.labelled
    elif key == "delta_entropy":
        most = np.log(len(summary.features))
    value = summary.metrics[key]
    return (least, most) if value is None else (min(least, value), max(most, value))


def _mean_probability(side: Side) -> Floats:
    scores = side.own_scores
    return (expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)).mean(axis=0)


def _above(lines: Sequence[Feature], limits: dict[str, float]) -> list[str]:
    return [line.feature for line in lines if line.mean_abs_delta > limits[line.feature]]


def _products(deltas: Sequence[Floats]) -> Floats:
    """Inner products of (rows, features, outputs) changes, as (features, draws, draws)."""
    flat = np.stack([delta.transpose(1, 0, 2).reshape(delta.shape[1], -1) for delta in deltas], 1)
    return flat @ flat.transpose(0, 2, 1)
