"""What an agent is put together from: its networks, a critic loss, perhaps an actor loss, and a way to explore."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import chain
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pixelrl.agents.auxiliary import Auxiliary
from pixelrl.agents.held_noise import HeldNoise
from pixelrl.backend.compute import Compute
from pixelrl.backend.kernels import in_use
from pixelrl.backend.precision import products_in
from pixelrl.backend.transfer import batch_of_one, to_device
from pixelrl.bundle import each, leaves, refilled
from pixelrl.core import Array, Batch, Metrics
from pixelrl.encoders.conv import Encoder
from pixelrl.networks.mlp import Layout
from pixelrl.networks.optimiser import descend
from pixelrl.networks.policy import PolicyNetwork
from pixelrl.networks.registry import LossName, Networks
from pixelrl.settings import fields
from pixelrl.settings.agents import agent_settings
from pixelrl.settings.config import Config
from pixelrl.settings.options import ActorCritic, ActorDelay, OffPolicySettings, StateCritic
from pixelrl.spec import EnvSpec, Observed
from pixelrl.support.streams import Streams

FINAL_LR_SHARE = 0.1


class CriticLoss(NamedTuple):
    loss: Tensor
    metrics: Metrics
    features: Tensor
    """What `encode` gave. The auxiliary losses train through these, and the actor gets them detached."""
    next_features: Tensor
    """What `encode_next` gave."""


class Due(NamedTuple):
    actor: bool
    targets: bool


class Agent(ABC):
    Settings: ClassVar[type[fields.Settings]] = OffPolicySettings
    replayable: ClassVar[bool] = False
    """A user's class sets this itself if its losses make the same computation each time, and so may be recorded."""
    settings: Any
    """This run's values of `Settings`."""

    def __init__(
        self,
        config: Config,
        spec: EnvSpec,
        encoder: Encoder,
        input_size: int,
        compute: Compute,
        streams: Streams,
        auxiliaries: Sequence[Callable[["Agent"], Auxiliary]] = (),
    ) -> None:
        self.config, self.spec, self.compute, self.streams = config, spec, compute, streams
        self.settings = config.part(agent_settings(config.agent))
        self.updates = 0
        self.lane = 0
        """Which of the run's environments it is acting in."""
        with torch.no_grad():
            blank = batch_of_one(spec.blank())
            features = PolicyNetwork(encoder.eval(), nn.Identity(), input_size).features(blank).shape[-1]
        vectors = spec.frame_stack * sum(part.shape[0] for part in spec.vectors)
        sizes = (features, config.trunk_size, config.hidden_size)
        self.layout = Layout(*sizes, config.layer_norm, config.orthogonal_init, vectors)

        self.networks = Networks(compute.device, config.lr)
        # A critic that reads the state never reaches the encoder.
        trainer: LossName = "actor" if config.part(StateCritic).state_critic else "critic"
        self.encoder = self.momentum_encoder = self.networks.trained("encoder", encoder, by=trainer)
        pace = config.part(OffPolicySettings)
        if config.has(OffPolicySettings) and pace.momentum_encoder:
            self.momentum_encoder = self.networks.following("momentum", encoder, tau=pace.encoder_tau)
        self.policy = PolicyNetwork(encoder, self.build(), input_size).eval()
        self.auxiliaries = [made for make in auxiliaries if (made := make(self)).weight]
        for auxiliary in self.auxiliaries:
            auxiliary.build()
        self._held_noise = None
        if (longest := config.part(ActorCritic).noise_hold) > 1:
            self._held_noise = self.networks.kept("held_noise", HeldNoise(config.envs, spec.action_size, longest))
        self.networks.refuse_strays(self)

        self._every = (config.part(ActorDelay).actor_every, pace.target_every)
        self._losses = (self._with_auxiliaries, self.actor_loss)
        self._compiled_losses = (compute.compiled(self._with_auxiliaries), compute.compiled(self.actor_loss))
        self._recordings: dict[Hashable, Any] = {}

    @abstractmethod
    def build(self) -> nn.Module:
        """Make the heads with `self.networks`. Return the one that maps features to an action, without exploration."""

    def critic_loss(self, batch: Batch, noise: Tensor) -> CriticLoss:
        """`noise[K * B, actions]` is standard normal: a draw for each view of next_obs."""
        raise NotImplementedError(f"{type(self).__name__} needs a critic_loss")

    def actor_loss(self, batch: Batch, features: Tensor, noise: Tensor) -> tuple[Tensor, Metrics]:
        """Only for an agent with networks that are trained `by="actor"`. `noise[2 * B, actions]` is standard normal."""
        raise NotImplementedError(f"{type(self).__name__} needs an actor_loss")

    @abstractmethod
    def explore(self, features: Tensor, noise: Tensor) -> Tensor:
        """The action to take in training, for one observation and the `exploration_noise`."""

    def value(self, features: Tensor) -> Tensor:
        """What the saliency image shows the gradient of. Without a value, that is what moves the action."""
        action: Tensor = self.policy.head(features)
        return action.square()

    def encode(self, batch: Batch) -> Tensor:
        """`[views * B, features]`: the weak views of obs, and then the strong ones if there are any."""
        views = (
            batch.obs if batch.strong_obs is None else each(lambda *both: torch.cat(both), batch.obs, batch.strong_obs)
        )
        features: Tensor = self.encoder(views.flatten(0, 1))
        return features

    @torch.no_grad()
    def encode_next(self, batch: Batch) -> Tensor:
        features: Tensor = self.momentum_encoder(batch.next_obs.flatten(0, 1))
        return features

    def _with_auxiliaries(self, batch: Batch, noise: Tensor) -> tuple[Tensor, Metrics, Tensor]:
        loss, metrics, features, next_features = self.critic_loss(batch, noise)
        for auxiliary in self.auxiliaries:
            by_view = (rows.unflatten(0, (-1, len(batch.action))) for rows in (features, next_features))
            metrics[f"{auxiliary.name}_loss"] = extra = auxiliary.loss(batch, *by_view)
            loss = loss + auxiliary.weight * extra
        return loss, metrics, features.detach()

    def step(self, due: Due, noise: Tensor, *columns: Any) -> tuple[list[str], Tensor]:
        """One update, on tensors alone. Returns the metrics' names and values."""
        batch, networks = Batch(*columns), self.networks
        critic_loss, actor_loss = self._losses if networks.hooked() else self._compiled_losses
        with networks.learning():
            with self.precision():
                loss, metrics, features = critic_loss(batch, noise[:-2].flatten(0, 1))
            descend(loss, networks.trained_by["critic"], self.config.max_grad_norm)
            if due.actor and networks.trained_by["actor"]:
                with self.precision():
                    loss, more = actor_loss(batch, features, noise[-2:].flatten(0, 1))
                descend(loss, networks.trained_by["actor"])
                metrics |= more
        if due.targets:
            networks.follow()
        return list(metrics), torch.stack([value.detach() for value in metrics.values()])

    def update(self, batch: Any, frames: int) -> Metrics:
        self.follow_schedules(frames)
        self.notice(batch.obs)
        noise = self.noise("update", len(batch.next_obs) + 2, len(batch.action), self.spec.action_size)
        due = Due(*(self.updates % every == 0 for every in self._every))
        self.updates += 1
        names, values = self._run((due, batch.obs.shape), partial(self.step, due), noise, *batch)
        return dict(zip(names, values.clone().unbind(), strict=True))

    def notice(self, obs: Tensor) -> None:
        for encoder in dict.fromkeys([self.encoder, self.momentum_encoder]) if self.layout.vectors else ():
            encoder.notice(obs)

    def _run(self, key: Hashable, function: Callable[..., Any], *inputs: Tensor | None) -> Any:
        """With the fast operations, and from a recording unless that would skip a hook."""
        if len(self.spec.parts) > 1:  # a recording takes plain tensors
            whole, like = function, [each(lambda _: None, value) for value in inputs]
            function, inputs = lambda *flat: whole(*refilled(like, flat)), tuple(chain(*map(leaves, inputs)))
        if self.compute.replays and not self.networks.hooked():
            function = self._recordings.get(key) or self._recordings.setdefault(key, self.compute.recorded(function))
        with in_use(self.compute.kernels):
            return function(*inputs)

    @property
    def replaying(self) -> bool:
        return any(recording.replaying for key, recording in self._recordings.items() if key != "acting")

    @property
    def computed_by(self) -> str:
        """What has computed the updates so far."""
        compute = self.compute
        ways = ["torch.compile" if compute.compiles and self.config.has(OffPolicySettings) else "PyTorch"]
        if compute.kernels and compute.kernels.used:
            ways.insert(0, "C++ operations")
        replayed = (", as a CUDA graph" if compute.device.type == "cuda" else ", replayed") * self.replaying
        return " and ".join(ways) + replayed

    def precision(self) -> torch.autocast:
        return products_in(self.compute.dtype, self.compute.device)

    def noise(self, stream: str, *shape: int) -> Tensor:
        return to_device(self.streams[stream].standard_normal(shape, dtype=np.float32), self.compute.device)

    def follow_schedules(self, frames: int) -> None:
        """Before each update. A value that changes with time goes into a tensor here, in place."""
        length = self.config.lr_decay_frames
        fallen = min(max(2 * frames / length - 1, 0), 1) if length else 0
        self.networks.schedule(self.config.lr * (1 - fallen * (1 - FINAL_LR_SHARE)))

    def begin_episode(self) -> None:  # noqa: B027
        """Only agents with correlated exploration noise have something to do here."""

    def exploration_noise(self, frames: int) -> Tensor:
        fresh = self.noise("exploration", 1, self.spec.action_size)
        return self._held_noise(fresh, self.lane, self.streams["exploration"]) if self._held_noise else fresh

    @torch.no_grad()
    def _explore_from(self, obs: Tensor, noise: Tensor) -> Tensor:
        return self.explore(self.policy.features(obs), noise).float()

    def act(self, obs: Observed, frames: int) -> Array:
        stacks = batch_of_one(obs, self.compute.device)
        action: Array = self._run("acting", self._explore_from, stacks, self.exploration_noise(frames)).cpu().numpy()
        return action[0].copy()

    def inspect(self, stacks: Any) -> tuple[Any, Any]:
        """The encoder's maps, and the value's gradient, part by part."""
        pixels = each(lambda part: part.to(self.compute.device).float().requires_grad_(), stacks)
        gradients = torch.autograd.grad(self.value(self.policy.features(pixels)).sum(), leaves(pixels))
        with torch.no_grad():
            return self.encoder.maps(pixels), refilled([pixels], gradients)[0]
