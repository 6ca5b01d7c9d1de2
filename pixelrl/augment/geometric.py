"""Augmentations that mirror, turn or rescale."""

from typing import ClassVar

import numpy as np
from kornia.geometry.transform import warp_affine
from pydantic import Field
from torch import Tensor

from pixelrl.augment.base import Builtin, beside, from_planes, scaled, to_planes
from pixelrl.backend.operation import twinned
from pixelrl.backend.twins import augmentations as twins
from pixelrl.core import Array


@twinned(twins.warped)
def warped(stacks: Tensor, matrices: Tensor) -> Tensor:
    """Each of `matrices[B, 2, 3]` takes a pixel (x, y) to its new place."""
    side = stacks.shape[-2]
    return from_planes(warp_affine(to_planes(stacks), matrices, (side, side)))


def turned(stacks: Tensor, degrees: Array) -> Tensor:
    """Anticlockwise, about the centre."""
    cosine, sine, centre = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), (stacks.shape[-2] - 1) / 2
    rows = [[cosine, sine, centre * (1 - cosine - sine)], [-sine, cosine, centre * (1 + sine - cosine)]]
    return warped(stacks, beside(stacks, np.transpose(rows, (2, 0, 1))))


class Flip(Builtin):
    """Mirror left and right (p 0.2)."""

    default_p: ClassVar[float] = 0.2

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        return stacks.flip(-2)


class Rot90(Builtin):
    """Turn by one, two or three quarters (p 0.3)."""

    default_p: ClassVar[float] = 0.3

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        return turned(stacks, 90 * rng.integers(1, 4, len(stacks)))


class Rotate(Builtin):
    """Turn by up to `degrees` either way, with black corners."""

    strengths = ("degrees",)

    degrees: float = Field(180, ge=0, le=180)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        return turned(stacks, rng.uniform(-self.degrees, self.degrees, len(stacks)))


class PadResize(Builtin):
    """Pad each side with 0 to `pad` black pixels (16 at 84 px), and shrink back."""

    strengths = ("pad",)

    pad: int | None = Field(None, ge=0, le=256)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        side = stacks.shape[-2]
        before, after = rng.integers(0, (self.pad or scaled(16, stacks)) + 1, (2, len(stacks), 2))
        scale = (side - 1) / (side - 1 + before + after)
        matrices = np.concatenate([scale[:, :, None] * np.eye(2), (scale * before)[:, :, None]], axis=2)
        return warped(stacks, beside(stacks, matrices))
