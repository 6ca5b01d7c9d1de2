"""Augmentations that mirror, turn or rescale."""

from typing import ClassVar

import numpy as np
import torch
from kornia.geometry.transform import rotate, warp_affine
from pydantic import Field
from torch import Tensor

from pixelrl.augment.base import Builtin, beside, from_planes, per_sample, scaled, to_planes


class Flip(Builtin):
    """Mirror left and right (p 0.2)."""

    default_p: ClassVar[float] = 0.2

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        return stacks.flip(-2)


class Rot90(Builtin):
    """Turn by one, two or three quarters (p 0.3)."""

    default_p: ClassVar[float] = 0.3

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        quarters = per_sample(stacks, rng.integers(1, 4, len(stacks)))
        once, twice, thrice = (stacks.rot90(turns, (2, 3)) for turns in (1, 2, 3))
        return torch.where(quarters == 1, once, torch.where(quarters == 2, twice, thrice)).contiguous()


class Rotate(Builtin):
    """Turn by up to `degrees` either way, with black corners."""

    degrees: float = Field(180, gt=0, le=180)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        angles = beside(stacks, rng.uniform(-self.degrees, self.degrees, len(stacks)))
        return from_planes(rotate(to_planes(stacks), angles))


class PadResize(Builtin):
    """Pad each side with 0 to `pad` black pixels (16 at 84 px), and shrink back."""

    pad: int | None = Field(None, ge=1, le=256)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        side = stacks.shape[-2]
        before, after = rng.integers(0, (self.pad or scaled(16, stacks)) + 1, (2, len(stacks), 2))
        scale = (side - 1) / (side - 1 + before + after)
        matrices = np.concatenate([scale[:, :, None] * np.eye(2), (scale * before)[:, :, None]], axis=2)
        return from_planes(warp_affine(to_planes(stacks), beside(stacks, matrices), (side, side)))
