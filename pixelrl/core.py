"""What the parts hand to each other. B is the batch, K the views, H the discount heads."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:  # a report needs no torch
    from torch import Tensor

Array = NDArray[Any]
Metrics = dict[str, "Tensor"]


@dataclass(frozen=True)
class EnvSpec:
    frame_shape: tuple[int, ...]
    """(height, width, 3); with a leading axis for private views; or (size,) from state."""
    frame_stack: int
    low: tuple[float, ...]
    high: tuple[float, ...]
    actions: str = "continuous"
    """`continuous`; `discrete`, the whole numbers from low to high; or `grid`, three levels an actuator."""
    state_size: int = 0
    member_sizes: tuple[int, ...] = ()
    """For a team, how many of the actuators each member drives."""

    @property
    def private_views(self) -> int:
        return self.frame_shape[0] if len(self.frame_shape) == 4 else 0

    @property
    def obs_shape(self) -> tuple[int, ...]:
        """Private views lie on the frame axis, so that every stack of images has four axes."""
        return (self.frame_stack * max(self.private_views, 1), *self.frame_shape[-3:])

    @property
    def action_size(self) -> int:
        return len(self.low) if self.actions == "continuous" else 1

    @cached_property
    def centre(self) -> Array:
        return np.add(self.high, self.low) / 2

    @cached_property
    def reach(self) -> Array:
        return np.subtract(self.high, self.low) / 2

    @cached_property
    def choices(self) -> Array:
        """A row for each discrete action, in the environment's units."""
        if self.actions == "grid":
            return np.asarray(self.centre + self.reach * list(product((-1, 0, 1), repeat=len(self.low))))
        return np.arange(int(self.low[0]), int(self.high[0]) + 1)[:, None]

    def to_env_units(self, action: Array) -> Array:
        if self.actions == "continuous":
            return np.asarray(self.centre + self.reach * action.clip(-1, 1))
        return np.asarray(self.choices[int(action[0])])

    def random_action(self, rng: np.random.Generator) -> Array:
        if self.actions == "continuous":
            return rng.uniform(-1, 1, self.action_size).astype(np.float32)
        return rng.integers(len(self.choices), size=1).astype(np.float32)


class Step(NamedTuple):
    frame: Array
    state: Array | None
    reward: float | Array = 0.0
    """Summed over the action's repeats. A team may have one for each member."""
    frames: int = 0
    terminated: bool = False
    last: bool = False
    """The episode is over, by termination or by its time limit."""
    diverged: bool = False
    """The physics failed, so this step holds nothing to learn from."""


class Batch(NamedTuple):
    obs: Tensor
    """uint8 [K, B, frames, height, width, 3]"""
    action: Tensor
    reward: Tensor
    """[B, H], the n-step sum. For a team the last axis is the members."""
    discount: Tensor
    """[B, H], gamma to the number of steps summed; 0 after a termination."""
    next_obs: Tensor
    strong_obs: Tensor | None = None
    state: Tensor | None = None
    next_state: Tensor | None = None


class RolloutBatch(NamedTuple):
    """Consecutive steps of the current policy. Only `views`, [K, B, ...], is augmented."""

    obs: Tensor
    views: Tensor
    action: Tensor
    reward: Tensor
    discount: Tensor
    next_obs: Tensor
    continues: Tensor
    """1 where the following row belongs to the same episode."""


class Augment(Protocol):
    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        """uint8 [B, frames, height, width, 3] in and out: one draw a sample, the input unchanged."""


class Feed(Protocol):
    def batches(self, agent_steps: int) -> Iterator[Any]:
        """The batches to learn from now that this many steps are stored."""
