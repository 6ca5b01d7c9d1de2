"""Your own agent. From this folder: pixelrl train --agent own_agent:MeanCritics --mean-critics 3"""

import torch
from torch import Tensor, nn

from pixelrl import Batch
from pixelrl.extend import Agent, CriticLoss, Head, acts_with, bootstrap, recordable, setting, squared_error


@recordable
class MeanCritics(Agent):
    """A deterministic actor that trusts the mean of its critics, where TD3 would trust the lowest."""

    class Settings(Agent.Settings):
        mean_critics: int = setting(2, "Critics in the ensemble.", 1, 32)
        action_noise: float = setting(0.3, "The size of the exploration noise.", 0, 1)

    def build(self) -> nn.Module:
        actions, networks = self.spec.action_size, self.networks
        self.actor = networks.trained("actor", nn.Sequential(Head(self.layout, actions), nn.Tanh()), by="actor")
        self.critic = networks.trained("critic", Head(self.layout, 1, actions, members=self.settings.mean_critics))
        self.target = networks.following("target", self.critic, tau=self.settings.tau)
        return self.actor

    def critic_loss(self, batch: Batch, noise: Tensor) -> CriticLoss:
        next_features = self.encode_next(batch)
        with torch.no_grad():
            next_value = self.target(next_features, self.actor(next_features)).mean(0)  # [views * B, 1]
            target = bootstrap(batch.reward, batch.discount, next_value[..., None])[..., 0]  # [B, 1]
        features = self.encode(batch)
        values = self.critic(features, batch.action).unflatten(1, (-1, len(target)))  # [critics, views, B, 1]
        loss = squared_error(values, target)
        return CriticLoss(loss, {"critic_loss": loss}, features, next_features)

    def actor_loss(self, batch: Batch, features: Tensor, noise: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        first_view = features[: len(batch.action)]
        loss = -self.critic(first_view, self.actor(first_view)).mean()
        return loss, {"actor_loss": loss}

    @acts_with("actor")
    def explore(self, features: Tensor, noise: Tensor) -> Tensor:
        return (self.actor(features) + self.settings.action_noise * noise).clamp(-1, 1)
