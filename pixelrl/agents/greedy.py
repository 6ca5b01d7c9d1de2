"""Acting without an actor: the action that the critic rates highest, or now and then a random one."""

import torch
from torch import Tensor

from pixelrl.agents.agent import Agent
from pixelrl.core import Array
from pixelrl.spec import Observed


class EpsilonGreedy(Agent):
    def act(self, obs: Observed, frames: int) -> Array:
        rng = self.streams["exploration"]
        return (
            self.spec.random_action(rng)
            if rng.random() < self.settings.exploration(frames)
            else super().act(obs, frames)
        )

    def exploration_noise(self, frames: int) -> Tensor:
        return torch.empty(0, device=self.compute.device)

    def explore(self, features: Tensor, noise: Tensor) -> Tensor:
        action: Tensor = self.policy.head(features)
        return action
