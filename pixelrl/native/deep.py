"""The deep encoder, with its bfloat16 passes in deep.hpp."""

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


def map_sizes(stacks: Tensor) -> tuple[int, int]:
    """An image's values in the three hidden layers, and in the last."""
    first = (stacks.shape[2] - 1) // 2
    *hidden, last = (MAPS * (first - 2 * layer) ** 2 for layer in range(4))
    return sum(hidden), last


def call(function: Any, stacks: Tensor, weights: Tensor, **tensors: Tensor | None) -> None:
    pointers = {name: tensor.data_ptr() for name, tensor in tensors.items() if tensor is not None}
    images, frames, side, _, _ = stacks.shape
    sizes = {"images": images, "frames": frames, "side": side, "rows": len(weights)}
    sizes |= {"hidden_words": map_sizes(stacks)[0] // 2, "group": GROUP, "threads": torch.get_num_threads()}
    function(byref(binding.DeepPass(stacks.data_ptr(), weights.data_ptr(), **pointers, **sizes)))


class Convolutions(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, library: CDLL, stacks: Tensor, weights: Tensor) -> Tensor:
        hidden_size, size = map_sizes(stacks)
        features = torch.empty(len(stacks), size, dtype=torch.bfloat16)
        hidden = features.new_empty(len(stacks), hidden_size) if weights.requires_grad else None
        call(library.deep_forward, stacks, weights, hidden=hidden, features=features)
        context.library = library
        context.save_for_backward(stacks, weights, hidden, features)
        return features

    @staticmethod
    def backward(context: Any, dfeatures: Tensor) -> tuple[None, None, Tensor]:
        stacks, weights, hidden, features = context.saved_tensors
        gradients = torch.empty(-(-len(stacks) // GROUP), *weights.shape)
        tensors = {"hidden": hidden, "features": features, "dfeatures": dfeatures.contiguous(), "gradients": gradients}
        call(context.library.deep_backward, stacks, weights, **tensors)
        return None, None, gradients.sum(0)


class NativeDeepEncoder(DeepEncoder):
    """Its float32 copy, which acts and is saved, stays in PyTorch."""

    def __init__(self, shape: Sequence[int], library: CDLL) -> None:
        super().__init__(shape)
        # A closure, since the module gets copied and a library cannot be.
        self.convolve: Callable[..., Tensor] = lambda *inputs: Convolutions.apply(library, *inputs)  # type: ignore[no-untyped-call]

    def forward(self, stacks: Tensor) -> Tensor:
        if self.probe.dtype != torch.bfloat16 or stacks.dtype != torch.uint8:
            return super().forward(stacks)
        first = F.pad(self.first.weight.permute(0, 2, 3, 4, 1).flatten(-2), (0, 1)).float() / 255
        kernels = [first, *(conv.get_parameter("weight").permute(0, 2, 3, 1) for conv in self.rest)]
        biases = [conv.get_parameter("bias") for conv in (self.first, *self.rest)]
        rows = [part.reshape(MAPS, -1).T.float() for layer in zip(kernels, biases, strict=True) for part in layer]
        return self.convolve(stacks.contiguous(), torch.cat(rows).contiguous())
