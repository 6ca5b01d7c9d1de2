"""MADDPG: each member acts on its own view, and has a critic that sees every view and action.

The members share the encoder's weights. Their actors and critics are separate, and lie along the
ensemble axis. Features are the members' own, side by side; with one camera they are simply shared.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from pixelrl.agents.losses import saturation
from pixelrl.agents.off_policy import OffPolicy
from pixelrl.agents.targets import bootstrap
from pixelrl.core import Batch, Metrics
from pixelrl.encoders.momentum import MomentumCopy
from pixelrl.networks.mlp import MLP, Head, Layout
from pixelrl.networks.optimiser import descend

NOISE_MEMORY = 0.85  # Ornstein-Uhlenbeck, theta 0.15


class TeamActor(nn.Module):
    owns: Tensor

    def __init__(self, layout: Layout, member_sizes: tuple[int, ...], views: int) -> None:
        super().__init__()
        self.views = views
        layout = replace(layout, features=layout.features // views)
        self.trunk = layout.trunk()
        self.mlp = MLP(layout, layout.trunk_features, sum(member_sizes), members=len(member_sizes))
        owns = torch.block_diag(*(torch.ones(1, size) for size in member_sizes))
        self.register_buffer("owns", owns.bool().unsqueeze(1), persistent=False)

    def unsquashed(self, features: Tensor) -> Tensor:
        """The joint action: each member fills in its own actuators."""
        own = self.trunk(features.unflatten(-1, (self.views, -1)).flatten(0, 1))
        own = own.unflatten(0, (-1, self.views)).transpose(0, 1)
        return (self.mlp.forward(own) * self.owns).sum(0)

    def forward(self, features: Tensor) -> Tensor:
        return self.unsquashed(features).tanh()


class MADDPG(OffPolicy):
    def build(self) -> nn.Module:
        config, spec = self.config, self.spec
        self.actor = self.trained(TeamActor(self.layout, spec.member_sizes, max(spec.private_views, 1)))
        self.critic = self.trained(Head(self.layout, 1, spec.action_size, members=len(spec.member_sizes)))
        self.target_actor = MomentumCopy(self.actor, config.tau)
        self.target_critic = MomentumCopy(self.critic, config.tau)
        self.critics = [self.critic]
        self.drift = torch.zeros(1, spec.action_size, device=self.compute.device)
        self.compiled_actor_loss = self.compiled(self.actor_loss)
        return self.actor.module

    def target(self, batch: Batch, next_features: Tensor, noise: Tensor) -> Tensor:
        values = self.target_critic.working(next_features, self.target_actor.working(next_features)).transpose(0, 1)
        members = values.shape[1]
        return bootstrap(batch.reward.expand(-1, members), batch.discount.expand(-1, members), values)

    def estimate(self, batch: Batch, features: Tensor, action: Tensor) -> Tensor:
        return self.critic.working.forward(features, action).transpose(0, 1).unsqueeze(0)

    def actor_loss(self, batch: Batch, features: Tensor) -> Tensor:
        actor, critic = self.actor.working, self.critic.working
        unsquashed = actor.unsquashed(features)
        # Row i is the stored joint action with member i's part replaced.
        actions = torch.where(actor.owns, unsquashed.tanh(), batch.action)
        seen = critic.trunk(features).expand(len(actions), -1, -1)
        value = critic.mlp.forward(torch.cat([seen, actions.to(seen.dtype)], dim=-1)).mean()
        return self.config.saturation_weight * saturation(unsquashed) - value

    def improve_policy(self, batch: Batch, features: Tensor, noise: Tensor) -> Metrics:
        loss = self.compiled_actor_loss(batch, features[: len(batch.action)])
        descend(loss, [self.actor])
        return {"actor_loss": loss.detach()}

    def begin_episode(self) -> None:
        self.drift.zero_()

    def explore(self, features: Tensor, frames: int) -> Tensor:
        fresh = self.noise("exploration", 1, self.spec.action_size)
        self.drift.mul_(NOISE_MEMORY).add_(fresh, alpha=(1 - NOISE_MEMORY**2) ** 0.5)
        return (self.actor.module.forward(features) + self.exploration(frames) * self.drift).clamp(-1, 1)

    def value(self, features: Tensor) -> Tensor:
        return self.critic.module.forward(features, self.actor.module(features).detach())

    def tensors(self) -> dict[str, Tensor]:
        return super().tensors() | {"drift": self.drift}
