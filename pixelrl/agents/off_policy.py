"""The update that all off-policy agents share: regress every view on one target, then move the copies."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from pixelrl.agents.learner import Learner
from pixelrl.agents.losses import info_nce, quantile_huber, squared_error
from pixelrl.backend.cuda_graph import Captured
from pixelrl.core import Batch, Metrics
from pixelrl.encoders.momentum import MomentumCopy
from pixelrl.networks.mlp import Head
from pixelrl.networks.optimiser import Trained, descend

Loss = TypeVar("Loss", bound=Callable[..., Any])


class Due(NamedTuple):
    actor: bool
    targets: bool


class OffPolicy(Learner):
    critics: list[Trained[nn.Module]]
    """What the critic loss trains, beside the encoder. `build` sets it."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        config = self.config
        self.noise_std = torch.zeros((), device=self.compute.device)
        self.momentum = MomentumCopy(self.encoder, config.encoder_tau) if config.momentum_encoder else None
        self.predictor = None
        if config.prediction_weight:
            inputs = self.spec.action_size if self.spec.actions == "continuous" else len(self.spec.choices)
            self.predictor = self.trained(Head(self.layout, 1 + self.layout.features, inputs, depth=1))
        self.copies = [part for part in self._networks().values() if isinstance(part, MomentumCopy)]
        self.graphs: dict[Due, Captured[Metrics]] = {}
        self.compiled_critic_loss = self.compiled(self.critic_loss)

    @abstractmethod
    def target(self, batch: Batch, next_features: Tensor, noise: Tensor) -> Tensor:
        """The atoms `[B, H, J]` that every view regresses on."""

    @abstractmethod
    def estimate(self, batch: Batch, features: Tensor, action: Tensor) -> Tensor:
        """The critics' quantiles `[critics, views * B, H, M]` for the stored actions."""

    def improve_policy(self, batch: Batch, features: Tensor, noise: Tensor) -> Metrics:
        """Agents that act greedily on their critic have no actor to train."""
        return {}

    def compiled(self, loss: Loss) -> Loss:
        return torch.compile(loss, fullgraph=True, dynamic=False) if self.compute.compile else loss  # type: ignore[return-value]

    def update(self, batch: Batch, frames: int) -> Metrics:
        config = self.config
        self.follow_schedules(frames)
        self.noise_std.fill_(self.exploration(frames))
        # A draw for each next_obs view, and two for the actor: its weak and its strong view.
        noise = self.noise("update", len(batch.next_obs) + 2, len(batch.action), self.spec.action_size)
        due = Due(self.updates % config.actor_every == 0, self.updates % config.target_every == 0)
        self.updates += 1
        if not self.compute.captures:
            return self.step(batch, noise, due)
        if due not in self.graphs:
            self.graphs[due] = Captured(lambda noise, *batch: self.step(Batch(*batch), noise, due))
        metrics = self.graphs[due](noise, *batch)
        return dict(zip(metrics, torch.stack(list(metrics.values())).unbind(), strict=True))  # a copy that lasts

    def step(self, batch: Batch, noise: Tensor, due: Due) -> Metrics:
        loss, features, metrics = self.compiled_critic_loss(batch, noise[:-2].flatten(0, 1))
        descend(loss, [*self.critics, self.predictor, self.encoder_under_critic], self.config.max_grad_norm)
        if due.actor:
            metrics |= self.improve_policy(batch, features, noise[-2:])
        if due.targets:
            for copy in self.copies:
                copy.follow()
        return metrics

    @property
    def encoder_under_critic(self) -> Trained[nn.Module] | None:
        return None if self.config.state_critic else self.encoder

    def encode(self, encoder: nn.Module, views: Tensor) -> Tensor:
        features: Tensor = encoder(views.flatten(0, 1))
        return features

    def critic_inputs(self, batch: Batch) -> Tensor:
        views = batch.obs if batch.strong_obs is None else torch.cat([batch.obs, batch.strong_obs])
        return self.encode(self.encoder.working, views)

    def critic_loss(self, batch: Batch, noise: Tensor) -> tuple[Tensor, Tensor, Metrics]:
        size = len(batch.action)
        with torch.no_grad():
            next_features = self.encode((self.momentum or self.encoder).working, batch.next_obs)
            target = self.target(batch, next_features, noise)
        features = self.critic_inputs(batch)
        action = batch.action.repeat(len(features) // size, 1)
        estimate = self.estimate(batch, features, action).unflatten(1, (-1, size))

        regress = quantile_huber if self.config.kind.distributional else squared_error
        loss = regress(estimate, target)
        estimate = estimate.detach()
        # In the order of cause and effect, which is how a NaN is traced to its source.
        metrics = {"target": target.mean(), "value": estimate.mean(), "critic_loss": loss.detach()}
        if self.config.kind.distributional:
            metrics["quantile_spread"] = (estimate[..., -1] - estimate[..., 0]).mean()
        if self.predictor:
            prediction = self.prediction_loss(batch, features, action, next_features)
            metrics["prediction_loss"] = prediction.detach()
            loss = loss + self.config.prediction_weight * prediction
        return loss, features.detach(), metrics

    def prediction_loss(self, batch: Batch, features: Tensor, action: Tensor, next_features: Tensor) -> Tensor:
        """A denser signal for the encoder than values alone: predict the reward and the next latent."""
        assert self.predictor is not None
        if self.spec.actions != "continuous":
            action = action == torch.arange(len(self.spec.choices), device=action.device)
        size = len(batch.action)
        predicted = self.predictor.working(features, action).unflatten(0, (-1, size))
        reward, latent = predicted.split([1, predicted.shape[-1] - 1], dim=-1)
        actual = next_features.float().unflatten(0, (-1, size))
        if batch.strong_obs is not None:
            actual = actual.repeat(2, 1, 1)
        reward_error = squared_error(reward, batch.reward[:, -1:] / self.config.n_step)
        return reward_error + self.config.latent_weight * info_nce(latent, actual)
