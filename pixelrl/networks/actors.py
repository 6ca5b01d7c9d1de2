"""Heads that choose continuous actions."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pixelrl.backend.operation import twinned
from pixelrl.backend.twins import heads as twins
from pixelrl.networks.mlp import Head, Layout

LOG_STD_MAX = 2.0


@twinned(twins.squashed_gaussian)
def squashed_gaussian(outputs: Tensor, noise: Tensor, centre: float, reach: float) -> tuple[Tensor, Tensor]:
    """A tanh-Gaussian action and its log-probability, which stays finite at saturation.

    `outputs` has the means, and then the spreads. A log standard deviation is within `reach` of `centre`.
    """
    mean, spread = outputs.chunk(2, dim=-1)
    log_std = spread.tanh() * reach + centre
    sample = torch.addcmul(mean, log_std.exp(), noise)
    # log(1 - tanh(x)^2) = 2 (log 2 - x - softplus(-2x))
    varying = torch.sub(2 * (sample + F.softplus(-2 * sample)) - log_std, noise.square(), alpha=0.5)
    return sample.tanh(), varying.sum(-1) - mean.shape[-1] * math.log(4 * math.sqrt(2 * math.pi))


class GaussianActor(nn.Module):
    def __init__(self, layout: Layout, action_size: int, log_std_min: float) -> None:
        super().__init__()
        self.head = Head(layout, 2 * action_size)
        self.log_std_centre = (LOG_STD_MAX + log_std_min) / 2
        self.log_std_reach = (LOG_STD_MAX - log_std_min) / 2

    def sample(self, features: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """An action and its log-probability, from standard normal `noise`."""
        return squashed_gaussian(self.head(features), noise, self.log_std_centre, self.log_std_reach)

    def forward(self, features: Tensor) -> Tensor:
        return self.head(features).chunk(2, dim=-1)[0].tanh()


class DeterministicActor(nn.Module):
    def __init__(self, layout: Layout, action_size: int) -> None:
        super().__init__()
        self.unsquashed = Head(layout, action_size)

    def forward(self, features: Tensor) -> Tensor:
        return self.unsquashed(features).tanh()


class Temperature(nn.Module):
    def __init__(self, initial: float) -> None:
        super().__init__()
        self.log = nn.Parameter(torch.tensor(math.log(initial)))

    def forward(self) -> Tensor:
        return self.log.detach().exp()
