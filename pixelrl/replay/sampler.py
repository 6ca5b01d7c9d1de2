"""Uniform batches from the ring, at a cost that does not depend on its size."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pixelrl.core import Array, Batch
from pixelrl.errors import InputError
from pixelrl.replay.ring import Ring
from pixelrl.replay.views import Viewer
from pixelrl.tensors import to_device

REDRAWS = 30


@dataclass
class Sampler:
    ring: Ring
    n_step: int
    discounts: Array
    viewer: Viewer
    rng: np.random.Generator
    device: torch.device

    def draw(self, count: int) -> Array:
        """Slots that a step arrived at, whose earlier stack is still whole."""
        ring = self.ring
        first = ring.oldest + ring.frame_stack if ring.oldest else 0
        numbers = np.zeros(count, np.int64)
        unfilled = np.arange(count)
        for _ in range(REDRAWS if ring.written else 0):
            numbers[unfilled] = self.rng.integers(first, ring.written, len(unfilled))
            unfilled = unfilled[ring.age[numbers[unfilled] % ring.slots] == 0]
            if not len(unfilled):
                return numbers
        # Nearly all slots are first frames, so there can only be a few: list them.
        held = np.arange(first, ring.written)
        if not len(steps := held[ring.age[held % ring.slots] > 0]):
            raise InputError("The replay holds no transition yet. Add one before sampling.")
        numbers[unfilled] = self.rng.choice(steps, len(unfilled))
        return numbers

    def returns(self, numbers: Array) -> tuple[Array, Array, Array]:
        """The n-step reward and discount, and the slot reached. A window stops at a reset or the write head."""
        ring = self.ring
        window = numbers[:, None] + np.arange(self.n_step)
        slots = np.minimum(window, ring.written - 1) % ring.slots
        inside = np.logical_and.accumulate((window < ring.written) & (ring.age[slots] > 0), axis=1)
        powers = self.discounts ** np.arange(self.n_step + 1)[:, None]
        steps = inside.sum(1)
        reached = numbers + steps - 1
        reward = (ring.reward[slots] * inside[..., None] * powers[:-1]).sum(1)
        return reward, powers[steps] * ~ring.terminated[reached % ring.slots, None], reached

    def tensor(self, values: Array) -> Tensor:
        return to_device(values, self.device)

    def stacks(self, numbers: Array) -> Tensor:
        """On the device that augments them. That is never MPS, which copies strided views in full."""
        stacks = self.ring.stacks(numbers)
        return stacks.to(self.device) if self.device.type == "cuda" else stacks

    def by_view(self, stacks: Tensor) -> Tensor:
        return stacks.unflatten(0, (self.viewer.count, -1)).to(self.device)

    def sample(self, count: int) -> Batch:
        ring = self.ring
        numbers = self.draw(count)
        reward, discount, reached = self.returns(numbers)
        ends = np.stack([numbers - 1, reached])
        obs, next_obs, strong = self.viewer.views(self.stacks(np.tile(ends, self.viewer.count).ravel()))
        states = self.tensor(ring.state[ends % ring.slots]) if ring.state.shape[1] else (None, None)
        return Batch(
            obs=self.by_view(obs),
            action=self.tensor(ring.action[numbers % ring.slots]),
            reward=self.tensor(reward),
            discount=self.tensor(discount),
            next_obs=self.by_view(next_obs),
            strong_obs=None if strong is None else self.by_view(strong),
            state=states[0],
            next_state=states[1],
        )


@dataclass
class ReplayFeed:
    sampler: Sampler
    batch_size: int
    updates_per_step: float

    def batches(self, agent_steps: int) -> Iterator[Batch]:
        for _ in range(int((agent_steps - 1) * self.updates_per_step), int(agent_steps * self.updates_per_step)):
            yield self.sampler.sample(self.batch_size)
