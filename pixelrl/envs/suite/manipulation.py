"""dm_control's tasks for a Jaco arm. Import this only after `gl.choose_backend`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from dm_control import manipulation

from pixelrl.core import Array
from pixelrl.envs.render.scene_edits import ShiftedScene
from pixelrl.envs.simulator import Held, frame_by_frame
from pixelrl.envs.suite.control import ControlSimulator, stable
from pixelrl.settings.environment import EnvSetup

CAMERA = "front_close"
FULL_REWARD = 0.99


def load(task: str, seed: int) -> Any:
    """The task's `_vision` variant has the same scene, but would draw a frame that we do not use at every step."""
    return manipulation.load(f"{task}_features", seed=seed)


class ManipulationSimulator(ControlSimulator):
    def __init__(self, setup: EnvSetup, shift: ShiftedScene) -> None:
        env = load(setup.task, setup.seed)
        super().__init__(env, setup, shift, env.physics.model.name2id(CAMERA, "camera"))

    def reset(self, seed: int, turn: int, scored: bool) -> None:
        # dm_control's reset builds on the model that the last episode left. We load the task anew, so that an
        # episode depends on its seed alone.
        self.close()
        self.env, self.frames, self.success = load(self.setup.task, seed), 0, False
        with stable():
            self.latest = self.env.reset()
        self.open_cameras(self.env.physics)
        self.shift.begin(np.random.default_rng(seed), turn, self.camera)
        for camera in self.cameras.values():
            if camera.tracer:  # the shift may have painted a texture
                camera.tracer.begin_episode()

    def hold(self, action: Array, frames: int) -> Held:
        return frame_by_frame(self.step, action, frames)

    def step(self, action: Array) -> tuple[float, bool, bool]:
        with stable():
            self.latest = step = self.env.step(action)
        self.frames += 1
        self.success = bool(step.reward >= FULL_REWARD)
        return float(step.reward), step.discount == 0, step.last()

    def observations(self) -> Mapping[str, Array]:
        values: Mapping[str, Array] = self.latest.observation
        return values
