"""When an agent learns, and from which steps: random ones from the replay, or the newest rollout."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from pixelrl.core import Batch, RolloutBatch
from pixelrl.imaging.resizing import fit
from pixelrl.replay.draws import Drawer
from pixelrl.replay.ring import Ring
from pixelrl.replay.sampler import Sampler

BYTES_MADE_AT_ONCE = 16 * 2**20
BY_VIEW = ("obs", "next_obs", "strong_obs")


def joined(first: Batch, second: Batch) -> Batch:
    def column(name: str) -> Any:
        def join(*both: Any) -> Tensor | None:
            return None if both[0] is None else torch.cat(both, dim=1 if name in BY_VIEW else 0)

        return tree_map(join, getattr(first, name), getattr(second, name))

    return Batch(*map(column, Batch._fields))


@dataclass
class ReplayFeed:
    ring: Ring
    sampler: Sampler
    drawer: Drawer
    batch_size: int
    updates_per_step: float
    update_every: int
    strong_after: int = 0
    demonstrations: Drawer | None = None
    demonstration_rows: int = 0
    """How many rows, at the end of each batch, are the demonstrations'."""

    def due(self, agent_steps: int) -> int:
        """How many batches fall due as this many steps have been taken."""
        if agent_steps % self.update_every:
            return 0
        return int(agent_steps * self.updates_per_step) - int((agent_steps - self.update_every) * self.updates_per_step)

    def batches(self, count: int, frames: int | None = None) -> Iterator[Batch]:
        """As they are once the run has had so many frames, or else with every augmentation."""
        sampler = self.sampler
        if frames is not None:
            viewer = sampler.viewer.at(frames)
            sampler = replace(sampler, viewer=replace(viewer, strong=None) if frames < self.strong_after else viewer)
        numbers = self.drawer.draw(count * (self.batch_size - self.demonstration_rows)).reshape(count, -1)
        batches = sampler.batches(self.ring, numbers)
        if self.demonstrations:
            shown = self.demonstrations.draw(count * self.demonstration_rows).reshape(count, -1)
            batches = map(joined, batches, sampler.batches(self.demonstrations.ring, shown))
        # Made several at a time, they take the Python half as long, and mostly while the other core is simulating.
        at_once = max(BYTES_MADE_AT_ONCE // self._batch_bytes, 1)
        for start in range(0, count, at_once):
            for self.latest_steps, batch in zip(numbers[start:], list(islice(batches, at_once)), strict=False):
                yield batch

    @property
    def _batch_bytes(self) -> int:
        stacks = 2 * self.sampler.viewer.count + self.sampler.needs.future_steps
        return int(self.batch_size * stacks * self.ring.frame_stack * self.ring.frames[0].nbytes)

    def reprioritise(self, errors: Tensor) -> None:
        """`errors` are those of the latest batch."""
        assert self.drawer.priorities
        self.drawer.priorities.update(self.latest_steps, errors[: len(self.latest_steps)].cpu().numpy())


@dataclass
class RolloutFeed:
    ring: Ring
    sampler: Sampler
    steps: int

    def due(self, agent_steps: int) -> int:
        # The other environments' steps that are under way during an update come from the old policy, and are left out.
        return 0 if agent_steps % (self.steps + self.ring.lanes - 1) else 1

    def batches(self, count: int, frames: int | None = None) -> Iterator[RolloutBatch]:
        sampler, ring, viewer = self.sampler, self.ring, self.sampler.viewer
        held = np.arange(ring.oldest, ring.written)
        numbers = held[ring.is_step(held)][-self.steps :]
        numbers = numbers[np.argsort(numbers % ring.lanes, kind="stable")]
        reward, discount, _ = sampler.returns(ring, numbers)
        obs, next_obs = (ring.stacks(ends).to(viewer.device) for ends in (numbers - ring.lanes, numbers))
        views = viewer.weak(ring, np.tile(numbers - ring.lanes, viewer.count))
        yield RolloutBatch(
            obs=sampler.remembering(ring, fit(obs, views.shape[-2]), numbers - ring.lanes),
            views=sampler.remembering(ring, viewer.by_view(views), numbers - ring.lanes, by_view=True),
            action=sampler.tensor(ring.action[numbers % ring.slots]),
            reward=sampler.tensor(reward[:, 0]),
            discount=sampler.tensor(discount[:, 0]),
            next_obs=sampler.remembering(ring, fit(next_obs, views.shape[-2]), numbers),
            continues=sampler.tensor(np.append(np.diff(numbers) == ring.lanes, 0.0)),
        )


Feed = ReplayFeed | RolloutFeed
