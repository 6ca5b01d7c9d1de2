"""Augmentations that cover the scene."""

from functools import lru_cache

import numpy as np
from pydantic import Field
from torch import Tensor

from pixelrl.augment.base import Builtin, Recolouring, beside, blended, scaled
from pixelrl.core import Array
from pixelrl.errors import InputError
from pixelrl.imaging.clips import read_clips, scattered_shapes

PROCEDURAL_PICTURES = 512


class Cutout(Builtin):
    """A black box with sides from `min_size` to `max_size` (10 to 30 at 84 px)."""

    strengths = ("max_size",)

    min_size: int | None = Field(None, ge=0)
    max_size: int | None = Field(None, ge=0)

    def paint(self, count: int, rng: np.random.Generator) -> Array:
        return np.zeros((count, 3), np.uint8)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        count, side = len(stacks), stacks.shape[-2]
        high = self.max_size or scaled(30, stacks)
        low = min(scaled(10, stacks), high) if self.min_size is None else self.min_size
        if not low <= high <= side:
            raise InputError(f"A cutout needs min_size <= max_size <= {side}, and they are {low} and {high}.")
        sizes = rng.integers(low, high + 1, (2, count, 1))
        offsets = np.arange(side) - rng.integers(0, side - sizes + 1)
        rows, columns = ((offsets >= 0) & (offsets < sizes)).astype(np.uint8)
        # Whole rows of bytes: broadcasting over the three colours is several times slower.
        box = beside(stacks, rows[:, None, :, None] * columns.repeat(3, axis=1)[:, None, None])
        paint = beside(stacks, np.tile(self.paint(count, rng), side)[:, None, None])
        return (stacks.flatten(-2) * (1 - box) + paint * box).view(stacks.shape)


class CutoutColour(Cutout, Recolouring):
    """A cutout in a random colour."""

    def paint(self, count: int, rng: np.random.Generator) -> Array:
        return rng.integers(0, 256, (count, 3), dtype=np.uint8)


@lru_cache(maxsize=4)
def pictures(folder: str, size: int) -> Array:
    if folder:
        return np.concatenate(read_clips(folder, size))
    rng = np.random.default_rng(0)
    return np.concatenate([scattered_shapes(rng, size)[None] for _ in range(PROCEDURAL_PICTURES)])


class Overlay(Recolouring):
    """Blend in the share `alpha` of a picture from `folder`, or of one of scattered shapes."""

    strengths = ("alpha",)

    alpha: float = Field(0.5, ge=0, le=1)
    folder: str = ""

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        pool = pictures(self.folder, stacks.shape[-2])
        chosen = beside(stacks, pool[rng.integers(len(pool), size=len(stacks))])
        return blended(stacks, beside(stacks, np.full(len(stacks), 1 - self.alpha)), chosen.float().mul_(self.alpha))
