"""The multilayer perceptron that every head is made of."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F


@dataclass(frozen=True)
class Layout:
    """What all of an agent's heads have in common."""

    features: int
    trunk_size: int
    hidden_size: int
    layer_norm: bool
    orthogonal: bool

    @property
    def trunk_features(self) -> int:
        return self.trunk_size or self.features

    def trunk(self) -> nn.Module:
        if not self.trunk_size:
            return nn.Identity()
        projection = nn.Linear(self.features, self.trunk_size)  # its layout is the quicker for a long input
        nn.init.zeros_(projection.bias)
        if self.orthogonal:
            nn.init.orthogonal_(projection.weight)
        return nn.Sequential(projection, nn.LayerNorm(self.trunk_size), nn.Tanh())


class Dense(nn.Module):
    """A linear layer, or `members` of them in one batched product."""

    def __init__(self, inputs: int, outputs: int, members: int, orthogonal: bool) -> None:
        super().__init__()
        weight = torch.empty(max(members, 1), inputs, outputs).uniform_(-(inputs**-0.5), inputs**-0.5)
        if orthogonal:
            for matrix in weight:
                nn.init.orthogonal_(matrix)
        self.weight = nn.Parameter(weight if members else weight[0].clone())
        self.bias = nn.Parameter(torch.zeros(members, 1, outputs) if members else torch.zeros(outputs))
        self.product = torch.baddbmm if members else torch.addmm

    def forward(self, inputs: Tensor) -> Tensor:
        return self.product(self.bias, inputs, self.weight)

    def exact(self, inputs: Tensor) -> Tensor:
        """In float32. bfloat16 would round a value of 200 to whole numbers, and hide a reward."""
        return self.product(self.bias.float(), inputs.float(), self.weight.float())


class MLP(nn.Module):
    """Two hidden layers. With `members`, `[B, inputs]` or `[members, B, inputs]` gives `[members, B, outputs]`."""

    def __init__(self, layout: Layout, inputs: int, outputs: int, members: int = 0, depth: int = 2) -> None:
        super().__init__()
        sizes = [inputs] + [layout.hidden_size] * depth
        self.hidden = nn.ModuleList(Dense(*pair, members, layout.orthogonal) for pair in pairwise(sizes))
        self.output = Dense(layout.hidden_size, outputs, members, layout.orthogonal)
        self.members = members
        self.layer_norm = layout.layer_norm

    def forward(self, values: Tensor) -> Tensor:
        if self.members:
            values = values.expand(self.members, -1, -1)
        for layer in self.hidden:
            values = layer.forward(values)
            if self.layer_norm:
                values = F.layer_norm(values, values.shape[-1:])
            values = values.relu_()
        return self.output.exact(values)


class Head(nn.Module):
    """A trunk of its own on the encoder's features, then an MLP that may also read an action."""

    def __init__(self, layout: Layout, outputs: int, action_size: int = 0, members: int = 0, depth: int = 2) -> None:
        super().__init__()
        self.trunk = layout.trunk()
        self.mlp = MLP(layout, layout.trunk_features + action_size, outputs, members, depth)

    def forward(self, features: Tensor, action: Tensor | None = None) -> Tensor:
        inputs = self.trunk.forward(features)
        if action is not None:
            inputs = torch.cat([inputs, action.to(inputs.dtype)], dim=-1)
        return self.mlp.forward(inputs)
