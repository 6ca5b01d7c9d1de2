"""The chance in an agent's actions in training. It is drawn on the host, and the actor is given it."""

from collections.abc import Callable, Sequence

import numpy as np

from pixelrl.core import Array
from pixelrl.networks.registry import Networks
from pixelrl.spec import EnvSpec

Schedule = Callable[[int], float]
"""From frames to the noise's size, or to a chance."""
NOISE_MEMORY = 0.85  # Ornstein-Uhlenbeck, theta 0.15


class Exploration:
    """Fresh normal noise at each step, with a row for each environment. Only those in `lanes` are about to act."""

    def __init__(self, spec: EnvSpec, envs: int, rng: np.random.Generator, size: Schedule | None = None) -> None:
        self.spec, self.shape, self.rng, self.size = spec, (envs, spec.action_size), rng, size

    def begin_episode(self, lane: int) -> None:
        """Only noise that is correlated in time has something to do here."""

    def correlated(self, fresh: Array, lanes: Sequence[int]) -> Array:
        return fresh

    def noise(self, frames: int, lanes: Sequence[int]) -> Array:
        noise = self.correlated(self.rng.standard_normal(self.shape, dtype=np.float32), lanes)
        return self.size(frames) * noise if self.size else noise

    def overruled(self, frames: int, lanes: Sequence[int]) -> dict[int, Array]:
        """The actions that are to be taken in place of the actor's, by their lanes."""
        return {}


class HeldNoise(Exploration):
    """Fresh noise averages out before it has moved a body far. So each environment keeps a draw for k steps, up to
    `longest`, with chances in proportion to 1 / k^2."""

    def __init__(self, plain: Exploration, networks: Networks, longest: int) -> None:
        envs, actions = plain.shape
        super().__init__(plain.spec, envs, plain.rng, plain.size)
        weights = np.arange(1.0, longest + 1) ** -2
        self.thresholds = weights.cumsum()[:-1] / weights.sum()
        self.held = networks.kept_array("held_noise.noise", np.zeros((envs, 1, actions), np.float32))[:, 0]
        self.steps_left = networks.kept_array("held_noise.steps_left", np.zeros(envs, np.int64))

    def correlated(self, fresh: Array, lanes: Sequence[int]) -> Array:
        for lane in lanes:
            further_steps = self.thresholds.searchsorted(self.rng.random())
            if self.steps_left[lane]:
                self.steps_left[lane] -= 1
            else:
                self.held[lane], self.steps_left[lane] = fresh[lane], further_steps
        return self.held.copy()


class DriftingNoise(Exploration):
    def __init__(self, plain: Exploration, networks: Networks) -> None:
        super().__init__(plain.spec, plain.shape[0], plain.rng, plain.size)
        self.drift = networks.kept_array("drift", np.zeros(self.shape, np.float32))

    def begin_episode(self, lane: int) -> None:
        self.drift[lane] = 0

    def correlated(self, fresh: Array, lanes: Sequence[int]) -> Array:
        for lane in lanes:
            self.drift[lane] = NOISE_MEMORY * self.drift[lane] + (1 - NOISE_MEMORY**2) ** 0.5 * fresh[lane]
        return self.drift


class RandomActions(Exploration):
    """Now and then a random action. The schedule gives its chance."""

    def overruled(self, frames: int, lanes: Sequence[int]) -> dict[int, Array]:
        chance = self.size(frames) if self.size else 0
        return {lane: self.spec.random_action(self.rng) for lane in lanes if self.rng.random() < chance}
