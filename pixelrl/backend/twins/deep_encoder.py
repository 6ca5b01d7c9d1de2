"""The twin of `deep_convolutions` in encoders/conv.py."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F

from pixelrl.backend.kernels import Library

MAPS = 32
LARGEST_GROUP = 64
FEWEST_GROUPS = 4
# Takes three taps to the six points of Winograd's F(4, 3), which are 0, ±1, ±2 and infinity.
TO_POINTS = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
TO_POINTS_BOTH_WAYS = TO_POINTS.kron(TO_POINTS).T
LATER_LAYER = torch.nn.Conv2d(MAPS, MAPS, 3, device="meta").extra_repr()


def group_size(library: Library, images: int) -> int:
    """The images that a thread takes at once. In float32 they share equal windows, so larger groups save more."""
    return 4 if library.reduced else min(LARGEST_GROUP, -(-images // max(FEWEST_GROUPS, library.threads)))


class Convolutions(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, library: Library, stacks: Tensor, weights: Tensor) -> Tensor:
        images, side = len(stacks), (stacks.shape[2] - 1) // 2
        *hidden_sizes, size = (MAPS * (side - 2 * layer) ** 2 for layer in range(4))
        features = torch.empty(images, size, dtype=torch.bfloat16 if library.reduced else torch.float32)
        if library.reduced:
            hidden = features.new_empty(images, sum(hidden_sizes)) if weights.requires_grad else None
        else:
            hidden = features.new_empty(images, 4 * (side + 3) ** 2 * (MAPS + 2))
        library.call("deep_convolutions", group_size(library, images), stacks, weights, hidden, features)
        context.library = library
        context.save_for_backward(stacks, weights, hidden, features)
        return features

    @staticmethod
    @once_differentiable
    def backward(context: Any, dfeatures: Tensor) -> tuple[None, None, Tensor]:
        stacks, weights, _, _ = tensors = context.saved_tensors
        group = group_size(context.library, len(stacks))
        gradients = torch.empty(-(-len(stacks) // group), *weights.shape)
        context.library.call("deep_convolutions_backward", group, *tensors, dfeatures.contiguous(), gradients)
        return None, None, gradients.sum(0)


def deep_convolutions(library: Library, stacks: Tensor, first: Any, rest: Any) -> Any:
    usual = (
        first.weight.shape == (MAPS, 3, stacks.shape[1], 3, 3) and [c.extra_repr() for c in rest] == [LATER_LAYER] * 3
    )
    if not usual or stacks.dtype != torch.uint8 or not library.has("deep_convolutions"):
        return NotImplemented
    kernel, later = first.weight.permute(0, 2, 3, 4, 1).flatten(-2) / 255, [conv.weight for conv in rest]
    if library.reduced:
        kernel = F.pad(kernel, (0, 1))
    else:
        later = [(each.flatten(2) @ TO_POINTS_BOTH_WAYS).unflatten(2, (6, 6)) for each in later]
    kernels = [kernel, *(each.permute(0, 2, 3, 1) for each in later)]
    biases = [conv.bias for conv in (first, *rest)]
    rows = [part.reshape(MAPS, -1).T for layer in zip(kernels, biases, strict=True) for part in layer]
    return Convolutions.apply(library, stacks.contiguous(), torch.cat(rows).contiguous())
