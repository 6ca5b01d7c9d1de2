"""From stored steps to a batch, with whatever the learner needs in it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from pixelrl.backend.transfer import to_device
from pixelrl.bundle import with_last_actions
from pixelrl.core import Array, Batch, Future, Needs
from pixelrl.replay.reward_scale import RewardScale
from pixelrl.replay.ring import Ring
from pixelrl.replay.views import Viewer


@dataclass
class Sampler:
    viewer: Viewer
    n_step: int
    discounts: Array
    needs: Needs = field(default_factory=Needs)
    reward_scale: RewardScale = field(default_factory=RewardScale)

    def tensor(self, values: Array) -> Tensor:
        return to_device(values, self.viewer.device)

    def _rewards(self, ring: Ring, steps: Array, real: Array) -> Array:
        return np.asarray(ring.reward[steps % ring.slots] * real[..., None] / self.reward_scale.divisor)

    def returns(self, ring: Ring, numbers: Array) -> tuple[Array, Array, Array]:
        """The n-step reward and discount of each of these steps, and the slot that the n steps reach."""
        steps, real = ring.sequences(numbers, self.n_step)
        powers = self.discounts ** np.arange(self.n_step + 1)[:, None]
        reward, reached = (self._rewards(ring, steps, real) * powers[:-1]).sum(1), steps[:, -1]
        return reward, powers[real.sum(1)] * ~ring.terminated[reached % ring.slots, None], reached

    def remembering(self, ring: Ring, stacks: Any, numbers: Array, by_view: bool = False) -> Any:
        """The stacks of these observations, or their stacks `by_view`, with their last actions if the ring has any."""
        if stacks is None or not ring.last_actions:
            return stacks
        actions = self.tensor(ring.actions_before(numbers))
        return with_last_actions(stacks, actions.expand(len(stacks), *actions.shape) if by_view else actions)

    def batches(self, ring: Ring, numbers: Array) -> Iterator[Batch]:
        """One for each row of `numbers`. Its images are gathered only when it is asked for."""
        shape, steps = numbers.shape, numbers.ravel()
        reward, discount, reached = self.returns(ring, steps)
        ahead, real = ring.sequences(steps, self.needs.future_steps)

        def by_batch(values: Array) -> Array:
            return values.reshape(*shape, *values.shape[1:])

        def tensors(*columns: Array) -> Iterator[tuple[Tensor, ...]]:
            return zip(*(self.tensor(by_batch(column)) for column in columns), strict=True)

        before = (steps - ring.lanes) % ring.slots
        usual = tensors(ring.action[steps % ring.slots], reward, discount, ring.action[before])
        states = tensors(ring.state[before], ring.state[reached % ring.slots])
        actions_ahead = ring.action[ahead % ring.slots] * real[..., None]
        futures = tensors(actions_ahead, self._rewards(ring, ahead, real), real.astype(np.float32))
        for now, then, later in zip(numbers - ring.lanes, by_batch(reached), by_batch(ahead), strict=True):
            views = self.viewer.views(ring, now, then, later, self.needs.one_draw)
            action, total, share, last = next(usual)
            state, next_state = next(states) if ring.state.size else (None, None)
            future = None
            if views.future is not None:
                future = Future(self.remembering(ring, views.future, later), *next(futures))
            obs, next_obs, strong_obs = (
                self.remembering(ring, stacks, ends, by_view=True)
                for stacks, ends in ((views.obs, now), (views.next_obs, then), (views.strong_obs, now))
            )
            yield Batch(obs, action, total, share, next_obs, strong_obs, state, next_state, future, last)
