"""The schedules that follow a run's budget of frames, unless the user gives them.

A run's `follows_budget` names them, each with the most that it may be, which is its preset's value:
`warmup_frames=4000,lr_decay_frames=0`. 0 sets no limit. With that, a stored run can be extended without its preset.
"""

import math
import re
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
    # Halfway, but an evaluation plays whole episodes, and is not worth making after less than one of training.
    "eval_every": lambda frames: max(math.ceil(frames / 2), EPISODE_FRAMES),
}


def limits_in(settings: Mapping[str, Any]) -> dict[str, int]:
    pairs = re.findall(r"(\w+)=(\d{1,10})", settings.get("follows_budget", ""))
    return {name: int(limit) for name, limit in pairs if name in SHARE_OF_BUDGET}


def fitted_to_budget(limits: Mapping[str, int], frames: int) -> Values:
    """The values of these schedules in a run of so many frames, and the `follows_budget` that names them."""
    values = {name: min(SHARE_OF_BUDGET[name](frames), limit or frames) for name, limit in limits.items()}
    return values | {"follows_budget": ",".join(f"{name}={limit}" for name, limit in limits.items())}


def without_fitted(settings: Values) -> Values:
    """A stored run's settings, less those that its budget decided. One that was edited since then counts as given."""
    if "frames" not in settings:
        return settings
    fitted = fitted_to_budget(limits_in(settings), settings["frames"])
    return {name: value for name, value in settings.items() if name not in SHARE_OF_BUDGET or fitted.get(name) != value}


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
