"""Making a Gymnasium environment, from its name or from what the user passed, which may be one of dm_control's."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import gymnasium

from pixelrl.envs.gym.habits import is_own_scene
from pixelrl.envs.gym.observer import is_mujoco
from pixelrl.envs.gym.simulator import GymEnv, GymSimulator, failing_as
from pixelrl.envs.gym.spaces import image_names
from pixelrl.envs.render.gl import choose_backend
from pixelrl.errors import InputError, TrainingError
from pixelrl.settings.env_args import parse_env_args
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.observed import RENDER
from pixelrl.settings.visual_shifts import VisualShift
from pixelrl.support.plugins import import_module


def _registered(setup: EnvSetup, renders: bool, **arguments: Any) -> GymEnv:
    """It gets a render mode only if its observation lacks the pictures, which shows once it is made."""
    make = partial(gymnasium.make, setup.parsed_task.name, disable_env_checker=True, **arguments)
    if not renders or "render_mode" in arguments:
        return make()
    if setup.real_time:  # a real machine is connected to once, so the mode is offered at the start
        with suppress(TypeError):
            return make(render_mode="rgb_array")
        return make()
    env = make()
    draws = setup.obs == "state" or RENDER in image_names(env.observation_space, setup)
    if not draws or "rgb_array" not in env.metadata.get("render_modes", ()):
        return env
    env.close()
    return make(render_mode="rgb_array")


def _made(make: Callable[..., GymEnv], arguments: dict[str, Any]) -> GymEnv:
    try:
        env = make(**arguments)
    except InputError:
        raise
    except AssertionError as error:
        raise InputError(
            f"This environment failed an assertion as it was made: {error!r}. Does it need another version of MuJoCo?"
        ) from error
    except Exception as error:
        raise InputError(f"This environment cannot be made. {type(error).__name__}: {error}") from error
    if not isinstance(env, gymnasium.Env) and hasattr(env, "action_spec") and hasattr(env, "physics"):
        from pixelrl.envs.gym.control import ControlEnv

        with failing_as("start"):
            return ControlEnv(env)
    if not isinstance(env, gymnasium.Env):
        raise InputError(
            "The task's function must return a gymnasium.Env or an environment of dm_control's,"
            f" not {type(env).__name__}."
        )
    return env


def make_gym_simulator(
    setup: EnvSetup, shift: VisualShift, source: Any, borrowed: bool, cuda_index: int | None, renders: bool
) -> GymSimulator:
    """`source` is a function that makes the environment, the environment itself if it is `borrowed`, or None."""
    task = setup.parsed_task
    if task.kind == "function" and source is None:
        raise InputError(
            "This run's environment is a Python function or object. Pass it to pixelrl.train, evaluate or make_env."
        )
    if borrowed and setup.env_args:
        raise InputError("env_args cannot reach an environment that exists. Pass its class, or leave them out.")
    with suppress(TrainingError):  # a wrapper may draw as it is made, but most environments need no OpenGL
        if renders:
            choose_backend(cuda_index)
    if source is None and task.module:
        import_module(task.module)
    make = partial(_registered, setup, renders) if source is None else source
    env = _made((lambda: source) if borrowed else make, parse_env_args(setup.env_args))
    try:
        if is_mujoco(env) and env.render_mode == "rgb_array" and (renders or not is_own_scene(env)):
            choose_backend(cuda_index)
        return GymSimulator(env, setup, borrowed, shift)
    except BaseException:
        if not borrowed:
            env.close()
        raise
