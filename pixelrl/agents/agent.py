"""What an agent is put together from: its networks, a critic loss, perhaps an actor loss, and a way to explore.

update.py makes its updates, and acting.py acts with it.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from pixelrl.agents.acting import Acting
from pixelrl.agents.auxiliary import Auxiliary
from pixelrl.agents.critics import CriticLoss, regression
from pixelrl.agents.exploration import Exploration, HeldNoise
from pixelrl.agents.inheritance import Inheritance
from pixelrl.agents.update import Updater
from pixelrl.backend.compute import Compute
from pixelrl.backend.precision import products_in
from pixelrl.backend.transfer import CPU, batch_of_one
from pixelrl.bundle import each, with_last_actions
from pixelrl.core import Batch, Metrics, Needs
from pixelrl.encoders.conv import Encoder
from pixelrl.encoders.remembering import Remembering
from pixelrl.imaging.resizing import fit
from pixelrl.networks.mlp import Layout
from pixelrl.networks.optimiser import Adam
from pixelrl.networks.policy import Actor
from pixelrl.networks.registry import Networks, evaluating
from pixelrl.networks.soap import Soap
from pixelrl.settings import fields
from pixelrl.settings.groups import LearningSettings, NetworkSettings
from pixelrl.settings.options import ActorCritic, Exploring, OffPolicySettings
from pixelrl.spec import EnvSpec
from pixelrl.support.streams import Streams

FINAL_LR_SHARE = 0.1


@dataclass(frozen=True)
class AgentSetup:
    """All that an agent is made from."""

    settings: Any
    """This run's values of the agent's own `Settings`."""
    networks: NetworkSettings
    learning: LearningSettings
    spec: EnvSpec
    envs: int
    input_size: int
    """The side of the augmented images; 0 from state."""
    augmented: bool
    auxiliaries: Sequence[tuple[type[Auxiliary], fields.Settings]]


class Agent(ABC):
    Settings: ClassVar[type[fields.Settings]] = OffPolicySettings
    """Its base declares the agent's feed: a replay, or with `RolloutSettings` the newest rollout."""
    actions: ClassVar[tuple[str, ...]] = ("continuous",)
    """The kinds that it takes. A discrete action is the number of a choice, in a column of its own."""
    needs = Needs()

    def __init__(self, setup: AgentSetup, encoder: Encoder, compute: Compute, streams: Streams) -> None:
        self.setup, self.settings, self.spec = setup, setup.settings, setup.spec
        self.compute, self.streams = compute, streams
        self.replays: bool = setup.settings.replays
        self.updates = 0

        learning = setup.learning
        soap = partial(Soap, dtype=compute.dtype, adam_for_values=learning.value_optimiser == "adam")
        self.networks = Networks(compute.device, learning.lr, soap if learning.optimiser == "soap" else Adam)
        self._take_encoder(encoder)
        self.policy = Actor(encoder, self.build(), self.spec, setup.input_size).eval()
        self.auxiliaries = [made for kind, settings in setup.auxiliaries if (made := kind(self, settings)).weight]
        for auxiliary in self.auxiliaries:
            auxiliary.build()
        self.inheritance = Inheritance(self.networks, self.policy, self.leaning) if setup.networks.init_from else None
        self.networks.refuse_strays(self)

        self.all_needs = reduce(or_, [auxiliary.needs for auxiliary in self.auxiliaries], self.needs)
        self.updater = Updater(self)
        self.acting = Acting(self)

    def blank_batch(self, device: torch.device = CPU) -> Any:
        """One observation, as the encoder takes it."""
        obs, count = batch_of_one(self.spec.blank(), device), self.setup.networks.last_actions
        return with_last_actions(obs, torch.zeros(1, count, self.spec.action_size, device=device)) if count else obs

    def _take_encoder(self, encoder: Encoder) -> None:
        sizes, spec, size = self.setup.networks, self.spec, self.setup.input_size
        with torch.no_grad(), evaluating(encoder):
            features = encoder(fit(self.blank_batch(), size) if size else self.blank_batch()).shape[-1]
        remembered = encoder.size if isinstance(encoder, Remembering) else 0
        vectors = spec.frame_stack * sum(part.shape[0] for part in spec.vectors) + remembered
        self.layout = Layout(
            features, sizes.trunk_size, sizes.hidden_size, sizes.layer_norm, sizes.orthogonal_init, vectors, remembered
        )
        if sizes.freeze_encoder:
            encoder.requires_grad_(False)
        # A critic that reads the state never reaches the encoder.
        self.networks.trained("encoder", encoder, by="actor" if spec.state_size else "critic")
        self.encoder = self.momentum_encoder = encoder
        if self.replays and self.settings.momentum_encoder:
            self.momentum_encoder = self.networks.following("momentum", encoder, tau=self.settings.encoder_tau)

    # What a subclass writes.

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
        """The action to take in training, for each row of the features and of the noise. See `acts_with`."""

    def make_exploration(self) -> Exploration:
        """What draws `explore`'s noise."""
        settings = self.settings
        size = settings.exploration if isinstance(settings, Exploring) else None
        plain = Exploration(self.spec, self.setup.envs, self.streams["exploration"], size)
        holds = isinstance(settings, ActorCritic) and settings.noise_hold > 1
        return HeldNoise(plain, self.networks, settings.noise_hold) if holds else plain

    def minibatches(self, batch: Any) -> Iterator[Any]:
        """What each update learns from."""
        self.notice(batch.obs)
        yield batch

    @staticmethod
    def leaning(policy: Actor, obs: Tensor) -> Tensor:
        """What --init-from anchors: a measure of what a policy would do, with a gradient."""
        return policy.first_action(policy.features(obs))

    def value(self, features: Tensor) -> Tensor | None:
        """For the logs: the discounted return that the critics expect, if there are any to ask. Its mean is taken."""
        return None

    def follow_schedules(self, frames: int) -> None:
        """Called before each update. A value that changes with time is best written into a tensor here, in place."""
        learning = self.setup.learning
        factors = self.inheritance.lr_factors(self.updates) if self.inheritance else {}
        self.networks.schedule(learning.lr * (1 - learning.decayed(frames) * (1 - FINAL_LR_SHARE)), factors)

    # What its losses call.

    def encode(self, batch: Batch) -> Tensor:
        """`[views * B, features]`: the weak views of obs, and then the strong ones if there are any."""
        views = batch.obs
        if batch.strong_obs is not None:
            views = each(lambda *both: torch.cat(both), batch.obs, batch.strong_obs)
        features: Tensor = self.encoder(views.flatten(0, 1))
        return features

    @torch.no_grad()
    def encode_next(self, batch: Batch) -> Tensor:
        features: Tensor = self.momentum_encoder(batch.next_obs.flatten(0, 1))
        return features

    def regress(self, estimate: Tensor, target: Tensor, features: Tensor, next_features: Tensor) -> CriticLoss:
        """Every view in `estimate[critics, views * B, H, M]` regresses on the one `target[B, H, J]`."""
        estimate, errors = estimate.unflatten(1, (-1, len(target))), None
        if self.all_needs.priority:
            errors = (estimate.detach().mean(-1) - target.mean(-1)).abs().mean((0, 1, 3))
        return CriticLoss(*regression(estimate, target, self.settings), features, next_features, errors)

    def log_scalar(self, name: str, value: Tensor | float) -> None:
        """TensorBoard gets its mean over updates, as `update/NAME`."""
        self.updater.logged_scalars[name] = torch.as_tensor(value, device=self.compute.device).float().reshape(())

    def log_image(self, name: str, image: Tensor) -> None:
        """TensorBoard gets the latest at each evaluation, as `update/NAME`."""
        self.updater.logged_images[name] = image.detach()

    def notice(self, obs: Tensor) -> None:
        """Update the running statistics of vectors. An encoder that was frozen after it had learnt keeps its own."""
        if not self.spec.vectors:
            return
        settings = self.setup.networks
        never_learns = settings.freeze_encoder and not settings.encoder_from and not settings.init_from
        if never_learns or any(parameter.requires_grad for parameter in self.encoder.parameters()):
            for encoder in dict.fromkeys([self.encoder, self.momentum_encoder]):
                encoder.notice(obs)

    def precision(self) -> torch.autocast:
        return products_in(self.compute.dtype, self.compute.device)

    # What the loop calls.

    def update(self, batch: Any, frames: int) -> Metrics:
        return self.updater.update(batch, frames)

    @property
    def computed_by(self) -> str:
        return self.updater.computed_by

    def tensors(self) -> dict[str, Tensor]:
        """The live tensors that a checkpoint must hold."""
        return self.networks.tensors() | self.acting.copies

    def restore(self, stored: dict[str, Tensor]) -> None:
        self.networks.restore(stored)
        self.acting.restore(stored)
