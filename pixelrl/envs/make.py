"""From a config to an environment."""

import os
import re
from contextlib import ExitStack
from typing import Any

from pixelrl.envs.env import Env
from pixelrl.envs.render.gl import choose_backend
from pixelrl.envs.simulator import Simulator
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.visual_shifts import UNSHIFTED, VisualShift, parse_shift
from pixelrl.support.locks import sole_use_of_machine

EnvSource = Any
"""An environment of Gymnasium's or of dm_control's, or a function that makes one."""


def is_the_only_one(source: EnvSource) -> bool:
    """Whether the user passed an environment itself, such as a real robot, and no function that makes one."""
    return source is not None and (not callable(source) or (hasattr(source, "step") and not isinstance(source, type)))


def refuse_keying_without_a_backdrop(setup: EnvSetup) -> None:
    keys = re.search(r"(^|[+(,])chroma_key($|[+(),])", f"{setup.aug}+{setup.strong_aug}")
    if keys and setup.parsed_task.kind != "suite":
        setup.refuse_in_a_new_run(
            f"chroma_key replaces the Control Suite's blue sky and floor, and would erase much of {setup.task}."
            " Use overlay in its place."
        )


def make_simulator(
    setup: EnvSetup, shift: VisualShift, source: EnvSource, cuda_index: int | None, renders: bool
) -> Simulator:
    if setup.look in ("lean", "quick"):  # a small image is drawn faster than threads can share it
        os.environ.setdefault("LP_NUM_THREADS", "0")
    if setup.parsed_task.is_gymnasium:
        from pixelrl.envs.gym.make import make_gym_simulator

        return make_gym_simulator(setup, shift, source, is_the_only_one(source), cuda_index, renders)
    choose_backend(cuda_index)
    from pixelrl.envs.render.scene_edits import ShiftedScene

    scene = ShiftedScene(shift, setup)
    if setup.parsed_task.kind == "suite":
        from pixelrl.envs.suite.simulator import SuiteSimulator

        return SuiteSimulator(setup, scene)
    from pixelrl.envs.suite.manipulation import ManipulationSimulator

    return ManipulationSimulator(setup, scene)


def make_env(
    setup: EnvSetup,
    stream: str,
    shift: VisualShift = UNSHIFTED,
    source: EnvSource = None,
    cuda_index: int | None = None,
    for_filming: bool = False,
) -> Env:
    if stream == "training" and setup.train_shift != "none":
        setup, shift = setup.changed(backgrounds=setup.train_backgrounds, gb_data=""), parse_shift(setup.train_shift)
    refuse_keying_without_a_backdrop(setup)
    cleanup = ExitStack()
    try:
        if setup.real_time:
            cleanup.enter_context(sole_use_of_machine(setup.parsed_task.name))
        simulator = make_simulator(setup, shift, source, cuda_index, renders=for_filming or setup.obs == "pixels")
        cleanup.callback(simulator.close)
        return Env(simulator, setup, stream, is_the_only_one(source) or setup.real_time > 0, cleanup)
    except BaseException:
        cleanup.close()
        raise
