"""Agents without an actor, which take the action that their critic rates highest: QR-DQN and RBF-DQN."""

import torch
from torch import Tensor, nn

from pixelrl.agents.losses import rbf_values
from pixelrl.agents.off_policy import OffPolicy
from pixelrl.agents.targets import bootstrap, greedy_atoms
from pixelrl.core import Batch
from pixelrl.encoders.momentum import MomentumCopy
from pixelrl.networks.mlp import Head, Layout

CENTROID_LR_SHARE = 0.1


class EpsilonGreedy(OffPolicy):
    def explore(self, features: Tensor, frames: int) -> Tensor:
        rng = self.streams["exploration"]
        if rng.random() < self.exploration(frames):
            return torch.from_numpy(self.spec.random_action(rng))[None]
        action: Tensor = self.policy.head(features)
        return action


class ActionQuantiles(nn.Module):
    def __init__(self, layout: Layout, choices: int, heads: int, quantiles: int) -> None:
        super().__init__()
        self.head = Head(layout, choices * heads * quantiles)
        self.shape = (choices, heads, quantiles)

    def quantiles(self, features: Tensor) -> Tensor:
        return self.head.forward(features).unflatten(-1, self.shape)

    def forward(self, features: Tensor) -> Tensor:
        """The best action under the longest horizon."""
        return self.quantiles(features)[:, :, -1].mean(-1).argmax(-1, keepdim=True)


class QuantileDQN(EpsilonGreedy):
    def build(self) -> nn.Module:
        config = self.config
        network = ActionQuantiles(self.layout, len(self.spec.choices), config.discount_heads, config.quantiles)
        self.critic = self.trained(network)
        self.target_critic = MomentumCopy(self.critic, config.tau)
        self.critics = [self.critic]
        return self.critic.module

    def target(self, batch: Batch, next_features: Tensor, noise: Tensor) -> Tensor:
        atoms = greedy_atoms(self.target_critic.working.quantiles(next_features))
        return bootstrap(batch.reward, batch.discount, atoms)

    def estimate(self, batch: Batch, features: Tensor, action: Tensor) -> Tensor:
        taken = self.critic.working.quantiles(features).take_along_dim(action.long().view(-1, 1, 1, 1), dim=1)
        return taken.transpose(0, 1)

    def value(self, features: Tensor) -> Tensor:
        return greedy_atoms(self.critic.module.quantiles(features)).mean()


class RadialCritic(nn.Module):
    """Puts together two heads that learn at different rates. It has no weights of its own."""

    def __init__(self, centroids: nn.Module, values: nn.Module, beta: float) -> None:
        super().__init__()
        self.centroids, self.values, self.beta = centroids, values, beta

    def rate(self, features: Tensor, actions: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The actions, by default the centroids themselves, and their Q."""
        values = self.values(features)
        centroids = self.centroids(features).tanh().unflatten(-1, (values.shape[-1], -1))
        actions = centroids if actions is None else actions
        return actions, rbf_values(centroids, values, actions, self.beta)

    def forward(self, features: Tensor) -> Tensor:
        centroids, rating = self.rate(features)
        return centroids.gather(1, rating.argmax(-1).view(-1, 1, 1).expand(-1, 1, centroids.shape[-1]))[:, 0]


class RadialDQN(EpsilonGreedy):
    def build(self) -> nn.Module:
        config = self.config
        self.centroid_lr = self.lr * CENTROID_LR_SHARE
        self.centroids = self.trained(Head(self.layout, config.centroids * self.spec.action_size), self.centroid_lr)
        self.values = self.trained(Head(self.layout, config.centroids))
        self.target_centroids = MomentumCopy(self.centroids, config.tau)
        self.target_values = MomentumCopy(self.values, config.tau)
        self.critics = [self.centroids, self.values]
        self.critic = RadialCritic(self.centroids.working, self.values.working, config.rbf_beta)
        self.target_critic = RadialCritic(self.target_centroids.working, self.target_values.working, config.rbf_beta)
        self.greedy = RadialCritic(self.centroids.module, self.values.module, config.rbf_beta)
        return self.greedy

    def follow_schedules(self, frames: int) -> None:
        super().follow_schedules(frames)
        self.centroid_lr.copy_(self.lr * CENTROID_LR_SHARE)

    def target(self, batch: Batch, next_features: Tensor, noise: Tensor) -> Tensor:
        best = self.target_critic.rate(next_features)[1].amax(-1)
        return bootstrap(batch.reward, batch.discount, best.view(-1, 1, 1))

    def estimate(self, batch: Batch, features: Tensor, action: Tensor) -> Tensor:
        return self.critic.rate(features, action.unsqueeze(1))[1].view(1, -1, 1, 1)

    def value(self, features: Tensor) -> Tensor:
        return self.greedy.rate(features)[1].amax(-1)
