"""The DeepMind Control Suite. Import this only after `gl.choose_backend`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from dm_control import suite
from dm_control.rl.control import PhysicsError

from pixelrl.core import Array
from pixelrl.envs.camera import Camera
from pixelrl.envs.scene_edits import ShiftedScene
from pixelrl.errors import InputError, SimulationError

EPISODE_FRAMES = 1000  # lqr has no limit of its own, and gets the other tasks'
UNBOUNDED = 1e9
# Camera 0 is fixed far away for the quadruped, and follows the ball in dog-fetch.
CAMERAS = {"quadruped": 2, "dog-fetch": 2}

# Loading cheetah warns of a deprecation, and a diverged simulation is reported by the loop.
logging.getLogger("absl").setLevel(logging.ERROR)


class SuiteSimulator:
    discrete = False
    success: bool | None = None
    member_sizes: tuple[int, ...] = ()

    def __init__(self, task: str, seed: int, size: int, lean: bool, camera: int, shift: ShiftedScene) -> None:
        domain, name = task.split("-")
        # lqr draws its dynamics here, so training and evaluation must load with the same seed.
        self.env = suite.load(domain, name, task_kwargs={"random": seed})
        self.task, self.physics = self.env.task, self.env.physics
        self.substeps = round(self.env.control_timestep() / self.physics.timestep())
        self.frames = 0
        bounds = self.env.action_spec()
        self.low = np.where(bounds.minimum < -UNBOUNDED, -1.0, bounds.minimum)
        self.high = np.where(bounds.maximum > UNBOUNDED, 1.0, bounds.maximum)
        if camera >= self.physics.model.ncam:
            raise InputError(f"{task} has cameras 0 to {self.physics.model.ncam - 1}, so --camera cannot be {camera}.")
        camera = camera if camera >= 0 else CAMERAS.get(task, CAMERAS.get(domain, 0))
        self.shift = shift
        self.camera = Camera(self.physics, camera, size, lean)

    @contextmanager
    def stable(self) -> Iterator[None]:
        try:
            yield
        except PhysicsError as error:
            raise SimulationError(str(error)) from error

    def reset(self, seed: int) -> None:
        self.frames = 0
        self.task.random.seed(seed)
        self.shift.begin(np.random.default_rng(seed), self.camera)
        with self.stable():
            self.env.reset()

    def step(self, action: Array) -> tuple[float, bool, bool]:
        # As `env.step`, without building the state observation that pixels have no use for.
        self.task.before_step(action, self.physics)
        with self.stable():
            self.physics.step(self.substeps)
        self.task.after_step(self.physics)
        self.frames += 1
        terminated = self.task.get_termination(self.physics) == 0
        return float(self.task.get_reward(self.physics)), terminated, self.frames >= EPISODE_FRAMES

    def pixels(self) -> Array:
        return self.shift.render(self.camera, self.frames)

    def state(self) -> Array:
        parts = self.task.get_observation(self.physics).values()
        return np.concatenate([np.ravel(part) for part in parts], dtype=np.float32)

    def renderer(self) -> str:
        return self.camera.describe()

    def close(self) -> None:
        self.physics.free()
