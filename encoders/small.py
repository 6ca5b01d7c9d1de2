"""The encoder of the `fast` preset: one convolution, read out as keypoints and as patches."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pixelrl.backend.operation import twinned
from pixelrl.backend.precision import factor_dtype, products_in
from pixelrl.backend.twins import small_encoder as twins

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


@twinned(twins.with_edge_repeated)
def with_edge_repeated(stacks: Tensor, side: int) -> Tensor:
    index = torch.arange(side, device=stacks.device).clamp(max=stacks.shape[-2] - 1)
    return stacks.index_select(-3, index).index_select(-2, index)


def padded(stacks: Tensor) -> Tensor:
    """Pad by repeating the last row and column, since black padding would look like an edge in the picture."""
    side = stacks.shape[-2]
    return stacks if side == padded_side(side) else with_edge_repeated(stacks, padded_side(side))


@twinned(twins.motion_convolution)
def motion_convolution(stacks: Tensor, kernel: Tensor, bias: Tensor, contrast: float, patch: int) -> Tensor:
    """A 4x4 convolution of stride 2 and a ReLU, over frame differences and the newest frame's local contrast.

    The maps come patch by patch: `[batch, grid, grid, patch, patch, channels]`. With `patch` 1 that is a plain image.
    """
    levels = stacks.to(factor_dtype(stacks))
    # We subtract the frames here. If the kernel did it, bfloat16 would round two large sums and lose their difference.
    levels = torch.cat([levels[:, :-1] - levels[:, 1:], levels[:, -1:]], dim=1)
    motion, newest = kernel[:, :-1], kernel[:, -1:]
    kernel = torch.cat([motion, newest - newest.mean((2, 3), keepdim=True)], dim=1) / contrast

    # Reading two pixels as one with six channels halves the convolution's inner loop.
    _, frames, side, _, colours = levels.shape
    pairs = levels.reshape(-1, frames, side, side // 2, 2 * colours).permute(0, 4, 1, 2, 3)
    kernel = kernel.view(-1, frames, 4, 2, 2 * colours).permute(0, 4, 1, 2, 3)
    maps = F.conv3d(pairs, kernel, bias, stride=(1, 2, 1)).relu_().squeeze(2).permute(0, 2, 3, 1)
    return maps.unflatten(2, (-1, patch)).unflatten(1, (-1, patch)).transpose(2, 3).contiguous()


@twinned(twins.read_out, layers=(nn.Linear,))
def read_out(maps: Tensor, coordinates: Tensor, sharpness: float, *layers: nn.Module) -> Tensor:
    """Features from maps that come patch by patch, with each place's (y, x) in `coordinates`."""
    heat, patch, from_keypoints, from_patches = layers
    chances = (heat(maps).float() * sharpness).flatten(1, 4).mT.contiguous().softmax(-1)
    with products_in(torch.float32, maps.device):  # bfloat16 would blur a position
        keypoints = (chances @ coordinates).flatten(1)
    # A convolution whose stride equals its kernel is faster as a matrix product.
    patches = patch(maps.flatten(3)).relu().flatten(1)
    branches = torch.stack([from_keypoints(keypoints), from_patches(patches)], dim=1).float()
    return F.layer_norm(branches, branches.shape[-1:]).tanh().flatten(1)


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
        by_patch = torch.cartesian_prod(axis, axis).view(self.grid, PATCH, self.grid, PATCH, 2).transpose(1, 2)
        self.register_buffer("coordinates", by_patch.reshape(-1, 2), persistent=False)

    def maps(self, stacks: Tensor) -> Tensor:
        return motion_convolution(padded(stacks), self.kernel, self.bias, CONTRAST, 1)[:, :, :, 0, 0].movedim(-1, 1)

    def forward(self, stacks: Tensor) -> Tensor:
        maps = motion_convolution(padded(stacks), self.kernel, self.bias, CONTRAST, PATCH)
        return read_out(
            maps, self.coordinates, SHARPNESS, self.heat, self.patch, self.from_keypoints, self.from_patches
        )
