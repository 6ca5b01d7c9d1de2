"""From a config to an environment."""

import os
from functools import partial
from typing import Any

import numpy as np

from pixelrl.envs.env import Env
from pixelrl.envs.gl import choose_backend
from pixelrl.envs.simulator import Simulator
from pixelrl.errors import InputError, TrainingError
from pixelrl.settings.config import Config
from pixelrl.settings.env_args import parse_env_args
from pixelrl.settings.tasks import FUNCTION_PREFIX, GYM_PREFIX, SUITE_TASKS
from pixelrl.settings.visual_shifts import UNSHIFTED, Shift, parse_shift

EnvSource = Any
"""A Gymnasium environment, or a function that makes one."""
BLANK_CHECK_STEPS = 20


def is_the_only_one(source: EnvSource) -> bool:
    """An environment itself, such as a real robot, of which no second can be made."""
    return source is not None and (not callable(source) or (hasattr(source, "step") and not isinstance(source, type)))


def make_simulator(config: Config, shift: Shift, source: EnvSource, cuda_index: int | None, renders: bool) -> Simulator:
    if config.task in SUITE_TASKS:
        if config.render == "lean":  # a small image is drawn faster than threads can share it
            os.environ.setdefault("LP_NUM_THREADS", "0")
        choose_backend(cuda_index)
        from pixelrl.envs.scene_edits import ShiftedScene
        from pixelrl.envs.suite import SuiteSimulator

        scene = ShiftedScene(shift, config.image_size, config.backgrounds, config.action_repeat)
        return SuiteSimulator(
            config.task, config.seed, config.image_size, config.render == "lean", config.camera, scene
        )

    from pixelrl.envs.gym import GymSimulator, registered

    if shift != UNSHIFTED:
        raise InputError(f"Visual shifts change a Control Suite scene, and {config.task} has none.")
    if config.task.startswith(FUNCTION_PREFIX) and source is None:
        raise InputError(
            "This run's environment is a Python function or object. Pass it to pixelrl.train or pixelrl.evaluate."
        )
    if is_the_only_one(source):
        if config.env_args:
            raise InputError("env_args cannot reach an environment that exists. Pass its class, or leave them out.")
        simulator = GymSimulator(lambda: source, config.image_size, borrowed=True)
    else:
        make = source or registered(config.task.removeprefix(GYM_PREFIX), renders)
        simulator = GymSimulator(partial(make, **parse_env_args(config.env_args)), config.image_size)
    if hasattr(simulator.env.unwrapped, "mujoco_renderer") and simulator.env.render_mode == "rgb_array":
        choose_backend(cuda_index)  # Gymnasium reads it at the first render
    return simulator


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


def refuse_blank_frames(env: Env) -> None:
    """A broken driver can return one colour and no error. Some games do start on a blank screen."""
    rng = np.random.default_rng(0)
    step = first = env.reset(0)
    for _ in range(BLANK_CHECK_STEPS):
        if step.frame.ndim == 1 or (step.frame != first.frame.reshape(-1, 3)[0]).any():
            return
        step = env.reset(env.episode + 1) if step.last else env.step(env.spec.random_action(rng))
    raise TrainingError(
        f"The renderer ({env.simulator.renderer()}) returns blank frames. Run `pixelrl doctor`; try MUJOCO_GL=osmesa."
    )
