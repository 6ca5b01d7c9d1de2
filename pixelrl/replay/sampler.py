"""Batches from the ring, at a cost that does not depend on its size."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from pixelrl.backend.transfer import to_device
from pixelrl.core import Array, Batch
from pixelrl.errors import InputError
from pixelrl.replay.reward_scale import RewardScale
from pixelrl.replay.ring import Ring
from pixelrl.replay.views import Viewer

REDRAWS = 30


@dataclass
class Sampler:
    ring: Ring
    n_step: int
    discounts: Array
    viewer: Viewer
    rng: np.random.Generator
    device: torch.device
    reward_scale: RewardScale = field(default_factory=RewardScale, kw_only=True)
    recency: float = field(default=1.0, kw_only=True)

    def candidates(self, first: int, count: int) -> Array:
        """Slots from `first` on. The newest share `x ** recency` of them gets the share `x` of the draws."""
        written = self.ring.written
        if self.recency == 1:
            return self.rng.integers(first, written, count)
        return written - 1 - ((written - first) * self.rng.random(count) ** self.recency).astype(np.int64)

    def chances(self, numbers: Array) -> Array | None:
        """How `candidates` would share its draws among just these slots. None is evenly."""
        if self.recency == 1:
            return None
        behind = self.ring.written - numbers
        weights: Array = behind ** (1 / self.recency) - (behind - 1) ** (1 / self.recency)
        return weights / weights.sum()

    def draw(self, count: int) -> Array:
        """Slots that a step arrived at, whose earlier stack is still whole."""
        ring = self.ring
        first = ring.oldest + ring.lanes * ring.frame_stack if ring.oldest else 0
        numbers = np.zeros(count, np.int64)
        unfilled = np.arange(count)
        for _ in range(REDRAWS if ring.written else 0):
            numbers[unfilled] = self.candidates(first, len(unfilled))
            unfilled = unfilled[ring.age[numbers[unfilled] % ring.slots] == 0]
            if not len(unfilled):
                return numbers
        # Nearly all slots are first frames, so there can only be a few: list them.
        held = np.arange(first, ring.written)
        if not len(steps := held[ring.age[held % ring.slots] > 0]):
            raise InputError("The replay holds no transition yet. Add one before sampling.")
        numbers[unfilled] = self.rng.choice(steps, len(unfilled), p=self.chances(steps))
        return numbers

    def returns(self, numbers: Array) -> tuple[Array, Array, Array]:
        """The n-step reward and discount, and the slot reached. A window stops at a reset or the write head."""
        ring = self.ring
        window = numbers[:, None] + ring.lanes * np.arange(self.n_step)
        slots = np.minimum(window, ring.written - 1) % ring.slots
        inside = np.logical_and.accumulate((window < ring.written) & (ring.age[slots] > 0), axis=1)
        powers = self.discounts ** np.arange(self.n_step + 1)[:, None]
        steps = inside.sum(1)
        reached = numbers + ring.lanes * (steps - 1)
        reward = (ring.reward[slots] * inside[..., None] * powers[:-1]).sum(1) / self.reward_scale.divisor
        return reward, powers[steps] * ~ring.terminated[reached % ring.slots, None], reached

    def tensor(self, values: Array) -> Tensor:
        return to_device(values, self.device)

    def stacks(self, numbers: Array) -> Tensor:
        """On the device that augments them. That is never MPS, which copies strided views in full."""
        stacks: Tensor = self.ring.stacks(numbers)
        return stacks.to(self.device) if self.device.type == "cuda" else stacks

    def views(self, numbers: Array) -> tuple[Tensor, Tensor, Tensor | None]:
        return self.viewer.views(self.stacks(numbers))

    def by_view(self, stacks: Tensor) -> Tensor:
        return stacks.unflatten(0, (self.viewer.count, -1)).to(self.device)

    def samples(self, size: int, batches: int) -> Iterator[Batch]:
        """All the batches' steps are drawn at once. Their images follow a batch at a time, to stay in the cache."""
        ring = self.ring
        numbers = self.draw(size * batches)
        reward, discount, reached = self.returns(numbers)
        ends = np.stack([numbers - ring.lanes, reached])
        rows = (ring.action[numbers % ring.slots], reward, discount, *ring.state[ends % ring.slots])
        columns = [self.tensor(column).split(size) if column.size else [None] * batches for column in rows]
        for each, action, total, share, *states in zip(np.split(ends, batches, axis=1), *columns, strict=True):
            obs, next_obs, strong = self.views(np.tile(each, self.viewer.count).ravel())
            strong_obs = None if strong is None else self.by_view(strong)
            yield Batch(self.by_view(obs), action, total, share, self.by_view(next_obs), strong_obs, *states)

    def sample(self, count: int) -> Batch:
        return next(self.samples(count, 1))


@dataclass
class ReplayFeed:
    sampler: Sampler
    batch_size: int
    updates_per_step: float
    update_every: int

    def batches(self, agent_steps: int) -> Iterator[Batch]:
        done = int((agent_steps - self.update_every) * self.updates_per_step)
        if agent_steps % self.update_every == 0 and (due := int(agent_steps * self.updates_per_step) - done):
            yield from self.sampler.samples(self.batch_size, due)
