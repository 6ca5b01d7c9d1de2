"""PPO. The ratio is computed on clean frames; augmentation enters as a consistency term."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from pixelrl.agents.learner import Learner
from pixelrl.agents.losses import (
    LOG_SQRT_TWO_PI,
    clipped_policy_loss,
    clipped_value_loss,
    gaussian_log_prob,
    squared_error,
)
from pixelrl.agents.targets import advantages
from pixelrl.core import Metrics, RolloutBatch
from pixelrl.networks.mlp import Head
from pixelrl.networks.optimiser import Trained, descend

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


class PPO(Learner):
    def build(self) -> nn.Module:
        actor = Head(self.layout, self.spec.action_size)
        actor.mlp.output.weight.data *= FIRST_MEAN_SCALE
        self.actor = self.trained(actor)
        self.critic = self.trained(Head(self.layout, 1))
        self.spread = Trained(Spread(self.spec.action_size), self.compute.device, torch.float32, self.lr)
        return self.actor.module

    def heads(self, stacks: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder.working(stacks)
        return self.actor.working(features), self.critic.working(features).squeeze(-1)

    @torch.no_grad()
    def assess(self, rollout: RolloutBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Log-probabilities, values and advantages. The weights are still those that acted."""
        size = self.config.batch_size
        mean, value = map(torch.cat, zip(*map(self.heads, rollout.obs.split(size)), strict=True))
        next_value = torch.cat([self.heads(stacks)[1] for stacks in rollout.next_obs.split(size)])
        errors = rollout.reward + rollout.discount * next_value - value
        advantage = advantages(errors, self.config.gae_lambda * rollout.discount * rollout.continues)
        return gaussian_log_prob(mean, self.spread.working.log_std, rollout.action), value, advantage

    def loss(self, old: Minibatch) -> tuple[Tensor, Metrics]:
        config, log_std = self.config, self.spread.working.log_std
        mean, value = self.heads(old.obs)
        log_ratio = gaussian_log_prob(mean, log_std, old.action) - old.log_prob
        ratio = log_ratio.exp()
        standardised = (old.advantage - old.advantage.mean()) / (old.advantage.std(correction=0) + 1e-8)
        policy_loss = clipped_policy_loss(ratio, standardised, config.ratio_clip)
        value_loss = clipped_value_loss(value, old.value, old.value + old.advantage, config.value_clip)
        entropy = (log_std + 0.5 + LOG_SQRT_TWO_PI).sum()
        loss = policy_loss + VALUE_WEIGHT * value_loss - config.entropy_weight * entropy
        metrics = {
            "value": value.mean(),
            "critic_loss": value_loss,
            "actor_loss": policy_loss,
            "entropy": entropy,
            "approximate_kl": (ratio - 1 - log_ratio).mean(),
            "clip_fraction": ((ratio - 1).abs() > config.ratio_clip).float().mean(),
        }
        if config.consistency_weight and config.aug != "none":
            view_mean, view_value = self.heads(old.view)
            kl = 0.5 * ((view_mean - mean.detach()) / log_std.detach().exp()).square().sum(-1).mean()
            metrics["consistency_loss"] = kl + squared_error(view_value, value.detach())
            loss = loss + config.consistency_weight * metrics["consistency_loss"]
        return loss, {name: metric.detach() for name, metric in metrics.items()}

    def update(self, batch: RolloutBatch, frames: int) -> Metrics:
        config = self.config
        self.follow_schedules(frames)
        assessment = self.assess(batch)
        history = []
        for epoch in range(config.epochs):
            columns = (batch.obs, batch.views[epoch % len(batch.views)], batch.action, *assessment)
            order = torch.from_numpy(self.streams["update"].permutation(len(batch.action))).to(self.compute.device)
            for rows in order.split(config.batch_size):
                loss, metrics = self.loss(Minibatch(*(column.index_select(0, rows) for column in columns)))
                descend(loss, [self.encoder, self.actor, self.critic, self.spread], config.max_grad_norm)
                history.append(metrics)
        self.updates += len(history)
        return {name: torch.stack([metrics[name] for metrics in history]).mean() for name in history[0]}

    def explore(self, features: Tensor, frames: int) -> Tensor:
        """Unclipped, since this is what the log-probability is of. The environment clips."""
        noise = self.noise("exploration", 1, self.spec.action_size)
        return self.actor.module.forward(features) + self.spread.module.log_std.exp() * noise

    def value(self, features: Tensor) -> Tensor:
        return self.critic.module.forward(features)
