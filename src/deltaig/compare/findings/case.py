"""What findings are drawn from, and how they are ranked."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from deltaig.compare.evidence import Evidence
from deltaig.compare.noise.floor import Floor
from deltaig.compare.pair import Pair
from deltaig.compare.segments.found import Found, Segmenter, part_of
from deltaig.compare.summary import Summary
from deltaig.compare.verdict_records import Finding, Noise
from deltaig.text import number, units


class Tier(IntEnum):
    """Causes come before their symptoms, and a cause that explains more before one that fits."""

    LEAK = auto()
    MISCODED = auto()
    WHOLE_CHANGE = auto()
    BROKEN_FEATURE = auto()
    LOCAL_HARM = auto()
    CENTRED_HARM = auto()
    REMADE_FEATURE = auto()
    BY_SIZE = auto()
    SYMPTOM = auto()
    OVERALL = auto()
    READING = auto()


class Ranked(NamedTuple):
    """size: orders one tier, largest first. advice: holds only if nothing else is the cause."""

    finding: Finding
    tier: Tier
    size: float = 0.0
    advice: str = ""


@dataclass(frozen=True, eq=False)
class Case:
    """spread: the mean distance of A's scores from their mean, the yardstick for least effects."""

    evidence: Evidence
    summary: Summary
    pair: Pair
    spread: float
    floor: Floor | None
    noise: Noise | None
    segmenter: Segmenter
    segments: list[Found]

    @property
    def change(self) -> float:
        return self.metric("score_change")

    @property
    def twins(self) -> tuple[Pair, ...]:
        return () if self.floor is None else self.floor.twins

    @property
    def noise_limit(self) -> float:
        """The largest `change` of a harmless retrain; zero if that is not known."""
        return 0.0 if self.noise is None else self.noise.metrics["score_change"][1] or 0.0

    @cached_property
    def left_by_shift(self) -> float:
        """The share of the change in scores that would remain if their mean were put back."""
        moved = self.pair.delta_score
        left, whole = np.abs(moved - moved.mean(axis=0)).sum(), np.abs(moved).sum()
        return float(left / whole) if left < whole else 1.0

    @cached_property
    def first(self) -> Pair:
        return part_of(self.pair, np.arange(len(self.pair)))

    @cached_property
    def rescaling(self) -> float | None:
        """The factor by which B stretches A's scores, if that is most of what it does."""
        slope, correlation = self.metric("score_slope"), self.metric("score_correlation")
        if correlation < 0.9 or 1 / 1.1 < slope < 1.1:
            return None
        # Losing or inflating one strong feature moves the slope too, but leaves the others be.
        a, b = self.first.phi
        left, whole = np.abs(b - slope * a).sum(), np.abs(b - a).sum()
        return slope if left < 0.7 * whole else None

    @cached_property
    def own_change(self) -> dict[str, float]:
        """Each feature's mean |Δφ|, less what follows from all features growing or fading alike.

        Bad labels flatten every effect, and so move the largest most. Their cause moves otherwise.
        """
        a, b = self.first.phi
        sizes = np.square(a).sum(axis=(0, 2))
        counts = sizes > 0.01 * sizes.max()
        slopes = (a * b).sum(axis=(0, 2))[counts] / sizes[counts]
        slope = self.rescaling or (np.median(slopes) if len(slopes) >= 3 else 1.0)
        left = np.abs(b - slope * a).sum(axis=2).mean(axis=0).tolist()
        net = dict(zip(self.pair.terms.features, left, strict=True))
        return {f.feature: min(f.mean_abs_delta, net[f.feature]) for f in self.summary.features}

    @cached_property
    def is_beyond_noise(self) -> bool:
        """Whether any feature, group, metric or found segment exceeds its limit."""
        noise = self.noise
        return noise is not None and bool(
            noise.metrics_above or noise.features_above or noise.groups_above or self.segments
        )

    @cached_property
    def has_unnamed_cause(self) -> bool:
        """Whether B is beyond the noise while no feature is. The likeliest cause is then named."""
        return self.is_beyond_noise and not (self.noise and self.noise.features_above)

    def is_local(self, found: Found) -> bool:
        """Whether the other rows are much as they were, so that the segment is a cause itself."""
        moved = self.pair.abs_delta_score
        inside, rest = moved[found.rows], moved[~found.rows]
        # The far tail of a changed slope stands out too, but holds little of the whole change.
        is_much = self.noise is None or inside.sum() >= 0.25 * moved.sum()
        most = max(0.7 * self.spread * is_much, self.noise_limit)
        return bool(rest.mean() <= min(inside.mean() / 2.5, most))

    def is_side_effect(self, feature: str) -> bool:
        """Whether B does worse only in a segment of other columns, and bent this one to fit it."""
        harmed = [found for found in self.segments if found.segment.kind == "harm"][:1]
        return any(feature not in one.segment.columns and self.is_local(one) for one in harmed)

    def metric(self, key: str) -> float:
        return self.summary.metrics.get(key) or 0.0

    def beyond_noise(self, *keys: str) -> bool:
        return self.noise is not None and any(key in self.noise.metrics_above for key in keys)

    def scored(self, value: float, *, sign: bool = False) -> str:
        return f"{number(value, sign=sign)} {units(self.summary.provenance.units)}"

    @property
    def loss_name(self) -> str:
        """What `Pair.losses` holds."""
        name = self.summary.loss_name or "error rate"
        return name if self.pair.loss_kind == "log_loss" else f"the {name}"


def severity(beyond_noise: bool) -> Literal["alarm", "warning"]:
    """Only twins can make an alarm."""
    return "alarm" if beyond_noise else "warning"
