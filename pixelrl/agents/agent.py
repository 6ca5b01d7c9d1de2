"""What an agent is put together from: its networks, a critic loss, perhaps an actor loss, and a way to explore."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain
from operator import or_
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from pixelrl.agents.auxiliary import Auxiliary
from pixelrl.agents.critics import regression
from pixelrl.agents.exploration import HeldNoise
from pixelrl.agents.inheritance import Inheritance
from pixelrl.backend.compute import Compute
from pixelrl.backend.kernels import in_use
from pixelrl.backend.precision import products_in
from pixelrl.backend.recording import Recording
from pixelrl.backend.transfer import batch_of_one, to_device
from pixelrl.bundle import each
from pixelrl.core import Array, Batch, Metrics, Needs
from pixelrl.encoders.conv import Encoder
from pixelrl.errors import InputError
from pixelrl.networks.mlp import Layout
from pixelrl.networks.optimiser import Adam, descend
from pixelrl.networks.policy import PolicyNetwork
from pixelrl.networks.registry import Networks
from pixelrl.networks.soap import Soap
from pixelrl.settings import fields
from pixelrl.settings.groups import LearningSettings, NetworkSettings
from pixelrl.settings.options import ActorCritic, ActorDelay, OffPolicySettings
from pixelrl.spec import EnvSpec, Observed
from pixelrl.support.streams import Streams

FINAL_LR_SHARE = 0.1
DECIDE_HOW_IT_ACTS = ("build", "explore", "exploration_noise", "begin_episode", "act")
OPTION_TYPES = {bool, int, float, str}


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


class CriticLoss(NamedTuple):
    loss: Tensor
    metrics: Metrics
    features: Tensor
    """What `encode` gave. The auxiliary losses train through these, and the actor gets them detached."""
    next_features: Tensor
    """What `encode_next` gave."""
    errors: Tensor | None = None
    """[B], how far each sample's value is from its target. Only priorities need them."""


class Due(NamedTuple):
    actor: bool
    targets: bool
    anchor: bool = False


class Outcome(NamedTuple):
    names: list[str]
    values: Tensor
    errors: Tensor | None
    images: dict[str, Tensor]


