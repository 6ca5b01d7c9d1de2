"""The momentum copy of an encoder. Target critics and target actors are the same thing."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from .weights import Net, Weights


@torch.no_grad()
def polyak(*, targets: Sequence[Tensor], sources: Sequence[Tensor], tau: float) -> None:
    """Move each target the share `tau` of the way to its source. Counters are copied."""
    for target, source in zip(targets, sources, strict=True):
        if target.is_floating_point():
            target.lerp_(source, tau)
        else:
            target.copy_(source)


class MomentumCopy(Weights[Net]):
    def __init__(self, source: Weights[Net], tau: float) -> None:
        super().__init__(copy.deepcopy(source.module).requires_grad_(False), source.master.device, source.dtype)
        self.working.eval()
        self.source = source
        self.tau = tau

    def follow(self) -> None:
        source = self.source
        polyak(targets=[self.master, *self.buffers], sources=[source.master, *source.buffers], tau=self.tau)
        self.publish()
