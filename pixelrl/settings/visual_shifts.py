"""Naming a visual shift: `colour`, `colour:0.8` with an intensity, or several at once as `colour+camera:0.2`."""

import math
from typing import NamedTuple

from pixelrl.errors import InputError, shorten, unknown

SHIFTS = {
    "none": "the task's own scene",
    "colour": "every body and the floor change colour",
    "color_easy": "DMControl-GB's: the body, the floor and the sky change colour a little",
    "color_hard": "DMControl-GB's: the same, by twice as much",
    "paint_easy": "each level of the body's, the floor's and the sky's colours moves by up to 0.2",
    "paint_hard": "the same, by up to 0.5",
    "camera": "the camera moves, turns and zooms",
    "light": "the lights change direction, strength and tint",
    "background": "a moving picture shows through the sky and the floor",
    "video_easy": "DMControl-GB's: each video in turn replaces the sky",
    "video_hard": "DMControl-GB's: it replaces the floor too",
    "clips_easy": "the start of a random video from --backgrounds replaces the sky",
    "clips_hard": "it replaces the floor too",
}
GB_COLOURS, GB_VIDEOS = ("color_easy", "color_hard"), ("video_easy", "video_hard")
GB_MODES = GB_COLOURS + GB_VIDEOS
GB_EPISODES = 30
"""DMControl-GB scores a policy on this many."""
PALETTES, VIDEOS = (*GB_COLOURS, "paint_easy", "paint_hard"), (*GB_VIDEOS, "clips_easy", "clips_hard")
WITH_PICTURES = ("background", *VIDEOS)
DEFAULT_INTENSITY = 0.5


class Change(NamedTuple):
    kind: str
    intensity: float = DEFAULT_INTENSITY

    def __str__(self) -> str:
        return self.kind if self.intensity == DEFAULT_INTENSITY else f"{self.kind}:{self.intensity:g}"


class VisualShift(NamedTuple):
    changes: tuple[Change, ...] = ()

    def __str__(self) -> str:
        return "+".join(map(str, self.changes)) or "none"

    def has(self, kinds: tuple[str, ...]) -> bool:
        return any(change.kind in kinds for change in self.changes)


UNSHIFTED = VisualShift()


def _parse_change(text: str) -> Change:
    name, _, number = (part.strip() for part in text.lower().partition(":"))
    name = {"color": "colour"}.get(name, name.replace("-", "_").replace("colour_", "color_"))
    if name not in SHIFTS:
        raise unknown("shift", name, SHIFTS)
    if number and name in PALETTES + VIDEOS:
        raise InputError(f"{name} has no intensity. Leave out :{number}, or use colour or background.")
    try:
        intensity = float(number or DEFAULT_INTENSITY)
    except ValueError:
        intensity = math.nan
    if not 0 <= intensity <= 1:
        raise InputError(f"The intensity in {shorten(text)} must be from 0 to 1, as in {name}:0.8.")
    return Change(name, intensity)


def parse_shift(text: str) -> VisualShift:
    changes = [change for change in map(_parse_change, text.split("+")) if change.kind != "none"]
    for alike in (("colour", *PALETTES), WITH_PICTURES, ("camera",), ("light",)):
        if len(twice := [str(change) for change in changes if change.kind in alike]) > 1:
            raise InputError(f"{' and '.join(twice)} change the same thing. Keep one, or list them with a comma.")
    return VisualShift(tuple(sorted(changes, key=lambda change: list(SHIFTS).index(change.kind))))


def parse_shifts(text: str) -> list[VisualShift]:
    return list(dict.fromkeys(parse_shift(part) for part in text.split(",") if part.strip())) or [UNSHIFTED]
