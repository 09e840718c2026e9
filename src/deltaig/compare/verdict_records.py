"""The records of a verdict: noise limits, segments, findings and a policy's results."""

from typing import Literal

from deltaig.compare.records import Record

# A figure that rests on fewer rows than this comes close to showing one of them. No finding names
# a value that so few rows have, since findings are shown to readers who may not see the rows.
SMALLEST_GROUP = 10


class Noise(Record):
    """What retraining alone does, from the twins.

    metrics: for each metric that has one, the (low, high) range of harmless retrains; a side
        that has no limit is None.
    features, groups: the limit on each one's `mean_abs_delta`.
    metrics_above, features_above, groups_above: those that B takes beyond the noise.
    """

    twins: int
    rows: int
    metrics: dict[str, tuple[float | None, float | None]] = {}
    features: dict[str, float] = {}
    groups: dict[str, float] = {}
    metrics_above: list[str] = []
    features_above: list[str] = []
    groups_above: list[str] = []


class Segment(Record):
    """One line of `result.segments`.

    rule: one or two conditions, such as "job = part-time and age < 30".
    kind: what concentrates there.
    source: "found" by the search and confirmed on other rows, or "named" by `segment_by`.
    size, share: its rows, as a count and as a fraction of all.
    rate, rate_rest: the mean of the `kind` of change, inside it and in the other rows.
    features: the features behind it, largest first.
    noise_limit, above_noise: the highest `rate` of a harmless retrain, and whether B passes it.
    """

    rule: str
    kind: Literal["flips", "harm", "score_change"]
    source: Literal["found", "named"] = "found"
    columns: list[str] = []
    size: int
    share: float
    rate: float | None = None
    rate_rest: float | None = None
    features: list[str] = []
    noise_limit: float | None = None
    above_noise: bool = False


class Finding(Record):
    """A plain statement with a stable code. `text` is plain text, with the user's names as typed.

    numbers: the figures that the text quotes.
    feature, segment: the feature or the rule that it is about, if any.
    """

    code: str
    severity: Literal["alarm", "warning", "info"]
    text: str
    numbers: dict[str, float | None] = {}
    feature: str | None = None
    segment: str | None = None

    @property
    def alarm(self) -> bool:
        return self.severity == "alarm"

    def __str__(self) -> str:
        return self.text


class Verdict(Record):
    """What `judge` returns. Findings are ranked, and `noise` is None without twins."""

    noise: Noise | None = None
    segments: list[Segment] = []
    findings: list[Finding] = []
    notes: list[str] = []


class RuleResult(Record):
    """rule: as the policy names it. limit: its bound in words. text: the outcome in a sentence."""

    rule: str
    status: Literal["passed", "failed", "could-not-check"]
    value: float | None = None
    limit: str = ""
    text: str = ""


class PolicyResult(Record):
    """A rule that could not be checked does not pass."""

    passed: bool
    rules: list[RuleResult]
    source: str | None = None

    def __bool__(self) -> bool:
        return self.passed
