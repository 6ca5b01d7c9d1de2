"""The encoder of the `fast` preset: one convolution, read out as keypoints and as patches."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .conv import Encoder

KEYPOINTS = 16
SHARPNESS = 4.0
PATCH = 3
PATCH_CHANNELS = 32
BRANCH_FEATURES = 48
CONTRAST = 16.0


def padded_side(side: int) -> int:
    """The next size whose maps divide into whole patches: 8, 14, 20, 26, 32, ..."""
    return side + (2 - side) % (2 * PATCH)


def padded(stacks: Tensor) -> Tensor:
    """Repeats the last row and column, where black would draw an edge."""
    side = stacks.shape[-2]
    if side == padded_side(side):
        return stacks
    index = torch.arange(padded_side(side), device=stacks.device).clamp(max=side - 1)
    return stacks.index_select(-3, index).index_select(-2, index)


class SmallEncoder(Encoder):
    """Keypoints find small objects; patches describe a body's pose. Both end normalised.

    Unlike the deep encoder it includes its projection, which all heads then share.
    """

    coordinates: Tensor

    def __init__(self, shape: Sequence[int], channels: int) -> None:
        super().__init__()
        frames, side, _, colours = shape
        places = padded_side(side) // 2 - 1
        self.grid = places // PATCH
        bound = (frames * 16 * colours) ** -0.5
        self.kernel = nn.Parameter(torch.empty(channels, frames, 4, 4, colours).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(channels))
        self.heat = nn.Linear(channels, KEYPOINTS, bias=False)
        self.patch = nn.Linear(PATCH * PATCH * channels, PATCH_CHANNELS)
        self.from_keypoints = nn.Linear(2 * KEYPOINTS, BRANCH_FEATURES)
        self.from_patches = nn.Linear(self.grid**2 * PATCH_CHANNELS, BRANCH_FEATURES)
        axis = torch.linspace(-1, 1, places)
        self.register_buffer("coordinates", torch.cartesian_prod(axis, axis), persistent=False)

    def maps(self, stacks: Tensor) -> Tensor:
        """The kernel reads frame differences, and the newest frame's local contrast."""
        levels = padded(stacks).to(self.probe.dtype)
        # Folded into the kernel, a difference's gradient would be lost in bfloat16's rounding of two large sums.
        levels = torch.cat([levels[:, :-1] - levels[:, 1:], levels[:, -1:]], dim=1)
        motion, newest = self.kernel[:, :-1], self.kernel[:, -1:]
        kernel = torch.cat([motion, newest - newest.mean((2, 3), keepdim=True)], dim=1) / CONTRAST

        # A 4x4 convolution of stride 2. Pairs of pixels as channels halve its inner loop.
        _, frames, side, _, colours = levels.shape
        pairs = levels.reshape(-1, frames, side, side // 2, 2 * colours).permute(0, 4, 1, 2, 3)
        kernel = kernel.view(-1, frames, 4, 2, 2 * colours).permute(0, 4, 1, 2, 3)
        return F.conv3d(pairs, kernel, self.bias, stride=(1, 2, 1)).relu_().squeeze(2)

    def forward(self, stacks: Tensor) -> Tensor:
        maps = self.maps(stacks).permute(0, 2, 3, 1)
        heat = F.linear(maps, self.heat.weight * SHARPNESS).flatten(1, 2).mT.contiguous()
        keypoints = (heat.softmax(-1) @ self.coordinates).flatten(1)

        # A convolution whose stride equals its kernel is faster as a matrix product.
        patches = maps.reshape(-1, PATCH, self.grid, self.patch.in_features // PATCH).transpose(1, 2)
        patches = self.patch(patches.reshape(-1, self.patch.in_features)).relu_()
        patches = patches.view(-1, self.from_patches.in_features)

        branches = torch.stack([self.from_keypoints(keypoints), self.from_patches(patches)], dim=1)
        return F.layer_norm(branches, (BRANCH_FEATURES,)).tanh().flatten(1)
