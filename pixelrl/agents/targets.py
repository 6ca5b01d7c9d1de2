"""What critics regress on, as pure functions. Critics' outputs are `[critics, B, H, quantiles]`."""

import math

import torch
from torch import Tensor

from pixelrl.backend.operation import twinned
from pixelrl.backend.twins import losses as twins


@twinned(twins.pooled_and_sorted)
def pooled_and_sorted(quantiles: Tensor) -> Tensor:
    return quantiles.permute(1, 2, 0, 3).flatten(2).sort(-1).values


def truncated_atoms(quantiles: Tensor, drop_per_critic: int) -> Tensor:
    """TQC: pool all critics' quantiles, sort them, and drop the highest."""
    critics, _, _, count = quantiles.shape
    return pooled_and_sorted(quantiles)[..., : critics * (count - drop_per_critic)]


def lowest_atoms(quantiles: Tensor) -> Tensor:
    """All the atoms of the critic with the lowest mean. For scalar critics, the minimum."""
    lowest = quantiles.mean(-1, keepdim=True).min(0, keepdim=True).indices
    return quantiles.take_along_dim(lowest, dim=0)[0]


def greedy_atoms(quantiles: Tensor) -> Tensor:
    """From `[B, actions, H, quantiles]`, the atoms of each head's own best action."""
    best = quantiles.mean(-1, keepdim=True).argmax(1, keepdim=True)
    return quantiles.take_along_dim(best, dim=1)[:, 0]


def bootstrap(reward: Tensor, discount: Tensor, atoms: Tensor) -> Tensor:
    """The one target `[B, H, J]` from `atoms[K * B, H, J]`: the K views are averaged rank by rank."""
    assert reward.shape == discount.shape and atoms.shape[1] == reward.shape[1]
    atoms = atoms.unflatten(0, (-1, len(reward))).mean(0)
    return torch.addcmul(reward.unsqueeze(-1), discount.unsqueeze(-1), atoms)


def head_discounts(largest: float, heads: int, k: float) -> list[float]:
    """Discounts (1 - b^h)^k that rise to `largest`, computed in logarithms so that small k works."""

    def log_one_minus_exp(x: float) -> float:
        return math.log(-math.expm1(x)) if x > -math.log(2) else math.log1p(-math.exp(x))

    if heads == 1:
        return [largest]
    log_b = log_one_minus_exp(math.log(largest) / k) / heads
    return [math.exp(k * log_one_minus_exp(head * log_b)) for head in range(1, heads)] + [largest]


def advantages(errors: Tensor, decay: Tensor) -> Tensor:
    """GAE from one-step TD errors. `decay` is gamma * lambda, and 0 where an episode ends."""
    assert errors.shape == decay.shape
    running, backwards = 0.0, []
    for error, weight in zip(reversed(errors.tolist()), reversed(decay.tolist()), strict=True):
        running = error + weight * running
        backwards.append(running)
    return errors.new_tensor(backwards[::-1])
