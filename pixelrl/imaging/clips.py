"""Distracting pictures for `overlay`, `chroma_key` and the `background` shift: the user's own, or procedural ones."""

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from pixelrl.core import Array
from pixelrl.errors import InputError
from pixelrl.imaging.reading import resized, to_frame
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


def drifting_shapes(rng: np.random.Generator, size: int, length: int) -> Array:
    """A stand-in for real video. Its colours are muted, a few shapes move, and now and then the whole view pans."""
    side, count = 3 * size, 40
    reaches = np.sort(side * 0.05 * 10 ** rng.random(count))[::-1, None] * rng.uniform(0.1, 1, (count, 2))
    centres, round_ones = rng.uniform(0, side, (count, 2)), rng.random(count) < 0.5
    pan = rng.standard_normal(2) * rng.random() ** 3
    own_moves = rng.standard_normal((count, 2)) * rng.random() * (rng.random((count, 1)) < 0.25)
    greys = rng.uniform(40, 215) + rng.uniform(0.2, 1) * rng.uniform(-128, 128, (count + 1, 1))
    tints = rng.uniform(0, 40) * (rng.normal(0, 0.5, 3) + rng.standard_normal((count + 1, 3)))
    ground, *colours = (greys + tints).clip(0, 255).tolist()
    canvas, frames = np.empty((side, side, 3), np.uint8), []
    for time in range(length):
        cv2.rectangle(canvas, (0, 0), (side, side), ground, cv2.FILLED)
        now = centres + time * 0.02 * side * (pan + own_moves)
        places = np.stack([now, reaches, now - reaches, now + reaches], axis=1).astype(int).tolist()
        for (centre, reach, first, last), colour, is_round in zip(places, colours, round_ones, strict=True):
            if is_round:
                cv2.circle(canvas, centre, max(reach), colour, cv2.FILLED)
            else:
                cv2.rectangle(canvas, first, last, colour, cv2.FILLED)
        frames.append(resized(canvas, size))
    return np.stack(frames)


def read_clip(path: Path, size: int, most: int = MAX_VIDEO_FRAMES, shrinking: int = cv2.INTER_AREA) -> Array:
    def shrunk(picture: Array) -> Array:
        return cv2.resize(picture, (size, size), interpolation=shrinking)[..., ::-1]

    frames: list[Array] = []
    if path.suffix.lower() in VIDEO_SUFFIXES:
        video = cv2.VideoCapture(str(path))
        while len(frames) < most and (frame := video.read()[1]) is not None:
            frames.append(shrunk(frame))
        video.release()
    elif path.stat().st_size and (image := cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)) is not None:
        frames.append(shrunk(image))
    if not frames:
        raise InputError(f"{path} is not an image or a video that OpenCV can read. Remove or convert it.")
    return np.stack(frames)


@lru_cache(maxsize=4)
def read_clips(source: str, size: int) -> list[Array]:
    """A file, or the files below a folder, as clips `[frames, size, size, 3]`. An image has one frame."""
    return [read_clip(path, size) for path in clip_files(source)]
