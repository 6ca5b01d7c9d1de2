"""What the spaces of Gymnasium's wrappers and of well-known libraries do not say."""

from collections.abc import Iterator
from typing import Any

import gymnasium
from gymnasium import wrappers

from pixelrl.errors import InputError


def _layers(env: Any) -> Iterator[Any]:
    """The wrappers, outermost first, and then the environment itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def _is_from(env: Any, package: str) -> bool:
    return any(kind.__module__.partition(".")[0] == package for kind in type(env.unwrapped).__mro__)


def stacked_frames(env: Any) -> int:
    """How many moments an observation holds along its first axis, or 0 if it is no stack."""
    for layer in _layers(env):
        if isinstance(layer, wrappers.FrameStackObservation):
            return int(layer.stack_size)
    if _is_from(env, "highway_env"):
        return int(env.unwrapped.config["observation"].get("stack_size", 0))
    return 0


def observes_cell_codes(env: Any) -> bool:
    """MiniGrid declares its table of cells as it would a picture, unless one of its wrappers has drawn them."""
    return _is_from(env, "minigrid") and not any(type(layer).__name__.startswith("RGBImg") for layer in _layers(env))


def refuse_a_second_frame_skip(env: Any, action_repeat: int) -> None:
    if action_repeat == 1:
        return
    skips = {}
    for layer in _layers(env):
        if isinstance(layer, wrappers.AtariPreprocessing):
            skips["give AtariPreprocessing frame_skip=1"] = layer.frame_skip
        elif isinstance(layer, wrappers.MaxAndSkipObservation):
            skips["remove MaxAndSkipObservation"] = layer._skip
    if _is_from(env, "ale_py"):
        skips["add --env-args frameskip=1"] = env.unwrapped._frameskip
    for fix, skip in skips.items():
        if skip != 1:
            raise InputError(
                f"This environment holds each action for {skip} frames itself, which --action-repeat {action_repeat}"
                f" would multiply. Leave that out, or {fix}."
            )


def is_upside_down(env: Any, camera: int) -> bool:
    """Several of Meta-World's fixed cameras are mounted with their top towards the floor."""
    if not _is_from(env, "metaworld") or camera is None or camera < 0:
        return False
    model = env.unwrapped.model
    height_of_its_up_axis = model.cam_mat0[camera].reshape(3, 3)[2, 1]
    return bool(model.cam_mode[camera] == 0 and height_of_its_up_axis < -0.1)


def seed_ahead_of_reset(env: Any, seed: int) -> None:
    """Meta-World ignores `reset(seed=)`, and picks among 50 goals. Make it draw a new goal from the seed instead.

    Goals that the user has fixed stay: one task that was set, or the 50 that a `seed` argument stands for.
    """
    if not _is_from(env, "metaworld"):
        return
    sawyer = env.unwrapped
    goals_are_chosen = sawyer.spec is not None and sawyer.spec.kwargs.get("seed") is not None
    for layer in _layers(env):
        if getattr(layer, "sample_tasks_on_reset", False) and not goals_are_chosen:
            layer.toggle_sample_tasks_on_reset(False)
            sawyer.set_task(layer.tasks[0])
            sawyer._freeze_rand_vec, sawyer.seeded_rand_vec = False, True
    sawyer.seed(seed)
