"""Replacing a scene's backdrop, as a film studio does with a blue screen."""

from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from pixelrl.augment.base import Recolouring, beside, to_bytes
from pixelrl.backend.operation import twinned
from pixelrl.backend.twins import augmentations as twins
from pixelrl.core import Array
from pixelrl.imaging.clips import drifting_shapes, read_clips

# On a dim body of the Control Suite, red exceeds half of blue by about this much. On the sky and the floor it is less.
SOLID = 85.0
HORIZONS = (0.25, 0.875)
"""Where a floor that is kept may begin, from the top of the picture."""
DRAWN_PIXELS, FEWEST_CLIPS = 3 * 2**19, 32


@twinned(twins.keyed)
def keyed(stacks: Tensor, behind: Tensor, rows: Tensor, solid: float) -> Tensor:
    """In each stack's top `rows[B]`, `behind` shows through where red exceeds half of blue by less than `solid`."""
    body = ((stacks[..., :1] - stacks[..., 2:] / 2) / solid).clamp(0, 1)
    is_below = torch.arange(stacks.shape[2], device=stacks.device) >= rows[:, None]
    body = body.masked_fill(is_below[:, None, :, None, None], 1)
    # An edge's pixel already holds only its share of the body. Scaling it by that share again would erase thin parts.
    return to_bytes(stacks * (2 * body).clamp(max=1) + behind * (1 - body))


class Reel(NamedTuple):
    """Clips, end to end."""

    frames: Array
    firsts: Array
    lengths: Array


@lru_cache(maxsize=4)
def reel(folder: str, size: int, length: int) -> Reel:
    if folder:
        clips = read_clips(folder, size)
    else:
        rng, count = np.random.default_rng(0), max(DRAWN_PIXELS // (length * size**2), FEWEST_CLIPS)
        drawn = [drifting_shapes(rng, size, length) for _ in range(count)]
        clips = [np.rot90(clip, turns, axes=(1, 2)) for clip in drawn for turns in range(4)]
    lengths = np.array([len(clip) for clip in clips])
    return Reel(np.ascontiguousarray(np.concatenate(clips)), lengths.cumsum() - lengths, lengths)


class ChromaKey(Recolouring):
    """Replace what is blue or black, like the suite's sky and floor, with a clip from `folder` or of moving shapes."""

    frame_by_frame: ClassVar[bool] = False

    folder: str = ""
    keep_floor: float = Field(0.0, ge=0, le=1)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        count, length, side = stacks.shape[:3]
        frames, firsts, lengths = reel(self.folder, side, length)
        clip = rng.integers(len(firsts), size=(count, 1))
        start = rng.integers(np.maximum(lengths[clip] - length, 0) + 1)
        shown = firsts[clip] + np.minimum(start + np.arange(length), lengths[clip] - 1)
        rows = np.full(count, float(side))
        if self.keep_floor:
            rows = np.where(rng.random(count) < self.keep_floor, side * rng.uniform(*HORIZONS, count), rows)
        return keyed(stacks, beside(stacks, frames[shown]), beside(stacks, rows.round()), SOLID)
