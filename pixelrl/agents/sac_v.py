"""SAC as first published: Q bootstraps from a value network, and only that has a target copy. The actor is TQC's."""

import torch
from torch import Tensor

from pixelrl.agents.critics import CriticLoss
from pixelrl.agents.losses import squared_error
from pixelrl.agents.targets import bootstrap, lowest_atoms
from pixelrl.agents.tqc import TQC
from pixelrl.core import Batch
from pixelrl.networks.critics import Critics


class ValueSAC(TQC):
    def build_target(self) -> None:
        values = Critics(self.layout, 0, self.settings.value_networks, self.settings.discount_heads)
        self.state_value = self.networks.trained("state_value", values)
        self.target_value = self.networks.following("target_value", values, tau=self.settings.tau)

    def critic_loss(self, batch: Batch, noise: Tensor) -> CriticLoss:
        next_features, features = self.encode_next(batch), self.encode(batch)
        weak = features[: len(noise)].detach()
        with torch.no_grad():
            target = bootstrap(batch.reward, batch.discount, lowest_atoms(self.target_value(next_features)))
            action, log_prob = self.actor.sample(weak, noise)
            soft_value = lowest_atoms(self.critic(weak, action)) - (self.temperature() * log_prob).view(-1, 1, 1)

        values = self.critic(features, batch.action)
        critic = self.regress(values, target, features, next_features)
        critic.metrics["value_loss"] = value_loss = squared_error(self.state_value(weak), soft_value)
        return critic._replace(loss=critic.loss + value_loss)

    def judge(self, quantiles: Tensor) -> Tensor:
        return quantiles[0].mean()
