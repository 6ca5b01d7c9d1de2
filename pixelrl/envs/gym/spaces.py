"""What a Gymnasium observation space declares: which of its parts are images, and how each is read."""

from typing import Any

import numpy as np
from gymnasium import spaces

from pixelrl.errors import InputError, unknown
from pixelrl.imaging.reading import GREY_STACK, WHOLE, axes_of, channels_last, stored_shape
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.observed import ALL, RENDER, parse_ranges
from pixelrl.spec import UNBOUNDED, Declared, PartSpec

Space = spaces.Space[Any]
SMALLEST_IMAGE = 8
SMALLEST_MAP = 16
"""A table that is neither bytes nor RGB needs this side to count as an image. A smaller one is a matrix of state."""
RANGES_OF_GREY_PICTURES: dict[bool, list[tuple[float, float]]] = {
    True: [(0, 255)],
    False: [(0, 1), (-1, 1), (-0.5, 0.5), (0, 255)],
}
"""By whether the levels are whole numbers."""


def named_spaces(space: Space, path: str = "") -> dict[str, Space]:
    """The space's arrays, under the names that `looked_up` finds their values by."""
    if not isinstance(space, spaces.Dict | spaces.Tuple):
        return {path or WHOLE: space}
    inner = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space)
    return {
        name: leaf
        for key, each in inner
        for name, leaf in named_spaces(each, f"{path}/{key}" if path else str(key)).items()
    }


def _lengths(space: Space) -> dict[str, int]:
    """The length of each axis, if the space is taken for an image. Empty if it cannot be one."""
    shape = space.shape if isinstance(space, spaces.Box) else ()
    return {"c": 1} | dict(zip(axes_of(shape), shape, strict=True)) if 1 < len(shape) < 5 else {}


def is_image(space: Space) -> bool:
    length = _lengths(space)
    least = SMALLEST_IMAGE if space.dtype == np.uint8 or length.get("c") == 3 else SMALLEST_MAP
    return bool(length) and min(length["h"], length["w"]) >= least


def _stored_images(setup: EnvSetup) -> dict[str, PartSpec]:
    return {part.name: part for part in setup.trained.images} if setup.trained else {}


def _is_one_picture(space: Space) -> bool:
    length = _lengths(space)
    return bool(length) and "f" not in length and min(length["h"], length["w"]) >= SMALLEST_IMAGE


def image_names(space: Space, setup: EnvSetup) -> list[str]:
    """The images that `--images` chooses. Among them `RENDER` stands for what the environment draws."""
    named, asked, stored = named_spaces(space), setup.images, _stored_images(setup)
    if asked == ALL and stored and not any(part.declared for part in stored.values()):
        # The run has learnt from plain pictures, and takes no others. Those that are not observed are drawn.
        return [name for name in stored if name in named and _is_one_picture(named[name])] or [RENDER]
    if asked == ALL:
        return [name for name in named if is_image(named[name])] or [RENDER]
    valid = [*(name for name in named if _lengths(named[name])), RENDER]
    for name in asked.split(","):
        if name not in valid:
            raise unknown("image", name, valid)
    return asked.split(",")


def state_spaces(space: Space, images: str | None) -> dict[str, Space]:
    """The parts that are no images, or all parts if `images` is None. A large matrix that stands alone is a state."""
    # A space of its author's own, such as MiniGrid's mission, has no numbers to give.
    named = {
        name: each
        for name, each in named_spaces(space).items()
        if each.shape is not None or isinstance(each, spaces.Text)
    }
    if images is None:
        return named
    return {name: each for name, each in named.items() if not is_image(each)} or {
        name: each for name, each in named.items() if each.dtype != np.uint8 and _lengths(each)["c"] % 3
    }


def _declared(name: str, space: Any, axes: str, given: tuple[float, float] | None) -> Declared:
    lows = channels_last(space.low, axes).min((0, 1, 2)).astype(float)
    highs = channels_last(space.high, axes).max((0, 1, 2)).astype(float)
    if given:
        lows, highs = np.array(given)[:, None]
    elif not (np.abs([lows, highs]) < UNBOUNDED).all() or (lows >= highs).any():
        raise InputError(
            f"The space of {name} has no useful bounds. Give the values that are to be black and white,"
            f" as in --image-range {name}=0:5."
        )
    count = 1 if np.ptp(lows) == np.ptp(highs) == 0 else len(lows)
    return Declared(axes, tuple(lows[:count].tolist()), tuple(highs[:count].tolist()), space.dtype.kind != "f")


def _is_depth(name: str, space: Any, axes: str) -> bool:
    """Whether it holds measurements, as depth and masks do: it is not RGB, and lacks a grey picture's bounds."""
    usual = (space.low.min(), space.high.max()) in RANGES_OF_GREY_PICTURES[space.dtype.kind != "f"]
    is_rgb = "c" in axes and space.shape[axes.index("c")] % 3 == 0
    return "depth" in name.lower() or not (is_rgb or usual)


def image_parts(space: Space, setup: EnvSetup, stacked_frames: int) -> list[PartSpec]:
    """Those of the chosen images that are in the observation, which may be a stack of `stacked_frames`."""
    names, side = [name for name in image_names(space, setup) if name != RENDER], setup.image_size
    stored = _stored_images(setup)
    # A run that has read an image by its own values, or three grey frames as one in colour, goes on doing so.
    if any(name in stored and not stored[name].declared for name in names):
        return [PartSpec(name, (side, side, 3)) for name in names]
    if any(part.declared and part.declared.axes == "chw" for part in stored.values()):
        stacked_frames = 0
    named, ranges = named_spaces(space), parse_ranges(setup.image_range)
    shapes = {name: named[name].shape or () for name in names}
    # By its shape alone, a stack of three grey frames would pass for one RGB frame, and one of six for two.
    axes = {
        name: GREY_STACK if len(shape) == 3 and shape[0] == stacked_frames and shape[0] % 3 == 0 else axes_of(shape)
        for name, shape in shapes.items()
    }
    depths = [name for name in names if _is_depth(name, named[name], axes[name])]
    if "" in ranges:  # a range without a name is for the depth images, or for all if none is depth
        ranges = dict.fromkeys(depths or names or [RENDER], ranges.pop("")) | ranges
    for name in ranges.keys() - names:
        raise InputError(
            f"--image-range cannot apply to {name}, which is no observed image that is in use. Leave it out."
        )
    return [
        PartSpec(
            name,
            stored_shape(shapes[name], side, axes[name]),
            name in depths,
            _declared(name, named[name], axes[name], ranges.get(name)),
        )
        for name in names
    ]
