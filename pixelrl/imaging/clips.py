"""Distracting pictures for `overlay` and the `background` shift: the user's own, or procedural ones."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from pixelrl.core import Array
from pixelrl.errors import InputError
from pixelrl.imaging.reading import to_frame
from pixelrl.support.clip_files import VIDEO_SUFFIXES, clip_files

MAX_VIDEO_FRAMES = 250


def procedural_clip(rng: np.random.Generator, size: int, length: int) -> Array:
    """Coloured clouds that fade from one pattern to another."""
    cells = int(rng.integers(3, 10))
    first, last = (cv2.resize(rng.uniform(0, 255, (cells, cells, 3)), (size, size)) for _ in range(2))
    return np.linspace(first, last, length).astype(np.uint8)


def scattered_shapes(rng: np.random.Generator, size: int) -> Array:
    """Discs and boxes of all sizes. Overlays train on these, so that the clouds above are a fair test."""
    side = 4 * size
    canvas = np.empty((side, side, 3), np.uint8)
    canvas[:] = rng.integers(256, size=3)
    for reach in np.sort(side * 0.03 / rng.uniform(0.06, 1, 40))[::-1].astype(int).tolist():
        (x, y), colour = rng.integers(side, size=2).tolist(), rng.integers(256, size=3).tolist()
        if rng.random() < 0.5:
            cv2.circle(canvas, (x, y), reach, colour, cv2.FILLED)
        else:
            cv2.rectangle(canvas, (x - reach, y - reach // 2), (x + reach, y + reach // 2), colour, cv2.FILLED)
    return to_frame(canvas, size)


def read_clip(path: Path, size: int) -> Array:
    frames: list[Array] = []
    if path.suffix.lower() in VIDEO_SUFFIXES:
        video = cv2.VideoCapture(str(path))
        while len(frames) < MAX_VIDEO_FRAMES and (frame := video.read()[1]) is not None:
            frames.append(to_frame(frame[..., ::-1], size))
        video.release()
    elif path.stat().st_size and (image := cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)) is not None:
        frames.append(to_frame(image[..., ::-1], size))
    if not frames:
        raise InputError(f"{path} is not an image or a video that OpenCV can read. Remove or convert it.")
    return np.stack(frames)


@lru_cache(maxsize=4)
def read_clips(source: str, size: int) -> list[Array]:
    """A file, or the files below a folder, as clips `[frames, size, size, 3]`. An image has one frame."""
    return [read_clip(path, size) for path in clip_files(source)]
