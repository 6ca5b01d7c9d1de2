"""What a stored run says about its budget, from any format to today's."""

import math
import re
from typing import Any

from pixelrl.settings.conversion import typed


def _as_format_3_fitted(name: str, limit: int, frames: int) -> int:
    shares = {"warmup_frames": frames // 5, "lr_decay_frames": frames, "eval_every": max(math.ceil(frames / 2), 1000)}
    return min(shares[name], limit or frames)


def migrated_budget(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 3 has two texts, such as `warmup_frames=4000,eval_every=0` and `200 300`. Earlier formats have neither."""
    settings = dict(stored)
    if isinstance(text := settings.get("follows_budget"), str):
        limits = re.findall(r"(warmup_frames|lr_decay_frames|eval_every)=(\d{1,10})", text)
        # In a file from which the user has removed `frames`, no stored schedule can be told from a given one.
        frames = typed({"frames": settings["frames"]})["frames"] if "frames" in settings else 0
        settings["follows_budget"] = {
            name: {"limit": int(limit), "fitted": _as_format_3_fitted(name, int(limit), frames)}
            for name, limit in limits
            if frames or name not in settings
        }
    if isinstance(text := settings.get("earlier_budgets"), str):
        settings["earlier_budgets"] = text.split()
    return settings
