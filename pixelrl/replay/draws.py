"""Which stored steps make up a batch. The cost does not depend on how many there are."""

from dataclasses import dataclass

import numpy as np

from pixelrl.core import Array
from pixelrl.errors import InputError
from pixelrl.replay.ring import Ring

REDRAWS = 60


class Priorities:
    """A weight for each slot. A step that has not been learnt from has the largest so far, so that it soon is."""

    def __init__(self, ring: Ring, power: float) -> None:
        self.ring, self.power = ring, power
        # Arrays that are changed in place, so that a checkpoint can hold them.
        self.weights = np.zeros(ring.slots, np.float32)
        self.largest = np.ones(1, np.float32)
        self.weighted_until = np.zeros(1, np.int64)

    def chances_of_keeping(self, numbers: Array) -> Array:
        ring = self.ring
        self.weights[np.arange(max(self.weighted_until[0], ring.oldest), ring.written) % ring.slots] = self.largest
        self.weighted_until[0] = ring.written
        return self.weights[numbers % ring.slots] / self.largest

    def update(self, numbers: Array, errors: Array) -> None:
        weights = np.fmax(np.nan_to_num(np.abs(errors), posinf=1), 1) ** self.power
        self.weights[numbers % self.ring.slots] = weights
        self.largest[0] = max(self.largest[0], weights.max())


@dataclass
class Drawer:
    """A step is named by the number of the slot that it arrived at."""

    ring: Ring
    rng: np.random.Generator
    recency: float = 1.0
    """The newest share `x ** recency` of the steps gets the share `x` of the draws."""
    priorities: Priorities | None = None

    def _candidates(self, first: int, count: int) -> Array:
        written = self.ring.written
        if self.recency == 1:
            return self.rng.integers(first, written, count)
        return written - 1 - ((written - first) * self.rng.random(count) ** self.recency).astype(np.int64)

    def _turned_down(self, numbers: Array) -> Array:
        """An episode's first frame always is. With priorities, so is a share of the steps that have a low one."""
        unusable = ~self.ring.is_step(numbers)
        if self.priorities:
            unusable |= self.rng.random(len(numbers)) >= self.priorities.chances_of_keeping(numbers)
        return unusable

    def _from_a_list(self, first: int, count: int) -> Array:
        """The same draw, for when nearly all candidates are turned down."""
        held = np.arange(first, self.ring.written)
        if not len(steps := held[self.ring.is_step(held)]):
            raise InputError("The replay holds no transition yet. Add one before sampling.")
        behind = self.ring.written - steps
        weights = behind ** (1 / self.recency) - (behind - 1) ** (1 / self.recency)
        if self.priorities:
            weights *= self.priorities.chances_of_keeping(steps)
        return self.rng.choice(steps, count, p=weights / weights.sum())

    def draw(self, count: int) -> Array:
        ring = self.ring
        # The very oldest steps have had the start of their stacks overwritten.
        first = ring.oldest + ring.lanes * max(ring.frame_stack, ring.last_actions) if ring.oldest else 0
        numbers, unfilled = np.zeros(count, np.int64), np.arange(count)
        for _ in range(REDRAWS if ring.written else 0):
            numbers[unfilled] = self._candidates(first, len(unfilled))
            if not len(unfilled := unfilled[self._turned_down(numbers[unfilled])]):
                return numbers
        numbers[unfilled] = self._from_a_list(first, len(unfilled))
        return numbers
