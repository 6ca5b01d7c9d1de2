"""A run's stored settings, from any format to today's.

A setting that is added gets a line here if its declared default, or a preset's value, is not what earlier runs did.
"""

from collections.abc import Mapping
from typing import Any

from pixelrl.migrate.budgets import migrated_budget
from pixelrl.migrate.scores import migrated_shifts
from pixelrl.settings.tasks import parse_task

# What runs of format 1 did, in the settings that format 2 added. These values are frozen, whatever the defaults become.
# Only some agents have some of them, so each group is listed under an older setting that the same agents have.
LACKED_BY_FORMAT_1: dict[str, dict[str, Any]] = {
    "preset": {
        "env_args": "",
        "images": "guessed",
        "image_range": "",
        "vectors": "",
        "render_size": 0,
        "train_shift": "none",
        "train_backgrounds": "",
        "envs": 1,
        "env_timeout": 120.0,
        "episode_starts": 1,
        "scale_rewards": False,
    },
    "replay_capacity": {"recency": 1.0, "auxiliary": "prediction", "latent_weight": 0.3},
    "critics": {"noise_hold": 1},
}
LACKED_BY_FORMAT_2: dict[str, dict[str, Any]] = {
    "preset": {"optimiser": "adam"},
    "latent_weight": {"recall_weight": 0.0},
}
LACKED_BY_FORMAT_3: dict[str, dict[str, Any]] = {
    "preset": {"last_actions": 0, "fovea": 1.0, "value_optimiser": "same"},
    "replay_capacity": {"aug_until": 0, "strong_after": 0, "invariance_weight": 0.0},
    "target_entropy": {"entropy_fall": 0.0},
}
SEEN_BY_FORMAT_1: dict[str, Any] = {"images": "all", "render": "own", "camera": -1}
"""Of a Gymnasium task, whatever its settings said. Formats 2 and 3 marked such a run with `images: guessed`."""


def migrated(stored: Mapping[str, Any], version: int) -> dict[str, Any]:
    """The same run's settings in today's format. Values may be text, as a file gives them, or converted already."""
    settings = dict(stored)
    for lacked_by_a_format in (LACKED_BY_FORMAT_1, LACKED_BY_FORMAT_2, LACKED_BY_FORMAT_3)[version - 1 :]:
        for older_setting, lacked in lacked_by_a_format.items():
            if older_setting in settings:
                settings = lacked | settings
    if version <= 3 and settings.get("images") == "guessed":
        is_gymnasium = parse_task(str(settings.get("task"))).is_gymnasium
        settings |= SEEN_BY_FORMAT_1 if is_gymnasium else {"images": "all"}
    if version <= 3 and settings.get("demonstrations"):
        settings.setdefault("assume_success", True)  # as those runs did
    if version <= 2:
        for name in settings.keys() & {"eval_shifts", "train_shift"}:
            settings[name] = migrated_shifts(str(settings[name]), version)
    return migrated_budget(settings)
