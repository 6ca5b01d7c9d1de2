"""Colours for a scene of the Control Suite's. A palette has four rows: the floor's two, the body's and the sky's."""

import pickletools
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from pixelrl.core import Array
from pixelrl.errors import InputError

USUAL_PALETTE = np.array([[0.1, 0.2, 0.3], [0.2, 0.3, 0.4], [0.7, 0.5, 0.3], [0.4, 0.6, 0.8]])
STORED_NAMES = ("grid_rgb1", "grid_rgb2", "self_rgb", "skybox_rgb")
FLOOR_CONTRAST = 0.1
DEVIATIONS = {"color_easy": 0.1, "color_hard": 0.2}
REACHES = {"paint_easy": 0.2, "paint_hard": 0.5}
PICKLES_BEFORE_THE_DATA = 3
"""In the format that torch.save had before it made zip files."""

Draw = Callable[[np.random.Generator], Array]


def _uniform(reach: float, rng: np.random.Generator) -> Array:
    return USUAL_PALETTE + reach * rng.uniform(-1, 1, (4, 3))


def _like_the_stored(deviation: float, rng: np.random.Generator) -> Array:
    palette = rng.normal(USUAL_PALETTE, deviation).clip(0, 1)
    palette[1] = palette[0] + FLOOR_CONTRAST
    return palette


def _constants(path: Path) -> Iterator[object]:
    """The texts and numbers that a file of torch.save's holds, in order. Its pickle is only listed, and never run."""
    with path.open("rb") as file:
        if zipfile.is_zipfile(path):
            archive = zipfile.ZipFile(file)
            (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            instructions = list(pickletools.genops(archive.read(name)))
        else:
            *_, instructions = (list(pickletools.genops(file)) for _ in range(PICKLES_BEFORE_THE_DATA + 1))
    remembered: dict[object, object] = {}
    latest: object = None
    for code, argument, _ in instructions:
        if code.name.endswith("PUT"):
            remembered[argument] = latest
        elif (latest := remembered[argument] if code.name.endswith("GET") else argument) is not None:
            yield latest


@lru_cache
def read_palettes(path: Path) -> Array:
    """`[palettes, 4, 3]`, from DMControl-GB's list of dicts. A colour there may be a list, or NumPy's float64."""
    levels: defaultdict[object, list[float]] = defaultdict(list)
    name = before = None
    try:
        for constant in _constants(path):
            if isinstance(constant, float):
                levels[name].append(constant)
            elif constant == "latin1" and isinstance(before, str) and len(before) % 8 == 0:  # bytes, spelt as text
                levels[name] += np.frombuffer(before.encode("latin1"), "<f8").tolist()
            elif isinstance(constant, str) and "rgb" in constant and constant.isidentifier():
                name = constant
            before = constant
        palettes = np.stack([np.reshape(levels.pop(name), (-1, 3)) for name in STORED_NAMES], axis=1)
        if levels or not (np.abs(palettes) < 3).all():
            raise ValueError(f"it holds more than colours of {', '.join(STORED_NAMES)}")
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read as DMControl-GB's colours ({error!r}). Give its folder src/env/data as --gb-data,"
            " or leave that out to draw colours like them."
        ) from None
    return palettes


def palette_draw(kind: str, gb_data: str) -> Draw:
    if kind in REACHES:
        return partial(_uniform, REACHES[kind])
    if not gb_data:
        return partial(_like_the_stored, DEVIATIONS[kind])
    palettes = read_palettes(Path(gb_data).expanduser() / f"{kind}.pt")
    return lambda rng: palettes[rng.integers(len(palettes))]
