"""Augmentations that change colours and textures."""

import math
from functools import lru_cache
from typing import ClassVar

import numpy as np
import torch
from kornia import enhance
from kornia.filters import gaussian_blur2d
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from pixelrl.augment.base import (
    REFERENCE_SIZE,
    Recolouring,
    beside,
    blended,
    from_planes,
    from_strip,
    to_bytes,
    to_planes,
    to_strip,
)
from pixelrl.backend.operation import twinned
from pixelrl.backend.transfer import to_device
from pixelrl.backend.twins import augmentations as twins

NOISE_POOL = 2**21
TYPICAL_LEVEL = 60


@twinned(twins.jittered)
def jittered(stacks: Tensor, changes: Tensor) -> Tensor:
    """`changes[4, B]` has the factors of brightness, contrast and saturation, and the hue's turn in radians."""
    brightness, contrast, saturation, turn = changes
    strip = enhance.adjust_brightness_accumulative(to_strip(stacks), brightness)
    strip = enhance.adjust_contrast_with_mean_subtraction(strip, contrast)
    strip = enhance.adjust_saturation_with_gray_subtraction(strip, saturation)
    return from_strip(enhance.adjust_hue(strip, turn), stacks)


@twinned(twins.tinted)
def tinted(stacks: Tensor, gains: Tensor) -> Tensor:
    """Each pixel's mean level, times the three gains of its cell in `gains[B, cells, cells, 3]`."""
    side = stacks.shape[-2]
    cell = torch.arange(side, device=stacks.device) * gains.shape[1] // side
    return to_bytes(stacks.float().mean(-1, keepdim=True) * gains[:, cell][:, :, cell].unsqueeze(1))


@twinned(twins.mixed)
def mixed(stacks: Tensor, maps: Tensor) -> Tensor:
    """`maps[B, 3, 4]` has a row for each new level: its shares of red, green and blue, and then what is added."""
    levels = stacks.flatten(1, 3).unsqueeze(-2) * maps[:, None, :, :3]  # autocast would round a matrix product
    return to_bytes(levels.sum(-1) + maps[:, None, :, 3]).view(stacks.shape)


@twinned(twins.blurred)
def blurred(stacks: Tensor, sigmas: Tensor, reach: int) -> Tensor:
    return from_planes(gaussian_blur2d(to_planes(stacks), 2 * reach + 1, sigmas[:, None].expand(-1, 2), "replicate"))


@twinned(twins.convolved)
def convolved(stacks: Tensor, kernels: Tensor) -> Tensor:
    """Through `kernels[B, 3, 3, 3, 3]` and a sigmoid."""
    count = len(stacks)
    # Samples become groups of channels and frames the batch: one kernel for all of a sample's frames.
    grouped = F.pad(stacks.permute(1, 0, 4, 2, 3).flatten(1, 2) / 255, (1, 1, 1, 1), mode="replicate")
    mixed = F.conv2d(grouped, kernels.flatten(0, 1), groups=count)
    return to_bytes(255 * mixed.sigmoid()).unflatten(1, (count, 3)).permute(1, 0, 3, 4, 2).contiguous()


@twinned(twins.without_frequencies)
def without_frequencies(stacks: Tensor, radii: Tensor) -> Tensor:
    """`radii[2, B]` has each ring's inner and outer edge, in cycles a pixel."""
    side, (inner, outer) = stacks.shape[-2], radii.view(2, -1, 1, 1, 1)
    radius = beside(stacks, np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side)))
    spectrum = torch.fft.rfft2(to_planes(stacks)) * ((radius <= inner) | (radius > outer))
    return from_planes(torch.fft.irfft2(spectrum, s=(side, side)))


@lru_cache(maxsize=4)
def normal_values(device: torch.device, std: float) -> Tensor:
    """A pool of normal values. Noise takes a stretch of it from a random place, as fresh draws would be slow."""
    return to_device(std * np.random.default_rng(0).standard_normal(NOISE_POOL, np.float32), device)


class Grayscale(Recolouring):
    """Remove colour (p 0.3)."""

    default_p: ClassVar[float] = 0.3

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        return jittered(stacks, beside(stacks, np.tile([[1.0], [1], [0], [0]], len(stacks))))


class Jitter(Recolouring):
    """Scale brightness, contrast and saturation by up to these shares, and turn the hue."""

    frame_by_frame: ClassVar[bool] = False  # contrast is measured from the whole stack's mean
    strengths = ("brightness", "contrast", "saturation", "hue")

    brightness: float = Field(0.4, ge=0, le=1)
    contrast: float = Field(0.4, ge=0, le=1)
    saturation: float = Field(0.4, ge=0, le=1)
    hue: float = Field(0.5, ge=0, le=0.5)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        reach = np.array([[self.brightness], [self.contrast], [self.saturation], [2 * math.pi * self.hue]])
        return jittered(
            stacks, beside(stacks, np.array([[1], [1], [1], [0]]) + reach * rng.uniform(-1, 1, (4, len(stacks))))
        )


class Tint(Recolouring):
    """Make it grey, and give each of `cells` by `cells` squares a colour, so that a body's parts get different ones."""

    strengths = ("cells",)

    cells: int = Field(5, ge=0, le=64)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        return tinted(stacks, beside(stacks, rng.uniform(0, 2, (len(stacks), self.cells, self.cells, 3))))


class ChannelMix(Recolouring):
    """Make each of red, green and blue a random mix of all three. Things that were coloured alike still are."""

    strengths = ("std",)

    std: float = Field(0.5, ge=0, le=2)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        changes = self.std * rng.standard_normal((len(stacks), 3, 4)) * (1, 1, 1, TYPICAL_LEVEL)
        return mixed(stacks, beside(stacks, np.eye(3, 4) + changes))


class Intensity(Recolouring):
    """Multiply by 1 + `scale` times a normal draw, clipped at two deviations."""

    strengths = ("scale",)

    scale: float = Field(0.1, ge=0, le=0.5)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        return blended(stacks, beside(stacks, 1 + self.scale * rng.standard_normal(len(stacks)).clip(-2, 2)), None)


class Noise(Recolouring):
    """Add Gaussian noise with deviation `std`, where white is 1."""

    strengths = ("std",)

    std: float = Field(0.05, ge=0, le=1)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        count, frame = len(stacks), stacks.shape[2:]
        stretches = normal_values(stacks.device, 255 * self.std).unfold(0, frame.numel(), 1)
        noise = stretches.index_select(0, beside(stacks, rng.integers(len(stretches), size=count)))
        return blended(stacks, noise.new_ones(count), noise.view(count, *frame))


class Blur(Recolouring):
    """Gaussian blur with a deviation of up to `sigma` pixels (2 at 84 px)."""

    strengths = ("sigma",)

    sigma: float | None = Field(None, ge=0, le=64)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        largest = self.sigma or 2 * stacks.shape[-2] / REFERENCE_SIZE
        return blurred(stacks, beside(stacks, largest * rng.uniform(0.05, 1, len(stacks))), math.ceil(2 * largest))


class Conv(Recolouring):
    """A random 3x3 convolution of the colours, then a sigmoid."""

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        return convolved(stacks, beside(stacks, rng.standard_normal((len(stacks), 3, 3, 3, 3))))


class FrequencyMask(Recolouring):
    """Remove a random ring of spatial frequencies, up to `width` cycles a pixel wide."""

    strengths = ("width",)

    width: float = Field(0.1, ge=0, le=0.5)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        inner, width = rng.uniform(0, 1, (2, len(stacks)))
        return without_frequencies(stacks, beside(stacks, np.stack([inner / 2, inner / 2 + self.width * width])))
