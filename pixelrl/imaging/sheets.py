"""Pictures for people to look at."""

from pathlib import Path

import cv2
import numpy as np

from pixelrl.core import Array
from pixelrl.support.files import write_atomically


def enlarge(image: Array, size: int) -> Array:
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_NEAREST)


def contact_sheet(rows: list[list[Array]], cell: int = 96) -> Array:
    """Equally long rows of RGB images as one picture."""
    border = ((1, 1), (1, 1), (0, 0))
    return np.vstack([np.hstack([np.pad(enlarge(i, cell), border, constant_values=255) for i in row]) for row in rows])


def write_png(path: Path, image: Array) -> None:
    write_atomically(path, cv2.imencode(".png", image[..., ::-1])[1].tobytes())
