"""Shrinking a picture so that its centre keeps more pixels than its rim, with nothing cut off."""

from functools import cache
from typing import Any

import numpy as np

from pixelrl.core import Array
from pixelrl.spec import Fovea

WEIGHT_STEPS = 256
"""With weights in such steps, float32 holds every sum exactly, so NumPy, PyTorch and ONNX give the same levels."""


def area_weights(fovea: Fovea, size: int) -> Array:
    """`[size, fovea.side]`: the share that each of a picture's rows has in each of a frame's. Columns are alike."""
    even, slope = np.linspace(-1, 1, size + 1), 1 / fovea.magnification
    edges = (even * (slope + (1 - slope) * even**2) + 1) * fovea.side / 2
    covered = ((np.arange(fovea.side + 1) - edges[:-1, None]) / np.diff(edges)[:, None]).clip(0, 1)
    return np.asarray(np.diff((covered * WEIGHT_STEPS).round()) / WEIGHT_STEPS, np.float32)


@cache
def _pixel_weights(fovea: Fovea, size: int) -> Any:
    # A dense product would wake NumPy's threads, which then spin on the core that the learner needs.
    from scipy import sparse

    weights = sparse.csr_array(area_weights(fovea, size))
    return sparse.kron(weights, weights, format="csr")


def foveated(picture: Array, fovea: Fovea, size: int) -> Array:
    """From `[..., fovea.side, fovea.side, 3]` to `[..., size, size, 3]`."""
    if picture.ndim > 3:
        return np.stack([foveated(plane, fovea, size) for plane in picture])
    levels = _pixel_weights(fovea, size) @ picture.reshape(-1, 3).astype(np.float32)
    return np.asarray(levels + 0.5, np.uint8).reshape(size, size, 3)
