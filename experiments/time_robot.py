"""How late a mock robot gets its actions under --real-time 20, by its own clock. Run it on an idle machine."""

import tempfile
import time

import gymnasium
import numpy as np

import pixelrl
from pixelrl.support.files import read_rows

HERTZ, STEPS, EPISODE_STEPS = 20, 1500, 100


class Robot(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (64, 64, 3), np.uint8)
    action_space = gymnasium.spaces.Box(-1, 1, (4,))

    def __init__(self):
        self.episodes = []

    def reset(self, *, seed=None, options=None):
        self.episodes.append([])
        return self.observation_space.sample(), {}

    def step(self, action):
        self.episodes[-1].append(time.perf_counter())
        return self.observation_space.sample(), float(action[0]), False, len(self.episodes[-1]) == EPISODE_STEPS, {}


robot = Robot()
with tempfile.TemporaryDirectory() as out:
    settings = {"image_size": 64, "updates_per_step": 4, "update_every": 1, "warmup_frames": 20}
    run = pixelrl.train(robot, real_time=HERTZ, frames=STEPS, eval_every=0, eval_episodes=1, out=out, **settings)
    updates = read_rows(run.out / "train.csv")[-1]["updates"]
*training, _ = filter(None, robot.episodes)  # the last is the evaluation's
errors = 1000 * np.abs(np.diff(training) - 1 / HERTZ)
print(f"{(errors <= 5).sum()} of {errors.size} actions were within 5 ms of their time.")
print(f"The worst was {errors.max():.1f} ms off. Meanwhile the agent made {updates} updates.")
