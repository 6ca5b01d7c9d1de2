"""The settings that say what an agent sees. Each is a list with commas."""

import math
import re

from pixelrl.errors import InputError, shorten

ALL, RENDER = "all", "render"
OWN_PICTURE = "own"
DEFAULT_CAMERA = "default"


def names_in(text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    if len(set(names)) < len(names):
        raise ValueError("it names something twice")
    return names


def canonical_images(text: str) -> str:
    if not (names := names_in(text)):
        raise ValueError(f"it must be {ALL}, {RENDER}, or names of the observation's images")
    return text.lower() if text.lower() in (ALL, RENDER) else ",".join(names)


def canonical_cameras(value: object) -> int | str:
    """One camera that is given by its number is stored as that number. Anything else is stored as text."""
    numbered = [str(int(name)) if re.fullmatch(r"[-+]?\d{1,9}", name) else name for name in names_in(str(value))]
    names = names_in(",".join(DEFAULT_CAMERA if name == "-1" else name for name in numbered))
    if not names or any(re.fullmatch(r"-\d+|\d{3,}|[-+]?\d*\.\d*", name) for name in names):
        raise ValueError(f"it must be cameras' names or numbers from 0 to 99, or {DEFAULT_CAMERA}")
    text = ",".join(names)
    return -1 if text == DEFAULT_CAMERA else int(text) if text.isdecimal() else text


def parse_vectors(text: str) -> dict[str, tuple[int, int | None] | None]:
    """Each name, with the stretch in `name[start:stop]` if it has one."""
    vectors: dict[str, tuple[int, int | None] | None] = {}
    for item in names_in(text):
        if not (match := re.fullmatch(r"([^][]+?) *(\[ *(\d{0,9}) *: *(\d{0,9}) *\])?", item)) or match[1] in vectors:
            raise InputError(f"Cannot read --vectors {shorten(text)}. Name each once, like joints,observation[0:4].")
        vectors[match[1]] = (int(match[3] or 0), int(match[4]) if match[4] else None) if match[2] else None
    return vectors


def canonical_vectors(text: str) -> str:
    vectors = parse_vectors("" if text.lower() == "none" else text)
    return ",".join(
        name + (f"[{span[0]}:{'' if span[1] is None else span[1]}]" if span else "") for name, span in vectors.items()
    )


def parse_ranges(text: str) -> dict[str, tuple[float, float]]:
    """By the image's name, which is empty where none is given."""
    ranges = {}
    for item in names_in(text):
        name, _, numbers = item.rpartition("=")
        try:
            low, high = map(float, numbers.split(":"))
        except ValueError:
            low = high = math.nan
        if not -math.inf < low < high < math.inf or name.strip() in ranges:
            raise InputError(
                f"Cannot read --image-range {shorten(text)}. Write it like 0:5, or depth=300:2000,mask=0:8."
            )
        ranges[name.strip()] = (low, high)
    return ranges


def canonical_ranges(text: str) -> str:
    items = (f"{name}={low:.15g}:{high:.15g}" for name, (low, high) in parse_ranges(text).items())
    return ",".join(item.removeprefix("=") for item in items)
