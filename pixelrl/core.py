"""What a learner asks of the replay, and what it gets. B is the batch, K the views, H the discount heads."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pixelrl.errors import InputError

if TYPE_CHECKING:  # a report needs no torch
    from torch import Tensor

Array = NDArray[Any]
Metrics = dict[str, "Tensor"]


@dataclass(frozen=True)
class Needs:
    """What an agent or an auxiliary loss wants of the replay, beyond the usual batch."""

    future_steps: int = 0
    """`batch.future` holds this many steps from each sample on."""
    one_draw: bool = False
    """Those steps are augmented by the draw of the first view of `obs`. Otherwise each has a draw of its own."""
    priority: float = 0.0
    """A step is drawn in proportion to max(its last error, 1) to this power."""
    demonstration_share: float | None = None
    """The share of each batch that comes from --demonstrations, if there are any. None leaves it at a half."""

    def __post_init__(self) -> None:
        share = self.demonstration_share or 0
        if self.future_steps not in range(101) or not 0 <= self.priority <= 1 or not 0 <= share < 1:
            raise InputError(f"{self} needs future_steps from 0 to 100, a priority from 0 to 1, and a share below 1.")

    def __or__(self, other: Needs) -> Needs:
        """What serves two learners at once."""
        draws = {each.one_draw for each in (self, other) if each.future_steps}
        priorities = {self.priority, other.priority} - {0}
        shares = {self.demonstration_share, other.demonstration_share} - {None}
        if max(len(draws), len(priorities), len(shares)) > 1:
            raise InputError(f"One batch cannot serve both {self} and {other}. Change one of them.")
        steps = max(self.future_steps, other.future_steps)
        return Needs(steps, True in draws, max(priorities, default=0), shares.pop() if shares else None)


class Future(NamedTuple):
    """The T steps from each sample on. `action[:, t]` earned `reward[:, t]` and led to `obs[:, t]`."""

    obs: Tensor
    """uint8 [B, T, frames, height, width, 3]"""
    action: Tensor
    """[B, T, actions]"""
    reward: Tensor
    """[B, T, 1], or with a column for each member of a team."""
    mask: Tensor
    """[B, T]: 1 for a real step, and 0 past the end of the episode or of what is stored."""


class Batch(NamedTuple):
    obs: Tensor
    """uint8 [K, B, frames, height, width, 3]. With several cameras or with vectors, a `Bundle` stands in for it."""
    action: Tensor
    reward: Tensor
    """[B, H], the n-step sum. For a team the last axis is the members."""
    discount: Tensor
    """[B, H], gamma to the number of steps summed; 0 after a termination."""
    next_obs: Tensor
    """The observation that those steps led to."""
    strong_obs: Tensor | None = None
    state: Tensor | None = None
    next_state: Tensor | None = None
    future: Future | None = None
    last_action: Tensor | None = None
    """The action that led to `obs`; 0 at an episode's start."""

    def looking_ahead(self, steps: int) -> Batch:
        """The batch of a learner that asked for fewer future steps than another."""
        if self.future is None or not steps:
            return self._replace(future=None)
        return self._replace(future=Future(*(column[:, :steps] for column in self.future)))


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
