"""Changing an image's size and layout."""

import cv2
import numpy as np
from torch import Tensor
from torch.nn import functional as F

from pixelrl.core import Array
from pixelrl.errors import InputError


def to_frame(image: Array, size: int) -> Array:
    """Any grey, RGB or RGBA image, channels first or last, as a new uint8 `[size, size, 3]`."""
    image = np.atleast_3d(image)
    if image.ndim == 3 and image.shape[-1] not in (1, 3, 4) and image.shape[0] in (1, 3):
        image = image.transpose(1, 2, 0)
    if image.ndim != 3 or image.shape[-1] not in (1, 3, 4) or min(image.shape[:2]) < 2:
        raise InputError(f"An image must be one grey or RGB frame, but this has shape {image.shape}.")
    if image.dtype.kind == "f" and image.max() <= 1:
        image = image * 255 + 0.5
    rgb = np.broadcast_to(image[..., :3], (*image.shape[:2], 3)).clip(0, 255).astype(np.uint8)
    return cv2.resize(rgb, (size, size), interpolation=cv2.INTER_AREA)


def fit(stacks: Tensor, size: int) -> Tensor:
    """Centre-crop or zero-pad `[..., height, width, 3]`: how acting sees what `crop` and `translate` do."""
    extra = size - stacks.shape[-2]
    before, after = extra // 2, extra - extra // 2
    return F.pad(stacks, (0, 0, before, after, before, after)) if extra else stacks
