"""LeRobot's cameras: colour or depth, as videos or as images in the table."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import Image

from pixelrl.core import Array
from pixelrl.errors import InputError

Feature = dict[str, Any]
DEPTH_BITS = 12
USUAL_DEPTH_CODING = {"video.depth_min": 0.01, "video.depth_max": 10.0, "video.shift": 3.5, "video.use_log": True}
"""LeRobot's defaults, in metres."""
MEASURING_MODES = {"I;16": np.uint16, "I": np.uint16, "F": np.float32}
"""Pillow's modes for one channel of more than a byte."""


def _info(feature: Feature) -> dict[str, Any]:
    """Older data sets call it `video_info`."""
    return dict(feature.get("video_info") or {}) | dict(feature.get("info") or {})


def picture_space(feature: Feature) -> spaces.Box:
    """Depth is in floats if it was recorded in metres, and otherwise in whole millimetres."""
    shape, info = (*feature["shape"], 1)[:3], _info(feature)
    # The shape may be declared with its channels first, but a decoded picture has them last.
    height, width, channels = (*shape[1:], shape[0]) if shape[0] < shape[-1] else shape
    if channels == 1 and (info.get("is_depth_map") or info.get("video.is_depth_map")):
        if info.get("depth_unit") == "m":
            return spaces.Box(0, np.inf, (height, width, 1), np.float32)
        return spaces.Box(0, 2**16 - 1, (height, width, 1), np.uint16)
    return spaces.Box(0, 255, (height, width, 1 if channels == 1 else 3), np.uint8)


def _metres(frame: Any, feature: Feature, path: Path) -> Array:
    """A depth video's levels are codes, which are evenly spaced in the depth or in its logarithm."""
    if (bits := frame.format.components[0].bits) != DEPTH_BITS:
        raise InputError(
            f"{path} is a depth video of {bits} bits, and only those of {DEPTH_BITS} say which distance a level is."
            " Leave that camera out with --images."
        )
    codes = np.frombuffer(frame.planes[0], "<u2").reshape(frame.height, -1)[:, : frame.width]
    share, info = codes / (2**DEPTH_BITS - 1), _info(feature)
    near, far, shift, logarithmic = (
        usual if info.get(name) is None else info[name] for name, usual in USUAL_DEPTH_CODING.items()
    )
    if not logarithmic:
        return np.asarray(near + (far - near) * share)
    return np.asarray((near + shift) * ((far + shift) / (near + shift)) ** share - shift)


def _decoded(frame: Any, feature: Feature, space: spaces.Box, path: Path) -> Array:
    if space.dtype == np.uint8:
        return np.atleast_3d(frame.to_ndarray(format="gray" if space.shape[-1] == 1 else "rgb24"))
    metres = _metres(frame, feature, path)[..., None]
    return (metres if space.dtype == np.float32 else (1000 * metres).round().clip(0, space.high)).astype(space.dtype)


def video_pictures(path: Path, feature: Feature, times: Array, frames_per_second: float) -> Iterator[Array]:
    import av

    half_a_frame, space = 0.5 / frames_per_second, picture_space(feature)
    try:
        # With its format named, FFmpeg cannot take the file for a playlist and open what that lists.
        with path.open("rb") as file, av.open(file, "r", format="mp4") as video:
            video.seek(int(times[0] * av.time_base))
            frames = video.decode(video=0)
            for time in times:
                frame = next((frame for frame in frames if frame.time > time - half_a_frame), None)
                if frame is None or frame.time > time + half_a_frame:
                    raise InputError(f"{path} has no frame at {time:.2f} s. Copy or download the data set again.")
                yield _decoded(frame, feature, space, path)
    except av.FFmpegError as error:
        raise InputError(f"{path} is damaged or incomplete: {error.strerror}. Copy or download it again.") from error


def table_pictures(cells: Any, name: str, feature: Feature) -> Iterator[Array]:
    space = picture_space(feature)
    for cell in cells:
        image: Image.Image = Image.open(io.BytesIO(cell["bytes"].as_py()))
        if MEASURING_MODES.get(image.mode, np.uint8) != space.dtype:
            raise InputError(
                f"The images of {name} are not the {space.dtype} that meta/info.json declares."
                " For depth, give is_depth_map and depth_unit in that feature's info."
            )
        if space.dtype == np.uint8:
            image = image.convert("L" if space.shape[-1] == 1 else "RGB")
        yield np.atleast_3d(np.asarray(image))
