"""From an environment's observation to a stored frame, whose images are uint8, square and RGB."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from pixelrl.bundle import each
from pixelrl.core import Array
from pixelrl.errors import InputError
from pixelrl.imaging.fovea import foveated
from pixelrl.spec import Declared, PartSpec

WHOLE = "observation"
"""The name of an observation that is one array."""
GREY_STACK = "fhw"
"""The one order of axes that a shape does not tell."""


def resized(image: Array, size: int) -> Array:
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)


def shrunk(picture: Array, part: PartSpec) -> Array:
    """The frame of an RGB picture that is uint8 and square, and of the fovea's side if there is one."""
    size = part.shape[-2]
    return foveated(picture, part.fovea, size) if part.fovea else resized(picture, size)


def to_frame(image: Array, size: int) -> Array:
    """A grey, RGB or RGBA picture of which nothing is declared, such as a render, as a new `[size, size, 3]`."""
    image = np.atleast_3d(image)
    if image.ndim == 3 and image.shape[-1] not in (1, 3, 4) and image.shape[0] in (1, 3):
        image = image.transpose(1, 2, 0)
    if image.ndim != 3 or image.shape[-1] not in (1, 3, 4) or min(image.shape[:2]) < 2:
        raise InputError(f"An image must be one grey or RGB frame, but this has shape {image.shape}.")
    if image.dtype.kind == "f":
        image = np.nan_to_num(image)
        image = image * 255 + 0.5 if image.max() <= 1 else image
    return resized(np.broadcast_to(image[..., :3], (*image.shape[:2], 3)).clip(0, 255).astype(np.uint8), size)


def axes_of(shape: Sequence[int]) -> str:
    """Name an image's axes. Of the two that could hold its channels, the shorter is taken to."""
    if len(shape) == 2:
        return "hw"
    return "f" * (len(shape) == 4) + ("chw" if shape[-3] < shape[-1] else "hwc")


def channels_last(image: Array, axes: str) -> Array:
    """`[frames, height, width, channels]`"""
    missing = "".join(axis for axis in "fc" if axis not in axes)
    return image.reshape(image.shape + (1,) * len(missing)).transpose([(axes + missing).index(axis) for axis in "fhwc"])


def stored_shape(shape: Sequence[int], size: int, axes: str = "") -> tuple[int, ...]:
    """Channels that come in threes are RGB frames. Any others are a grey frame each, so none is dropped."""
    length = dict(zip(axes or axes_of(shape), shape, strict=True))
    channels = length.get("c", 1)
    planes = length.get("f", 1) * (channels if channels % 3 else channels // 3)
    return (planes, size, size, 3) if planes > 1 else (size, size, 3)


def read_declared(image: Array, declared: Declared, size: int) -> Array:
    levels = channels_last(image, declared.axes)
    if levels.dtype != np.uint8 or (declared.low, declared.high) != ((0,), (255,)):
        low, high = np.array([declared.low, declared.high], np.float32)
        # A depth camera reports NaN where it has no reading.
        levels = np.nan_to_num((levels.clip(low, high) - low) * (255 / (high - low)) + 0.5).astype(np.uint8)
    colours = 1 if levels.shape[-1] % 3 else 3
    planes = [frame[..., start : start + colours] for frame in levels for start in range(0, frame.shape[-1], colours)]
    frames = np.stack([np.broadcast_to(np.atleast_3d(resized(plane, size)), (size, size, 3)) for plane in planes])
    return np.ascontiguousarray(frames if len(frames) > 1 else frames[0])


def looked_up(observation: Any, name: str) -> Any:
    """A part of a nested observation, by a name such as `wrist/rgb`. A tuple's items are named 0, 1 and so on."""
    if isinstance(observation, Mapping):
        for key, inner in observation.items():
            if name == str(key) or name.startswith(f"{key}/"):
                return inner if name == str(key) else looked_up(inner, name.removeprefix(f"{key}/"))
    elif name == WHOLE:
        return observation
    elif (number := name.partition("/")[0]).isdecimal() and int(number) < len(observation):
        return looked_up({number: observation[int(number)]}, name)
    raise InputError(f"The observation has no {name}.")


def upright(picture: Any, part: PartSpec) -> Array:
    """A picture as the environment drew it, turned as the agent sees it."""
    return np.rot90(picture, 2) if part.upside_down else np.asarray(picture)


def read_part(value: Any, part: PartSpec) -> Array:
    """A new array of the part's shape. An image may come in any size."""
    array = np.asarray(value)
    if part.fovea:
        return shrunk(read_part(array, part.before_fovea), part)
    if not part.is_image:
        frame = np.array(array, np.float32).ravel()[slice(*part.span or (None,))]
    elif array.dtype.kind == "f" and np.isnan(array).all():
        raise InputError(f"Every pixel of {part.name} is NaN. Check its camera.")
    elif part.declared is None:
        frame = to_frame(array, part.shape[-2])
    elif array.ndim == len(part.declared.axes) and part.declared.axes in (axes_of(array.shape), GREY_STACK):
        frame = read_declared(array, part.declared, part.shape[-2])
    else:
        raise InputError(f"{part.name} has shape {array.shape}, which is not the layout that its space declares.")
    if frame.shape != part.shape:
        raise InputError(f"{part.name} has shape {array.shape}, which does not give the {part.shape} that is needed.")
    return frame


def _stacked(*frames: Array) -> Array:
    """The planes of a frame that is a stack itself follow each other."""
    return np.concatenate(frames) if frames[0].ndim == 4 else np.array(frames)  # quicker than `np.stack`


def stack_of(frames: deque[Any]) -> Any:
    """An observation from its frames, oldest first."""
    return each(_stacked, *frames)
