"""What the parts hand to each other. B is the batch, K the views, H the discount heads."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:  # a report needs no torch
    from torch import Tensor

Array = NDArray[Any]
Metrics = dict[str, "Tensor"]


class Batch(NamedTuple):
    obs: Tensor
    """uint8 [K, B, frames, height, width, 3]. With several cameras or with vectors, `Bundle` stand in for tensors."""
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
