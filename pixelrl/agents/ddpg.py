"""A deterministic actor and its critics. DDPG, TD3, DrQ-v2 and the quantile forms differ only in their settings."""

import torch
from torch import Tensor, nn

from pixelrl.agents.acting import acts_with
from pixelrl.agents.agent import Agent
from pixelrl.agents.critics import CriticLoss, acted_and_judged, lowest_mean, quantile_count
from pixelrl.agents.losses import saturation, smoothed_action
from pixelrl.agents.targets import bootstrap, lowest_atoms
from pixelrl.core import Batch, Metrics
from pixelrl.networks.actors import DeterministicActor
from pixelrl.networks.critics import Critics
from pixelrl.settings.options import DDPGSettings


class DDPG(Agent):
    settings: DDPGSettings

    def build(self) -> nn.Module:
        settings, networks, actions = self.settings, self.networks, self.spec.action_size
        self.actor = self.target_actor = networks.trained("actor", DeterministicActor(self.layout, actions), by="actor")
        if settings.target_actor:
            self.target_actor = networks.following("target_actor", self.actor, tau=settings.tau)
        quantiles = quantile_count(settings)
        critic = Critics(self.layout, actions, settings.critics, settings.discount_heads, quantiles)
        self.critic = networks.trained("critic", critic)
        self.target_critic = networks.following("target_critic", critic, tau=settings.tau)
        self.noise_std = torch.zeros((), device=self.compute.device)
        return self.actor

    def follow_schedules(self, frames: int) -> None:
        super().follow_schedules(frames)
        self.noise_std.fill_(self.settings.exploration(frames))

    def critic_loss(self, batch: Batch, noise: Tensor) -> CriticLoss:
        settings, next_features = self.settings, self.encode_next(batch)
        with torch.no_grad():
            std = self.noise_std if settings.scheduled_smoothing else settings.target_noise
            next_action = smoothed_action(self.target_actor(next_features), std * noise, settings.noise_clip)
            atoms = lowest_atoms(self.target_critic(next_features, next_action))
            target = bootstrap(batch.reward, batch.discount, atoms)

        features = self.encode(batch)
        values = self.critic(features, batch.action)
        return self.regress(values, target, features, next_features)

    def actor_loss(self, batch: Batch, features: Tensor, noise: Tensor) -> tuple[Tensor, Metrics]:
        settings = self.settings
        seen, judged = acted_and_judged(features, len(batch.action), settings.strong_on)
        unsquashed = self.actor.unsquashed(seen)
        action = unsquashed.tanh()
        if settings.scheduled_smoothing:
            action = smoothed_action(action, self.noise_std * noise[: len(seen)], settings.noise_clip)
        loss = settings.saturation_weight * saturation(unsquashed) - lowest_mean(self.critic(judged, action))
        return loss, {"actor_loss": loss}

    @acts_with("actor")
    def explore(self, features: Tensor, noise: Tensor) -> Tensor:
        action: Tensor = self.actor(features) + noise
        return action.clamp(-1, 1)

    def value(self, features: Tensor) -> Tensor:
        return lowest_mean(self.critic(features, self.actor(features).detach()))
