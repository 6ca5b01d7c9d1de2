"""An update: descend on the critic loss, then on the actor loss, and then move the target copies."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pixelrl.agents.critics import CriticLoss
from pixelrl.backend.kernels import in_use
from pixelrl.backend.recording import Recordings
from pixelrl.backend.transfer import to_device
from pixelrl.core import Batch, Metrics
from pixelrl.errors import InputError
from pixelrl.networks.optimiser import descend
from pixelrl.settings.options import ActorDelay

if TYPE_CHECKING:
    from pixelrl.agents.agent import Agent


class Due(NamedTuple):
    actor: bool
    targets: bool
    anchor: bool = False


class Outcome(NamedTuple):
    names: list[str]
    values: Tensor
    errors: Tensor | None
    images: dict[str, Tensor]


class Updater:
    def __init__(self, agent: "Agent") -> None:
        self.agent, self.networks, self.compute = agent, agent.networks, agent.compute
        settings, compute = agent.settings, agent.compute
        self.actor_every = settings.actor_every if isinstance(settings, ActorDelay) else 1
        self.target_every = settings.target_every if agent.replays else 1
        self.compiles = compute.compiles and agent.replays
        self._losses = (self._critic_loss, self._actor_loss)
        self._compiled_losses = (compute.compiled(self._critic_loss), compute.compiled(self._actor_loss))
        self.recordings = Recordings(
            "Updates run", compute.make_player, lambda: self.networks.updated_tensors().values(), self.compiles
        )
        self.recorded = compute.records
        """As far as is known: a rehearsal may find that updates cannot be."""
        self.errors: Tensor | None = None
        self.images: dict[str, Tensor] = {}
        """Those two are the latest update's."""
        self.logged_scalars: Metrics = {}
        self.logged_images: dict[str, Tensor] = {}

    def _critic_loss(self, batch: Batch, noise: Any) -> CriticLoss:
        """The agent's own, and the auxiliary losses."""
        agent = self.agent
        if not agent.replays:
            return agent.critic_loss(batch, noise)
        own = CriticLoss(*agent.critic_loss(batch.looking_ahead(agent.needs.future_steps), noise[:-2].flatten(0, 1)))
        loss, metrics = own.loss, own.metrics
        for auxiliary in agent.auxiliaries:
            by_view = (rows.unflatten(0, (-1, len(batch.action))) for rows in (own.features, own.next_features))
            extra = auxiliary.loss(batch.looking_ahead(auxiliary.needs.future_steps), *by_view)
            metrics[f"{auxiliary.name}_loss"] = extra
            loss = loss + auxiliary.weight * extra
        return CriticLoss(loss, metrics, own.features.detach(), own.next_features, own.errors)

    def _actor_loss(self, batch: Batch, features: Tensor, noise: Any) -> tuple[Tensor, Metrics]:
        own_batch = batch.looking_ahead(self.agent.needs.future_steps)
        return self.agent.actor_loss(own_batch, features, noise[-2:].flatten(0, 1))

    def step(self, due: Due, compiled: bool, batch: Any, noise: Tensor | None) -> Outcome:
        """One update, on tensors alone."""
        agent, networks = self.agent, self.networks
        critic_loss, actor_loss = self._compiled_losses if compiled else self._losses
        anchor = agent.inheritance if due.anchor else None
        with networks.learning():
            with agent.precision():
                loss, metrics, features, _, errors = critic_loss(batch, noise)
                if anchor and not agent.replays:  # one loss trains all, and its advantages are standardised
                    loss = loss + anchor.pull(batch.obs)
            descend(loss, networks.trained_by["critic"], agent.setup.learning.max_grad_norm)
            if due.actor and networks.trained_by["actor"]:
                with agent.precision():
                    loss, more = actor_loss(batch, features, noise)
                    if anchor:  # in proportion to the loss, so that the rewards' units do not matter (as in TD3+BC)
                        loss = loss + loss.detach().abs() * anchor.pull(batch.obs[0])
                descend(loss, networks.trained_by["actor"])
                metrics |= more
        if due.targets:
            networks.follow()
        metrics, images = metrics | self.logged_scalars, dict(self.logged_images)
        self.logged_scalars.clear()
        self.logged_images.clear()
        return Outcome(list(metrics), torch.stack([value.detach() for value in metrics.values()]), errors, images)

    def _noise(self, batch: Any) -> Tensor | None:
        if not self.agent.replays:
            return None
        shape = (len(batch.next_obs) + 2, len(batch.action), self.agent.spec.action_size)
        return to_device(self.agent.streams["update"].standard_normal(shape, dtype=np.float32), self.compute.device)

    def _learn_from(self, batch: Any, frames: int) -> Outcome:
        agent, networks = self.agent, self.networks
        # For the update before this one. Done now, it mostly opens a burst, when the other core has work of its own.
        networks.adapt_optimisers(agent.updates)
        self.recordings.between_calls(agent.follow_schedules, frames, often=True)
        anchor = bool(agent.inheritance and agent.inheritance.loosen(agent.updates))
        due = Due(agent.updates % self.actor_every == 0, agent.updates % self.target_every == 0, anchor)
        agent.updates += 1
        hooked, noise = networks.hooked(), self._noise(batch)
        step = partial(self.step, due, self.compiles and not hooked)
        with in_use(self.compute.kernels):
            if hooked:  # a recording would skip the hook, which may be C code that no witness sees
                self.recordings.disturb()
                outcome: Outcome = step(batch, noise)
            else:
                is_strong = agent.replays and batch.strong_obs is not None
                outcome = self.recordings.run(
                    (due, batch.obs.shape, is_strong, networks.which_learn()), step, batch, noise
                )
        self.images.update(outcome.images)
        return outcome._replace(values=outcome.values.clone())

    def update(self, batch: Any, frames: int) -> Metrics:
        """Learn from what the agent's feed gave: in one update from a replay's batch, and in many from a rollout."""
        outcomes = [self._learn_from(each, frames) for each in self.agent.minibatches(batch)]
        names, values, errors, _ = outcomes[-1]
        if len(outcomes) > 1:
            values = torch.stack([each.values for each in outcomes]).mean(0)
        if self.agent.all_needs.priority:
            if errors is None or errors.shape != batch.action.shape[:1]:
                raise InputError("Priorities need each sample's error. Return them as CriticLoss's `errors`, [B].")
            self.errors = errors.detach()
        return dict(zip(names, values.unbind(), strict=True))

    @property
    def computed_by(self) -> str:
        way = "torch.compile" if self.compiles else "PyTorch"
        if self.compute.kernels and self.compute.kernels.used:
            way = f"C++ operations and {way}"
        if self.recorded:
            way += ", as a CUDA graph" if self.compute.device.type == "cuda" else ", recorded"
        return way
