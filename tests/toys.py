"""Small environments. Worker processes import this, so it must not import torch, which takes seconds."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Spot(gymnasium.Env):
    """A dot is on the left or on the right, among clutter. An action towards it earns up to 1."""

    def __init__(self, steps=5, discrete=False, clutter=0, low=-1.0, high=1.0):
        self.observation_space = spaces.Box(0, 255, (16, 16, 3), np.uint8)
        self.action_space = spaces.Discrete(2, start=3) if discrete else spaces.Box(low, high, (1,))
        self.steps, self.discrete, self.clutter = steps, discrete, clutter
        self.image = np.zeros((16, 16, 3), np.uint8)  # reused on purpose
        self.count = 0

    def draw(self):
        self.side = self.np_random.choice([-1, 1])
        self.image[:] = 0
        self.image[..., 1:] = self.np_random.integers(0, self.clutter + 1, (16, 16, 2))
        self.image[6:9, 7 + 4 * self.side : 10 + 4 * self.side, 0] = 255 - self.clutter // 2
        return self.image

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.draw(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        space = self.action_space
        move = 2 * (action - 3) - 1 if self.discrete else (2 * (action - space.low) / (space.high - space.low) - 1)[0]
        reward = float(move * self.side)
        self.count += 1
        return self.draw(), reward, False, self.count >= self.steps, {}


class Team(gymnasium.Env):
    """Two members, each with a dot that only it sees. The second is paid for moving away from its own."""

    def __init__(self):
        self.members = [Spot(), Spot()]
        self.observation_space = spaces.Tuple([member.observation_space for member in self.members])
        self.action_space = spaces.Tuple([member.action_space for member in self.members])

    def reset(self, seed=None, options=None):
        return tuple(member.reset(seed=seed + i)[0] for i, member in enumerate(self.members)), {}

    def step(self, action):
        first, second = (member.step(own) for member, own in zip(self.members, action, strict=True))
        return (first[0], second[0]), 0.0, False, first[3], {"rewards": [first[1], -second[1]]}


class Robot(gymnasium.Env):
    """The goal is the sum of three signs: one in front, one in the wrist's depth, and one in the joints.

    An action earns 1 if it equals a third of that. With any one part unseen, the best is 0.67 a step.
    """

    def __init__(self, discrete=False, reward_scale=1.0):
        self.observation_space = spaces.Dict(
            front=spaces.Box(0, 255, (16, 16, 3), np.uint8),
            wrist=spaces.Box(0, 5, (24, 24)),
            joints=spaces.Box(-np.inf, np.inf, (2,)),
        )
        self.action_space = spaces.Discrete(3, start=-1) if discrete else spaces.Box(-1, 1, (1,))
        self.reward_scale = reward_scale

    def draw(self):
        self.signs = first, second, third = self.np_random.choice([-1, 1], 3)
        front, wrist = np.zeros((16, 16, 3), np.uint8), np.full((24, 24), 4.5, np.float32)
        front[6:9, 7 + 4 * first : 10 + 4 * first, 0] = 255
        wrist[10 + 6 * second : 14 + 6 * second, 10:14] = 0.5
        return {"front": front, "wrist": wrist, "joints": np.float32([1000 + third / 100, 7])}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.draw(), {}

    def step(self, action):
        reward = self.reward_scale * (1 - abs(np.sum(action) - self.signs.mean()))
        self.count += 1
        return self.draw(), reward, False, self.count >= 5, {}


gymnasium.register("Robot-v0", Robot)
gymnasium.register("Spot-v0", Spot)
gymnasium.register("DiscreteSpot-v0", Spot, kwargs={"discrete": True})
gymnasium.register("Team-v0", Team)
