"""What the built-in augmentations share."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from pixelrl.backend.operation import twinned
from pixelrl.backend.transfer import to_device
from pixelrl.backend.twins import augmentations as twins
from pixelrl.core import Array

REFERENCE_SIZE = 84


class Builtin(BaseModel):
    """Its fields are its arguments in an expression. All chance comes from `rng`, one draw a sample."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    default_p: ClassVar[float] = 1.0
    changes_colours: ClassVar[bool] = False
    frame_by_frame: ClassVar[bool] = True
    """A frame's result depends on that frame and the draw alone, so stacks that share a draw may be joined."""
    strengths: ClassVar[tuple[str, ...]] = ()
    """With all of these arguments at 0 it is left out of the expression, and never called."""

    @property
    def has_no_strength(self) -> bool:
        return {getattr(self, name) for name in self.strengths} == {0}

    @abstractmethod
    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor: ...


class Recolouring(Builtin):
    """An augmentation that changes colours. Depth images skip it, as their levels are measurements."""

    changes_colours: ClassVar[bool] = True


def scaled(pixels: int, stacks: Tensor) -> int:
    """Scale a size that is usual at 84 px to the side of these images."""
    return max(1, pixels * stacks.shape[-2] // REFERENCE_SIZE)


def beside(stacks: Tensor, values: Array) -> Tensor:
    """Drawn values as a tensor on the images' device."""
    return to_device(values, stacks.device)


@twinned(twins.blended)
def blended(stacks: Tensor, gains: Tensor, added: Tensor | None) -> Tensor:
    """Each stack times its gain, plus its picture in `added[B, height, width, 3]`."""
    scaled = stacks * gains.view(-1, 1, 1, 1, 1)
    return to_bytes(scaled if added is None else scaled + added.unsqueeze(1))


def to_bytes(values: Tensor) -> Tensor:
    """Round to uint8. The values are clamped first, or 256 would become 0."""
    return values.round().clamp_(0, 255).to(torch.uint8)


def to_planes(stacks: Tensor) -> Tensor:
    """`[B, frames * 3, height, width]` in [0, 1], for spatial operations."""
    return stacks.permute(0, 1, 4, 2, 3).flatten(1, 2) / 255


def from_planes(planes: Tensor) -> Tensor:
    return to_bytes(planes * 255).unflatten(1, (-1, 3)).permute(0, 1, 3, 4, 2).contiguous()


def to_strip(stacks: Tensor) -> Tensor:
    """A stack as one tall RGB image in [0, 1], so that a colour operation never mixes its frames."""
    return stacks.flatten(1, 2).permute(0, 3, 1, 2).contiguous() / 255


def from_strip(strip: Tensor, like: Tensor) -> Tensor:
    return to_bytes(strip * 255).permute(0, 2, 3, 1).contiguous().view(like.shape)
