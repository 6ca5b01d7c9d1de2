"""The twins of `projection` and `perceptrons` in networks/mlp.py and `squashed_gaussian` in networks/actors.py."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from pixelrl.backend.kernels import Library

# Our products keep a whole factor in the cache. Beyond these sizes PyTorch's are quicker.
WIDEST_LAYER = 512
LARGEST_FACTOR = 256 * 256
# The sizes that cpp/projection.hpp is made for.
TRUNK_OUTPUTS, TRUNK_WORD, TRUNK_JOB = 50, 32, 2048
FEWEST_TRUNK_ROWS = 32


class Projection(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, library: Library, features: Tensor, weight: Tensor) -> Tensor:
        parts = torch.empty(-(-features.shape[1] // TRUNK_JOB), len(features), len(weight))
        library.call("projection", features, weight, parts)
        context.library = library
        context.save_for_backward(features, weight)
        return parts.sum(0)

    @staticmethod
    @once_differentiable
    def backward(context: Any, dsums: Tensor) -> tuple[Tensor | None, ...]:
        factors, wanted = context.saved_tensors, context.needs_input_grad[1:]
        gradients = [torch.empty_like(each) if needed else None for each, needed in zip(factors, wanted, strict=True)]
        context.library.call("projection_backward", *factors, dsums.contiguous(), *gradients)
        return None, *gradients


def projection(library: Library, features: Tensor, linear: Any) -> Any:
    outputs, inputs = linear.weight.shape
    like_a_trunk = outputs <= TRUNK_OUTPUTS and inputs > TRUNK_JOB and not inputs % TRUNK_WORD
    a_batch = features.dim() == 2 and len(features) >= FEWEST_TRUNK_ROWS and features.dtype == torch.float32
    if library.reduced or not like_a_trunk or not a_batch or linear.bias is None:
        return NotImplemented
    return Projection.apply(library, features.contiguous(), linear.weight) + linear.bias


def _by_member(tensor: Tensor) -> Tensor:
    return tensor.view((1,) * (3 - tensor.dim()) + tensor.shape)


class Perceptrons(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, library: Library, layer_norm: bool, inputs: Tensor, action: Tensor | None, *parameters: Tensor
    ) -> Tensor:
        first, last = _by_member(parameters[0]), parameters[-2]
        sizes = (len(parameters) // 2 - 1, len(first), inputs.shape[-2])
        outputs = torch.empty(*last.shape[:-2], sizes[-1], last.shape[-1])
        kept = torch.empty(*sizes, first.shape[-1]), torch.empty(sizes)
        tensors = (_by_member(inputs), action, *map(_by_member, parameters), *kept)
        context.library, context.numbers, context.shapes = (
            library,
            (sizes[0], layer_norm),
            [p.shape for p in parameters],
        )
        context.input_shape = inputs.shape
        context.save_for_backward(*tensors)
        library.call("perceptrons", *context.numbers, *tensors, _by_member(outputs))
        return outputs

    @staticmethod
    @once_differentiable
    def backward(context: Any, doutputs: Tensor) -> tuple[Tensor | None, ...]:
        tensors, (for_inputs, for_action, *for_parameters) = context.saved_tensors, context.needs_input_grad[2:]
        dinputs = torch.empty(context.input_shape) if for_inputs else None
        daction = torch.empty_like(tensors[1]) if for_action else None
        dparameters = [torch.empty(shape) if any(for_parameters) else None for shape in context.shapes]
        ends = [each if each is None else _by_member(each) for each in (doutputs.contiguous(), dinputs, *dparameters)]
        context.library.call("perceptrons_backward", *context.numbers, *tensors, *ends[:2], daction, *ends[2:])
        return None, None, dinputs, daction, *dparameters


def perceptrons(
    library: Library, values: Tensor, action: Tensor | None, hidden: Any, output: Any, layer_norm: bool
) -> Any:
    widths = {layer.weight.shape[-1] for layer in hidden}
    axes = (2, output.weight.dim()) if action is None else (2,)
    if len(widths) != 1 or values.dtype != torch.float32 or values.dim() not in axes:
        return NotImplemented
    widest = max(*widths, values.shape[-1])
    if widest > WIDEST_LAYER or not 0 < values.shape[-2] * widest <= LARGEST_FACTOR:
        return NotImplemented
    parameters = (parameter for layer in (*hidden, output) for parameter in (layer.weight, layer.bias))
    action = action if action is None else action.float().contiguous()
    return Perceptrons.apply(library, layer_norm, values.contiguous(), action, *parameters)


class SquashedGaussian(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, library: Library, bounds: Any, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        action, log_prob = torch.empty_like(noise), torch.empty(len(noise))
        library.call("squashed_gaussian", *bounds, noise, outputs, action, log_prob)
        context.save_for_backward(noise, outputs, action)
        context.library, context.bounds = library, bounds
        return action, log_prob

    @staticmethod
    @once_differentiable
    def backward(context: Any, daction: Tensor, dlog_prob: Tensor) -> tuple[Tensor | None, ...]:
        noise, outputs, action = context.saved_tensors
        doutputs = torch.empty_like(outputs)
        tensors = (noise, outputs, action, daction.contiguous(), dlog_prob.contiguous(), doutputs)
        context.library.call("squashed_gaussian_backward", *context.bounds, *tensors)
        return None, None, doutputs, None


def squashed_gaussian(library: Library, outputs: Tensor, noise: Tensor, centre: float, reach: float) -> Any:
    if noise.requires_grad or noise.dim() != 2 or outputs.shape != (len(noise), 2 * noise.shape[1]):
        return NotImplemented
    return SquashedGaussian.apply(library, (centre, reach), outputs.contiguous(), noise.contiguous())
