"""MADDPG: each member acts on its own view, and has a critic that sees every view and action.

The members share the encoder's weights. Their actors and critics are separate, and lie along the
ensemble axis. Features are the members' own, side by side; without private views they are simply shared.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from pixelrl.agents.acting import acts_with
from pixelrl.agents.agent import Agent
from pixelrl.agents.critics import CriticLoss
from pixelrl.agents.exploration import DriftingNoise, Exploration
from pixelrl.agents.losses import saturation
from pixelrl.agents.targets import bootstrap
from pixelrl.core import Batch, Metrics
from pixelrl.networks.mlp import MLP, Head, Layout
from pixelrl.settings.options import MADDPGSettings


class TeamActor(nn.Module):
    owns: Tensor

    def __init__(self, layout: Layout, member_sizes: tuple[int, ...], views: int) -> None:
        super().__init__()
        self.views, self.image_features = views, layout.image_features
        layout = replace(layout, features=layout.image_features // views + layout.vectors)
        self.trunk = layout.trunk()
        self.mlp = MLP(layout, layout.trunk_features, sum(member_sizes), members=len(member_sizes))
        owns = torch.block_diag(*(torch.ones(1, size) for size in member_sizes))
        self.register_buffer("owns", owns.bool().unsqueeze(1), persistent=False)

    def unsquashed(self, features: Tensor) -> Tensor:
        """The joint action: each member fills in its own actuators."""
        own = features[:, : self.image_features].unflatten(-1, (self.views, -1))
        if features.shape[-1] > self.image_features:  # every member gets the vectors
            own = torch.cat([own, features[:, None, self.image_features :].expand(-1, self.views, -1)], dim=-1)
        own = self.trunk(own.flatten(0, 1)).unflatten(0, (-1, self.views)).transpose(0, 1)
        actions: Tensor = self.mlp(own)
        return (actions * self.owns).sum(0)

    def forward(self, features: Tensor) -> Tensor:
        return self.unsquashed(features).tanh()


class MADDPG(Agent):
    settings: MADDPGSettings

    def build(self) -> nn.Module:
        spec, networks = self.spec, self.networks
        actor = TeamActor(self.layout, spec.member_sizes, max(spec.private_views, 1))
        self.actor = networks.trained("actor", actor, by="actor")
        self.critic = networks.trained("critic", Head(self.layout, 1, spec.action_size, members=len(spec.member_sizes)))
        self.target_actor = networks.following("target_actor", self.actor, tau=self.settings.tau)
        self.target_critic = networks.following("target_critic", self.critic, tau=self.settings.tau)
        return self.actor

    def critic_loss(self, batch: Batch, noise: Tensor) -> CriticLoss:
        next_features, features = self.encode_next(batch), self.encode(batch)
        next_values = self.target_critic(next_features, self.target_actor(next_features)).transpose(0, 1)
        members = next_values.shape[1]
        target = bootstrap(batch.reward.expand(-1, members), batch.discount.expand(-1, members), next_values)
        values = self.critic(features, batch.action)
        return self.regress(values.transpose(0, 1)[None], target, features, next_features)

    def actor_loss(self, batch: Batch, features: Tensor, noise: Tensor) -> tuple[Tensor, Metrics]:
        features = features[: len(batch.action)]
        unsquashed = self.actor.unsquashed(features)
        # Row i is the stored joint action with member i's part replaced.
        actions = torch.where(self.actor.owns, unsquashed.tanh(), batch.action)
        seen = self.critic.trunk(features).expand(len(actions), -1, -1)
        value = self.critic.mlp(torch.cat([seen, actions.to(seen.dtype)], dim=-1)).mean()
        loss = self.settings.saturation_weight * saturation(unsquashed) - value
        return loss, {"actor_loss": loss}

    def make_exploration(self) -> Exploration:
        return DriftingNoise(super().make_exploration(), self.networks)

    @acts_with("actor")
    def explore(self, features: Tensor, noise: Tensor) -> Tensor:
        action: Tensor = self.actor(features) + noise
        return action.clamp(-1, 1)

    def value(self, features: Tensor) -> Tensor:
        values: Tensor = self.critic(features, self.actor(features).detach())
        return values
