"""Put an audit's figures, counts, notes and provenance together, and add the verdict to them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from deltaig.compare.catalog import METRICS, NO_LABELS
from deltaig.compare.options import Options
from deltaig.compare.pair import Pair
from deltaig.compare.records import Confusion, Counts, Estimate, Feature, Provenance, Unseen
from deltaig.compare.stages import extras
from deltaig.compare.stages.explain import Outcome
from deltaig.compare.stages.ledger import Ledger
from deltaig.compare.stages.lines import plain_labels
from deltaig.compare.stages.plan import Plan
from deltaig.compare.stages.provenance import describe_model, versions
from deltaig.compare.summary import Summary
from deltaig.compare.tallies.figures import attribution_metrics, figures, loss_split, shift_vector
from deltaig.compare.verdict_records import Verdict
from deltaig.metrics import NEGLIGIBLE
from deltaig.tables.sampling import coarse

_COUNTS = ("fixes", "regressions")


@dataclass(frozen=True, eq=False)
class Origin:
    """files: of model A, model B and the data, or None. targets: the names of the label columns."""

    options: Options
    files: Sequence[Any]
    targets: Sequence[str]


def summarise(
    plan: Plan,
    outcome: Outcome,
    sample: Pair,
    sampled: dict[str, Estimate],
    samples: dict[str, int],
    origin: Origin,
) -> Summary:
    """`sampled` has the metrics of the extra passes, and `samples` the rows of each sample."""
    tally, terms = outcome.tally, sample.terms
    found = figures(tally, outcome.by_group, sample, Ledger(outcome.pages).ranks)
    metrics = {key: (found.metrics | sampled)[key] for key in METRICS}
    undefined = {key: one.reason or "" for key, one in metrics.items() if one.value is None}
    loss = loss_split(tally, sample)
    if loss is None:
        margins = "Margins are not log-odds, so they have no log loss. Calibrate the models."
        undefined["loss"] = margins if plan.census.labelled else NO_LABELS
    grouped, group_metrics = sample.by_group(), {}
    if grouped is not None and outcome.by_group is not None:
        group_metrics = attribution_metrics(outcome.by_group, grouped)
    summary = Summary(
        metrics={
            key: int(one.value) if key in _COUNTS and one.value is not None else one.value
            for key, one in metrics.items()
        },
        intervals={key: one.interval for key, one in metrics.items() if one.interval},
        undefined=undefined,
        metric_rows={key: one.rows for key, one in metrics.items() if one.value is not None},
        differences=found.differences,
        shift=shift_vector(tally, terms).tolist(),
        features=_ranked(_with_absences(found.features, plan)),
        groups=_ranked(found.groups),
        group_metrics={
            key: group_metrics[key]
            for key, metric in METRICS.items()
            if key in group_metrics and metric.kind == "attribution" and "codf" not in key
        },
        loss=loss,
        confusion=_confusion(outcome),
        counts=_counts(plan, outcome),
        levels=[
            level
            for binning in plan.step.binnings
            for level in outcome.levels[binning.column].records(binning, terms.features)
        ],
        provenance=_provenance(plan, not tally.estimated_rows, samples, origin),
    )
    return summary.model_copy(
        update={"notes": [*plan.lineup.notes, *_notes(summary, plan, origin)]}
    )


def with_verdict(summary: Summary, verdict: Verdict) -> Summary:
    noise = verdict.noise
    parts: dict[str, Any] = {
        "noise": noise,
        "segments": verdict.segments,
        "findings": verdict.findings,
        "notes": summary.notes + verdict.notes,
    }
    if noise is not None:
        parts["features"] = _with_limits(summary.features, noise.features, noise.features_above)
        parts["groups"] = _with_limits(summary.groups, noise.groups, noise.groups_above)
    return summary.model_copy(update=parts)


def _with_limits(lines: list[Feature], limits: dict[str, float], above: list[str]) -> list[Feature]:
    marked = set(above)
    return [
        line.model_copy(
            update={"noise_limit": limits.get(line.feature), "above_noise": line.feature in marked}
        )
        for line in lines
    ]


def _with_absences(features: list[Feature], plan: Plan) -> list[Feature]:
    """A column that only one model takes is added or dropped, even if it gets no credit."""
    in_a, in_b = (set(who.features.tolist()) for who in plan.lineup.pair)
    status = dict.fromkeys(in_b - in_a, "added") | dict.fromkeys(in_a - in_b, "dropped")
    return [
        line.model_copy(update={"status": status[at]}) if at in status else line
        for at, line in enumerate(features)
    ]


def _ranked(features: list[Feature]) -> list[Feature]:
    """Changes that are only rounding tie, or the order of the rows would settle theirs."""
    sizes = coarse(np.array([line.mean_abs_delta for line in features]))
    sizes[sizes <= [NEGLIGIBLE * (line.importance_a + line.importance_b) for line in features]] = 0
    order = sorted(range(len(features)), key=lambda at: (-sizes[at], features[at].feature))
    return [features[at] for at in order]


def _confusion(outcome: Outcome) -> Confusion | None:
    flips, labels = outcome.tally.flips, outcome.tally.labels
    if flips is None:
        return None
    if labels is None or labels.confusion is None or not labels.confusion.any():
        return Confusion(flips=flips.tolist())
    a, b = labels.confusion.tolist()
    return Confusion(flips=flips.tolist(), a=a, b=b)


def _counts(plan: Plan, outcome: Outcome) -> Counts:
    tally, census = outcome.tally, plan.census
    unseen = [
        Unseen(
            model="A" if label == "A" else "B",
            feature=plan.lineup.features[at],
            rows=strangers.rows,
            examples=list(strangers.examples),
        )
        for (label, at), strangers in census.unseen.items()
    ]
    return Counts(
        rows=tally.rows,
        labelled=census.labelled,
        unlabelled=tally.rows - census.labelled,
        no_mass=tally.no_mass,
        flips=None if tally.flips is None else tally.rows - int(np.trace(tally.flips)),
        unseen=sorted(unseen, key=lambda one: (one.model, one.feature)),
    )


def _provenance(plan: Plan, exact: bool, samples: dict[str, int], origin: Origin) -> Provenance:
    step, options, (a, b) = plan.step, origin.options, plan.lineup.pair
    terms, writer, (file_a, file_b, data) = step.terms, step.writer, origin.files
    return Provenance(
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions=versions(plan.lineup.pair),
        task=terms.task,
        classes=None if terms.classes is None else plain_labels(terms.classes),
        output_names=None if writer.outputs is None else plain_labels(writer.outputs),
        model_a=describe_model(a, step.bench.spreads[0], file_a),
        model_b=describe_model(b, step.bench.spreads[1], file_b),
        twins=len(plan.lineup.contenders) - 2,
        data_hash=f"{plan.census.digest % 2**64:016x}",
        data_file=None if data is None else Path(data).name,
        target=", ".join(origin.targets) or None,
        id_column=writer.id_column and writer.id_column[0],
        method=step.bench.method.name,
        method_reason=plan.method_reason,
        exact=exact,
        units=options.units or a.model.scale,
        reference=plan.reference.info,
        probability_floor=options.probability_floor,
        threshold=options.threshold,
        anchor=writer.anchor,
        top_k=terms.top_k,
        seed=int(options.seed),
        samples=samples,
    )


def _notes(summary: Summary, plan: Plan, origin: Origin) -> list[str]:
    facts, counts, options = summary.provenance, summary.counts, origin.options
    reference, features, notes = facts.reference, len(summary.features), []
    if reference.kind == "matched" and options.baseline is not None:
        notes.append(f"The baseline table was summarised: {reference.description}.")
    if reference.gap and reference.gap > 1e-6 * plan.reference.spreads.max() > 0:
        notes.append(
            f"The baseline's weights miss a model's mean score by up to {reference.gap:.2g}, as "
            "a closer match would rest on too few rows. The baseline shift is off by about as much."
        )
    if facts.method == "shapley" and not facts.exact:
        notes.append(
            "The Shapley values are sampled. Sampling error that A and B do not share adds to "
            "delta_l1 and to each feature's change; more permutations (--permutations) shrink it."
        )
    if facts.top_k >= features:
        notes.append(
            f"top_k = {facts.top_k} covers every feature, so delta_topk is 1, and rank_overlap "
            "shows only which features are used at all. Pass a smaller top_k (--top-k)."
        )
    if counts.labelled and options.relevant is None and features <= extras.RELEVANT_FEATURES:
        notes.append(
            "With ten features or fewer, all count as relevant, so COΔF is 1. "
            "Pass relevant (--relevant) to name the ones that should carry the change."
        )
    if counts.unlabelled and (counts.labelled or origin.targets):
        anchored = " Their anchor is B's predicted class." if options.anchor == "true" else ""
        notes.append(
            f"Rows with no label: {counts.unlabelled:,} of {counts.rows:,}. They are audited, and "
            f"left out of whatever needs a label.{anchored}"
        )
    if 0 < counts.no_mass < counts.rows:
        notes.append(
            f"Rows whose attributions did not change: {counts.no_mass:,} of {counts.rows:,}. "
            "They are left out of ratios such as delta_topk and delta_entropy."
        )
    notes += [
        f"Rows with a category of {one.feature} that model {one.model} never saw: {one.rows:,} "
        f"({', '.join(one.examples)})."
        for one in counts.unseen
    ]
    if summary.loss_name == "floored log loss":
        notes.append(
            "log_loss_a and log_loss_b use the models' own probabilities, as scikit-learn does. "
            "The floored log loss, which is split over features, uses the scores after the floor."
        )
    return notes
