"""The momentum copy of an encoder. Target critics and target actors are the same thing."""

import copy
from collections.abc import Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from pixelrl.backend.operation import twinned
from pixelrl.backend.twins import optimiser as twins

Net = TypeVar("Net", bound=nn.Module, covariant=True)


@twinned(twins.polyak)
def polyak(*, targets: Sequence[Tensor], sources: Sequence[Tensor], tau: float) -> None:
    """Move each target the share `tau` of the way to its source."""
    torch._foreach_lerp_(list(targets), list(sources), tau)


class MomentumCopy(Generic[Net]):
    def __init__(self, source: Net, tau: float) -> None:
        self.module = copy.deepcopy(source).requires_grad_(False).eval()
        self.tau = tau
        # Weights, and buffers such as batch-norm statistics. Constants are not in a state dict.
        self.pairs = list(zip(self.module.state_dict().values(), source.state_dict().values(), strict=True))

    def follow(self) -> None:
        # The pairs are keyed by address, so that a weight which two layers share is moved only once.
        floats = {target.data_ptr(): (target, source) for target, source in self.pairs if target.is_floating_point()}
        if floats:
            targets, sources = zip(*floats.values(), strict=True)
            polyak(targets=targets, sources=sources, tau=self.tau)
        for counter, source in self.pairs:
            if not counter.is_floating_point():
                counter.copy_(source)
