"""The linear form."""

from dataclasses import dataclass

from deltaig.arrays import Floats
from deltaig.models.forms.links import IDENTITY, Link


@dataclass(frozen=True, eq=False)
class Linear:
    """`link(features @ weights + intercept)`, with `weights` of shape (features, outputs).

    `cancellation` is how many times larger the terms are that the library adds up, where it does
    not predict from the weights themselves.
    """

    weights: Floats
    intercept: Floats
    link: Link = IDENTITY
    cancellation: float = 1.0
