"""Stored scores, and the names of the shifts that they were earned under, from any format to today's.

Before format 3, DMControl-GB's four names stood for shifts of our own. Those live on under other names.
"""

import re
from collections.abc import Mapping

RENAMED = {
    "color_easy": "paint_easy",
    "color_hard": "paint_hard",
    "video_easy": "clips_easy",
    "video_hard": "clips_hard",
}
SWAPPED = RENAMED | {new: old for old, new in RENAMED.items()}


def _renamed(shifts: str, names: Mapping[str, str]) -> str:
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), shifts)


def migrated_shifts(shifts: str, version: int) -> str:
    return _renamed(shifts, RENAMED) if version <= 2 else shifts


def migrated_episode(row: Mapping[str, str], own_backgrounds: str) -> dict[str, str]:
    """A row of later_episodes.csv. Format 1 names no backgrounds or renderer, so they count as the run's own."""
    shift = migrated_shifts(row["shift"], 3 if "gb_data" in row else 2)
    return {"backgrounds": own_backgrounds, "render": "", "gb_data": "", **row, "shift": shift}


def picture_key(shift: str, backgrounds: str, render: str, gb_data: str) -> str:
    """What a scene's picture is named after. Stored pictures keep their names, so the renamed shifts swap theirs."""
    return repr((_renamed(shift, SWAPPED), backgrounds, render, *filter(None, [gb_data])))
