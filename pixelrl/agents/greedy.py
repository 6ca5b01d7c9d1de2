"""Acting without an actor: the action that the critic rates highest, or now and then a random one."""

from torch import Tensor, nn

from pixelrl.agents.acting import acts_with
from pixelrl.agents.agent import Agent
from pixelrl.agents.exploration import Exploration, RandomActions


class EpsilonGreedy(Agent):
    critic: nn.Module
    """It maps features to the best action."""

    def make_exploration(self) -> Exploration:
        return RandomActions(self.spec, self.setup.envs, self.streams["exploration"], self.settings.exploration)

    @acts_with("critic")
    def explore(self, features: Tensor, noise: Tensor) -> Tensor:
        action: Tensor = self.critic(features)
        return action
