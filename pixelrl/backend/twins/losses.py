"""The twins of agents/losses.py, and of the sorting in agents/targets.py."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pixelrl.backend.kernels import Library

# Ranking by comparing all pairs beats PyTorch's sort only for short rows.
LONGEST_SORTED = 256
MOST_SQUARED = 8192
LARGEST_CONTRAST = 256 * 256


class Loss(torch.autograd.Function):
    """A loss whose one pass also gives its gradient. The target gets none."""

    @staticmethod
    def forward(context: Any, library: Library, name: str, numbers: Any, estimate: Tensor, target: Tensor) -> Tensor:
        gradient, loss = torch.empty_like(estimate), torch.empty(())
        library.call(name, *numbers, estimate, target, gradient, loss)
        context.save_for_backward(gradient)
        return loss

    @staticmethod
    @once_differentiable
    def backward(context: Any, dloss: Tensor) -> tuple[Tensor | None, ...]:
        return None, None, None, context.saved_tensors[0] * dloss, None


def _fixed_target_in_float32(estimate: Tensor, target: Tensor) -> bool:
    return estimate.dtype == target.dtype == torch.float32 and not target.requires_grad


def quantile_huber(library: Library, quantiles: Tensor, atoms: Tensor) -> Any:
    if not _fixed_target_in_float32(quantiles, atoms) or quantiles.shape[-3:-1] != atoms.shape[:-1]:
        return NotImplemented
    rows = atoms.flatten(0, 1).contiguous()
    return Loss.apply(
        library, "quantile_huber", (), quantiles.reshape(-1, len(rows), quantiles.shape[-1]).contiguous(), rows
    )


def info_nce(library: Library, predicted: Tensor, actual: Tensor, temperature: float) -> Any:
    plain = _fixed_target_in_float32(predicted, actual) and predicted.dim() == 3 and predicted.shape == actual.shape
    if not plain or isinstance(temperature, Tensor) or predicted.shape[1] * predicted.shape[2] > LARGEST_CONTRAST:
        return NotImplemented
    return Loss.apply(library, "info_nce", (temperature,), predicted.contiguous(), actual.contiguous())


def squared_error(library: Library, values: Tensor, targets: Tensor) -> Any:
    plain = _fixed_target_in_float32(values, targets) and values.shape[-targets.dim() :] == targets.shape
    if not plain or not 0 < values.numel() <= MOST_SQUARED:
        return NotImplemented
    rows = values.reshape(-1, targets.numel()).contiguous()
    return Loss.apply(library, "squared_error", (), rows, targets.flatten().contiguous())


def pooled_and_sorted(library: Library, quantiles: Tensor) -> Any:
    critics, size, heads, count = quantiles.shape
    if quantiles.requires_grad or quantiles.dtype != torch.float32 or critics * count > LONGEST_SORTED:
        return NotImplemented
    result = torch.empty(size, heads, critics * count)
    library.call("pooled_and_sorted", quantiles.flatten(1, 2).contiguous(), result.flatten(0, 1))
    return result
