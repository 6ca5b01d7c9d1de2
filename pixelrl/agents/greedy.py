"""Acting without an actor: the action that the critic rates highest, or now and then a random one."""

from collections.abc import Sequence

from torch import Tensor

from pixelrl.agents.agent import Agent
from pixelrl.core import Array
from pixelrl.spec import Observed


class EpsilonGreedy(Agent):
    def act(self, observations: Sequence[Observed], frames: int, lanes: Sequence[int]) -> Array:
        actions, rng = super().act(observations, frames, lanes), self.streams["exploration"]
        for lane in lanes:
            if rng.random() < self.settings.exploration(frames):
                actions[lane] = self.spec.random_action(rng)
        return actions

    def explore(self, features: Tensor, noise: Tensor) -> Tensor:
        action: Tensor = self.policy.head(features)
        return action
