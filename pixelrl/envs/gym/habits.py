"""What the spaces of Gymnasium's wrappers and of well-known libraries do not say."""

from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
from gymnasium import wrappers

from pixelrl.settings.environment import EnvSetup


def layers(env: Any) -> Iterator[Any]:
    """The wrappers, outermost first, and then the environment itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def is_from(env: Any, package: str) -> bool:
    return any(kind.__module__.partition(".")[0] == package for kind in type(env.unwrapped).__mro__)


def is_own_scene(env: Any) -> bool:
    """Whether it stands for an environment of dm_control's. Importing `ControlEnv` to ask would load MuJoCo."""
    return type(env).__module__ == "pixelrl.envs.gym.control"


def stacked_frames(env: Any) -> int:
    """How many moments an observation holds along its first axis, or 0 if it is no stack."""
    for layer in layers(env):
        if isinstance(layer, wrappers.FrameStackObservation):
            return int(layer.stack_size)
    if is_from(env, "highway_env"):
        return int(env.unwrapped.config["observation"].get("stack_size", 0))
    return 0


def step_limit(env: Any) -> int:
    """The most steps of an episode, or 0 if it does not say. A spec would miss a limit that an entry point adds."""
    return min((layer._max_episode_steps for layer in layers(env) if isinstance(layer, wrappers.TimeLimit)), default=0)


def observes_cell_codes(env: Any) -> bool:
    """MiniGrid declares its table of cells as it would a picture, unless one of its wrappers has drawn them."""
    return is_from(env, "minigrid") and not any(type(layer).__name__.startswith("RGBImg") for layer in layers(env))


def refuse_a_second_frame_skip(env: Any, setup: EnvSetup) -> None:
    if setup.action_repeat == 1:
        return
    skips: dict[str, object] = {}
    for layer in layers(env):
        if isinstance(layer, wrappers.AtariPreprocessing):
            skips["give AtariPreprocessing frame_skip=1"] = layer.frame_skip
        elif isinstance(layer, wrappers.MaxAndSkipObservation):
            skips["remove MaxAndSkipObservation"] = layer._skip
        elif type(layer).__name__ == "MaxAndSkipEnv":  # Stable-Baselines3's, or a copy of it
            skips["give AtariWrapper frame_skip=1"] = layer._skip
        elif type(layer).__name__ == "RepeatAction":  # which older releases of Gymnasium lack
            skips["remove RepeatAction"] = getattr(layer, "num_repeats", "several")
    if is_from(env, "ale_py"):
        skips["add --env-args frameskip=1"] = env.unwrapped._frameskip
    for fix, skip in skips.items():
        if skip != 1:
            setup.refuse_in_a_new_run(
                f"This environment holds each action for {skip} frames itself, which --action-repeat"
                f" {setup.action_repeat} would multiply. Leave that out, or {fix}."
            )


def persons_action(info: Mapping[str, Any]) -> Any:
    """What a person did in place of the agent's action, or None. HIL-SERL and LeRobot's gym-hil each have their way."""
    if info.get("is_intervention") and "teleop_action" in info:  # which is the agent's own while nobody intervenes
        return info["teleop_action"]
    return info.get("intervene_action")


def success_so_far(info: Mapping[str, Any], before: bool | None) -> bool | None:
    """Fetch's `is_success` counts at the last step. Meta-World's and gym-hil's names count at any step."""
    if "is_success" in info:
        return bool(info["is_success"])
    reported = [info[name] for name in ("success", "succeed", "next.success") if name in info]
    return bool(before or any(reported)) if reported else before


def is_upside_down(env: Any, camera: int) -> bool:
    """Several of Meta-World's fixed cameras are mounted with their top towards the floor."""
    if not is_from(env, "metaworld") or camera is None or camera < 0:
        return False
    model = env.unwrapped.model
    height_of_its_up_axis = model.cam_mat0[camera].reshape(3, 3)[2, 1]
    return bool(model.cam_mode[camera] == 0 and height_of_its_up_axis < -0.1)


def seed_ahead_of_reset(env: Any, seed: int) -> None:
    """Meta-World ignores `reset(seed=)`, and picks among 50 goals. Make it draw a new goal from the seed instead.

    Goals that the user has fixed stay: one task that was set, or the 50 that a `seed` argument stands for.
    """
    if not is_from(env, "metaworld"):
        return
    sawyer = env.unwrapped
    goals_are_chosen = sawyer.spec is not None and sawyer.spec.kwargs.get("seed") is not None
    for layer in layers(env):
        if getattr(layer, "sample_tasks_on_reset", False) and not goals_are_chosen:
            layer.toggle_sample_tasks_on_reset(False)
            sawyer.set_task(layer.tasks[0])
            sawyer._freeze_rand_vec, sawyer.seeded_rand_vec = False, True
    sawyer.seed(seed)
