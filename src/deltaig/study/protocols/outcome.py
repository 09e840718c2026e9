"""What an experiment gives under either protocol, in the published tables' columns."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

KEYS = ["dataset", "algorithm", "pair"]
# Each published column, and our metric behind it.
DELTA_METRICS = {
    "delta_mag_l1": "delta_l1",
    "delta_topk_frac": "delta_topk",
    "delta_entropy": "delta_entropy",
    "rank_overlap_mean": "rank_overlap",
    "rank_overlap_median": "rank_overlap_median",
    "delta_js": "jsd",
    "dce": "dce",
    "bac": "bac",
    "codf_fix": "codf_fix",
    "codf_reg": "codf_reg",
    "delta_stability_sigma001": "stability",
    "delta_stability_sigma005": "stability_05",
}
DELTA_COLUMNS = [*DELTA_METRICS, "baseline_sens_delta_mag_pct", "baseline_sens_delta_topk_pct"]
STANDARD_COLUMNS = [
    f"{name}_{side}" for name in ("accuracy", "macro_precision", "macro_f1") for side in "AB"
]


@dataclass(frozen=True, eq=False)
class Comparison:
    """delta: a value for each of `DELTA_COLUMNS`, or None where it is undefined.

    features: `importance_a`, `importance_b` and `mean_abs_delta`, indexed by feature.
    details: what the protocol measures beyond the published columns.
    """

    delta: dict[str, float | None]
    features: pd.DataFrame
    details: dict[str, Any] = field(default_factory=dict)
