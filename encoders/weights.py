"""A network's weights as one flat float32 tensor, with a twin in the precision that updates use.

An optimiser step, a Polyak step or a change of precision is then one operation per network,
where autocast would spend one per layer and call.
"""

import copy
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

Net = TypeVar("Net", bound=nn.Module, covariant=True)


def views_into(flat: Tensor, parameters: list[nn.Parameter]) -> list[Tensor]:
    """Pieces of `flat` with the parameters' shapes and memory layouts."""
    pieces = flat.split([parameter.numel() for parameter in parameters]) if parameters else ()
    return [piece.as_strided(p.shape, p.stride()) for piece, p in zip(pieces, parameters, strict=True)]


def bind(module: nn.Module, flat: Tensor) -> None:
    parameters = list(module.parameters())
    for parameter, view in zip(parameters, views_into(flat, parameters), strict=True):
        parameter.data = view


def learned_buffers(module: nn.Module) -> list[Tensor]:
    """Buffers that training changes, such as batch-norm statistics; constants are not persistent."""
    stored = module.state_dict()
    return [buffer for name, buffer in module.named_buffers() if name in stored]


class Weights(Generic[Net]):
    """`module` is float32, acts and is saved. `working` computes updates."""

    def __init__(self, module: Net, device: torch.device, dtype: torch.dtype) -> None:
        self.module = module.to(device).eval()
        self.dtype = dtype
        parameters = list(module.parameters())
        self.master = torch.empty(sum(parameter.numel() for parameter in parameters), device=device)
        for view, parameter in zip(views_into(self.master, parameters), parameters, strict=True):
            view.copy_(parameter.detach())
        self.working = copy.deepcopy(module).to(dtype).train()
        self._rounded = self.master.to(dtype)  # the very same tensor in float32
        bind(self.module, self.master)
        bind(self.working, self._rounded)
        self.buffers = learned_buffers(self.module)
        self.working_buffers = learned_buffers(self.working)

    def publish(self) -> None:
        """Bring `working` up to date with `module`."""
        self._rounded.copy_(self.master)
        for working, exact in zip(self.working_buffers, self.buffers, strict=True):
            working.copy_(exact)

    def tensors(self) -> dict[str, Tensor]:
        """The live tensors that a checkpoint must hold."""
        return {"master": self.master, **{f"buffer{i}": buffer for i, buffer in enumerate(self.buffers)}}
