"""The lines of `result.rows`, as Arrow tables whose schema is the same for every batch.

Labels and names are left as codes, which `result.spelled` turns into their values when read.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from deltaig.arrays import Floats, Index, Mask
from deltaig.compare.pair import Pair, Terms
from deltaig.compare.stream.batch import Batch
from deltaig.compare.tallies.levels import column_texts


@dataclass(frozen=True, eq=False)
class LineWriter:
    """outputs: the names along the last axis, if there are several. anchor: a fixed one in words.

    id_column: the name and Arrow type of the IDs.
    """

    terms: Terms
    outputs: Sequence[Any] | None
    anchor: str | None
    id_column: tuple[str, Any] | None

    def lines(self, batch: Batch, pair: Pair) -> pa.Table:
        shown = self._shown_output(pair)
        columns: dict[str, Any] = {"row": batch.positions}
        if self.outputs is not None:
            columns["output"] = self._output_names(pair, shown)
        columns |= {
            "score_a": _shown(pair.scores[0], shown),
            "score_b": _shown(pair.scores[1], shown),
            "delta_score": _shown(pair.delta_score, shown),
            "shift": _shown(pair.shift, shown),
            "abs_delta_score": pair.abs_delta_score,
            "delta_l1": pair.delta_l1,
        }
        if pair.flip is not None:
            columns |= self._decisions(pair, pair.flip)
        if pair.targets is not None:
            columns |= self._outcomes(pair, pair.targets, shown)
        columns |= self._reasons(pair, shown)
        table = pa.table(columns)
        if self.id_column is None or batch.ids is None:
            return table
        name, kind = self.id_column
        return table.add_column(1, name, _id_array(batch.ids, kind))

    @cached_property
    def _classes(self) -> pa.Array:
        return pa.array(plain_labels(self.terms.classes or ()))

    @cached_property
    def _features(self) -> pa.Array:
        return pa.array(self.terms.features, pa.string())

    def _shown_output(self, pair: Pair) -> Index:
        if pair.delta_score.shape[1] == 1:
            return np.zeros(len(pair), dtype=np.intp)
        decisions = pair.b.decisions
        return np.abs(pair.delta_score).argmax(axis=1) if decisions is None else decisions

    def _output_names(self, pair: Pair, shown: Index) -> pa.Array:
        weights = pair.anchor_weights
        if weights is not None and np.count_nonzero(weights[0]) > 1:
            return pa.repeat(self.anchor, len(pair))
        names = pa.array(plain_labels(self.outputs or ()))
        return _coded(names, shown if weights is None else weights.argmax(axis=1))

    def _decisions(self, pair: Pair, flip: Mask) -> dict[str, Any]:
        a, b = np.asarray(pair.a.decisions), np.asarray(pair.b.decisions)
        texts = column_texts(self._classes.to_pylist())
        directions = a * len(texts) + b
        occurs = np.bincount(directions) > 0
        words = [" → ".join(texts[at] for at in divmod(n, len(texts))) for n in occurs.nonzero()[0]]
        return {
            "decision_a": _coded(self._classes, a),
            "decision_b": _coded(self._classes, b),
            "flip": flip,
            "flip_direction": _coded(pa.array(words), (occurs.cumsum() - 1)[directions], flip),
        }

    def _outcomes(self, pair: Pair, targets: np.ndarray, shown: Index) -> dict[str, Any]:
        known, outcomes = pair.labelled, pa.array(["same", "fix", "regression"])
        if targets.ndim == 1:
            label = _coded(self._classes, targets, known)
        else:
            label = _masked(_shown(pair.anchored(targets), shown), known)
        return {
            "label": label,
            "outcome": _coded(outcomes, pair.fix + 2 * pair.regression, known),
            "loss_a": _masked(pair.losses[0], known),
            "loss_b": _masked(pair.losses[1], known),
            "loss_change": _masked(pair.loss_change, known),
        }

    def _reasons(self, pair: Pair, shown: Index) -> dict[str, Any]:
        columns = {}
        for rank, top in enumerate(pair.sweep.reasons, start=1):
            signed = _shown(pair.sweep.reason_deltas[rank - 1], shown)
            columns[f"reason_{rank}"] = _coded(self._features, top, top >= 0)
            columns[f"reason_{rank}_delta"] = _masked(signed, top >= 0)
        return columns


def plain_labels(labels: Sequence[Any]) -> list[Any]:
    """Labels that JSON and Arrow can hold: as they are if all are of one plain type, else text."""
    kinds = {type(label) for label in labels}
    is_plain = len(kinds) == 1 and kinds <= {bool, int, float, str}
    return list(labels) if is_plain else [str(label) for label in labels]


def _shown(array: Floats, shown: Index) -> Floats:
    return array[:, 0] if array.shape[1] == 1 else array[np.arange(len(array)), shown]


def _coded(values: pa.Array, codes: Index, present: Mask | None = None) -> pa.Array:
    indices = codes.astype(np.int32, copy=False)
    indices = indices if present is None else _masked(indices, present)
    return pa.DictionaryArray.from_arrays(indices, values, safe=False)


def _masked(values: np.ndarray, present: Mask) -> pa.Array:
    """As `pa.array(values, mask=~present)`, which sets its bits one at a time."""
    buffers = np.packbits(present, bitorder="little"), np.ascontiguousarray(values)
    kind = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(kind, len(values), [*map(pa.py_buffer, buffers)])


def _id_array(ids: np.ndarray, kind: Any) -> pa.Array:
    if kind == pa.string():
        import pandas as pd

        return pa.array(column_texts(ids.tolist()), kind, mask=pd.isna(ids))
    return pa.array(ids, kind, from_pandas=True)
