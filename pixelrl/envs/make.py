"""From a config to an environment."""

import os
from contextlib import suppress
from typing import Any

from pixelrl.envs.env import Env
from pixelrl.envs.gl import choose_backend
from pixelrl.envs.simulator import Simulator
from pixelrl.errors import InputError, TrainingError
from pixelrl.settings.config import Config
from pixelrl.settings.env_args import parse_env_args
from pixelrl.settings.observed import RENDER
from pixelrl.settings.tasks import BUILT_IN_TASKS, FUNCTION_PREFIX, GYM_PREFIX, SUITE_TASKS
from pixelrl.settings.visual_shifts import UNSHIFTED, Shift, parse_shift

EnvSource = Any
"""A Gymnasium environment, or a function that makes one."""


def is_the_only_one(source: EnvSource) -> bool:
    """An environment itself, such as a real robot, of which no second can be made."""
    return source is not None and (not callable(source) or (hasattr(source, "step") and not isinstance(source, type)))


def make_simulator(config: Config, shift: Shift, source: EnvSource, cuda_index: int | None, renders: bool) -> Simulator:
    if config.look == "lean":  # a small image is drawn faster than threads can share it
        os.environ.setdefault("LP_NUM_THREADS", "0")
    if config.task not in BUILT_IN_TASKS:
        return make_gym_simulator(config, shift, source, cuda_index, renders)
    choose_backend(cuda_index)
    from pixelrl.envs.scene_edits import ShiftedScene

    scene = ShiftedScene(shift, config.drawn_size, config.backgrounds, config.action_repeat)
    if config.task in SUITE_TASKS:
        from pixelrl.envs.suite import SuiteSimulator

        return SuiteSimulator(config, scene)
    from pixelrl.envs.manipulation import ManipulationSimulator

    return ManipulationSimulator(config, scene)


def make_gym_simulator(
    config: Config, shift: Shift, source: EnvSource, cuda_index: int | None, renders: bool
) -> Simulator:
    from pixelrl.envs.gym import GymSimulator, made, registered
    from pixelrl.envs.gym_observer import is_mujoco

    if shift != UNSHIFTED:
        raise InputError(f"Visual shifts change a Control Suite scene, and {config.task} has none.")
    if config.task.startswith(FUNCTION_PREFIX) and source is None:
        raise InputError(
            "This run's environment is a Python function or object. Pass it to pixelrl.train or pixelrl.evaluate."
        )
    if (borrowed := is_the_only_one(source)) and config.env_args:
        raise InputError("env_args cannot reach an environment that exists. Pass its class, or leave them out.")
    with suppress(TrainingError):  # a wrapper may draw as it is made, but most environments need no OpenGL
        if renders:
            choose_backend(cuda_index)
    images = config.images if config.obs == "pixels" else RENDER if renders else None
    make = source or registered(config.task.removeprefix(GYM_PREFIX), images)
    env = made(lambda: source if borrowed else make(**parse_env_args(config.env_args)))
    if is_mujoco(env) and env.render_mode == "rgb_array":
        choose_backend(cuda_index)
    return GymSimulator(env, config, borrowed)


def make_env(
    config: Config,
    stream: str,
    shift: Shift = UNSHIFTED,
    source: EnvSource = None,
    cuda_index: int | None = None,
    for_filming: bool = False,
) -> Env:
    if stream == "training" and config.train_shift != "none":
        config, shift = config.changed(backgrounds=config.train_backgrounds), parse_shift(config.train_shift)
    simulator = make_simulator(config, shift, source, cuda_index, renders=for_filming or config.obs == "pixels")
    try:
        return Env(simulator, config, stream)
    except BaseException:
        simulator.close()
        raise
