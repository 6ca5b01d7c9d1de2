"""A task whose picture shows only some of its state."""

import gymnasium
import numpy as np
from gymnasium import spaces


class HalfShown(gymnasium.Env):
    """A bar stands at `shown`, which is drawn at each step. So is `hidden`, and `secret` is drawn once an episode.

    The picture also has a pattern that is new in each episode, by which a learner could memorise `secret`.
    """

    def __init__(self):
        numbers = {name: spaces.Box(-100, 100, (1,)) for name in ("shown", "secret", "action", "fixed")}
        picture, hidden = spaces.Box(0, 255, (16, 16, 3), np.uint8), spaces.Box(-100, 100, (2,))
        self.observation_space = spaces.Dict(picture=picture, hidden=hidden, **numbers)
        self.action_space = spaces.Box(-1, 1, (1,))

    def observe(self, action):
        place, picture = self.np_random.integers(2, 14), np.zeros((16, 16, 3), np.uint8)
        picture[..., 2], picture[:, place, 0] = self.pattern, 255
        numbers = {"shown": [place], "hidden": self.np_random.normal(size=2), "secret": [self.secret], "fixed": [7]}
        return {"picture": picture, "action": action} | {name: np.float32(each) for name, each in numbers.items()}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.secret, self.pattern = self.np_random.normal(), self.np_random.integers(0, 60, (16, 16))
        self.steps = 0
        return self.observe(np.zeros(1, np.float32)), {}

    def step(self, action):
        self.steps += 1
        return self.observe(np.float32(action)), 0.0, False, self.steps >= 10, {}


gymnasium.register("HalfShown-v0", HalfShown)