class Agent(ABC):
    Settings: ClassVar[type[fields.Settings]] = OffPolicySettings
    actions: ClassVar[tuple[str, ...]] = ("continuous",)
    needs = Needs()
    off_policy: ClassVar[bool] = True

    def __init__(self, setup: AgentSetup, encoder: Encoder, compute: Compute, streams: Streams) -> None:
        self.setup, self.settings, self.spec = setup, setup.settings, setup.spec
        self.compute, self.streams = compute, streams
        self.updates = 0
        self.errors: Tensor | None = None
        self.images: dict[str, Tensor] = {}
        """Those two are the latest update's."""
        self._logged_scalars: Metrics = {}
        self._logged_images: dict[str, Tensor] = {}
        self._recordings: dict[Hashable, Recording[Any]] = {}

        soap = partial(Soap, dtype=compute.dtype)
        self.networks = Networks(
            compute.device, setup.learning.lr, soap if setup.learning.optimiser == "soap" else Adam
        )
        self._take_encoder(encoder)
        self.policy = PolicyNetwork(encoder, self.build(), setup.input_size).eval()
        self.auxiliaries = [made for kind, settings in setup.auxiliaries if (made := kind(self, settings)).weight]
        for auxiliary in self.auxiliaries:
            auxiliary.build()
        self._held_noise = None
        if isinstance(self.settings, ActorCritic) and self.settings.noise_hold > 1:
            self._held_noise = HeldNoise(self.networks, setup.envs, self.spec.action_size, self.settings.noise_hold)
        self.inheritance = Inheritance(self.networks, self.policy) if setup.networks.init_from else None
        self.networks.refuse_strays(self)

        self.all_needs = reduce(or_, [auxiliary.needs for auxiliary in self.auxiliaries], self.needs)
        self.actor_every = self.settings.actor_every if isinstance(self.settings, ActorDelay) else 1
        self._losses = (self._with_auxiliaries, self.actor_loss)
        self._compiled_losses = (compute.compiled(self._with_auxiliaries), compute.compiled(self.actor_loss))
        self.acting = self._lagging_copy() if self.can_lag else self
        """What the loop acts with."""

    def _take_encoder(self, encoder: Encoder) -> None:
        sizes, spec, networks = self.setup.networks, self.spec, self.networks
        random_state = torch.get_rng_state()
        with torch.no_grad():
            features = PolicyNetwork(encoder.eval(), nn.Identity(), self.setup.input_size)(batch_of_one(spec.blank()))
        self._encoder_samples = not torch.equal(random_state, torch.get_rng_state())
        vectors = spec.frame_stack * sum(part.shape[0] for part in spec.vectors)
        self.layout = Layout(
            features.shape[-1], sizes.trunk_size, sizes.hidden_size, sizes.layer_norm, sizes.orthogonal_init, vectors
        )
        if sizes.freeze_encoder:  # it then never leaves evaluation mode, so its batch norms keep their statistics too
            networks.kept("encoder", encoder.requires_grad_(False))
        else:  # a critic that reads the state never reaches the encoder
            networks.trained("encoder", encoder, by="actor" if spec.state_size else "critic")
        self.encoder = self.momentum_encoder = encoder
        if self.off_policy and self.settings.momentum_encoder:
            self.momentum_encoder = networks.following("momentum", encoder, tau=self.settings.encoder_tau)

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
        """The action to take in training, for each row of the features and of the `exploration_noise`."""

    def value(self, features: Tensor) -> Tensor:
        """The saliency image shows the gradient of this. Without a critic to ask, it shows what moves the action."""
        action: Tensor = self.policy.head(features)
        return action.square()

    def follow_schedules(self, frames: int) -> None:
        """Called before each update. A value that changes with time is best written into a tensor here, in place."""
        learning = self.setup.learning
        fallen = min(max(2 * frames / learning.lr_decay_frames - 1, 0), 1) if learning.lr_decay_frames else 0
        factors = self.inheritance.lr_factors(self.updates) if self.inheritance else {}
        self.networks.schedule(learning.lr * (1 - fallen * (1 - FINAL_LR_SHARE)), factors)

    def begin_episode(self, lane: int) -> None:  # noqa: B027
        """Only agents whose exploration noise is correlated in time have something to do here."""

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
        self._logged_scalars[name] = torch.as_tensor(value, device=self.compute.device).float().reshape(())

    def log_image(self, name: str, image: Tensor) -> None:
        """TensorBoard gets the latest at each evaluation, as `update/NAME`."""
        self._logged_images[name] = image.detach()

    # Learning.

    def _with_auxiliaries(self, batch: Batch, noise: Tensor) -> CriticLoss:
        own = CriticLoss(*self.critic_loss(batch.looking_ahead(self.needs.future_steps), noise))
        loss, metrics = own.loss, own.metrics
        for auxiliary in self.auxiliaries:
            by_view = (rows.unflatten(0, (-1, len(batch.action))) for rows in (own.features, own.next_features))
            extra = auxiliary.loss(batch.looking_ahead(auxiliary.needs.future_steps), *by_view)
            metrics[f"{auxiliary.name}_loss"] = extra
            loss = loss + auxiliary.weight * extra
        return CriticLoss(loss, metrics, own.features.detach(), own.next_features, own.errors)

    def step(self, due: Due, compiled: bool, batch: Batch, noise: Tensor) -> Outcome:
        """One update, on tensors alone: descend on the critic loss, then on the actor loss, then move the copies."""
        networks = self.networks
        critic_loss, actor_loss = self._compiled_losses if compiled else self._losses
        with networks.learning():
            with self.precision():
                loss, metrics, features, _, errors = critic_loss(batch, noise[:-2].flatten(0, 1))
            descend(loss, networks.trained_by["critic"], self.setup.learning.max_grad_norm)
            if due.actor and networks.trained_by["actor"]:
                with self.precision():
                    own_batch = batch.looking_ahead(self.needs.future_steps)
                    loss, more = actor_loss(own_batch, features, noise[-2:].flatten(0, 1))
                    if due.anchor and self.inheritance:
                        loss = self.inheritance.anchored(loss, batch.obs[0])
                descend(loss, networks.trained_by["actor"])
                metrics |= more
        if due.targets:
            networks.follow()
        metrics, images = metrics | self._logged_scalars, dict(self._logged_images)
        self._logged_scalars.clear()
        self._logged_images.clear()
        return Outcome(list(metrics), torch.stack([value.detach() for value in metrics.values()]), errors, images)

    def update(self, batch: Any, frames: int) -> Metrics:
        # For the update before this one. Done now, it mostly opens a burst, when the other core has work of its own.
        self.networks.adapt_optimisers(self.updates)
        self.follow_schedules(frames)
        self.notice(batch.obs)
        shape = (len(batch.next_obs) + 2, len(batch.action), self.spec.action_size)
        noise = to_device(self.streams["update"].standard_normal(shape, dtype=np.float32), self.compute.device)
        anchor = bool(self.inheritance and self.inheritance.loosen(self.updates))
        due = Due(self.updates % self.actor_every == 0, self.updates % self.settings.target_every == 0, anchor)
        self.updates += 1
        step = partial(self.step, due, self.compute.compiles and not self.networks.hooked())
        names, values, errors, images = self.run((due, batch.obs.shape), step, batch, noise)
        self.images.update(images)
        if self.all_needs.priority:
            if errors is None or errors.shape != batch.action.shape[:1]:
                raise InputError("Priorities need each sample's error. Return them as CriticLoss's `errors`, [B].")
            self.errors = errors.detach()
        return dict(zip(names, values.clone().unbind(), strict=True))

    def notice(self, obs: Tensor) -> None:
        """Update the running statistics of vectors. An encoder that was loaded and frozen keeps those it came with."""
        settings = self.setup.networks
        if self.layout.vectors and not (settings.freeze_encoder and (settings.encoder_from or settings.init_from)):
            for encoder in dict.fromkeys([self.encoder, self.momentum_encoder]):
                encoder.notice(obs)

    def precision(self) -> torch.autocast:
        return products_in(self.compute.dtype, self.compute.device)

    def run(self, key: Hashable, function: Callable[..., Any], *inputs: Any) -> Any:
        """Call `function` with the C++ operations, and from its recording unless that would skip a hook."""
        if self.compute.records and not self.networks.hooked():
            if key not in self._recordings:
                self._recordings[key] = self.compute.recording(function)
            function = self._recordings[key]
        with in_use(self.compute.kernels):
            return function(*inputs)

    @property
    def recorded(self) -> bool:
        """Whether its updates so far could be recorded."""
        return any(recording.player for key, recording in self._recordings.items() if key != "acting")

    @property
    def computed_by(self) -> str:
        compute = self.compute
        way = "torch.compile" if compute.compiles and self.off_policy else "PyTorch"
        if compute.kernels and compute.kernels.used:
            way = f"C++ operations and {way}"
        if compute.records:
            way += ", as a CUDA graph" if compute.device.type == "cuda" else ", recorded"
        return way

    # Acting.

    def _is_built_in(self, method: str) -> bool:
        return bool(getattr(self, method).__module__.startswith("pixelrl."))

    @property
    def can_lag(self) -> bool:
        """Whether acting may use a copy of the policy while the original learns.

        A rollout must come from the very weights that learn from it. A user's way of acting might read any state.
        An encoder that samples would share PyTorch's random numbers with the update, in an order set by timing.
        """
        return self.off_policy and not self._encoder_samples and all(map(self._is_built_in, DECIDE_HOW_IT_ACTS))

    def _lagging_copy(self) -> Self:
        lagging, copies = copy.copy(self), dict[int, Any]()
        self.networks.kept("acting", copy.deepcopy(self.policy, copies).requires_grad_(False))
        vars(lagging).update({name: copies[id(value)] for name, value in vars(self).items() if id(value) in copies})
        lagging._recordings = {}
        del lagging.updates  # reading it must fail, since it would stay 0
        policies = (lagging.policy, self.policy)
        self._paired_tensors = [[each.detach() for each in chain(p.parameters(), p.buffers())] for p in policies]
        self._paired_layers = list(zip(*(map(vars, policy.modules()) for policy in policies), strict=True))
        return lagging

    def refresh_acting(self) -> None:
        if self.acting is not self:
            copies, originals = self._paired_tensors
            torch._foreach_copy_(copies, originals)
            for lagging, newest in self._paired_layers:  # a schedule or a callback may have set a layer's option
                lagging.update({name: value for name, value in newest.items() if type(value) in OPTION_TYPES})

    def exploration_noise(self, frames: int, lanes: Sequence[int]) -> Array:
        """A row for each environment. Only those in `lanes` are about to act on theirs."""
        rng = self.streams["exploration"]
        fresh = rng.standard_normal((self.setup.envs, self.spec.action_size), dtype=np.float32)
        return self._held_noise(fresh, lanes, rng) if self._held_noise else fresh

    @torch.no_grad()
    def _explore_from(self, obs: Tensor, noise: Tensor) -> Tensor:
        features = self.policy.features(obs)
        if self._is_built_in("explore"):
            return self.explore(features, noise).float()
        # A user's `explore` is promised one observation at a time.
        return torch.cat(list(map(self.explore, features.split(1), noise.split(1)))).float()

    def act(self, observations: Sequence[Observed], frames: int, lanes: Sequence[int]) -> Array:
        """An action for each environment's observation, as one batch. Only those of `lanes` will be taken."""
        device = self.compute.device
        stacks = each(lambda *parts: to_device(np.array(parts), device), *observations)
        noise = to_device(self.exploration_noise(frames, lanes), device)
        actions: Array = self.run("acting", self._explore_from, stacks, noise).cpu().numpy()
        return actions.copy()
