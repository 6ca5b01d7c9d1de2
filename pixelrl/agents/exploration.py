"""Exploration noise that sometimes lasts. Fresh noise at each step averages out before it has moved a body far."""

from collections.abc import Sequence

import numpy as np

from pixelrl.core import Array
from pixelrl.networks.registry import Networks


class HeldNoise:
    """Each environment keeps a draw for k steps, up to `longest`, with chances in proportion to 1 / k^2."""

    def __init__(self, networks: Networks, envs: int, actions: int, longest: int) -> None:
        weights = np.arange(1.0, longest + 1) ** -2
        self.thresholds = weights.cumsum()[:-1] / weights.sum()
        self.noise = networks.kept_array("held_noise.noise", np.zeros((envs, 1, actions), np.float32))[:, 0]
        self.steps_left = networks.kept_array("held_noise.steps_left", np.zeros(envs, np.int64))

    def __call__(self, fresh: Array, lanes: Sequence[int], rng: np.random.Generator) -> Array:
        for lane in lanes:
            further_steps = self.thresholds.searchsorted(rng.random())
            if self.steps_left[lane]:
                self.steps_left[lane] -= 1
            else:
                self.noise[lane], self.steps_left[lane] = fresh[lane], further_steps
        return self.noise.copy()
