"""A baseline of observed rows whose scores lie near a target, and meet it on weighted average."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from deltaig.arrays import FLOAT32_EPS, Floats, Index
from deltaig.attribution.baseline import Baseline
from deltaig.attribution.self_check import require_finite
from deltaig.attribution.tilting import effective_size, tilt_exactly
from deltaig.errors import InputError, listing
from deltaig.models.forms.links import center, log_odds
from deltaig.models.model import Model, ReadOptions
from deltaig.models.read import read_model
from deltaig.tables.convert import as_table
from deltaig.tables.sampling import row_keys, shuffled, text_keys
from deltaig.tables.table import Table

# Rows from further away are let in until the weights are worth this share of `size` rows.
_LEAST_EFFECTIVE_SHARE = 0.5
_NEGLIGIBLE_WEIGHT = 1e-16


@dataclass(frozen=True, eq=False, repr=False)
class CalibratedBaseline(Baseline):
    """`rows` and `weights`, with `weights @ scores == target`; see also `effective_size`.

    positions: where the rows are in the reference table.
    scores: the rows' scores, (rows,) or (rows, outputs).
    """

    positions: Index
    scores: Floats
    target: Any

    def __repr__(self) -> str:
        return (
            f"<CalibratedBaseline: {len(self.table):,} rows, effective sample size "
            f"{self.effective_size:,.1f}, mean score {np.array2string(np.asarray(self.target))}>"
        )


def calibrated_baseline(
    model: Any,
    reference_rows: Any,
    target: Any = None,
    *,
    target_probability: Any = None,
    size: int = 100,
    probability_floor: float | None = None,
    output_kind: str | None = None,
    seed: int = 0,
) -> CalibratedBaseline:
    """Pick reference rows that score near `target`, weighted so that their mean score equals it.

    target: a score, never a probability; the mean over the reference rows by default. It has one
        entry per output, and a multiclass one is centered.
    target_probability: the target as a probability of the second class, or one for each class,
        which is converted to log-odds.
    size: how many rows to pick. More are taken only if that many cannot meet the target.
    probability_floor, output_kind: as for `Explainer`, which must be given the same.
    """
    if not isinstance(size, Integral) or size < 1:
        raise InputError(f"size={size!r} must be a whole number, 1 or more.")
    table = as_table(reference_rows, "The reference table")
    read = read_model(model, ReadOptions(probability_floor, output_kind, sample=table))
    rows = read.inputs.match(table, "The reference table")
    scores = read.scores(rows)
    require_finite(scores, "reference rows")
    goal = _target_score(read, scores, target, target_probability)

    spread = scores.std(axis=0)
    unit = 1.0 if read.task == "multiclass" else np.where(spread > 0, spread, 1.0)
    distances = np.square((scores - goal) / unit).sum(axis=1)
    near, weights = _neighbourhood(rows, scores, goal, distances, size, seed)
    if len(near) > size:
        near, weights = _thinned(near, weights, scores, goal, size)
    kept = weights > _NEGLIGIBLE_WEIGHT
    near, weights = near[kept], weights[kept]
    single = scores.shape[1] == 1
    return CalibratedBaseline(
        table=table.take(near),
        weights=weights,
        positions=near,
        scores=scores[near, 0] if single else scores[near],
        target=float(goal[0]) if single else goal,
    )


def _target_score(model: Model, scores: Floats, target: Any, probability: Any) -> Floats:
    low, high = scores.min(axis=0), scores.max(axis=0)
    if probability is not None:
        if target is not None:
            raise InputError("Give target or target_probability, and not both.")
        goal = _from_probability(model, _numbers("target_probability", probability))
    elif target is None:
        return np.clip(scores.mean(axis=0), low, high)
    else:
        goal = _numbers("target", target)
    if model.task == "multiclass" and not goal.any():
        goal = np.zeros_like(low)
    if goal.shape != low.shape:
        raise InputError(
            f"The target has {goal.size} entries and {model.name}'s score has {len(low)}. Give "
            "one for each class or output, or a single one for a binary model."
        )
    if model.task == "multiclass":
        if abs(goal.sum()) > 16 * FLOAT32_EPS * np.abs(goal).sum():
            raise InputError(
                f"A multiclass target is a centered score, but this one adds up to {goal.sum():g}. "
                "Subtract its mean, or pass probabilities as target_probability."
            )
        goal = center(goal)
    for at in np.flatnonzero((goal < low) | (goal > high))[:1]:
        which = f" for {(model.classes or range(len(low)))[at]!r}" if len(low) > 1 else ""
        raise InputError(
            f"The target score {goal[at]:.6g}{which} is outside the range of the reference rows, "
            f"{low[at]:.6g} to {high[at]:.6g} in {model.scale} units, so no weights can meet it. "
            "Choose a target inside the range, or pass rows that reach further."
        )
    return goal


def _from_probability(model: Model, shares: Floats) -> Floats:
    if model.scale != "log-odds":
        raise InputError(
            f"{model.name}'s score is a {model.scale}, not log-odds, so no probability converts to "
            "it. Give a score as target, or for a function that returns log-odds pass "
            'output_kind="classification".'
        )
    if shares.size == 1 and model.task == "binary":
        shares = np.array([1 - shares[0], shares[0]])
    classes = model.classes or ()
    if len(shares) != len(classes) or (shares <= 0).any() or abs(shares.sum() - 1) > 1e-6:
        raise InputError(
            "target_probability must lie strictly between 0 and 1. If it is a list, it has one "
            f"entry for each of {listing(classes)}, and they add up to 1."
        )
    return log_odds(shares, None)


def _numbers(option: str, given: Any) -> Floats:
    try:
        numbers = np.asarray(given, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        raise InputError(f"{option}={given!r} must be a finite number, or a list of them.")
    return numbers


def _neighbourhood(
    rows: Table, scores: Floats, goal: Floats, distances: Floats, size: int, seed: int
) -> tuple[Index, Floats]:
    """The nearest rows that surround the target well, doubling in number until they do."""
    salts = text_keys([f"{seed} {name}" for name in rows.names])
    count = min(size, len(rows))
    while True:
        within = np.flatnonzero(distances <= np.partition(distances, count - 1)[count - 1])
        # Trees give many rows one score, and the table's order must not choose among them.
        tied = rows.take(within)
        within = within[shuffled(row_keys(tied, salts), row_keys(tied, salts, exact=True))]
        near = within[np.argsort(distances[within], kind="stable")[:count]]
        weights = tilt_exactly(scores[near], goal)
        is_all = count == len(rows)
        if weights is not None:
            if is_all or effective_size(weights) >= _LEAST_EFFECTIVE_SHARE * size:
                return near, weights
        elif is_all:
            raise InputError(
                "The target is outside the range of the reference rows: each of its scores is "
                "reached, but no weights meet all of them at once. Choose one nearer to the mean."
            )
        count = min(2 * count, len(rows))


def _thinned(
    near: Index, weights: Floats, scores: Floats, goal: Floats, size: int
) -> tuple[Index, Floats]:
    """Fewer of the rows, drawn evenly by weight across their scores, and tilted once more."""
    offsets = scores[near] - goal
    side = offsets.argmax(axis=1)
    order = np.lexsort((offsets.max(axis=1), side))
    reached = np.cumsum(weights[order])
    least = _LEAST_EFFECTIVE_SHARE * min(size, effective_size(weights))
    while size < len(near):
        draws = near[order[np.searchsorted(reached, (np.arange(size) + np.sqrt(0.2)) / size)]]
        tilted = tilt_exactly(scores[draws], goal)
        if tilted is not None:
            drawn, first, copy_of = np.unique(draws, return_index=True, return_inverse=True)
            merged, as_drawn = np.bincount(copy_of, tilted).astype(float), np.argsort(first)
            if effective_size(merged) >= least:
                return drawn[as_drawn], merged[as_drawn]
        size *= 2
    return near, weights
