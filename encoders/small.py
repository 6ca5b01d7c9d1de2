"""The encoder of the `fast` preset: one convolution, read out as keypoints and as patches."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .conv import Encoder

CHANNELS = 16
KEYPOINTS = 16
SHARPNESS = 4.0
PATCH = 3
PATCH_CHANNELS = 32
BRANCH_FEATURES = 48
CONTRAST = 16.0


class SmallEncoder(Encoder):
    """Keypoints find small objects; patches describe a body's pose. Both end normalised.

    Unlike the deep encoder it includes its projection, which all heads then share.
    """

    differences: Tensor
    coordinates: Tensor

    def __init__(self, shape: Sequence[int]) -> None:
        super().__init__()
        frames, height, width, colours = shape
        rows, columns = height // 2 - 1, width // 2 - 1
        self.grid = (rows // PATCH, columns // PATCH)
        bound = (frames * 16 * colours) ** -0.5
        self.kernel = nn.Parameter(torch.empty(CHANNELS, frames, 4, 4, colours).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(CHANNELS))
        self.heat = nn.Linear(CHANNELS, KEYPOINTS, bias=False)
        self.patch = nn.Linear(PATCH * PATCH * CHANNELS, PATCH_CHANNELS)
        self.from_keypoints = nn.Linear(2 * KEYPOINTS, BRANCH_FEATURES)
        self.from_patches = nn.Linear(self.grid[0] * self.grid[1] * PATCH_CHANNELS, BRANCH_FEATURES)
        differences = (torch.eye(frames) - torch.ones(frames - 1).diag(-1)) / CONTRAST
        self.register_buffer("differences", differences.unsqueeze(0), persistent=False)
        coordinates = torch.cartesian_prod(torch.linspace(-1, 1, rows), torch.linspace(-1, 1, columns))
        self.register_buffer("coordinates", coordinates, persistent=False)

    def pixel_kernel(self) -> Tensor:
        """The learned kernel reads frame differences and the newest frame's local contrast.

        Both are linear in the pixels, so they are folded into the kernel and cost nothing per image.
        """
        motion, newest = self.kernel[:, :-1], self.kernel[:, -1:]
        kernel = torch.cat([motion, newest - newest.mean((2, 3), keepdim=True)], dim=1)
        return self.differences @ kernel.flatten(2)

    def maps(self, stacks: Tensor) -> Tensor:
        _, frames, height, width, colours = stacks.shape
        # A 4x4 convolution of stride 2. Pairs of pixels as channels halve its inner loop.
        pairs = stacks[:, :, :, : width // 2 * 2].to(self.probe.dtype)
        pairs = pairs.reshape(-1, frames, height, width // 2, 2 * colours).permute(0, 4, 1, 2, 3)
        kernel = self.pixel_kernel().view(CHANNELS, frames, 4, 2, 2 * colours).permute(0, 4, 1, 2, 3)
        return F.conv3d(pairs, kernel, self.bias, stride=(1, 2, 1)).relu_().squeeze(2)

    def forward(self, stacks: Tensor) -> Tensor:
        maps = self.maps(stacks).permute(0, 2, 3, 1)
        heat = F.linear(maps, self.heat.weight * SHARPNESS).flatten(1, 2).mT.contiguous()
        keypoints = (heat.softmax(-1) @ self.coordinates).flatten(1)

        # A convolution whose stride equals its kernel is faster as a matrix product.
        rows, columns = self.grid
        if maps.shape[1:3] != (rows * PATCH, columns * PATCH):
            maps = maps[:, : rows * PATCH, : columns * PATCH]
        patches = maps.reshape(-1, PATCH, columns, PATCH * CHANNELS).transpose(1, 2)
        patches = self.patch(patches.reshape(-1, self.patch.in_features)).relu_()
        patches = patches.view(-1, self.from_patches.in_features)

        branches = torch.stack([self.from_keypoints(keypoints), self.from_patches(patches)], dim=1)
        return F.layer_norm(branches, (BRANCH_FEATURES,)).tanh().flatten(1)
