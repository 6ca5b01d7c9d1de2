"""The twins of the augment folder's operations. All take stacks, and then what was drawn for them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from pixelrl.backend.kernels import Library

# The twin of `without_frequencies` multiplies matrices. On wider images PyTorch's Fourier transform is quicker.
WIDEST_FOR_PRODUCTS = 128


def _twin(name: str, widest: float = float("inf")) -> Callable[..., Any]:
    def twin(library: Library, stacks: Tensor, *drawn: Tensor | float | None) -> Any:
        plain = (
            stacks.is_cpu
            and stacks.dtype == torch.uint8
            and stacks.dim() == 5
            and stacks.shape[2:] == (*[stacks.shape[2]] * 2, 3)
        )
        if not plain or not len(stacks) or not 3 <= stacks.shape[2] <= widest or not library.has(name):
            return NotImplemented
        result = stacks.new_empty(stacks.shape)
        library.call(
            name, stacks.contiguous(), result, *(d.contiguous() if isinstance(d, Tensor) else d for d in drawn)
        )
        return result

    return twin


blended = _twin("blended")
blurred = _twin("blurred")
convolved = _twin("convolved")
jittered = _twin("jittered")
keyed = _twin("keyed")
mixed = _twin("mixed")
tinted = _twin("tinted")
warped = _twin("warped")
without_frequencies = _twin("without_frequencies", WIDEST_FOR_PRODUCTS)
