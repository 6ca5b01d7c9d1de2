"""An on-policy rollout is a replay that yields its newest steps, in order, whenever it is full."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pixelrl.core import RolloutBatch
from pixelrl.imaging.resizing import fit
from pixelrl.replay.sampler import Sampler


@dataclass
class RolloutFeed:
    sampler: Sampler
    steps: int

    def batches(self, agent_steps: int) -> Iterator[RolloutBatch]:
        sampler, ring, viewer = self.sampler, self.sampler.ring, self.sampler.viewer
        # The other environments' steps that are under way during an update come from the old policy, and are left out.
        if agent_steps % (self.steps + ring.lanes - 1):
            return
        held = np.arange(ring.oldest, ring.written)
        numbers = held[ring.age[held % ring.slots] > 0][-self.steps :]
        numbers = numbers[np.argsort(numbers % ring.lanes, kind="stable")]
        reward, discount, _ = sampler.returns(numbers)
        obs, next_obs = (ring.stacks(ends).to(sampler.device) for ends in (numbers - ring.lanes, numbers))
        views = viewer.weak(sampler.stacks(np.tile(numbers - ring.lanes, viewer.count)))
        yield RolloutBatch(
            obs=fit(obs, views.shape[-2]),
            views=sampler.by_view(views),
            action=sampler.tensor(ring.action[numbers % ring.slots]),
            reward=sampler.tensor(reward[:, 0]),
            discount=sampler.tensor(discount[:, 0]),
            next_obs=fit(next_obs, views.shape[-2]),
            continues=sampler.tensor(np.append(np.diff(numbers) == ring.lanes, 0.0)),
        )
