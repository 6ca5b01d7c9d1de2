"""Encoders. Each takes uint8 stacks `[batch, frames, height, width, 3]` and returns `[batch, features]`.

That is the replay's own layout. A 3-D convolution whose kernel spans the frames reads it
channels-last as it lies, where a 2-D one would first need the frames interleaved.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pixelrl.backend.operation import twinned
from pixelrl.backend.precision import factor_dtype
from pixelrl.backend.twins import deep_encoder as twins

MAPS = 32


class Encoder(nn.Module):
    """The base of all encoders. Used as it is, it encodes state vectors by flattening them."""

    def maps(self, stacks: Tensor) -> Tensor | None:
        """Feature maps `[batch, channels, height, width]`, if there are any to show."""
        return None

    def notice(self, stacks: Tensor) -> None:
        """The agent calls this with each update's observations, so that an encoder can keep running statistics."""

    def forward(self, stacks: Tensor) -> Tensor:
        return stacks.float().flatten(1)


class StackConvolution(nn.Conv3d):
    """A 3x3 convolution of stride 2 over all of a stack's frames, whose levels it takes as -0.5 to 0.5."""

    def __init__(self, frames: int, colours: int, maps: int) -> None:
        super().__init__(colours, maps, (frames, 3, 3))

    def forward(self, stacks: Tensor) -> Tensor:
        # bfloat16 holds a centred level exactly, but not that level over 255. So the weights are divided instead.
        even = F.pad(stacks, (0, 0, 0, 1)) if stacks.shape[-2] % 2 else stacks
        centred = even.to(factor_dtype(stacks), copy=True).sub_(127.5)
        # Reading two pixels as one with six channels halves the inner loop. The kernel is padded to an even width.
        pairs = centred.flatten(-2).unflatten(-1, (-1, 2 * stacks.shape[-1])).permute(0, 4, 1, 2, 3)
        kernel = F.pad(self.weight.permute(0, 2, 3, 4, 1) / 255, (0, 0, 0, 1))
        kernel = kernel.flatten(-2).unflatten(-1, (2, -1)).permute(0, 4, 1, 2, 3)
        maps = F.conv3d(pairs, kernel, self.bias, stride=(1, 2, 1))
        return maps.permute(0, 2, 3, 4, 1).squeeze(1).permute(0, 3, 1, 2)


@twinned(twins.deep_convolutions, layers=(StackConvolution, nn.Conv2d))
def deep_convolutions(stacks: Tensor, first: nn.Module, rest: nn.ModuleList) -> Tensor:
    """The last layer's maps, flattened with the channels last."""
    maps: Tensor = first(stacks).relu()
    for conv in rest:
        maps = conv(maps).relu()
    return maps.permute(0, 2, 3, 1).flatten(1)


class DeepEncoder(Encoder):
    """The four 3x3 convolutions of SAC+AE, DrQ and DrQ-v2."""

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        frames, _, _, colours = shape
        self.first = StackConvolution(frames, colours, MAPS)
        self.rest = nn.ModuleList(nn.Conv2d(MAPS, MAPS, 3) for _ in range(3))
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            else:
                nn.init.orthogonal_(parameter, nn.init.calculate_gain("relu"))
        self.first.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        self.rest.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def maps(self, stacks: Tensor) -> Tensor:
        features = self.forward(stacks)
        return features.view(len(stacks), math.isqrt(features.shape[1] // MAPS), -1, MAPS).permute(0, 3, 1, 2)

    def forward(self, stacks: Tensor) -> Tensor:
        return deep_convolutions(stacks, self.first, self.rest)


class UserEncoder(Encoder):
    """Gives a user's module what such modules expect: `[batch, channels, height, width]` in [0, 1]."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, stacks: Tensor) -> Tensor:
        images = torch.cat(stacks.unbind(1), dim=-1).permute(0, 3, 1, 2)
        features: Tensor = self.module(images / 255)
        return features.flatten(1)
