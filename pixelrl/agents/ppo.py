"""PPO. The ratio is computed on clean frames; augmentation enters as a consistency term."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pixelrl.agents.agent import Agent
from pixelrl.agents.losses import (
    LOG_SQRT_TWO_PI,
    clipped_policy_loss,
    clipped_value_loss,
    gaussian_log_prob,
    squared_error,
)
from pixelrl.agents.targets import advantages
from pixelrl.backend.kernels import in_use
from pixelrl.core import Metrics, RolloutBatch
from pixelrl.networks.mlp import Head
from pixelrl.networks.optimiser import descend
from pixelrl.settings.options import PPOSettings

VALUE_WEIGHT = 0.5
FIRST_MEAN_SCALE = 0.01


class Spread(nn.Module):
    def __init__(self, action_size: int) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.zeros(action_size))


class Minibatch(NamedTuple):
    obs: Tensor
    view: Tensor
    action: Tensor
    log_prob: Tensor
    value: Tensor
    advantage: Tensor


class PPO(Agent):
    settings: PPOSettings
    off_policy = False

    def build(self) -> nn.Module:
        actor = Head(self.layout, self.spec.action_size)
        actor.mlp.output.weight.data *= FIRST_MEAN_SCALE
        self.actor = self.networks.trained("actor", actor)
        self.critic = self.networks.trained("critic", Head(self.layout, 1))
        self.spread = self.networks.trained("spread", Spread(self.spec.action_size))
        return actor

    def heads(self, stacks: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder(stacks)
        return self.actor(features), self.critic(features).squeeze(-1)

    @torch.no_grad()
    def assess(self, rollout: RolloutBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Log-probabilities, values and advantages. The weights are still those that acted."""
        size = self.setup.learning.batch_size
        mean, value = map(torch.cat, zip(*map(self.heads, rollout.obs.split(size)), strict=True))
        next_value = torch.cat([self.heads(stacks)[1] for stacks in rollout.next_obs.split(size)])
        errors = rollout.reward + rollout.discount * next_value - value
        advantage = advantages(errors, self.settings.gae_lambda * rollout.discount * rollout.continues)
        return gaussian_log_prob(mean, self.spread.log_std, rollout.action), value, advantage

    def loss(self, old: Minibatch) -> tuple[Tensor, Metrics]:
        settings, log_std = self.settings, self.spread.log_std
        mean, value = self.heads(old.obs)
        log_ratio = gaussian_log_prob(mean, log_std, old.action) - old.log_prob
        ratio = log_ratio.exp()
        standardised = (old.advantage - old.advantage.mean()) / (old.advantage.std(correction=0) + 1e-8)
        policy_loss = clipped_policy_loss(ratio, standardised, settings.ratio_clip)
        value_loss = clipped_value_loss(value, old.value, old.value + old.advantage, settings.value_clip)
        entropy = (log_std + 0.5 + LOG_SQRT_TWO_PI).sum()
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
            view_mean, view_value = self.heads(old.view)
            kl = 0.5 * ((view_mean - mean.detach()) / log_std.detach().exp()).square().sum(-1).mean()
            metrics["consistency_loss"] = kl + squared_error(view_value, value.detach())
            loss = loss + settings.consistency_weight * metrics["consistency_loss"]
        return loss, {name: metric.detach() for name, metric in metrics.items()}

    def learn_from(self, *columns: Tensor) -> tuple[list[str], Tensor]:
        """One loss trains all of its networks."""
        with self.networks.learning(), self.precision():
            loss, metrics = self.loss(Minibatch(*columns))
        descend(loss, list(self.networks.optimisers.values()), self.setup.learning.max_grad_norm)
        return list(metrics), torch.stack(list(metrics.values()))

    def update(self, batch: RolloutBatch, frames: int) -> Metrics:
        self.follow_schedules(frames)
        with in_use(self.compute.kernels), self.precision():
            assessment = self.assess(batch)
        history = []
        for epoch in range(self.settings.epochs):
            columns = (batch.obs, batch.views[epoch % len(batch.views)], batch.action, *assessment)
            order = torch.from_numpy(self.streams["update"].permutation(len(batch.action))).to(self.compute.device)
            for rows in order.split(self.setup.learning.batch_size):
                names, values = self.run(len(rows), self.learn_from, *(each.index_select(0, rows) for each in columns))
                history.append(values.clone())
                self.networks.adapt_optimisers(self.updates + len(history))
        self.updates += len(history)
        self.notice(batch.obs)  # only now, so that a rollout is assessed by the policy that played it
        return dict(zip(names, torch.stack(history).mean(0).unbind(), strict=True))

    def explore(self, features: Tensor, noise: Tensor) -> Tensor:
        """The action is not clipped, because the loss needs this very draw's probability. The environment clips."""
        return self.actor(features) + self.spread.log_std.exp() * noise

    def value(self, features: Tensor) -> Tensor:
        return self.critic(features)
