"""Two models on the same rows, and what follows from them row by row."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from deltaig import metrics
from deltaig.arrays import FLOAT64_EPS, Floats, Index, Mask
from deltaig.attribution.loss import Loss, LossKind
from deltaig.attribution.route import sum_to_columns
from deltaig.models.model import Task

if TYPE_CHECKING:
    from deltaig.compare.kernels.sweep import Sweep

    _cached = cached_property
else:

    class _cached(cached_property):
        """Without the lock by which Python 3.11 lets one thread at a time compute any pair's."""

        def __get__(self, pair, owner=None):
            return self if pair is None else vars(pair).setdefault(self.attrname, self.func(pair))


# As in scikit-learn, which clips probabilities at the machine epsilon.
_MOST_LOG_LOSS = -np.log(FLOAT64_EPS)


@dataclass(frozen=True, eq=False)
class Side:
    """One model on some rows, in the audit's units and in its order of features and classes.

    values: (rows, features, outputs). base, scores: (rows, outputs).
    decisions: positions among the classes; None in regression.
    probabilities: the library's own, (rows, classes), only where the scores do not give them.
    errors: standard errors like `values`, where those were sampled.
    spread: times this, values and scores are in the model's own units again.
    """

    values: Floats
    base: Floats
    scores: Floats
    decisions: Index | None = None
    probabilities: Floats | None = None
    errors: Floats | None = None
    scale: str = "prediction"
    spread: float = 1.0
    exact: bool = True

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        held = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in held.items() if isinstance(value, np.ndarray)}

    @property
    def own_scores(self) -> Floats:
        return self.scores if self.spread == 1 else self.scores * self.spread

    def take(self, rows: Any) -> Side:
        taken: dict[str, Any] = {name: array[rows] for name, array in self.arrays.items()}
        return replace(self, **taken)


@dataclass(frozen=True, eq=False)
class Terms:
    """What every comparison within one audit shares.

    anchor: "predicted", "true", weights over the outputs, or None for the whole vector.
    relevant: the features that COΔF counts; None without labels.
    fix_margin: in regression, how far an absolute error must move to be a fix or a break.
    precision: the machine epsilon of the coarser library.
    group_names, groups: the groups, and the group of each feature.
    """

    task: Task
    features: tuple[str, ...]
    classes: tuple[Any, ...] | None
    top_k: int
    precision: float
    anchor: Literal["predicted", "true"] | Floats | None = None
    relevant: Mask | None = None
    fix_margin: float = 0.0
    group_names: tuple[str, ...] = ()
    groups: Index | None = None

    @cached_property
    def by_name(self) -> Index:
        """The features in the order of their names, which settles ties in any order of columns."""
        return np.argsort(self.features)


