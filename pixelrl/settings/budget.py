"""The schedules that follow a run's budget of frames, unless the user gives them.

A config holds every schedule's value. Its `follows_budget` says which of them were not given, and how they were found.
With that, a stored run can be extended without its preset.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

from pixelrl.errors import InputError
from pixelrl.settings.config import Config
from pixelrl.settings.options import OffPolicySettings
from pixelrl.settings.presets import Values
from pixelrl.settings.tasks import EPISODE_FRAMES

SHARE_OF_BUDGET: dict[str, Callable[[int], int]] = {
    "warmup_frames": lambda frames: frames // 5,
    "lr_decay_frames": lambda frames: frames,
    "strong_after": lambda frames: frames * 2 // 5,
    # Halfway, but an evaluation plays whole episodes, and is not worth making after less than one of training.
    "eval_every": lambda frames: max(math.ceil(frames / 2), EPISODE_FRAMES),
}


def limits_in(settings: Mapping[str, Any]) -> dict[str, int]:
    return {name: each["limit"] for name, each in settings.get("follows_budget", {}).items()}


def fitted_to_budget(limits: Mapping[str, int], frames: int) -> Values:
    """The values of these schedules in a run of so many frames, and the `follows_budget` that names them."""
    values = {name: min(SHARE_OF_BUDGET[name](frames), limit or frames) for name, limit in limits.items()}
    return values | {"follows_budget": {name: {"limit": limits[name], "fitted": values[name]} for name in limits}}


def without_fitted(settings: Values) -> Values:
    """A stored run's settings, less those that its budget decided. One that was edited since then counts as given."""
    fitted = {(name, each["fitted"]) for name, each in settings.get("follows_budget", {}).items()}
    return {
        name: value for name, value in settings.items() if name not in SHARE_OF_BUDGET or (name, value) not in fitted
    }


def refuse_budget_without_update(config: Config) -> None:
    repeat = config.action_repeat
    if isinstance(learning := config.feed, OffPolicySettings):
        steps = math.ceil(learning.warmup_frames / repeat) + math.ceil(1 / learning.updates_per_step)
        other_fix = "lower --warmup-frames" if learning.warmup_frames >= repeat else "raise --updates-per-step"
    else:
        steps, other_fix = learning.rollout_steps, "lower --rollout-steps"
    if math.ceil(config.frames / repeat) < steps:
        raise InputError(
            f"A run of {config.frames:,} frames would end without learning: its first update needs {steps * repeat:,}."
            f" Raise --frames, or {other_fix}."
        )
