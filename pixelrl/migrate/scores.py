"""Stored scores, and the names of the shifts that they were earned under, from any format to today's."""

import hashlib
import re
from collections.abc import Mapping

# Before format 3, DMControl-GB's four names stood for shifts of our own. Those live on under other names.
RENAMED = {
    "color_easy": "paint_easy",
    "color_hard": "paint_hard",
    "video_easy": "clips_easy",
    "video_hard": "clips_hard",
}
# Format 3 showed one video in every episode of an evaluation. No shift has these names, so no score joins those.
RETIRED = {"video_easy": "outdated_video_easy", "video_hard": "outdated_video_hard"}


def _renamed(shifts: str, names: Mapping[str, str]) -> str:
    return re.sub(r"\w+", lambda word: names.get(word[0], word[0]), shifts)


def migrated_shifts(shifts: str, version: int) -> str:
    """Today's names for what a score of this format was earned under."""
    return _renamed(shifts, RENAMED if version <= 2 else RETIRED if version == 3 else {})


def migrated_episode(row: Mapping[str, str], own_backgrounds: str) -> dict[str, str]:
    """A row of later_episodes.csv. Format 1 names no backgrounds or renderer, so they count as the run's own."""
    version = int(row.get("format_version", 3 if "gb_data" in row else 2))
    shift = migrated_shifts(row["shift"], version)
    return {"backgrounds": own_backgrounds, "render": "", "gb_data": "", **row, "shift": shift}


def older_picture_name(shift: str, backgrounds: str, render: str, gb_data: str) -> str:
    """What formats 2 and 3 called a scene's picture. Format 3 swapped the renamed shifts' names, to keep 2's."""
    names = RENAMED | {new: old for old, new in RENAMED.items()}
    names |= {retired: names[name] for name, retired in RETIRED.items()} | dict.fromkeys(RETIRED, "")
    key = repr((_renamed(shift, names), backgrounds, render, *filter(None, [gb_data])))
    return f"{hashlib.sha256(key.encode()).hexdigest()[:12]}.png"
