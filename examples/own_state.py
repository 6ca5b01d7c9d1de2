"""An agent that carries a state from step to step. From this folder: pixelrl train --agent own_state:Steady"""

import torch
from torch import Tensor, nn

from pixelrl.extend import TQC, Stateful, acts_with, recordable


@recordable
class Keeping(Stateful):
    """Its state is a plan: one action. It keeps that until the critics rate the actor's proposal higher."""

    def __init__(self, actor: nn.Module, critic: nn.Module, action_size: int) -> None:
        super().__init__(state_size=action_size)
        self.actor, self.critic = actor, critic

    def better_of(self, features: Tensor, proposal: Tensor, plan: Tensor) -> Tensor:
        gain = (self.critic(features, proposal) - self.critic(features, plan)).mean((0, 2, 3))
        return torch.where(gain[:, None] > 0, proposal, plan)

    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        plan = self.better_of(features, self.actor(features), state)
        return plan, plan


@recordable
class Steady(TQC):
    """It learns as TQC does, and changes its action only where that seems to pay."""

    def build(self) -> nn.Module:
        self.keeping = Keeping(super().build(), self.critic, self.spec.action_size)
        return self.keeping

    @acts_with("keeping")
    def explore(self, features: Tensor, noise: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        plan = self.keeping.better_of(features, self.keeping.actor.sample(features, noise)[0], state)
        return (plan + 0.2 * noise).clamp(-1, 1), plan
