"""TQC (Kuznetsov et al., 2020) on augmented pairs, with a momentum encoder.

An update descends on the critic loss, then on the actor loss, and then moves the target critic and the momentum
encoder. `Updater.step` does those three things for every agent.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from pixelrl.agents.acting import acts_with
from pixelrl.agents.agent import Agent, AgentSetup
from pixelrl.agents.critics import CriticLoss, acted_and_judged, quantile_count
from pixelrl.agents.losses import temperature_loss
from pixelrl.agents.targets import bootstrap, truncated_atoms
from pixelrl.backend.compute import Compute
from pixelrl.core import Batch, Metrics
from pixelrl.encoders.conv import Encoder
from pixelrl.networks.actors import GaussianActor, Temperature
from pixelrl.networks.critics import Critics
from pixelrl.settings.options import TQCSettings
from pixelrl.support.streams import Streams


class TQC(Agent):
    Settings = TQCSettings

    def __init__(self, setup: AgentSetup, encoder: Encoder, compute: Compute, streams: Streams) -> None:
        self.target_entropy = torch.tensor(setup.settings.target_entropy * setup.spec.action_size).to(compute.device)
        super().__init__(setup, encoder, compute, streams)

    def build(self) -> nn.Module:
        settings, networks, actions = self.settings, self.networks, self.spec.action_size
        self.actor = networks.trained("actor", GaussianActor(self.layout, actions, settings.log_std_min), by="actor")
        self.temperature = networks.trained(
            "temperature", Temperature(settings.temperature), by="actor", lr=settings.temperature_lr
        )
        layout = (
            replace(self.layout, features=self.spec.state_size, trunk_size=0, vectors=0, remembered=0)
            if self.spec.state_size
            else self.layout
        )
        quantiles = quantile_count(settings)
        self.critic = networks.trained(
            "critic", Critics(layout, actions, settings.critics, settings.discount_heads, quantiles)
        )
        self.build_target()
        return self.actor

    def build_target(self) -> None:
        self.target_critic = self.networks.following("target_critic", self.critic, tau=self.settings.tau)

    def follow_schedules(self, frames: int) -> None:
        super().follow_schedules(frames)
        fall = self.settings.entropy_fall * self.setup.learning.decayed(frames)
        self.target_entropy.fill_((self.settings.target_entropy - fall) * self.spec.action_size)

    def critic_loss(self, batch: Batch, noise: Tensor) -> CriticLoss:
        """It trains the critics and the encoder."""
        next_features = self.encode_next(batch)
        with torch.no_grad():
            seen = self.encoder(batch.next_obs.flatten(0, 1)) if self.settings.online_next_action else next_features
            next_action, log_prob = self.actor.sample(seen, noise)
            judged = next_features if batch.next_state is None else batch.next_state.repeat(len(batch.next_obs), 1)
            atoms = self.cautious_atoms(self.target_critic(judged, next_action))
            target = bootstrap(batch.reward, batch.discount, atoms - (self.temperature() * log_prob).view(-1, 1, 1))

        features = self.encode(batch) if batch.state is None else batch.state
        quantiles = self.critic(features, batch.action)
        return self.regress(quantiles, target, features, next_features)

    def cautious_atoms(self, quantiles: Tensor) -> Tensor:
        return truncated_atoms(quantiles, self.settings.drop_quantiles)

    def actor_loss(self, batch: Batch, features: Tensor, noise: Tensor) -> tuple[Tensor, Metrics]:
        """It trains the actor and the temperature. With a state critic it trains the encoder too."""
        seen, judged = acted_and_judged(features, len(batch.action), self.settings.strong_on)
        if batch.state is not None:
            seen = self.encoder(batch.obs[0])
        action, log_probs = self.actor.sample(seen, noise[: len(seen)])
        log_prob, temperature = log_probs.mean(), self.temperature()
        loss = temperature * log_prob - self.judge(self.critic(judged, action))
        metrics = {"actor_loss": loss, "entropy": -log_prob.detach(), "temperature": temperature}
        return loss + temperature_loss(self.temperature.log, log_prob, self.target_entropy), metrics

    def judge(self, quantiles: Tensor) -> Tensor:
        """What the actor maximises: the mean of all quantiles, as truncation has already made the critics cautious."""
        return quantiles.mean()

    @acts_with("actor")
    def explore(self, features: Tensor, noise: Tensor) -> Tensor:
        return self.actor.sample(features, noise)[0]

    def value(self, features: Tensor) -> Tensor | None:
        if self.spec.state_size:  # the critic sees no pixels
            return None
        return self.judge(self.critic(features, self.actor(features).detach()))
