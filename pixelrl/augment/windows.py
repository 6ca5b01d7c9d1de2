"""Augmentations that move whole pixels. They copy rows of bytes, and need neither floats nor kornia."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from pixelrl.augment.base import Builtin, beside, scaled
from pixelrl.core import Array
from pixelrl.errors import InputError
from pixelrl.imaging.resizing import fit


def windows(stacks: Tensor, top: Array, left: Array, size: int) -> Tensor:
    """Each sample's square at (top, left), as one gather of rows. Rows outside repeat the edge."""
    count, frames, height, width, colours = stacks.shape
    line, first = width * colours, np.arange(count)[:, None] * frames + np.arange(frames)
    corners = beside(stacks, first * height * line + left[:, None] * colours)
    rows = (beside(stacks, top)[:, None] + torch.arange(size, device=stacks.device)).clamp_(0, height - 1)
    starts = torch.add(corners[:, :, None], rows[:, None], alpha=line)
    every_row = stacks.reshape(-1).unfold(0, size * colours, 1)
    return every_row.index_select(0, starts.view(-1)).view(count, frames, size, size, colours)


def random_windows(stacks: Tensor, size: int, rng: np.random.Generator) -> Tensor:
    top, left = rng.integers(0, stacks.shape[-2] - size + 1, (2, len(stacks)))
    return windows(stacks, top, left, size)


class Shift(Builtin):
    """Move by up to `pad` pixels (4 at 84 px), repeating the edge."""

    strengths = ("pad",)

    pad: int | None = Field(None, ge=0, le=256)

    def reach(self, stacks: Tensor) -> int:
        return self.pad or scaled(4, stacks)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        pad = self.reach(stacks)
        wide = torch.cat([stacks[..., :1, :]] * pad + [stacks] + [stacks[..., -1:, :]] * pad, dim=-2)
        top, left = rng.integers(0, 2 * pad + 1, (2, len(stacks)))
        return windows(wide, top - pad, left, stacks.shape[-2])


class Crop(Builtin):
    """Cut out a square of side `size` (84 of 100 px). Acting sees the centre."""

    size: int | None = Field(None, ge=8)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        side = stacks.shape[-2]
        size = self.size or round(side * 0.84)
        if size >= side:
            raise InputError(f"crop(size={size}) needs a larger image than {side} px. Raise --image-size.")
        return random_windows(stacks, size, rng)


class Translate(Builtin):
    """Place the image on a black square of side `size` (108 for 100 px). Acting sees it centred."""

    size: int | None = Field(None, le=1024)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        side = stacks.shape[-2]
        size = self.size or round(side * 1.08)
        if size <= side:
            raise InputError(f"translate(size={size}) must be larger than the image's {side} px.")
        return random_windows(fit(stacks, 2 * size - side), size, rng)
