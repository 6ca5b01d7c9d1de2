"""Exploration noise that sometimes lasts. Fresh noise at each step averages out before it has moved a body far."""

import numpy as np
import torch
from torch import Tensor, nn


class HeldNoise(nn.Module):
    """Each environment keeps a draw for k steps, up to `longest`, with chances in proportion to 1 / k^2."""

    noise: Tensor
    steps_left: Tensor

    def __init__(self, envs: int, actions: int, longest: int) -> None:
        super().__init__()
        weights = np.arange(1.0, longest + 1) ** -2
        self.thresholds = weights.cumsum()[:-1] / weights.sum()
        self.register_buffer("noise", torch.zeros(envs, 1, actions))
        self.register_buffer("steps_left", torch.zeros(envs, dtype=torch.int64))

    def forward(self, fresh: Tensor, lane: int, rng: np.random.Generator) -> Tensor:
        noise, steps_left = self.noise[lane], self.steps_left[lane]
        spent = steps_left == 0
        steps_left.sub_(1).masked_fill_(spent, int(self.thresholds.searchsorted(rng.random())))
        return noise.copy_(torch.where(spent, fresh, noise)).clone()
