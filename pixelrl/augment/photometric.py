"""Augmentations that change colours and textures."""

import math
from typing import ClassVar

import numpy as np
import torch
from kornia import enhance
from kornia.color import rgb_to_grayscale
from kornia.filters import gaussian_blur2d
from pydantic import Field
from torch import Tensor
from torch.nn import functional as F

from pixelrl.augment.base import (
    REFERENCE_SIZE,
    Builtin,
    beside,
    from_planes,
    from_strip,
    per_sample,
    to_bytes,
    to_planes,
    to_strip,
)


class Grayscale(Builtin):
    """Remove colour (p 0.3)."""

    default_p: ClassVar[float] = 0.3

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        return from_strip(rgb_to_grayscale(to_strip(stacks)).expand(-1, 3, -1, -1), stacks)


class Jitter(Builtin):
    """Scale brightness, contrast and saturation by up to these shares, and turn the hue."""

    brightness: float = Field(0.4, ge=0, le=1)
    contrast: float = Field(0.4, ge=0, le=1)
    saturation: float = Field(0.4, ge=0, le=1)
    hue: float = Field(0.5, ge=0, le=0.5)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        brightness, contrast, saturation, hue = beside(stacks, rng.uniform(-1, 1, (4, len(stacks))))
        strip = enhance.adjust_brightness_accumulative(to_strip(stacks), 1 + self.brightness * brightness)
        strip = enhance.adjust_contrast_with_mean_subtraction(strip, 1 + self.contrast * contrast)
        strip = enhance.adjust_saturation_with_gray_subtraction(strip, 1 + self.saturation * saturation)
        if self.hue:
            strip = enhance.adjust_hue(strip, 2 * math.pi * self.hue * hue)
        return from_strip(strip, stacks)


class Intensity(Builtin):
    """Multiply by 1 + `scale` times a normal draw, clipped at two deviations."""

    scale: float = Field(0.1, gt=0, le=0.5)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        return to_bytes(stacks * per_sample(stacks, 1 + self.scale * rng.standard_normal(len(stacks)).clip(-2, 2)))


class Noise(Builtin):
    """Add Gaussian noise with deviation `std`, where white is 1."""

    std: float = Field(0.05, gt=0, le=1)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        generator = torch.Generator(stacks.device).manual_seed(int(rng.integers(2**63)))
        noise = torch.randn(stacks[:, :1].shape, generator=generator, device=stacks.device)
        return to_bytes(stacks + 255 * self.std * noise)


class Blur(Builtin):
    """Gaussian blur with a deviation of up to `sigma` pixels (2 at 84 px)."""

    sigma: float | None = Field(None, gt=0, le=64)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        largest = self.sigma or 2 * stacks.shape[-2] / REFERENCE_SIZE
        sigma = beside(stacks, largest * rng.uniform(0.05, 1, (len(stacks), 1))).expand(-1, 2)
        return from_planes(gaussian_blur2d(to_planes(stacks), 2 * math.ceil(2 * largest) + 1, sigma, "replicate"))


class Conv(Builtin):
    """A random 3x3 convolution of the colours, then a sigmoid."""

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        count = len(stacks)
        # Samples become groups of channels and frames the batch: one kernel for all of a sample's frames.
        grouped = F.pad(stacks.permute(1, 0, 4, 2, 3).flatten(1, 2) / 255, (1, 1, 1, 1), mode="replicate")
        mixed = F.conv2d(grouped, beside(stacks, rng.standard_normal((3 * count, 3, 3, 3))), groups=count)
        return to_bytes(255 * mixed.sigmoid()).unflatten(1, (count, 3)).permute(1, 0, 3, 4, 2).contiguous()


class FrequencyMask(Builtin):
    """Remove a random ring of spatial frequencies, up to `width` cycles a pixel wide."""

    width: float = Field(0.1, gt=0, le=0.5)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        side = stacks.shape[-2]
        radius = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
        inner, width = rng.uniform(0, 1, (2, len(stacks), 1, 1, 1))
        kept = (radius <= inner / 2) | (radius > inner / 2 + self.width * width)
        spectrum = torch.fft.rfft2(to_planes(stacks)) * beside(stacks, kept)
        return from_planes(torch.fft.irfft2(spectrum, s=(side, side)))
