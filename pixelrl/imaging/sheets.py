"""Pictures for people to look at."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pixelrl.core import Array
from pixelrl.errors import InputError
from pixelrl.support.files import write_atomically
from pixelrl.support.numbers import score_text

LETTER_HEIGHT = 20  # TensorBoard shows a sheet at about half its size
CELL = 96
CURVE_HEIGHT = 110
PICTURES_ABOVE_CURVES = 6


def enlarge(image: Array, height: int) -> Array:
    return cv2.resize(image, (image.shape[1] * height // len(image), height), interpolation=cv2.INTER_NEAREST)


def contact_sheet(rows: list[list[Array]], cell: int = CELL) -> Array:
    """Equally long rows of RGB images as one picture."""
    border = ((1, 1), (1, 1), (0, 0))
    return np.vstack([np.hstack([np.pad(enlarge(i, cell), border, constant_values=255) for i in row]) for row in rows])


def labelled_sheet(rows: list[list[Array]], row_names: Sequence[str], column_names: Sequence[str]) -> Array:
    sheet = contact_sheet(rows)
    step, font = len(sheet) // len(rows), ImageFont.load_default(LETTER_HEIGHT)
    left = int(max(font.getlength(line) for name in row_names for line in name.splitlines())) + LETTER_HEIGHT
    top = int(1.3 * LETTER_HEIGHT * max(len(name.splitlines()) for name in column_names)) + 4
    page = Image.fromarray(np.pad(sheet, ((top, 0), (left, 0), (0, 0)), constant_values=255))
    pen = ImageDraw.Draw(page)
    for row, name in enumerate(row_names):
        pen.text((left / 2, top + (row + 0.5) * step), name, "black", font, "mm")
    for column, name in enumerate(column_names):
        pen.text((left + (column + 0.5) * step, top / 2), name, "black", font, "mm", align="center")
    return np.array(page)


def curves_under_pictures(pictures: Mapping[int, Array], curves: Mapping[str, tuple[Array, Array]]) -> Array:
    """An episode from left to right. Pictures come by their step, and a curve is its steps and its values."""
    height, width = next(iter(pictures.values())).shape[:2]
    count, last, steps = max(round(PICTURES_ABOVE_CURVES * height / width), 1), max(pictures), np.array(list(pictures))
    shown = [steps[np.abs(steps - (index + 0.5) * last / count).argmin()] for index in range(count)]
    strip = labelled_sheet([[pictures[step] for step in shown]], ["frame"], [f"step {step}" for step in shown])
    font, left = ImageFont.load_default(LETTER_HEIGHT), 5 * LETTER_HEIGHT
    span = count * (CELL * width // height + 2)
    margins = ((0, len(curves) * (CURVE_HEIGHT + LETTER_HEIGHT) + LETTER_HEIGHT), (left + span - strip.shape[1], 0))
    page = Image.fromarray(np.pad(strip, (*margins, (0, 0)), constant_values=255))
    pen = ImageDraw.Draw(page)
    for row, (name, (at, values)) in enumerate(curves.items()):
        top, values = len(strip) + LETTER_HEIGHT + row * (CURVE_HEIGHT + LETTER_HEIGHT), np.nan_to_num(values)
        low, high, bottom = float(values.min()), float(values.max()), top + CURVE_HEIGHT
        pen.rectangle((left, top, left + span - 1, bottom), outline="lightgrey")
        for text, y, anchor in ((score_text(high), top, "rt"), (score_text(low), bottom, "rb")):
            pen.text((left - 6, y), text, "grey", font, anchor)
        pen.text((left - 6, (top + bottom) / 2), name, "black", font, "rm")
        heights = (values - low) / (high - low) if high > low else np.full(len(values), 0.5)
        points = np.stack([left + at / last * (span - 1), bottom - heights * CURVE_HEIGHT], axis=1)
        pen.line(points.ravel().tolist(), "royalblue", 3)
    return np.array(page)


def as_pictures(image: Any) -> list[Array]:
    """A user's array or tensor as RGB bytes. Floats run from 0 to 1, and a fourth axis, in front, is time."""
    if hasattr(image, "detach"):
        image = (image.float() if image.is_floating_point() else image).detach().cpu()
    levels = np.asarray(image)
    if levels.dtype.kind in "fb":
        levels = np.nan_to_num(levels * 255.0 + 0.5)
    pictures = levels.clip(0, 255).astype(np.uint8)
    pictures = pictures if pictures.ndim == 4 else np.atleast_3d(pictures)[None]
    if pictures.ndim != 4 or pictures.shape[-1] not in (1, 3):
        raise InputError(f"An image to log must be [height, width] or [height, width, 3], and this is {levels.shape}.")
    return list(np.broadcast_to(pictures, (*pictures.shape[:-1], 3)))


def write_png(path: Path, image: Array) -> None:
    write_atomically(path, cv2.imencode(".png", image[..., ::-1])[1].tobytes())
