"""What all frameworks share: from a function that one of them can differentiate, to a `Model`."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Protocol

import numpy as np

from deltaig.arrays import Floats
from deltaig.errors import DeltaigError, InputError, UnsupportedModelError
from deltaig.models.encoding import Encoding
from deltaig.models.forms.smooth import Differentiable, Network
from deltaig.models.frameworks.dense_stack import DenseStack, NotAStackError
from deltaig.models.model import Model, ReadOptions, Translation
from deltaig.models.outputs import model_of_outputs, output_scores
from deltaig.tables.table import Table

# What float32 products are rounded to on NVIDIA GPUs, where a framework allows it.
TF32_EPS = 2.0**-10
_PROBE_ROWS = 8
# Input numbers in one call. A network's activations take many times as much.
_BATCH_NUMBERS = 2**18

Gradient = Callable[[np.ndarray], np.ndarray]
# Adds a model's layers to a stack, or raises `NotAStackError`. It may watch a call on the batch.
StackReader = Callable[[Any, np.ndarray, DenseStack], None]


class Function(Protocol):
    """A model as a function of NumPy batches, which it casts to one dtype and its own device."""

    @property
    def precision(self) -> float:
        """The machine epsilon of that dtype."""

    def __call__(self, batch: np.ndarray) -> np.ndarray: ...

    def differentiate(self, batch: np.ndarray) -> tuple[np.ndarray, Gradient]:
        """The outputs, and the map from weights on them to the gradient of the weighted sum."""

    def last_operation(self, batch: np.ndarray) -> str:
        """The name of the last step that does more than reshape, slice or cast."""


def candidate_dtypes(options: ReadOptions, declared: str | None = None) -> list[str]:
    """The dtypes to try a model on: its own, else the rows' own. Embeddings want integers."""
    dtypes = {str(column.dtype) for column in options.sample.columns} if options.sample else set()
    floats = ["float32", "float64"] if dtypes == {"float32"} else ["float64", "float32"]
    integers = ["int64"] if all(dtype.startswith(("int", "uint")) for dtype in dtypes) else []
    return ([declared] if declared else floats) + integers


def epsilon_of(dtype: str) -> float:
    if dtype == "bfloat16":  # NumPy does not know it.
        return 2.0**-7
    return float(np.finfo(dtype).eps) if dtype.startswith("float") else 0.0


def require_one_array(returned: Any, kind: Any) -> Any:
    if not isinstance(returned, kind):
        raise InputError(
            f"The model returns a {type(returned).__name__}, not one array of its framework. Wrap "
            "it in a model or function that returns only the scores to explain."
        )
    return returned


def read_function(
    name: str,
    candidates: Sequence[Function],
    options: ReadOptions,
    read_stack: StackReader | None = None,
    precision: float = 0.0,
) -> Model:
    """The `Model` of the first candidate that accepts the sample.

    `precision` is that of any arithmetic inside that is coarser than the input's.
    """
    if options.sample is None:
        raise InputError(f"{name} cannot be read without rows to call it on. Pass a baseline.")
    sample = options.sample.take(np.arange(_PROBE_ROWS) % len(options.sample))
    shape, probe = sample.row_shape or (len(sample.columns),), sample.numbers()
    flat = _first_that_runs(name, [_Flat(function, shape) for function in candidates], probe)
    precision = max(precision, flat.function.precision)

    def translate(model: Model) -> Translation:
        readout = output_scores(np.eye(flat.outputs(probe).shape[1]), model.task)
        form: Network | Differentiable | None = None
        if read_stack is not None:
            form = _as_network(flat, probe, read_stack, readout, max(precision, model.precision))
        if form is None:
            form = Differentiable(flat.outputs, flat.differentiate, readout)
            _require_gradient(name, form, probe)
        return Translation(Encoding.identity(prod(shape)), form)

    def outputs(table: Table) -> np.ndarray:
        return flat.outputs(table.numbers())

    if options.output_kind != "regression":
        _refuse_probability_head(name, flat.function.last_operation(flat.shaped(probe)))
    model = model_of_outputs(name, outputs, options, translate)
    model = replace(model, precision=max(precision, model.precision))
    _require_steady_rows(model, flat, probe)
    return model


