"""The deep encoder, with its passes in deep_bfloat16.hpp and deep_float32.hpp."""

from collections.abc import Callable, Sequence
from ctypes import CDLL, byref
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from pixelrl.encoders.conv import DeepEncoder
from pixelrl.native import binding

MAPS = 32
GROUP = 4
# Takes three taps to the six points of Winograd's F(4, 3), which are 0, ±1, ±2 and infinity.
TO_POINTS = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
TO_POINTS_BOTH_WAYS = TO_POINTS.kron(TO_POINTS).T


def map_sizes(stacks: Tensor) -> tuple[int, int]:
    """An image's values in the three hidden layers, and in the last."""
    first = (stacks.shape[2] - 1) // 2
    *hidden, last = (MAPS * (first - 2 * layer) ** 2 for layer in range(4))
    return sum(hidden), last


def call(function: Any, stacks: Tensor, weights: Tensor, features: Tensor, **more: Tensor | None) -> None:
    pointers = {name: each.data_ptr() for name, each in (more | {"features": features}).items() if each is not None}
    images, frames, side, _, _ = stacks.shape
    sizes = {"images": images, "frames": frames, "side": side, "rows": len(weights)}
    hidden_words = map_sizes(stacks)[0] * features.element_size() // 4
    sizes |= {"hidden_words": hidden_words, "group": GROUP, "threads": torch.get_num_threads()}
    function(byref(binding.DeepPass(stacks.data_ptr(), weights.data_ptr(), **pointers, **sizes)))


class Convolutions(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, library: CDLL, dtype: torch.dtype, stacks: Tensor, weights: Tensor) -> Tensor:
        hidden_size, size = map_sizes(stacks)
        features = torch.empty(len(stacks), size, dtype=dtype)
        hidden = features.new_empty(len(stacks), hidden_size) if weights.requires_grad else None
        call(library.deep_forward, stacks, weights, hidden=hidden, features=features)
        context.library = library
        context.save_for_backward(stacks, weights, hidden, features)
        return features

    @staticmethod
    def backward(context: Any, dfeatures: Tensor) -> tuple[None, None, None, Tensor]:
        stacks, weights, hidden, features = context.saved_tensors
        gradients = torch.empty(-(-len(stacks) // GROUP), *weights.shape)
        tensors = {"hidden": hidden, "features": features, "dfeatures": dfeatures.contiguous(), "gradients": gradients}
        call(context.library.deep_backward, stacks, weights, **tensors)
        return None, None, None, gradients.sum(0)


class NativeDeepEncoder(DeepEncoder):
    """`dtype` is the one that `library` was built for. A copy in another stays in PyTorch."""

    def __init__(self, shape: Sequence[int], library: CDLL, dtype: torch.dtype) -> None:
        super().__init__(shape)
        self.dtype = dtype
        # A closure, since the module gets copied and a library cannot be.
        self.convolve: Callable[..., Tensor] = lambda *inputs: Convolutions.apply(library, dtype, *inputs)  # type: ignore[no-untyped-call]

    def forward(self, stacks: Tensor) -> Tensor:
        if self.probe.dtype != self.dtype or stacks.dtype != torch.uint8:
            return super().forward(stacks)
        first = self.first.weight.permute(0, 2, 3, 4, 1).flatten(-2).float() / 255
        later = [conv.get_parameter("weight") for conv in self.rest]
        if self.dtype == torch.bfloat16:
            first = F.pad(first, (0, 1))
        else:
            later = [(kernel.flatten(2) @ TO_POINTS_BOTH_WAYS).unflatten(2, (6, 6)) for kernel in later]
        kernels = [first, *(kernel.permute(0, 2, 3, 1) for kernel in later)]
        biases = [conv.get_parameter("bias") for conv in (self.first, *self.rest)]
        rows = [part.reshape(MAPS, -1).T.float() for layer in zip(kernels, biases, strict=True) for part in layer]
        return self.convolve(stacks.contiguous(), torch.cat(rows).contiguous())
