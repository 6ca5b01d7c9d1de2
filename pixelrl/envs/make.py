"""From a config to an environment."""

import os
from contextlib import suppress
from typing import Any

from pixelrl.envs.env import Env
from pixelrl.envs.render.gl import choose_backend
from pixelrl.envs.simulator import Simulator
from pixelrl.errors import InputError, TrainingError
from pixelrl.settings.env_args import parse_env_args
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.observed import RENDER
from pixelrl.settings.tasks import GYM_PREFIX
from pixelrl.settings.visual_shifts import UNSHIFTED, VisualShift, parse_shift

EnvSource = Any
"""A Gymnasium environment, or a function that makes one."""


def is_the_only_one(source: EnvSource) -> bool:
    """An environment itself, such as a real robot, of which no second can be made."""
    return source is not None and (not callable(source) or (hasattr(source, "step") and not isinstance(source, type)))


def make_simulator(
    setup: EnvSetup, shift: VisualShift, source: EnvSource, cuda_index: int | None, renders: bool
) -> Simulator:
    if setup.look == "lean":  # a small image is drawn faster than threads can share it
        os.environ.setdefault("LP_NUM_THREADS", "0")
    if setup.parsed_task.is_gymnasium:
        return make_gym_simulator(setup, shift, source, cuda_index, renders)
    choose_backend(cuda_index)
    from pixelrl.envs.render.scene_edits import ShiftedScene

    scene = ShiftedScene(shift, setup.drawn_size, setup.backgrounds, setup.action_repeat)
    if setup.parsed_task.kind == "suite":
        from pixelrl.envs.suite.simulator import SuiteSimulator

        return SuiteSimulator(setup, scene)
    from pixelrl.envs.suite.manipulation import ManipulationSimulator

    return ManipulationSimulator(setup, scene)


def make_gym_simulator(
    setup: EnvSetup, shift: VisualShift, source: EnvSource, cuda_index: int | None, renders: bool
) -> Simulator:
    from pixelrl.envs.gym.observer import is_mujoco
    from pixelrl.envs.gym.simulator import GymSimulator, made, registered

    if shift != UNSHIFTED:
        raise InputError(f"Visual shifts change a Control Suite scene, and {setup.task} has none.")
    if setup.parsed_task.kind == "function" and source is None:
        raise InputError(
            "This run's environment is a Python function or object. Pass it to pixelrl.train or pixelrl.evaluate."
        )
    if (borrowed := is_the_only_one(source)) and setup.env_args:
        raise InputError("env_args cannot reach an environment that exists. Pass its class, or leave them out.")
    with suppress(TrainingError):  # a wrapper may draw as it is made, but most environments need no OpenGL
        if renders:
            choose_backend(cuda_index)
    images = setup.images if setup.obs == "pixels" else RENDER if renders else None
    make = source or registered(setup.task.removeprefix(GYM_PREFIX), images)
    env = made(lambda: source if borrowed else make(**parse_env_args(setup.env_args)))
    if is_mujoco(env) and env.render_mode == "rgb_array":
        choose_backend(cuda_index)
    return GymSimulator(env, setup, borrowed)


def make_env(
    setup: EnvSetup,
    stream: str,
    shift: VisualShift = UNSHIFTED,
    source: EnvSource = None,
    cuda_index: int | None = None,
    for_filming: bool = False,
) -> Env:
    if stream == "training" and setup.train_shift != "none":
        setup, shift = setup.changed(backgrounds=setup.train_backgrounds), parse_shift(setup.train_shift)
    simulator = make_simulator(setup, shift, source, cuda_index, renders=for_filming or setup.obs == "pixels")
    try:
        return Env(simulator, setup, stream)
    except BaseException:
        simulator.close()
        raise
