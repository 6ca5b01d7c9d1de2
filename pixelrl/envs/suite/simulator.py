"""The DeepMind Control Suite. Import this only after `gl.choose_backend`."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np
from dm_control import suite

from pixelrl.core import Array
from pixelrl.envs.render.scene_edits import ShiftedScene
from pixelrl.envs.simulator import Held, frame_by_frame
from pixelrl.envs.suite.control import ControlSimulator, stable
from pixelrl.envs.suite.rewards import REWARDS
from pixelrl.envs.suite.stepper import DirectStepper
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.tasks import EPISODE_FRAMES

# Camera 0 is fixed far away for the quadruped, and follows the ball in dog-fetch.
CAMERAS = {"quadruped": 2, "dog-fetch": 2}
WALKING_QUADRUPEDS = ("quadruped-walk", "quadruped-run")


def place_quadruped(physics: Any, random: np.random.RandomState) -> None:
    """Turn it at random, and raise it a centimetre at a time until it touches nothing. dm_control's reset ends in the
    same state, but takes as long as 150 frames, since it solves for the contact forces at each height."""
    model, data, turn = physics.model.ptr, physics.data.ptr, random.randn(4)
    with physics.reset_context():
        data.qpos[:7] = [0, 0, 0, *turn / np.linalg.norm(turn)]
        while True:
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            if not data.ncon:
                break
            data.qpos[2] += 0.01


class SuiteSimulator(ControlSimulator):
    def __init__(self, setup: EnvSetup, shift: ShiftedScene) -> None:
        domain, name = setup.task.split("-")
        # lqr draws its dynamics here, so training and evaluation must load with the same seed.
        env = suite.load(domain, name, task_kwargs={"random": setup.seed})
        super().__init__(env, setup, shift, CAMERAS.get(setup.task, CAMERAS.get(domain, 0)))
        self.task, self.physics = env.task, env.physics
        self.substeps = round(env.control_timestep() / self.physics.timestep())
        self.stepper = None
        if setup.task in REWARDS:
            self.stepper = DirectStepper(setup.task, self.physics.model.ptr, self.physics.data.ptr, self.substeps)
        self.open_cameras(self.physics)

    def reset(self, seed: int, turn: int, scored: bool) -> None:
        self.frames = 0
        self.task.random.seed(seed)
        self.shift.begin(np.random.default_rng(seed), turn, self.camera)
        self.camera.make_current()  # quadruped-escape uploads new terrain
        with stable():
            if self.setup.task in WALKING_QUADRUPEDS:
                place_quadruped(self.physics, self.task.random)
            else:
                self.env.reset()
        for camera in self.cameras.values():
            camera.begin_episode()

    def hold(self, action: Array, frames: int) -> Held:
        if not self.stepper:
            return frame_by_frame(self.step, action, frames)
        frames = min(frames, EPISODE_FRAMES - self.frames)
        reward = self.stepper.hold(action, frames)
        self.frames += frames
        return Held(reward, frames, terminated=False, truncated=self.frames >= EPISODE_FRAMES)

    def step(self, action: Array) -> tuple[float, bool, bool]:
        # This is dm_control's `env.step`, except that it builds no state observation.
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
