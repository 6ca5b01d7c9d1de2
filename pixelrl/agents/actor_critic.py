"""TQC, SAC, TD3, DDPG and their quantile forms: one update with different parts plugged in."""

from dataclasses import replace
from functools import cached_property

import torch
from torch import Tensor, nn

from pixelrl.agents.losses import saturation, smoothed_action, temperature_loss
from pixelrl.agents.off_policy import OffPolicy
from pixelrl.agents.targets import bootstrap, lowest_atoms, truncated_atoms
from pixelrl.backend.cuda_graph import Captured
from pixelrl.backend.transfer import to_device
from pixelrl.core import Array, Batch, Metrics
from pixelrl.encoders.momentum import MomentumCopy
from pixelrl.networks.actors import DeterministicActor, GaussianActor, Temperature
from pixelrl.networks.mlp import Head
from pixelrl.networks.optimiser import Trained, descend


class ActorCritic(OffPolicy):
    def build(self) -> nn.Module:
        config, action_size = self.config, self.spec.action_size
        self.temperature: Trained[Temperature] | None = None
        if config.kind.stochastic:
            self.actor: Trained[nn.Module] = self.trained(GaussianActor(self.layout, action_size, config.log_std_min))
            rate = torch.tensor(config.temperature_lr, device=self.compute.device)
            self.temperature = Trained(Temperature(config.temperature), self.compute.device, torch.float32, rate)
        else:
            self.actor = self.trained(DeterministicActor(self.layout, action_size))
        self.target_actor = MomentumCopy(self.actor, config.tau) if config.target_actor else None

        layout = self.layout
        if config.state_critic:
            layout = replace(layout, features=self.spec.state_size, trunk_size=0)
        outputs = config.discount_heads * config.quantiles
        self.critic = self.trained(Head(layout, outputs, action_size, members=config.critics))
        self.critics = [self.critic]
        self.build_target_critic()
        self.compiled_actor_loss = self.compiled(self.actor_loss)
        return self.actor.module

    def build_target_critic(self) -> None:
        self.target_critic = MomentumCopy(self.critic, self.config.tau)

    def quantiles(self, critic: nn.Module, inputs: Tensor, action: Tensor | None) -> Tensor:
        outputs: Tensor = critic(inputs, action)
        return outputs.unflatten(-1, (self.config.discount_heads, -1))

    def propose(self, actor: nn.Module, features: Tensor, noise: Tensor, std: Tensor | float) -> tuple[Tensor, Tensor]:
        """An action and its log-probability. A deterministic actor's is smoothed by noise of `std`."""
        if isinstance(actor, GaussianActor):
            return actor.sample(features, noise)
        return smoothed_action(actor(features), std * noise, self.config.noise_clip), noise.new_zeros(len(noise))

    def entropy_cost(self, log_prob: Tensor) -> Tensor:
        return self.temperature.working() * log_prob if self.temperature else log_prob

    def target(self, batch: Batch, next_features: Tensor, noise: Tensor) -> Tensor:
        config = self.config
        seen = self.encode(self.encoder.working, batch.next_obs) if config.online_next_action else next_features
        std = self.noise_std if config.scheduled_smoothing else config.target_noise
        action, log_prob = self.propose((self.target_actor or self.actor).working, seen, noise, std)
        if batch.next_state is not None:
            next_features = batch.next_state.to(self.compute.dtype).repeat(len(batch.next_obs), 1)
        quantiles = self.quantiles(self.target_critic.working, next_features, action)
        atoms = truncated_atoms(quantiles, config.drop_quantiles) if config.kind.truncates else lowest_atoms(quantiles)
        return bootstrap(batch.reward, batch.discount, atoms - self.entropy_cost(log_prob).view(-1, 1, 1))

    def critic_inputs(self, batch: Batch) -> Tensor:
        return super().critic_inputs(batch) if batch.state is None else batch.state.to(self.compute.dtype)

    def estimate(self, batch: Batch, features: Tensor, action: Tensor) -> Tensor:
        return self.quantiles(self.critic.working, features, action)

    def judge(self, quantiles: Tensor) -> Tensor:
        """What the actor maximises. Truncation has already made TQC's critics cautious."""
        return quantiles.mean() if self.config.kind.truncates else quantiles.mean(-1).amin(0).mean()

    def actor_loss(self, batch: Batch, features: Tensor, noise: Tensor) -> tuple[Tensor, Metrics]:
        config, size = self.config, len(batch.action)
        seen = judged = features[:size]
        if config.state_critic:
            seen = self.encode(self.encoder.working, batch.obs[:1])
        elif config.strong_on == "actor+critic":
            seen, judged = torch.cat([seen, features[-size:]]), judged.repeat(2, 1)
        actor, noise = self.actor.working, noise.flatten(0, 1)[: len(seen)]
        if isinstance(actor, DeterministicActor):
            unsquashed = actor.unsquashed(seen)
            std = self.noise_std if config.scheduled_smoothing else 0.0
            action = smoothed_action(unsquashed.tanh(), std * noise, config.noise_clip)
            cost = config.saturation_weight * saturation(unsquashed)
        else:
            action, log_prob = self.propose(actor, seen, noise, 0.0)
            log_prob = log_prob.mean()
            cost = self.entropy_cost(log_prob)
        loss = cost - self.judge(self.quantiles(self.critic.working, judged, action))
        metrics = {"actor_loss": loss.detach()}
        if self.temperature:
            metrics |= {"entropy": -log_prob.detach(), "temperature": self.temperature.working()}
            target_entropy = config.target_entropy * self.spec.action_size
            loss = loss + temperature_loss(self.temperature.working.log, log_prob, target_entropy)
        return loss, metrics

    def improve_policy(self, batch: Batch, features: Tensor, noise: Tensor) -> Metrics:
        loss, metrics = self.compiled_actor_loss(batch, features, noise)
        descend(loss, [self.actor, self.temperature, self.encoder if self.config.state_critic else None])
        return metrics

    def exploring_noise(self, frames: int) -> Tensor:
        noise = self.noise("exploration", 1, self.spec.action_size)
        return noise if self.config.kind.stochastic else self.exploration(frames) * noise

    def perturbed(self, features: Tensor, noise: Tensor) -> Tensor:
        actor = self.actor.module
        if isinstance(actor, GaussianActor):
            return actor.sample(features, noise)[0]
        action: Tensor = actor(features) + noise
        return action.clamp(-1, 1)

    def explore(self, features: Tensor, frames: int) -> Tensor:
        return self.perturbed(features, self.exploring_noise(frames))

    @cached_property
    def captured_action(self) -> Captured[Tensor]:
        return Captured(torch.no_grad()(lambda obs, noise: self.perturbed(self.policy.features(obs), noise)))

    def act(self, obs: Array, frames: int) -> Array:
        if not self.compute.captures:
            return super().act(obs, frames)
        action = self.captured_action(to_device(obs[None], self.compute.device), self.exploring_noise(frames))
        return action.cpu().numpy()[0]

    def value(self, features: Tensor) -> Tensor:
        action: Tensor = self.actor.module(features)
        if self.config.state_critic:  # the critic sees no pixels, so show what moves the actor
            return action.square()
        return self.judge(self.quantiles(self.critic.module, features, action.detach()))
