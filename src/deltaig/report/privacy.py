"""What may be shown to a reader who may not see single rows."""

from deltaig.compare.summary import Summary
from deltaig.compare.verdict_records import SMALLEST_GROUP, RuleResult

_WITHHELD = f"The outcome is about a group of under {SMALLEST_GROUP} rows, so it is left out here."


def without_rows(summary: Summary) -> Summary:
    """The summary without examples of values, and without groups too small to hide a row in."""
    small = {segment.rule for segment in summary.segments if segment.size < SMALLEST_GROUP}
    unseen = [entry.model_copy(update={"examples": []}) for entry in summary.counts.unseen]
    notes = summary.notes
    for entry in summary.counts.unseen:
        notes = [note.replace(f" ({', '.join(entry.examples)})", "") for note in notes]
    policy = summary.policy
    if policy is not None:
        quotes = [f"where {rule} " for rule in small]
        rules = [_rule_without(quotes, rule) for rule in policy.rules]
        policy = policy.model_copy(update={"rules": rules})
    return summary.model_copy(
        update={
            "counts": summary.counts.model_copy(update={"unseen": unseen}),
            "levels": [level for level in summary.levels if level.rows >= SMALLEST_GROUP],
            "segments": [segment for segment in summary.segments if segment.rule not in small],
            "policy": policy,
            "notes": notes,
        }
    )


def _rule_without(quotes: list[str], rule: RuleResult) -> RuleResult:
    if not any(quote in rule.text for quote in quotes):
        return rule
    return rule.model_copy(update={"text": _WITHHELD, "value": None})
