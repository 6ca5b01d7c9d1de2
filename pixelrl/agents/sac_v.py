"""SAC as first published: Q bootstraps from a value network, and only that has a target copy."""

import torch
from torch import Tensor

from pixelrl.agents.actor_critic import ActorCritic
from pixelrl.agents.losses import squared_error
from pixelrl.agents.targets import bootstrap, lowest_atoms
from pixelrl.core import Batch, Metrics
from pixelrl.encoders.momentum import MomentumCopy
from pixelrl.networks.mlp import Head


class ValueSAC(ActorCritic):
    def build_target_critic(self) -> None:
        config = self.config
        self.state_value = self.trained(Head(self.layout, config.discount_heads, members=config.value_networks))
        self.target_value = MomentumCopy(self.state_value, config.tau)
        self.critics.append(self.state_value)

    def target(self, batch: Batch, next_features: Tensor, noise: Tensor) -> Tensor:
        values = self.quantiles(self.target_value.working, next_features, None)
        return bootstrap(batch.reward, batch.discount, lowest_atoms(values))

    def critic_loss(self, batch: Batch, noise: Tensor) -> tuple[Tensor, Tensor, Metrics]:
        loss, features, metrics = super().critic_loss(batch, noise)
        weak = features[: len(noise)]
        with torch.no_grad():
            action, log_prob = self.propose(self.actor.working, weak, noise, 0.0)
            lowest = lowest_atoms(self.quantiles(self.critic.working, weak, action))
            soft_value = lowest - self.entropy_cost(log_prob).view(-1, 1, 1)
        value_loss = squared_error(self.quantiles(self.state_value.working, weak, None), soft_value)
        return loss + value_loss, features, metrics | {"value_loss": value_loss.detach()}

    def judge(self, quantiles: Tensor) -> Tensor:
        return quantiles[0].mean()
