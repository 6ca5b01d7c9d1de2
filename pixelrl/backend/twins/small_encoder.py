"""The twins of the operations in encoders/small.py."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from pixelrl.backend.kernels import Library

WIDEST_VECTOR = 16


def with_edge_repeated(library: Library, stacks: Tensor, side: int) -> Any:
    if stacks.dtype != torch.uint8:
        return NotImplemented
    larger = stacks.new_empty(*stacks.shape[:-3], side, side, stacks.shape[-1])
    library.call("with_edge_repeated", stacks.flatten(0, -4).contiguous(), larger.flatten(0, -4))
    return larger


class MotionConvolution(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, library: Library, contrast: float, patch: int, stacks: Tensor, kernel: Tensor, bias: Tensor
    ) -> Tensor:
        grid = (stacks.shape[2] // 2 - 1) // patch
        maps = torch.empty(len(stacks), grid, grid, patch, patch, len(kernel))
        library.call("motion_convolution", contrast, stacks, kernel, maps, bias)
        context.save_for_backward(stacks, kernel, maps)
        context.library, context.contrast = library, contrast
        return maps

    @staticmethod
    @once_differentiable
    def backward(context: Any, dmaps: Tensor) -> tuple[Tensor | None, ...]:
        stacks, kernel, maps = context.saved_tensors
        gradients = torch.empty_like(kernel), torch.empty(len(kernel))
        tensors = (stacks, kernel, maps, dmaps.contiguous(), *gradients)
        context.library.call("motion_convolution_backward", context.contrast, *tensors)
        return None, None, None, None, *gradients


def motion_convolution(
    library: Library, stacks: Tensor, kernel: Tensor, bias: Tensor, contrast: float, patch: int
) -> Any:
    if stacks.dtype != torch.uint8 or len(kernel) % WIDEST_VECTOR:
        return NotImplemented
    return MotionConvolution.apply(library, contrast, patch, stacks.contiguous(), kernel.contiguous(), bias)


class ReadOut(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, library: Library, sharpness: float, learns: bool, maps: Tensor, places: Tensor, *weights: Tensor
    ) -> Tensor:
        images, points, (branch, patch_values) = len(maps), len(weights[0]), weights[-2].shape
        softmax = torch.empty(images, len(places), points) if learns else None
        widths = (3 * points, patch_values, 2 * branch, 2, 2 * branch)
        tensors = (maps, places, *weights, softmax, *(torch.empty(images, width) for width in widths))
        library.call("read_out", sharpness, *tensors)
        context.save_for_backward(*tensors)
        context.library, context.sharpness, context.weights = library, sharpness, len(weights)
        return tensors[-1]  # type: ignore[return-value]

    @staticmethod
    @once_differentiable
    def backward(context: Any, dfeatures: Tensor) -> tuple[Tensor | None, ...]:
        maps, _, *rest = tensors = context.saved_tensors
        dmaps, *dweights = map(torch.empty_like, (maps, *rest[: context.weights]))
        context.library.call("read_out_backward", context.sharpness, *tensors, dfeatures.contiguous(), dmaps, *dweights)
        return None, None, None, dmaps, None, *dweights


def read_out(library: Library, maps: Tensor, coordinates: Tensor, sharpness: float, *layers: nn.Linear) -> Any:
    biased = [layer.bias is not None for layer in layers]
    if maps.dtype != torch.float32 or coordinates.requires_grad or biased != [False, True, True, True]:
        return NotImplemented
    weights = [weight for layer in layers for weight in (layer.weight, layer.bias) if weight is not None]
    by_patch = maps.flatten(3, 4).flatten(1, 2).contiguous()
    return ReadOut.apply(library, sharpness, torch.is_grad_enabled(), by_patch, coordinates, *weights)
