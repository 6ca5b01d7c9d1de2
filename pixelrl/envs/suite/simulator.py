"""The DeepMind Control Suite. Import this only after `gl.choose_backend`."""

from collections.abc import Mapping

import numpy as np
from dm_control import suite

from pixelrl.core import Array
from pixelrl.envs.render.scene_edits import ShiftedScene
from pixelrl.envs.simulator import Held, frame_by_frame
from pixelrl.envs.suite.control import ControlSimulator, stable
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.tasks import EPISODE_FRAMES

# Camera 0 is fixed far away for the quadruped, and follows the ball in dog-fetch.
CAMERAS = {"quadruped": 2, "dog-fetch": 2}


class SuiteSimulator(ControlSimulator):
    def __init__(self, setup: EnvSetup, shift: ShiftedScene) -> None:
        domain, name = setup.task.split("-")
        # lqr draws its dynamics here, so training and evaluation must load with the same seed.
        env = suite.load(domain, name, task_kwargs={"random": setup.seed})
        super().__init__(env, setup, shift, CAMERAS.get(setup.task, CAMERAS.get(domain, 0)))
        self.task, self.physics = env.task, env.physics
        self.substeps = round(env.control_timestep() / self.physics.timestep())
        self.open_cameras(self.physics)

    def reset(self, seed: int) -> None:
        self.frames = 0
        self.task.random.seed(seed)
        self.shift.begin(np.random.default_rng(seed), self.camera)
        with stable():
            self.env.reset()

    def hold(self, action: Array, frames: int) -> Held:
        return frame_by_frame(self.step, action, frames)

    def step(self, action: Array) -> tuple[float, bool, bool]:
        # As `env.step`, without building the state observation that pixels have no use for.
        self.task.before_step(action, self.physics)
        with stable():
            self.physics.step(self.substeps)
        self.task.after_step(self.physics)
        self.frames += 1
        terminated = self.task.get_termination(self.physics) == 0
        return float(self.task.get_reward(self.physics)), terminated, self.frames >= EPISODE_FRAMES

    def observations(self) -> Mapping[str, Array]:
        values: Mapping[str, Array] = self.task.get_observation(self.physics)
        return values