@dataclass(frozen=True, eq=False)
class _Flat:
    """A function on flat rows, with flat outputs."""

    function: Function
    row_shape: tuple[int, ...]

    def shaped(self, points: Floats) -> np.ndarray:
        return points.reshape(len(points), *self.row_shape)

    def outputs(self, points: Floats) -> np.ndarray:
        step = max(1, _BATCH_NUMBERS // (points.shape[1] + Differentiable.width))
        parts = [points[at : at + step] for at in range(0, len(points), step)]
        return np.concatenate([_by_row(self.function(self.shaped(p)), len(p)) for p in parts])

    def differentiate(self, points: Floats) -> tuple[np.ndarray, Gradient]:
        outputs, gradient = self.function.differentiate(self.shaped(points))

        def flat_gradient(weights: np.ndarray) -> np.ndarray:
            return gradient(weights.reshape(outputs.shape)).reshape(points.shape)

        return _by_row(outputs, len(points)), flat_gradient


def _by_row(outputs: np.ndarray, rows: int) -> np.ndarray:
    # A squeeze drops the row axis of a single row.
    if rows > 1 and outputs.shape[:1] != (rows,):
        raise InputError(
            f"The model returned shape {outputs.shape} for {rows} rows. It must take a batch, and "
            "return one score, or one vector of scores, for each row."
        )
    return outputs.reshape(rows, -1)


def _first_that_runs(name: str, candidates: Sequence[_Flat], probe: Floats) -> _Flat:
    errors = []
    for flat in candidates:
        try:
            flat.outputs(probe)
        except (DeltaigError, MemoryError):
            raise
        except Exception as error:
            errors.append(error)
        else:
            return flat
    raise InputError(
        f"{name} itself rejects rows of shape {candidates[0].row_shape}: {str(errors[0]).strip()}\n"
        "Give the baseline and the rows in the shape that it takes, with the rows' axis first."
    ) from errors[0]


def _refuse_probability_head(name: str, operation: str) -> None:
    operation = operation.lower()
    if operation.startswith(("sigmoid", "logistic", "softmax")):
        head = "softmax" if operation.startswith("softmax") else "sigmoid"
        raise UnsupportedModelError(
            f"{name} ends in a {head}, so it returns probabilities. Attributions are taken on "
            "scores: pass the model without that last step, so that it returns logits. If these "
            'are regression outputs, pass output_kind="regression".'
        )


def _require_steady_rows(model: Model, flat: _Flat, probe: Floats) -> None:
    with model.blamed():
        together, apart = flat.outputs(probe), flat.outputs(probe[:2])
    if not np.isfinite(together).all():
        return  # The explainer names such rows.
    rounding = 16 * model.precision * Differentiable.hidden_size
    allowed = np.sqrt(model.precision) * np.abs(together).max() + rounding
    if np.abs(apart - together[:2]).max() > allowed:
        raise UnsupportedModelError(
            f"{model.name} gives a row different scores from one call to the next: it draws random "
            "numbers, or looks at the other rows of the batch. Switch off dropout that ignores "
            "evaluation mode, and give batch normalisation running statistics."
        )


def _as_network(
    flat: _Flat, probe: Floats, read_stack: StackReader, readout: Floats, precision: float
) -> Network | None:
    """The model as a dense stack, if it is one and the stack predicts as the model does."""
    stack = DenseStack(probe.shape[1])
    with suppress(NotAStackError):
        read_stack(flat.function, flat.shaped(probe), stack)
        network = stack.finish(readout)
        miss = np.abs(network.raw(probe) - flat.outputs(probe) @ readout)
        if (miss <= 16 * precision * network.size(probe)).all():
            return network
    return None


def _require_gradient(name: str, form: Differentiable, probe: Floats) -> None:
    try:
        form.size(probe[:2])
    except MemoryError:
        raise
    except Exception as error:
        raise UnsupportedModelError(
            f"{name} has no gradient in its input ({str(error).strip().rstrip('.')})."
        ) from error
