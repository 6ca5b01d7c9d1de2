"""A user's own environment of dm_control's, made to look like one of Gymnasium's MuJoCo tasks.

Cameras, visual shifts, videos and the checks of a stranger's environment then apply to it as they do to those.
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium
import mujoco
import numpy as np
from dm_control.rl.control import PhysicsError
from gymnasium import spaces
from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

from pixelrl.errors import InputError, SimulationError
from pixelrl.settings.scenes import Scene
from pixelrl.spec import UNBOUNDED

SPARE_GEOMS = 1000
"""Room in the drawn scene for what is no geom or site of the model, such as a tendon's pieces."""


def space_of(spec: Any) -> spaces.Space[Any]:
    if isinstance(spec, Mapping):
        return spaces.Dict([(name, space_of(each)) for name, each in spec.items()])
    dtype, widest = (np.uint8, (0, 255)) if spec.dtype == np.uint8 else (np.float64, (-np.inf, np.inf))
    bounds = (spec.minimum, spec.maximum) if hasattr(spec, "minimum") else widest
    low, high = (np.full(spec.shape, bound, dtype) for bound in bounds)
    return spaces.Box(low, high, spec.shape, dtype)


def renderer_of(physics: Any) -> MujocoRenderer:
    """It draws as `physics.render` does, from the first camera, or from the free one if the scene has none."""
    model, free = physics.model.ptr, mujoco.MjvCamera()
    mujoco.mjv_defaultFreeCamera(model, free)
    return MujocoRenderer(
        model,
        physics.data.ptr,
        {name: getattr(free, name) for name in ("lookat", "distance", "azimuth", "elevation", "orthographic")},
        max_geom=model.ngeom + model.nsite + SPARE_GEOMS,
        camera_id=0 if model.ncam else -1,
        visual_options={mujoco.mjtVisFlag.mjVIS_RANGEFINDER: False},
    )


def _is_arm_from_above(model: mujoco.MjModel, camera: int) -> bool:
    """Whether the camera stands still and looks straight down on upright hinges, of which the first turns freely."""
    if not (0 <= camera < model.ncam and model.njnt):
        return False
    at_rest = mujoco.MjData(model)
    mujoco.mj_kinematics(model, at_rest)
    mujoco.mj_camlight(model, at_rest)
    axes = np.vstack([at_rest.xaxis, at_rest.cam_xmat[camera, 2::3]])
    return bool(
        model.cam_bodyid[camera] == 0
        and model.cam_mode[camera] == mujoco.mjtCamLight.mjCAMLIGHT_FIXED
        and (model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE).all()
        and not model.jnt_limited[0]
        and np.allclose(np.abs(axes[:, 2]), 1)
    )


def declared_by(env: Any, camera: int) -> Scene:
    if not hasattr(env, "control_timestep"):  # a wrapper that does not pass it on
        return Scene(0, episode_frames=0)
    model, seconds = env.physics.model.ptr, env.control_timestep()
    names = [*(model.geom(i).name for i in range(model.ngeom)), *(model.site(i).name for i in range(model.nsite))]
    # dm_control keeps its limit to itself: in steps, or for a composer task in seconds.
    steps = getattr(env, "_step_limit", None) or getattr(env, "_time_limit", math.inf) / seconds
    has_target = any(name.rpartition("/")[2].startswith("target") for name in names)
    return Scene(
        frame_ms=round(1000 * seconds, 3),
        follows_body=0 <= camera < model.ncam and model.cam_mode[camera] == mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM,
        has_target=has_target,
        in_fluid=model.opt.density > 0 or model.opt.viscosity > 0,
        # Without a target in the picture, the reward may depend on a direction.
        alike_when_turned=has_target and _is_arm_from_above(model, camera),
        episode_frames=round(steps) if math.isfinite(steps) else 0,
    )


class ControlEnv(gymnasium.Env[Any, Any]):
    render_mode = "rgb_array"

    def __init__(self, env: Any) -> None:
        """`env` is a `control.Environment`, a `composer.Environment`, or a wrapper of either."""
        self.env, self.mujoco_renderer = env, renderer_of(env.physics)
        try:
            self.observation_space = space_of(env.observation_spec())
        except AttributeError as error:
            raise InputError(f"The task's get_observation must return a dict of NumPy arrays: {error}.") from error
        self.action_space = actions = space_of(env.action_spec())
        if not isinstance(actions, spaces.Box) or not actions.low.size:
            raise InputError("This scene's action_spec is empty, or is not one array. Give the scene an actuator.")
        if not (np.abs([actions.low, actions.high]) < UNBOUNDED).all():
            raise InputError("This scene's actions have no bounds. Give each of its actuators a ctrlrange.")

    @contextmanager
    def _running(self) -> Iterator[None]:
        if contexts := self.env.physics._contexts:  # the task draws or uploads by itself
            from pixelrl.envs.render.camera import in_context

            in_context(contexts.gl, lambda: None)
        try:
            yield
        except PhysicsError as error:
            raise SimulationError(str(error)) from error

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        # Composer keeps the generator in the environment, and the Control Suite's kind of task keeps its own.
        for random in (getattr(self.env, "random_state", None), getattr(self.env.task, "random", None)):
            if isinstance(random, np.random.RandomState):
                random.seed(seed)
        with self._running():
            first = self.env.reset()
        if self.env.physics.model.ptr is not self.mujoco_renderer.model:  # composer compiles one for each episode
            self.mujoco_renderer = renderer_of(self.env.physics)
        return first.observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        with self._running():
            step = self.env.step(action)
        terminated = step.last() and step.discount == 0
        return step.observation, step.reward, terminated, step.last() and not terminated, {}

    def render(self) -> Any:
        return self.mujoco_renderer.render(self.render_mode)

    def close(self) -> None:
        with self._running():
            self.env.physics.free()
            self.env.close()
