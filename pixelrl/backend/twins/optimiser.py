"""The twins of `adam` and `rotated_adam` in networks/, and of `polyak` in encoders/momentum.py."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pixelrl.backend.kernels import Library


def _interleaved(*lists: Sequence[Tensor]) -> list[Tensor] | None:
    """The lists' tensors, flattened and in turn. None unless matching tensors have one layout, without gaps."""
    flat = []
    for group in zip(*lists, strict=True):
        layout = group[0].stride()
        alike = all(
            each.dtype == torch.float32 and each.stride() == layout and each.shape == group[0].shape for each in group
        )
        if (
            not alike
            or not group[0].permute(sorted(range(len(layout)), key=layout.__getitem__, reverse=True)).is_contiguous()
        ):
            return None
        flat += [each.as_strided((each.numel(),), (1,)) for each in group if each.numel()]
    return flat


def adam(library: Library, tensors: Sequence[Sequence[Tensor]], steps: Tensor, rate: Tensor, *numbers: float) -> Any:
    flat = _interleaved(*tensors)
    return NotImplemented if flat is None else library.call("adam", *numbers, steps, rate, *flat)


def rotated_adam(library: Library, matrices: Sequence[Any], steps: Tensor, rate: Tensor, *numbers: float) -> Any:
    tensors = [tensor for matrix in matrices for tensor in matrix]
    if not all(each is None or (each.dtype == torch.float32 and each.is_contiguous()) for each in tensors):
        return NotImplemented
    return library.call("rotated_adam", *numbers, steps, rate, *tensors)


def polyak(library: Library, *, targets: Sequence[Tensor], sources: Sequence[Tensor], tau: float) -> Any:
    flat = _interleaved(targets, sources)
    return NotImplemented if flat is None else library.call("polyak", tau, *flat)
