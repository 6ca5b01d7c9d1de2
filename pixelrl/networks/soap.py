"""SOAP (Vyas et al., 2024): Adam, along the principal axes of each weight matrix's gradients.

Neighbouring pixels, and features, change together. Adam scales each weight's step by itself, so a few strong patterns
take up all of a step, and a faint one such as a small target is learnt late. Along these axes each gets its share.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pixelrl.backend.operation import twinned
from pixelrl.backend.precision import products_in
from pixelrl.backend.twins import optimiser as twins
from pixelrl.networks.mlp import Head
from pixelrl.networks.optimiser import EPSILON, Adam, adam

BETAS = (0.9, 0.99)
LONGEST_SIDE = 300
"""A longer side of a matrix is not rotated, since that would cost more than the layer itself."""
NOTE_EVERY, NOTED_SHARE = 10, 0.03
"""Adam's mean holds about ten gradients, so little is lost by looking at it no more often."""
FIRST_TURNS, TURN_EVERY = (10, 20, 40, 80), 200


class Rotated(NamedTuple):
    """`[members, rows, columns]` for the first four. The moments are along the axes, which are the others' columns."""

    weights: Tensor
    gradients: Tensor
    means: Tensor
    variances: Tensor
    row_axes: Tensor | None
    column_axes: Tensor | None


@twinned(twins.rotated_adam)
def rotated_adam(matrices: Sequence[Rotated], steps: Tensor, rate: Tensor, *numbers: float) -> None:
    """`steps` already counts this one."""
    beta1, beta2, epsilon = numbers
    pace, unbias = rate / (1 - beta1**steps), (1 - beta2**steps).rsqrt()
    for weights, values, means, variances, row_axes, column_axes in matrices:
        values = values if row_axes is None else row_axes.mT @ values
        values = (values if column_axes is None else values @ column_axes).float()
        means.lerp_(values, 1 - beta1)
        variances.lerp_(values.square(), 1 - beta2)
        values = -pace * means / (variances.sqrt() * unbias + epsilon)
        values = values if row_axes is None else row_axes @ values
        weights += values if column_axes is None else values @ column_axes.mT


def as_matrices(tensor: Tensor) -> Tensor:
    """A view, `[members, rows, columns]`. An ensemble's weight is that already, and a kernel has a row for each map."""
    in_memory_order = tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True))
    return in_memory_order if tensor.dim() == 3 else in_memory_order.flatten(1)[None]


def last_layers_of_values(module: nn.Module) -> set[int]:
    """The ids of their weights.

    To reach a value of 40, all of such a layer's weights must grow together. That is one principal axis, and SOAP
    moves along it no faster than Adam moves a single weight, so it would take tens of thousands of updates.
    """
    return {id(head.mlp.output.weight) for head in module.modules() if isinstance(head, Head) and head.values}


@dataclass
class Side:
    """The rows of a matrix, or its columns. `means` and `variances` are views of Adam's, with this side as the rows."""

    means: Tensor
    variances: Tensor

    def __post_init__(self) -> None:
        members, size, _ = self.means.shape
        self.axes = torch.eye(size, device=self.means.device).repeat(members, 1, 1)
        self.covariance = torch.zeros_like(self.axes)
        """Of the gradients along the axes. Where the axes are right, it is diagonal."""

    def note(self) -> None:
        self.covariance.baddbmm_(self.means, self.means.mT, beta=1 - NOTED_SHARE, alpha=NOTED_SHARE)

    def turn(self) -> None:
        """One step of orthogonal iteration toward the principal axes. All that lies along the axes turns with them."""
        covariance = self.covariance.cpu()  # a GPU is slow at so small a QR
        sizes = covariance.diagonal(dim1=1, dim2=2)
        # With this floor, axes that no gradient has reached stay as they are.
        floored = covariance / (sizes.mean(1)[:, None, None] + 1e-30) + 1e-5 * torch.eye(sizes.shape[1])
        largest_first = floored.take_along_dim(sizes.argsort(descending=True, stable=True)[:, None], dim=2)
        turn = torch.linalg.qr(largest_first).Q.to(self.axes.device)
        self.axes.copy_(self.axes @ turn)
        self.covariance.copy_(turn.mT @ self.covariance @ turn)
        self.means.copy_(turn.mT @ self.means)
        self.variances.copy_(turn.mT.square() @ self.variances)


class Soap(Adam):
    betas = BETAS

    def __init__(
        self, module: nn.Module, rate: Tensor, dtype: torch.dtype = torch.float32, adam_for_values: bool = True
    ) -> None:
        """`dtype` is that of the rotations' factors."""
        self.dtype = dtype
        self.left_to_adam = last_layers_of_values(module) if adam_for_values else set()
        self.sides: dict[str, list[Side | None]] = {}
        super().__init__(module, rate)

    def begin_moments(self, name: str) -> None:
        super().begin_moments(name)
        mean = self.means[name]
        if mean.dim() < 2 or id(self.named[name]) in self.left_to_adam:
            return
        if min((means := as_matrices(mean)).shape[1:]) > 1:  # an ensemble's bias is one row
            variances = as_matrices(self.variances[name])
            both = ((means, variances), (means.mT, variances.mT))
            if any(sides := [Side(*each) if each[0].shape[1] <= LONGEST_SIDE else None for each in both]):
                self.sides[name] = sides

    def move(self, moving: Mapping[str, Sequence[Tensor]]) -> None:
        if plain := [each for name, each in moving.items() if name not in self.sides]:
            adam(list(zip(*plain, strict=True)), self.steps, self.rate, *BETAS, EPSILON)
        else:
            self.steps.add_(1)
        matrices = [
            Rotated._make([*map(as_matrices, each), *(side and side.axes for side in self.sides[name])])
            for name, each in moving.items()
            if name in self.sides
        ]
        if matrices:
            with products_in(self.dtype, self.rate.device):
                rotated_adam(matrices, self.steps, self.rate, *BETAS, EPSILON)

    def adapt(self, updates: int) -> None:
        if not updates or updates % NOTE_EVERY:
            return
        for side in (side for sides in self.sides.values() for side in sides if side):
            side.note()
            if updates in FIRST_TURNS or not updates % TURN_EVERY:
                side.turn()

    def tensors(self) -> dict[str, Tensor]:
        tensors = super().tensors()
        for name, sides in self.sides.items():
            for which, side in zip(("row", "column"), sides, strict=True):
                if side:
                    tensors |= {f"{which}_axes.{name}": side.axes, f"{which}_covariance.{name}": side.covariance}
        return tensors
