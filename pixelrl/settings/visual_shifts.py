"""Naming a visual shift: `colour`, `colour:0.8` with an intensity, or several at once as `colour+camera:0.2`."""

import math
from typing import NamedTuple

from pixelrl.errors import InputError, shorten, unknown

SHIFTS = {
    "none": "the task's own scene",
    "colour": "every body and the floor change colour",
    "color_easy": "after DMControl-GB: the body, the floor and the sky change colour a little",
    "color_hard": "after DMControl-GB: the same, by more",
    "camera": "the camera moves, turns and zooms",
    "light": "the lights change direction, strength and tint",
    "background": "a moving picture shows through the sky and the floor",
    "video_easy": "after DMControl-GB: a video from --backgrounds replaces the sky",
    "video_hard": "after DMControl-GB: it replaces the floor too",
}
PALETTES, VIDEOS = ("color_easy", "color_hard"), ("video_easy", "video_hard")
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
