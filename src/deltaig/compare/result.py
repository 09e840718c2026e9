"""An audit's result as plain data. `deltaig.api.AuditResult` adds saving and reports to it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from deltaig.attribution.baseline import Baseline
from deltaig.attribution.explanation import Explanation
from deltaig.compare.records import Feature, Interval, Provenance, Record
from deltaig.compare.summary import Summary
from deltaig.compare.verdict_records import Finding, Segment
from deltaig.errors import InputError

if TYPE_CHECKING:
    import pyarrow.parquet as pq


@dataclass(frozen=True, eq=False)
class Explained:
    """Rows explained by both models, in the audit's units, with whole vectors whatever the anchor.

    `a.table` holds the rows' own values, one column for each feature.
    """

    a: Explanation
    b: Explanation

    @cached_property
    def delta(self) -> Explanation:
        """B minus A: its `base_values` are the baseline shift, its `scores` the change in score."""
        a, b = self.a, self.b
        return replace(
            b,
            values=b.values - a.values,
            base_values=b.base_values - a.base_values,
            scores=b.scores - a.scores,
            exact=a.exact and b.exact,
            standard_errors=None,  # A and B share their draws, so their errors are correlated.
        )


@dataclass(frozen=True, eq=False)
class Excerpt(Explained):
    """A bounded number of explained rows, with their lines of `result.rows` in the same order."""

    rows: pd.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What changed from model A to model B.

    summary: all that `audit.json` holds. A policy is checked against this alone.
    sample: up to 2,000 rows chosen by a seeded hash, for plots; any first part of it is a fair
        sample too. most_changed: up to 200 rows with the largest ‖Δφ‖₁, largest first. Both are
        smaller where features times outputs run into thousands, and both are always there.
    baseline: the rows and weights that A and B share.
    explained: every row's attributions. An audit of a table in memory keeps them, and so does
        one of a file of up to four million attributions a model; otherwise None.
    row_store: the lines of `rows`, in memory or in a file that is read on first use.
    """

    summary: Summary
    sample: Excerpt
    most_changed: Excerpt
    baseline: Baseline
    explained: Explained | None
    row_store: pa.Table | pq.ParquetFile

    @property
    def metrics(self) -> Mapping[str, Any]:
        """Each metric's value, or None where it is undefined; `undefined` then says why."""
        return MappingProxyType(self.summary.metrics)

    @property
    def intervals(self) -> Mapping[str, Interval]:
        return MappingProxyType(self.summary.intervals)

    @property
    def undefined(self) -> Mapping[str, str]:
        return MappingProxyType(self.summary.undefined)

    @property
    def features(self) -> pd.DataFrame:
        """Indexed by feature, most changed first. The columns are the fields of `Feature`."""
        return _feature_frame(self.summary.features)

    @property
    def groups(self) -> pd.DataFrame:
        """The same as `features` for each group; empty if the audit had no `groups`."""
        return _feature_frame(self.summary.groups).drop(columns="group").rename_axis("group")

    @property
    def segments(self) -> pd.DataFrame:
        """Where the change concentrates. The columns are the fields of `Segment`."""
        return _frame(self.summary.segments, Segment)

    @property
    def findings(self) -> list[Finding]:
        return list(self.summary.findings)

    @property
    def notes(self) -> list[str]:
        return list(self.summary.notes)

    @property
    def provenance(self) -> Provenance:
        return self.summary.provenance

    @property
    def rows(self) -> pd.DataFrame:
        """One line per audited row, in the table's order and with its index.

        row: the position, from 0. The ID column follows, under `provenance.id_column`.
        output: only for several outputs: the one that the scores show. It is the anchor, or else
            B's decision, or in regression the output that changed most.
        score_a, score_b, delta_score, shift: the scores, B minus A, and the baseline's part in it.
        abs_delta_score, delta_l1: |Δf| and ‖Δφ‖₁, the two axes of BAC.
        decision_a, decision_b, flip, flip_direction: classifiers only; a direction reads
            "no → yes", and is missing where there is no flip.
        label, outcome, loss_a, loss_b, loss_change: with labels only, and missing in rows that
            have none. An outcome is "fix", "regression" or "same". The loss is log loss or
            squared error, and for margins 1 for a wrong decision and 0 for a right one.
        reason_1 to reason_3: the features with the largest |Δφ|, as far as any changed, each
            followed by its signed Δφ in the output that is shown, as `reason_1_delta`.
        """
        return self._rows.copy()

    @property
    def a(self) -> Explanation:
        return self._whole.a

    @property
    def b(self) -> Explanation:
        return self._whole.b

    @property
    def delta(self) -> Explanation:
        return self._whole.delta

    def __repr__(self) -> str:
        facts, rows = self.provenance, self.summary.counts.rows
        return (
            f"<Audit of {facts.model_a.name} → {facts.model_b.name}: {rows:,} rows, "
            f"{len(self.summary.features):,} features, {facts.method}, in {facts.units} units>"
        )

    @cached_property
    def _rows(self) -> pd.DataFrame:
        store = self.row_store
        frame = spelled(store.read() if hasattr(store, "read") else store).to_pandas()
        index = None if self.explained is None else self.explained.a.table.index
        return frame if index is None else frame.set_axis(index)

    @property
    def _whole(self) -> Explained:
        if self.explained is None:
            raise InputError(
                f"This audit streamed its {self.summary.counts.rows:,} rows and did not keep all "
                "their attributions. `result.sample` and `result.most_changed` have a, b and delta "
                "for some rows, and `Explainer(model, result.baseline)` explains any others."
            )
        return self.explained


def spelled(lines: pa.Table) -> pa.Table:
    """Lines with their labels and names in place of codes."""
    plain = (f.with_type(getattr(f.type, "value_type", f.type)) for f in lines.schema)
    return lines.cast(pa.schema(plain, lines.schema.metadata))


def _frame(records: Sequence[Record], kind: type[Record]) -> pd.DataFrame:
    frame = pd.DataFrame([r.model_dump() for r in records], columns=list(kind.model_fields))
    numbers = [
        name for name, field in kind.model_fields.items() if field.annotation == float | None
    ]
    return frame.astype(dict.fromkeys(numbers, float))


def _feature_frame(records: Sequence[Feature]) -> pd.DataFrame:
    frame = _frame(records, Feature).set_index("feature")
    # Without twins nothing is called significant, and the column still works as a mask.
    frame["above_noise"] = [bool(record.above_noise) for record in records]
    return frame
