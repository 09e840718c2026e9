"""`Summary`: everything in `audit.json`."""

from math import isclose
from typing import Literal

from deltaig.compare.records import (
    Confusion,
    Counts,
    Estimate,
    Feature,
    Interval,
    Level,
    LossSplit,
    Provenance,
    Record,
)
from deltaig.compare.verdict_records import Finding, Noise, PolicyResult, Segment

FORMAT_VERSION = 1


class Summary(Record):
    """An audit without its rows.

    metrics: every key of `compare.catalog.METRICS`, for any task; None where it is undefined.
    intervals: the 95% intervals of the metrics that have one.
    undefined: why, for each metric that is None.
    metric_rows: how many rows each defined metric rests on.
    differences: B minus A with a paired interval, for each standard metric that is defined,
        under its name without the suffix: "accuracy", "auc", "rmse" and so on.
    shift: the baseline shift of each output, which stands beside the features as a term.
    features, groups: most changed first. `group_metrics` has the metrics of attributions once
        more, with the columns of each group summed.
    loss: None without labels or for margins; `undefined["loss"]` then says why.
    confusion: None in regression.
    levels: the figures for each value of each `segment_by` column.
    noise: None without twins.
    policy: the results of the policy that the audit was run or saved with, if any.
    notes: what a reader must know to read the figures rightly, in plain sentences.
    """

    format_version: int = FORMAT_VERSION
    generator: Literal["deltaig"] = "deltaig"
    metrics: dict[str, int | float | None]
    intervals: dict[str, Interval] = {}
    undefined: dict[str, str] = {}
    metric_rows: dict[str, int] = {}
    differences: dict[str, Estimate] = {}
    shift: list[float]
    features: list[Feature]
    groups: list[Feature] = []
    group_metrics: dict[str, Estimate] = {}
    loss: LossSplit | None = None
    confusion: Confusion | None = None
    counts: Counts
    levels: list[Level] = []
    noise: Noise | None = None
    segments: list[Segment] = []
    findings: list[Finding] = []
    policy: PolicyResult | None = None
    notes: list[str] = []
    provenance: Provenance

    def estimate(self, key: str) -> Estimate:
        """One metric with its interval, its row count and any reason that it is undefined."""
        return Estimate(
            value=self.metrics[key],
            interval=self.intervals.get(key),
            rows=self.metric_rows.get(key, 0),
            reason=self.undefined.get(key),
        )

    @property
    def loss_name(self) -> str | None:
        """The loss that is split. Where a floor parts it from `log_loss`, it has its own name."""
        if self.loss is None or self.loss.loss != "log_loss":
            return None if self.loss is None else "squared error"
        split = {"log_loss_a": self.loss.loss_a, "log_loss_b": self.loss.loss_b}
        is_same = all(isclose(self.metrics[key] or 0, split[key], rel_tol=1e-5) for key in split)
        is_floored = self.provenance.probability_floor is not None and not is_same
        return "floored log loss" if is_floored else "log loss"
