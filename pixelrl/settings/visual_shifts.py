"""Naming a visual shift: `colour`, or `colour:0.8` with an intensity."""

import math
from typing import NamedTuple

from pixelrl.errors import InputError, shorten, unknown

SHIFTS = {
    "none": "the scene of training",
    "colour": "every body and the floor change colour",
    "background": "a moving picture shows through the sky and the floor",
    "camera": "the camera moves, turns and zooms",
    "light": "the lights change direction, strength and tint",
}
DEFAULT_INTENSITY = 0.5


class Shift(NamedTuple):
    kind: str = "none"
    intensity: float = DEFAULT_INTENSITY

    def __str__(self) -> str:
        return self.kind if self.intensity == DEFAULT_INTENSITY else f"{self.kind}:{self.intensity:g}"


UNSHIFTED = Shift()


def parse_shift(text: str) -> Shift:
    name, _, number = (part.strip() for part in text.lower().partition(":"))
    name = name.replace("color", "colour")
    if name not in SHIFTS:
        raise unknown("shift", name, SHIFTS)
    try:
        intensity = float(number or DEFAULT_INTENSITY)
    except ValueError:
        intensity = math.nan
    if not 0 <= intensity <= 1:
        raise InputError(f"The intensity in {shorten(text)} must be from 0 to 1, as in {name}:0.8.")
    return UNSHIFTED if name == "none" else Shift(name, intensity)


def parse_shifts(text: str) -> list[Shift]:
    return list(dict.fromkeys(parse_shift(part) for part in text.split(",") if part.strip())) or [UNSHIFTED]
