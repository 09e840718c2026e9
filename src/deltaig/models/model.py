"""What every reader returns: the library's own predictions, and a translation where one exists."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from deltaig.arrays import FLOAT64_EPS, Floats, Index
from deltaig.errors import DeltaigError, InputError, UnsupportedModelError, require_choice
from deltaig.models.encoding import Encoding
from deltaig.models.forks import call_fork_safe
from deltaig.models.forms.links import center
from deltaig.models.inputs import Inputs
from deltaig.tables.table import Table

Task = Literal["regression", "binary", "multiclass"]
Scale = Literal["prediction", "log-odds", "margin"]


@dataclass(frozen=True)
class ReadOptions:
    """The user's choices that bear on what a model's score is, or on its translation.

    sample: rows that the model can score, since a function shows its outputs only when called.
    """

    probability_floor: float | None = None
    output_kind: str | None = None
    fallback: str | None = None
    sample: Table | None = None

    def __post_init__(self) -> None:
        require_choice("output_kind", self.output_kind, (None, "regression", "classification"))
        require_choice("fallback", self.fallback, (None, "finite_difference"))
        if self.probability_floor is not None and not 0 < self.probability_floor < 0.5:
            raise InputError(
                f"probability_floor={self.probability_floor!r} must lie between 0 and 0.5. "
                "A usual value is 0.001."
            )


class Translation(NamedTuple):
    """`form(encoding.apply(table))` is the model's score, up to centering over classes."""

    encoding: Encoding
    form: Any


@dataclass(frozen=True, eq=False)
class Model:
    """A fitted model on the score scale. Its callables take a table matched to `inputs`.

    name: the estimator's class, for messages.
    family: margins are comparable only within one family.
    classes: the labels in the order of the outputs; None in regression.
    predict_scores: the library's own (rows, outputs) scores; a binary model has one output.
    predict_classes: the library's own decisions, as positions in `classes`; None where the
        decision is just the largest score.
    predict_probabilities: the library's own (rows, classes) probabilities, if it has any.
    translate: builds the form, or raises `UnsupportedModelError` to name what prevents it.
    precision: the machine epsilon of the library's arithmetic.
    """

    name: str
    family: str
    task: Task
    scale: Scale
    inputs: Inputs
    predict_scores: Callable[[Table], Floats]
    translate: Callable[[], Translation]
    classes: tuple[Any, ...] | None = None
    predict_classes: Callable[[Table], Index] | None = None
    predict_probabilities: Callable[[Table], Floats] | None = None
    precision: float = FLOAT64_EPS

    @cached_property
    def translation(self) -> Translation:
        return self.translate()

    @cached_property
    def why_no_ig(self) -> str | None:
        """What keeps Integrated Gradients from this model, or None if nothing does."""
        try:
            self.translation  # noqa: B018
        except UnsupportedModelError as error:
            return str(error)
        return None

    def scores(self, table: Table) -> Floats:
        """The (rows, outputs) scores, centered if multiclass."""
        with self.blamed():
            scores = np.asarray(call_fork_safe(self.predict_scores, table), dtype=np.float64)
        scores = scores.reshape(len(table), -1)
        return center(scores) if self.task == "multiclass" else scores

    def decisions(self, table: Table, scores: Floats) -> Index:
        """The model's own decisions, as positions in `classes`, for rows with these scores."""
        if self.predict_classes is not None:
            with self.blamed():
                return call_fork_safe(self.predict_classes, table)
        return (scores[:, 0] > 0).astype(np.intp) if self.task == "binary" else scores.argmax(1)

    def probabilities(self, table: Table) -> Floats | None:
        if self.predict_probabilities is None:
            return None
        with self.blamed():
            return call_fork_safe(self.predict_probabilities, table)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Report a library's own refusal of some rows as an input error that names the model."""
        try:
            yield
        except (DeltaigError, MemoryError):
            raise
        except Exception as error:
            raise InputError(
                f"{self.name} itself rejects these rows: {str(error).strip()}\n"
                "Correct or drop the rows, so that the model can predict them."
            ) from error
