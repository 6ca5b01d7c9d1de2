"""PPO. The ratio is computed on clean frames; augmentation enters as a consistency term."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pixelrl.agents.acting import acts_with
from pixelrl.agents.agent import Agent
from pixelrl.agents.critics import CriticLoss
from pixelrl.agents.distributions import Categorical, Gaussian
from pixelrl.agents.losses import clipped_policy_loss, clipped_value_loss, squared_error
from pixelrl.agents.targets import advantages
from pixelrl.backend.kernels import in_use
from pixelrl.core import RolloutBatch
from pixelrl.networks.mlp import Head
from pixelrl.networks.policy import Actor
from pixelrl.settings.options import PPOSettings

VALUE_WEIGHT = 0.5
FIRST_OUTPUT_SCALE = 0.01


class Likeliest(nn.Module):
    """Acts by the largest of a head's logits."""

    def __init__(self, logits: nn.Module) -> None:
        super().__init__()
        self.logits = logits

    def forward(self, features: Tensor) -> Tensor:
        return self.logits(features).argmax(-1, keepdim=True)


class Minibatch(NamedTuple):
    obs: Tensor
    view: Tensor
    action: Tensor
    log_prob: Tensor
    value: Tensor
    advantage: Tensor


class PPO(Agent):
    Settings = PPOSettings
    settings: PPOSettings
    actions = ("continuous", "discrete")

    def build(self) -> nn.Module:
        spec, continuous = self.spec, self.spec.actions == "continuous"
        actor = Head(self.layout, spec.action_size if continuous else len(spec.choices))
        actor.mlp.output.weight.data *= FIRST_OUTPUT_SCALE
        self.actor = self.networks.trained("actor", actor)
        self.critic = self.networks.trained("critic", Head(self.layout, 1))
        spread: Gaussian | Categorical = Gaussian(spec.action_size) if continuous else Categorical()
        self.spread = self.networks.trained("spread", spread)
        return actor if continuous else Likeliest(actor)

    def heads(self, stacks: Tensor) -> tuple[Tensor, Tensor]:
        """The actor's means or logits, and the values."""
        features = self.encoder(stacks)
        return self.actor(features), self.critic(features).squeeze(-1)

    @torch.no_grad()
    def assess(self, rollout: RolloutBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Log-probabilities, values and advantages. The weights are still those that acted."""
        size = self.setup.learning.batch_size
        outputs, value = map(torch.cat, zip(*map(self.heads, rollout.obs.split(size)), strict=True))
        next_value = torch.cat([self.heads(stacks)[1] for stacks in rollout.next_obs.split(size)])
        errors = rollout.reward + rollout.discount * next_value - value
        advantage = advantages(errors, self.settings.gae_lambda * rollout.discount * rollout.continues)
        return self.spread.log_prob(outputs, rollout.action), value, advantage

    def minibatches(self, batch: RolloutBatch) -> Iterator[Minibatch]:
        with in_use(self.compute.kernels), self.precision():
            assessment = self.assess(batch)
        for epoch in range(self.settings.epochs):
            columns = (batch.obs, batch.views[epoch % len(batch.views)], batch.action, *assessment)
            order = torch.from_numpy(self.streams["update"].permutation(len(batch.action))).to(self.compute.device)
            for rows in order.split(self.setup.learning.batch_size):
                yield Minibatch(*(each.index_select(0, rows) for each in columns))
        self.notice(batch.obs)  # only now, so that a rollout is assessed by the policy that played it

    def critic_loss(self, batch: Any, noise: Any = None) -> CriticLoss:
        """One loss, on a `Minibatch`, trains all of its networks."""
        settings, spread, old = self.settings, self.spread, batch
        outputs, value = self.heads(old.obs)
        log_ratio = spread.log_prob(outputs, old.action) - old.log_prob
        ratio = log_ratio.exp()
        standardised = (old.advantage - old.advantage.mean()) / (old.advantage.std(correction=0) + 1e-8)
        policy_loss = clipped_policy_loss(ratio, standardised, settings.ratio_clip)
        value_loss = clipped_value_loss(value, old.value, old.value + old.advantage, settings.value_clip)
        entropy = spread.entropy(outputs)
        loss = policy_loss + VALUE_WEIGHT * value_loss - settings.entropy_weight * entropy
        metrics = {
            "value": value.mean(),
            "critic_loss": value_loss,
            "actor_loss": policy_loss,
            "entropy": entropy,
            "approximate_kl": (ratio - 1 - log_ratio).mean(),
            "clip_fraction": ((ratio - 1).abs() > settings.ratio_clip).float().mean(),
        }
        if settings.consistency_weight and self.setup.augmented:
            view_outputs, view_value = self.heads(old.view)
            kl = spread.divergence(outputs.detach(), view_outputs)
            metrics["consistency_loss"] = kl + squared_error(view_value, value.detach())
            loss = loss + settings.consistency_weight * metrics["consistency_loss"]
        return CriticLoss(loss, metrics, outputs, outputs)

    @acts_with("actor", "spread")
    def explore(self, features: Tensor, noise: Tensor) -> Tensor:
        return self.spread.sample(self.actor(features), noise)

    @staticmethod
    def leaning(policy: Actor, obs: Tensor) -> Tensor:
        head = policy.head.logits if isinstance(policy.head, Likeliest) else policy.head
        return head(policy.features(obs))

    def value(self, features: Tensor) -> Tensor:
        return self.critic(features)
