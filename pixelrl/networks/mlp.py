"""The multilayer perceptron that every head is made of."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pixelrl.backend.operation import twinned
from pixelrl.backend.precision import factor_dtype, products_in
from pixelrl.backend.twins import heads as twins


@twinned(twins.projection, layers=(nn.Linear,))
def projection(features: Tensor, linear: nn.Module) -> Tensor:
    return linear(features)


class Trunk(nn.Sequential):
    """Shrinks the images' features. Vectors bypass it, or their few numbers would be lost among thousands."""

    vectors = 0

    def forward(self, features: Tensor) -> Tensor:
        linear, normalise, squash = self
        if not self.vectors:
            return squash(normalise(projection(features, linear).float()))
        seen, vectors = features.split([features.shape[-1] - self.vectors, self.vectors], dim=-1)
        return torch.cat([squash(normalise(projection(seen, linear).float())), vectors], dim=-1)


@dataclass(frozen=True)
class Layout:
    """What all of an agent's heads have in common."""

    features: int
    trunk_size: int
    hidden_size: int
    layer_norm: bool
    orthogonal: bool
    vectors: int = 0
    """How many of the features, at the end, are not from images."""
    remembered: int = 0
    """How many of those, at the very end, are the last actions."""

    @property
    def image_features(self) -> int:
        return self.features - self.vectors

    @property
    def trunk_features(self) -> int:
        return (self.trunk_size or self.image_features) + self.vectors

    def trunk(self) -> nn.Module:
        if not self.trunk_size:
            return nn.Identity()
        linear = nn.Linear(self.image_features, self.trunk_size)  # its layout is the quicker for a long input
        nn.init.zeros_(linear.bias)
        if self.orthogonal:
            nn.init.orthogonal_(linear.weight)
        trunk = Trunk(linear, nn.LayerNorm(self.trunk_size), nn.Tanh())
        trunk.vectors = self.vectors
        return trunk


class Dense(nn.Module):
    """A linear layer, or `members` of them in one batched product."""

    def __init__(self, inputs: int, outputs: int, members: int, orthogonal: bool, last: bool = False) -> None:
        super().__init__()
        weight = torch.empty(max(members, 1), inputs, outputs).uniform_(-(inputs**-0.5), inputs**-0.5)
        if orthogonal:
            for matrix in weight:
                nn.init.orthogonal_(matrix)
        self.weight = nn.Parameter(weight if members else weight[0].clone())
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs) if members else torch.zeros(outputs))
        self.last = last

    def forward(self, inputs: Tensor) -> Tensor:
        product = torch.addmm if self.weight.dim() == 2 else torch.baddbmm
        inputs, dtype = inputs.expand(*self.weight.shape[:-2], -1, -1), factor_dtype(inputs)
        if not self.last or dtype == torch.float32:
            return product(self.bias, inputs, self.weight)
        # PyTorch would also round the sums. That makes a value of 200 a whole number, and hides a reward.
        with products_in(torch.float32, inputs.device):
            return product(self.bias, inputs.to(dtype).float(), self.weight.to(dtype).float())


@twinned(twins.perceptrons, layers=(Dense,))
def perceptrons(
    values: Tensor, action: Tensor | None, hidden: nn.ModuleList, output: nn.Module, layer_norm: bool
) -> Tensor:
    """With several views in `values[views * B, inputs]`, `action[B, A]` goes beside each."""
    if action is not None:
        values = torch.cat([values, action.to(values.dtype).repeat(len(values) // len(action), 1)], dim=-1)
    for layer in hidden:
        values = layer(values)
        if layer_norm:
            values = F.layer_norm(values.float(), values.shape[-1:])
        values = values.relu()
    return output(values)


class MLP(nn.Module):
    """Two hidden layers. With `members`, `[B, inputs]` or `[members, B, inputs]` gives `[members, B, outputs]`."""

    def __init__(self, layout: Layout, inputs: int, outputs: int, members: int = 0, depth: int = 2) -> None:
        super().__init__()
        sizes = [inputs] + [layout.hidden_size] * depth
        self.hidden = nn.ModuleList(Dense(*pair, members, layout.orthogonal) for pair in pairwise(sizes))
        self.output = Dense(sizes[-1], outputs, members, layout.orthogonal, last=True)
        self.layer_norm = layout.layer_norm

    def forward(self, values: Tensor, action: Tensor | None = None) -> Tensor:
        return perceptrons(values, action, self.hidden, self.output, self.layer_norm)


class Head(nn.Module):
    """A trunk of its own on the encoder's features, then an MLP that may also read an action."""

    def __init__(
        self, layout: Layout, outputs: int, action_size: int = 0, members: int = 0, depth: int = 2, values: bool = False
    ) -> None:
        """`values` declares that its outputs are values, for `--value-optimiser`."""
        super().__init__()
        self.values = values
        self.trunk = layout.trunk()
        self.mlp = MLP(layout, layout.trunk_features + action_size, outputs, members, depth)

    def forward(self, features: Tensor, action: Tensor | None = None) -> Tensor:
        return self.mlp(self.trunk(features), action)
