"""The encoders of an observation that has several parts. Their features lie side by side, the vectors' last."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pixelrl.bundle import leaves, refilled

from .conv import Encoder

MOST_DEVIATIONS = 5.0
LEAST_VARIANCE = 1e-8


class Standardised(Encoder):
    """Standardises stacks of vectors, `[batch, frames, size]`, by the mean and deviation of all that it has noticed."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.mean, self.variance = nn.Buffer(torch.zeros(size)), nn.Buffer(torch.ones(size))
        self.batches = nn.Buffer(torch.zeros((), dtype=torch.int64))

    def notice(self, stacks: Tensor) -> None:
        variance, mean = torch.var_mean(stacks.flatten(0, -2), dim=0, correction=0)
        share, moved = 1 / self.batches.add_(1), mean - self.mean
        self.variance.lerp_(variance + (1 - share) * moved.square(), share)
        self.mean.lerp_(mean, share)

    def forward(self, stacks: Tensor) -> Tensor:
        deviations = (stacks - self.mean) * (self.variance + LEAST_VARIANCE).rsqrt()
        return deviations.clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS).flatten(1)


class Several(Encoder):
    """An encoder for each camera, and `Standardised` for each vector."""

    def __init__(self, cameras: Sequence[Encoder], vector_sizes: Sequence[int], private_views: int = 0) -> None:
        """A team's private views all go through the one camera's encoder."""
        super().__init__()
        self.private_views = private_views
        self.encoder = cameras[0]
        self.further = nn.ModuleList(cameras[1:])
        self.vectors = nn.ModuleList(map(Standardised, vector_sizes))

    def _paired(self, stacks: Any) -> list[tuple[Any, Tensor]]:
        encoders = [*[self.encoder] * (self.private_views or 1), *self.further, *self.vectors]
        return list(zip(encoders, leaves(stacks), strict=True))

    def notice(self, stacks: Any) -> None:
        for encoder, part in self._paired(stacks):
            encoder.notice(part)

    def maps(self, stacks: Any) -> Any:
        return refilled([stacks], (each.maps(part) for each, part in self._paired(stacks)))[0]

    def forward(self, stacks: Any) -> Tensor:
        return torch.cat([each(part).float() for each, part in self._paired(stacks)], dim=1)