@dataclass(frozen=True, eq=False)
class Pair:
    """Per-row quantities of a change from `a` to `b`. Each is computed on first use.

    targets: class positions with -1 for no label, or (rows, outputs) numbers with NaN for none;
        None without labels. Whatever needs a label is NaN or False in a row that has none.
    """

    terms: Terms
    a: Side
    b: Side
    targets: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.a)

    @_cached
    def anchor_weights(self) -> Floats | None:
        """(rows, outputs) weights that pick each row's anchor: B's class if it has no label."""
        anchor = self.terms.anchor
        if not isinstance(anchor, str):
            return None if anchor is None else np.broadcast_to(anchor, self.a.scores.shape)
        chosen: Any = self.b.decisions
        if anchor == "true" and self.targets is not None:
            chosen = np.where(self.labelled, self.targets, chosen)
        return np.eye(self.a.scores.shape[1])[chosen]

    def anchored(self, array: Floats) -> Floats:
        """An array whose last axis is the outputs, reduced to the anchor if there is one."""
        weights = self.anchor_weights
        return array if weights is None else np.einsum("r...o,ro->r...", array, weights)[..., None]

    @_cached
    def phi(self) -> tuple[Floats, Floats]:
        """A's and B's anchored attributions, (rows, features, outputs)."""
        return self.anchored(self.a.values), self.anchored(self.b.values)

    @_cached
    def scores(self) -> tuple[Floats, Floats]:
        """A's and B's anchored scores, (rows, outputs)."""
        return self.anchored(self.a.scores), self.anchored(self.b.scores)

    @_cached
    def sweep(self) -> Sweep:
        """What an audit needs of every row. It makes no array as large as `delta`."""
        from deltaig.compare.kernels.sweep import sweep

        terms, slopes = self.terms, self.loss_slopes if self.is_plain else None
        rounding = metrics.rounding(terms.precision, self._score_size)
        return sweep(self.phi, rounding, terms.top_k, terms.by_name, terms.relevant, slopes)

    @property
    def is_plain(self) -> bool:
        """Whether Δφ is the change in the models' own attributions, over which loss is split."""
        return self.terms.anchor is None and self.a.spread == self.b.spread == 1

    @_cached
    def delta(self) -> Floats:
        """Δφ, (rows, features, outputs), and zero in rows where it is only rounding."""
        return metrics.difference(*self.phi, self.terms.precision, self._score_size)

    @_cached
    def change(self) -> Floats:
        """|Δφ|, (rows, features)."""
        return metrics.magnitudes(self.delta)

    @property
    def delta_l1(self) -> Floats:
        return self.sweep.delta_l1

    @_cached
    def delta_score(self) -> Floats:
        """Δf, (rows, outputs), and zero in rows where it is only rounding."""
        # A score near zero still carries the rounding of the terms that it sums.
        terms = self.sweep.size
        offset = terms * (self.terms.precision / FLOAT64_EPS / 4)
        change = metrics.difference(*self.scores, self.terms.precision, offset)
        # Attributions are finer than a large score, and so can show a small change to be real.
        doubtful = np.flatnonzero(~change.any(axis=1))
        carried = np.abs(self.sweep.total[doubtful]).sum(axis=1)
        real = doubtful[carried > metrics.rounding(self.terms.precision)[0] * terms[doubtful]]
        change[real] = self.scores[1][real] - self.scores[0][real]
        return change

    @_cached
    def abs_delta_score(self) -> Floats:
        return np.abs(self.delta_score).sum(axis=1)

    @_cached
    def shift(self) -> Floats:
        """B's base value minus A's, (rows, outputs)."""
        bases = self.anchored(self.a.base), self.anchored(self.b.base)
        return metrics.difference(*bases, self.terms.precision)

    @_cached
    def flip(self) -> Mask | None:
        return None if self.a.decisions is None else self.a.decisions != self.b.decisions

    @_cached
    def labelled(self) -> Mask:
        if self.targets is None:
            return np.zeros(len(self), dtype=bool)
        return has_label(self.targets)

    @_cached
    def errors(self) -> tuple[Floats, Floats]:
        """For A and B: 1 for a wrong decision and 0 for a right one, or the mean absolute error."""
        return self._error(self.a), self._error(self.b)

    @_cached
    def fix(self) -> Mask:
        return self.errors[0] - self.errors[1] > self.terms.fix_margin

    @_cached
    def regression(self) -> Mask:
        return self.errors[1] - self.errors[0] > self.terms.fix_margin

    @property
    def loss_kind(self) -> LossKind | None:
        """None without labels, and for margins, which have no log loss."""
        if self.targets is None or "margin" in (self.a.scale, self.b.scale):
            return None
        return "squared_error" if self.terms.task == "regression" else "log_loss"

    @_cached
    def losses(self) -> tuple[Floats, Floats]:
        """A's and B's loss in each row; `errors` where there is no `loss_kind`."""
        a, b = self.errors if self._loss is None else self._whole_losses
        most = _MOST_LOG_LOSS if self.loss_kind == "log_loss" else np.inf
        return np.minimum(a, most), np.minimum(b, most)

    @_cached
    def loss_change(self) -> Floats:
        return self.losses[1] - self.losses[0]

    @_cached
    def loss_slopes(self) -> Floats | None:
        """The loss's mean slope between A's score and B's, (rows, outputs)."""
        from deltaig.compare.kernels.loss_slope import loss_slope

        if (loss := self._loss) is None:
            return None
        with np.errstate(invalid="ignore"):  # Rows with no label.
            slopes = loss_slope(loss.kind, self.a.own_scores, self.b.own_scores, loss.targets)
        # Where a loss was clipped, the parts shrink in proportion, so that they still add up.
        a, b = self._whole_losses
        rows = np.flatnonzero((a > self.losses[0]) | (b > self.losses[1]))
        whole = b[rows] - a[rows]
        slopes[rows] *= (self.loss_change[rows] / np.where(whole, whole, 1))[:, None]
        return slopes

    @_cached
    def loss_terms(self) -> Floats | None:
        """The features' parts in `loss_change`, (rows, features). The rest is `loss_shift`."""
        if self.loss_slopes is None:
            return None
        a, b = self.a, self.b
        delta = self.delta if self.is_plain else b.values * b.spread - a.values * a.spread
        return np.einsum("rfo,ro->rf", delta, self.loss_slopes)

    @property
    def loss_shift(self) -> Floats | None:
        shift = self.b.base * self.b.spread - self.a.base * self.a.spread
        return None if self.loss_slopes is None else np.einsum("ro,ro->r", shift, self.loss_slopes)

    def by_group(self) -> Pair | None:
        """The same change with the features of each group summed; None if there are no groups."""
        groups, names = self.terms.groups, self.terms.group_names
        if groups is None:
            return None
        a, b = (
            replace(side, values=sum_to_columns(side.values, groups, len(names)), errors=None)
            for side in (self.a, self.b)
        )
        terms = replace(self.terms, features=names, relevant=None, group_names=(), groups=None)
        return Pair(terms, a, b, self.targets)

    @property
    def _score_size(self) -> Floats:
        return np.abs(self.a.scores).sum(axis=1) + np.abs(self.b.scores).sum(axis=1)

    @_cached
    def _loss(self) -> Loss | None:
        if self.loss_kind is None or self.targets is None:
            return None
        return loss_against(self.targets, self.a.scores.shape[1])

    @_cached
    def _whole_losses(self) -> tuple[Floats, Floats]:
        assert self._loss is not None
        with np.errstate(invalid="ignore"):  # Rows with no label.
            return self._loss(self.a.own_scores)[:, 0], self._loss(self.b.own_scores)[:, 0]

    def _error(self, side: Side) -> Floats:
        if self.targets is None:
            return np.full(len(self), np.nan)
        if side.decisions is None:
            return np.abs(side.own_scores - self.targets).mean(axis=1)
        return np.where(self.labelled, side.decisions != self.targets, np.nan)


def has_label(targets: np.ndarray) -> Mask:
    return targets >= 0 if targets.ndim == 1 else ~np.isnan(targets).any(axis=1)


def loss_against(targets: np.ndarray, outputs: int) -> Loss:
    """The loss that suits these targets. It is NaN in rows with no label."""
    if targets.ndim == 2:
        return Loss("squared_error", targets)
    one_hot = np.equal.outer(np.arange(max(outputs, 2))[-outputs:], targets).T.astype(np.float64)
    one_hot[targets < 0] = np.nan
    return Loss("log_loss", one_hot)
