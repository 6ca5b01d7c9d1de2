"""Stepping MuJoCo to the same bits as dm_control does, with one call for each frame."""

from typing import Any

import mujoco

from pixelrl.core import Array
from pixelrl.envs.suite.rewards import REWARDS
from pixelrl.errors import SimulationError


class DirectStepper:
    """MuJoCo's step has two halves. `mj_step1` derives positions and sensors from the state, and `mj_step2` applies
    the action and integrates. Like dm_control, we stop between the two, so that what is drawn is up to date."""

    def __init__(self, task: str, model: Any, data: Any, substeps: int) -> None:
        self.model, self.data, self.substeps = model, data, substeps
        self.controls, self.warnings = data.ctrl, data.warning.number
        self.reward = REWARDS[task](model, data)
        self.runge_kutta = model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4

    def hold(self, action: Array, frames: int) -> float:
        """The sum of the frames' rewards."""
        self.controls[:] = action
        warnings = self.warnings.tolist()
        total = self._whole_steps(frames) if self.runge_kutta else self._half_a_step_ahead(frames)
        if self.warnings.tolist() != warnings:
            raise SimulationError("MuJoCo warned that the physics has diverged.")
        return total

    def _whole_steps(self, frames: int) -> float:
        """A Runge-Kutta step cannot be taken in halves."""
        total = 0.0
        for _ in range(frames):
            mujoco.mj_step(self.model, self.data, self.substeps)
            total += self.reward()
        mujoco.mj_step1(self.model, self.data)
        return total

    def _half_a_step_ahead(self, frames: int) -> float:
        """After `mj_step`, positions and sensors still describe the state before its last substep. So a call that
        runs one substep into the next frame leaves exactly those that this frame's reward needs."""
        total = 0.0
        mujoco.mj_step2(self.model, self.data)
        for _ in range(frames - 1):
            mujoco.mj_step(self.model, self.data, self.substeps)
            total += self.reward()
        if self.substeps > 1:
            mujoco.mj_step(self.model, self.data, self.substeps - 1)
        mujoco.mj_step1(self.model, self.data)
        return total + self.reward()
