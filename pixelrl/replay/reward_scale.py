"""The size of an environment's rewards, so that their units do not matter."""

import math
from dataclasses import dataclass

import numpy as np

from pixelrl.core import Array

LARGEST_SCALED = 10
SMALLEST_STORED = float(np.finfo(np.float32).tiny)


@dataclass
class RewardScale:
    """It ignores rewards of 0. Counting them would scale a rare reward up hugely, and back down as it gets common."""

    count: int = 0
    squares: float = 0.0
    largest: float = 0.0

    def notice(self, reward: float | Array) -> None:
        if size := float(np.abs(reward).max()):
            self.count, self.squares, self.largest = self.count + 1, self.squares + size**2, max(self.largest, size)

    @property
    def divisor(self) -> float:
        size = max(math.sqrt(self.squares / self.count), self.largest / LARGEST_SCALED) if self.count else 0.0
        # Far from its goal, a Gaussian reward is too small for the replay's float32, where this would divide 0 by 0.
        return size if size >= SMALLEST_STORED else 1.0
