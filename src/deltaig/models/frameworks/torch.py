"""PyTorch modules, on their own device and in their own dtype."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch

from deltaig.errors import UnsupportedModelError
from deltaig.models.frameworks.autodiff import (
    TF32_EPS,
    Gradient,
    candidate_dtypes,
    epsilon_of,
    read_function,
    require_one_array,
)
from deltaig.models.frameworks.dense_stack import DenseStack
from deltaig.models.frameworks.torch_mode import evaluating
from deltaig.models.frameworks.torch_stack import record_stack
from deltaig.models.model import Model, ReadOptions
from deltaig.text import count

# Backward nodes that only move or cast numbers.
_RESHAPING = (
    *("Alias", "Clone", "Expand", "Index", "Permute", "Reshape", "Select", "Slice", "Squeeze"),
    *("ToCopy", "Transpose", "Unsqueeze", "UnsafeView", "View"),
)


def read(model: Any, options: ReadOptions) -> Model:
    if not isinstance(model, torch.nn.Module):
        from deltaig.models import black_box

        return black_box.read(model, options)
    # A compiled module would compile again for every batch size.
    module = getattr(model, "_orig_mod", model)
    _refuse_fixed_batch(module)
    weights = _first_weights(module)
    declared = None if weights is None else str(weights.dtype).removeprefix("torch.")
    candidates = [
        TorchFunction(module, dtype, module) for dtype in candidate_dtypes(options, declared)
    ]
    return read_function(type(module).__name__, candidates, options, TorchFunction.read_stack)


@dataclass(frozen=True, eq=False)
class TorchFunction:
    """`call`, with `module` in evaluation mode."""

    call: Callable[[Any], Any]
    dtype: str
    module: Any

    @property
    def device(self) -> Any:
        weights = _first_weights(self.module)
        return torch.get_default_device() if weights is None else weights.device

    @property
    def precision(self) -> float:
        # CUDA convolutions, and products too if asked, round float32 to ten bits.
        if self.dtype == "float32" and self.device.type == "cuda":
            convolves = any(weights.ndim > 2 for weights in self.module.parameters())
            if convolves or torch.get_float32_matmul_precision() != "highest":
                return TF32_EPS
        return epsilon_of(self.dtype)

    def tensor(self, batch: np.ndarray) -> Any:
        """A copy, since the model may write to its input."""
        batch = np.ascontiguousarray(batch)
        return torch.tensor(batch, dtype=getattr(torch, self.dtype), device=self.device)

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        with evaluating(self.module), torch.no_grad():
            return _to_numpy(require_one_array(self.call(self.tensor(batch)), torch.Tensor))

    def differentiate(self, batch: np.ndarray) -> tuple[np.ndarray, Gradient]:
        inputs, outputs = self._record(batch)

        def gradient(weights: np.ndarray) -> np.ndarray:
            # A checkpointed module runs forward again here.
            with evaluating(self.module), torch.inference_mode(False):
                mixture = outputs.new_tensor(weights)
                return _to_numpy(
                    torch.autograd.grad(outputs, inputs, mixture, retain_graph=True)[0]
                )

        return _to_numpy(outputs), gradient

    def last_operation(self, batch: np.ndarray) -> str:
        node = self._record(batch)[1].grad_fn
        while node is not None and node.name().startswith(_RESHAPING):
            node = node.next_functions[0][0]
        return "" if node is None else node.name()

    def read_stack(self, batch: np.ndarray, stack: DenseStack) -> None:
        with evaluating(self.module), torch.no_grad():
            record_stack(self.call, self.tensor(batch), stack)

    def _record(self, batch: np.ndarray) -> tuple[Any, Any]:
        with evaluating(self.module), torch.inference_mode(False), torch.enable_grad():
            inputs = self.tensor(batch)
            inputs.requires_grad_(inputs.is_floating_point())
            return inputs, self.call(inputs.clone())


def _refuse_fixed_batch(module: Any) -> None:
    if not hasattr(module, "range_constraints"):  # Only exported programs have them.
        return
    example = next(node for node in module.graph.nodes if node.op == "placeholder").meta["val"]
    if example.ndim and isinstance(size := example.shape[0], int):
        raise UnsupportedModelError(
            f"This program was exported for batches of exactly {count(size, 'row')}, and is "
            "explained on batches of many sizes. Export it again from two or more rows, with "
            'dynamic_shapes=[{0: torch.export.Dim("rows")}].'
        )


def _first_weights(module: Any) -> Any:
    tensors = chain(module.parameters(), module.buffers())
    return next((tensor for tensor in tensors if tensor.is_floating_point()), None)


def _to_numpy(tensor: Any) -> np.ndarray:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
