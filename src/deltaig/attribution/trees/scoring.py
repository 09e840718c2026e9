"""Links and losses for compiled code: the scalar twins of `Link` and `Loss`."""

from typing import NamedTuple, get_args

import numpy as np

from deltaig.arrays import Floats
from deltaig.attribution.compiling import inlined
from deltaig.attribution.loss import Loss
from deltaig.models.forms.links import Link, LinkKind

_LINKS = get_args(LinkKind)
_EXP, _SIGMOID, _SOFTPLUS, _SIGNED_SQUARE, _LOG_PROBABILITY = map(
    _LINKS.index, ("exp", "sigmoid", "softplus", "signed_square", "log_probability")
)
_NO_LOSS, _SQUARED_ERROR, _LOG_LOSS = range(3)


class Scoring(NamedTuple):
    """`seen` and `linked` remember each output's last raw and linked value: few change at once."""

    link: int
    floor: float
    loss: int
    target: Floats
    seen: Floats
    linked: Floats


def count_scores(link: Link, raw_outputs: int) -> int:
    return 1 if link.kind == "log_probability" and raw_outputs == 2 else raw_outputs


def make_scoring(link: Link, loss: Loss | None, raw_outputs: int) -> Scoring:
    kind = _NO_LOSS if loss is None else _LOG_LOSS if loss.kind == "log_loss" else _SQUARED_ERROR
    count = count_scores(link, raw_outputs)
    seen, linked = np.full((2, count), np.nan)
    return Scoring(_LINKS.index(link.kind), link.floor or 0.0, kind, np.zeros(count), seen, linked)


@inlined
def score(scoring: Scoring, raw: Floats, out: Floats) -> None:
    """Write the linked scores, not centered, or their loss. A zero probability gives infinity."""
    linked, target = scoring.linked, scoring.target
    if len(linked) < len(raw):
        linked[0] = np.log(max(raw[1], scoring.floor) / max(raw[0], scoring.floor))
    else:
        for at in range(len(raw)):
            if raw[at] != scoring.seen[at]:
                scoring.seen[at], linked[at] = raw[at], _link(scoring, raw[at])
    if scoring.loss == _NO_LOSS:
        for at in range(len(linked)):
            out[at] = linked[at]
    elif scoring.loss == _SQUARED_ERROR:
        out[0] = 0.0
        for at in range(len(linked)):
            out[0] += (linked[at] - target[at]) ** 2
    elif len(linked) == 1:
        out[0] = _softplus((1.0 - 2.0 * target[0]) * linked[0])
    else:
        top, own, total = -np.inf, 0.0, 0.0
        for at in range(len(linked)):
            top, own = max(top, linked[at]), own + target[at] * linked[at]
        for at in range(len(linked)):
            total += np.exp(linked[at] - top)
        out[0] = top - own + np.log(total)


@inlined
def _link(scoring: Scoring, raw: float) -> float:
    if scoring.link == _LOG_PROBABILITY:
        return np.log(max(raw, scoring.floor))
    if scoring.link == _EXP:
        return np.exp(raw)
    if scoring.link == _SIGMOID:
        return 1.0 / (1.0 + np.exp(-raw))
    if scoring.link == _SOFTPLUS:
        return _softplus(raw)
    return raw * abs(raw) if scoring.link == _SIGNED_SQUARE else raw


@inlined
def _softplus(value: float) -> float:
    return max(value, 0.0) + np.log1p(np.exp(-abs(value)))
