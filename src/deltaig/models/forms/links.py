"""Links from a form's raw outputs to the score. A link applies to a whole score, never a part."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from deltaig.arrays import Floats
from deltaig.errors import InputError

LinkKind = Literal["identity", "exp", "sigmoid", "softplus", "signed_square", "log_probability"]


@dataclass(frozen=True)
class Link:
    """`log_probability` takes one probability per class; the others act on each output alone."""

    kind: LinkKind = "identity"
    floor: float | None = None

    def __call__(self, raw: Floats) -> Floats:
        """Scores for raw outputs, which lie along the last axis."""
        match self.kind:
            case "identity":
                return raw
            case "exp":
                return np.exp(raw)
            case "sigmoid":
                return np.exp(-softplus(-raw))
            case "softplus":
                return softplus(raw)
            case "signed_square":
                return raw * np.abs(raw)
            case "log_probability":
                return log_odds(raw, self.floor)


IDENTITY = Link()


def softplus(raw: Floats) -> Floats:
    """log(1 + exp(raw)), several times as fast as by `np.logaddexp`."""
    return np.maximum(raw, 0.0) + np.log1p(np.exp(-np.abs(raw)))


def center(scores: Floats) -> Floats:
    """Subtract the mean over classes, which lie along the last axis."""
    # Over a short last axis, einsum is several times faster than mean.
    return scores - (np.einsum("...k->...", scores) / scores.shape[-1])[..., None]


def class_scores(logits: Floats) -> Floats:
    """One logit per class as the score: a difference for two classes, else centered."""
    return logits[..., 1:] - logits[..., :1] if logits.shape[-1] == 2 else center(logits)


def log_odds(probabilities: Floats, floor: float | None) -> Floats:
    """Class probabilities as scores. Renormalising after the floor cancels in every score."""
    if floor is not None:
        probabilities = np.maximum(probabilities, floor)
    if (probabilities <= 0).any():
        raise zero_probability_error()
    return class_scores(np.log(probabilities))


def zero_probability_error() -> InputError:
    return InputError(
        "The model gives a class a probability of exactly 0, at a row or on the way to it, so its "
        "log-odds are infinite. Pass probability_floor=0.001 (--probability-floor 0.001), or "
        "about half of the smallest probability that the model can tell from zero."
    )
