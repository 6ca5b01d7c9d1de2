"""Losses and distributions, as pure functions of tensors."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from pixelrl.backend.operation import twinned
from pixelrl.backend.twins import losses as twins

LOG_SQRT_TWO_PI = 0.5 * math.log(2 * math.pi)


@twinned(twins.quantile_huber)
def quantile_huber(quantiles: Tensor, atoms: Tensor) -> Tensor:
    """Regress `quantiles[..., B, H, M]` on every one of `atoms[B, H, J]`."""
    assert quantiles.shape[-3:-1] == atoms.shape[:-1]
    count = quantiles.shape[-1]
    tilt = torch.linspace(0.5 / count - 0.5, 0.5 - 0.5 / count, count, device=atoms.device).unsqueeze(-1)
    error = atoms.unsqueeze(-2) - quantiles.unsqueeze(-1)
    # Huber(u) = c (u - c/2) with c = clip(u), and its derivative is c. Holding c constant gives
    # the same value and gradient with half the passes over this, the update's largest tensor.
    clipped = error.detach().clamp(-1, 1)
    slope = torch.addcmul(0.5 * clipped, clipped.abs(), tilt)  # c * |tau - 1[u < 0]|
    return (slope * torch.sub(error, clipped, alpha=0.5)).mean()


@twinned(twins.squared_error)
def squared_error(values: Tensor, targets: Tensor) -> Tensor:
    """Regress `values[..., *targets.shape]` on `targets`."""
    assert values.shape[-targets.dim() :] == targets.shape
    return F.mse_loss(values, targets.expand_as(values))


def gaussian_log_prob(mean: Tensor, log_std: Tensor, action: Tensor) -> Tensor:
    return (-0.5 * ((action - mean) / log_std.exp()).square() - log_std - LOG_SQRT_TWO_PI).sum(-1)


def smoothed_action(action: Tensor, noise: Tensor, clip: float) -> Tensor:
    """Add clipped noise and keep to [-1, 1]. The gradient passes the bounds, as in DrQ-v2."""
    noisy = action + noise.clamp(-clip, clip)
    return noisy + (noisy.clamp(-1, 1) - noisy).detach()


def saturation(unsquashed: Tensor) -> Tensor:
    """How far actions are into tanh's flat ends, from which no critic's gradient would bring them back."""
    return F.softshrink(unsquashed, 2.0).square().mean()


def temperature_loss(log_temperature: Tensor, log_prob: Tensor, target_entropy: Tensor | float) -> Tensor:
    return log_temperature * (-target_entropy - log_prob.detach().mean())


@twinned(twins.info_nce)
def info_nce(predicted: Tensor, actual: Tensor, temperature: float) -> Tensor:
    """Each row of `predicted[K, B, D]` must pick its own row of `actual` out of the batch."""
    keys = F.normalize(actual - actual.mean(1, keepdim=True), dim=-1)
    logits = (F.normalize(predicted, dim=-1) @ keys.mT).float() / temperature
    return -logits.log_softmax(-1).diagonal(dim1=-2, dim2=-1).mean()


def clipped_policy_loss(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    assert ratio.shape == advantage.shape
    return -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()


def clipped_value_loss(value: Tensor, old_value: Tensor, target: Tensor, clip: float) -> Tensor:
    assert value.shape == old_value.shape == target.shape
    clipped = old_value + (value - old_value).clamp(-clip, clip)
    return torch.maximum((value - target).square(), (clipped - target).square()).mean()


def rbf_values(centroids: Tensor, values: Tensor, actions: Tensor, beta: float) -> Tensor:
    """Q of `actions[B, J, A]`, interpolated from `values[B, N]` at `centroids[B, N, A]`."""
    # Unlike sqrt(sum(d^2)), vector_norm has a finite gradient at distance 0.
    distance = torch.linalg.vector_norm(actions.unsqueeze(2) - centroids.unsqueeze(1), dim=-1)
    return ((-beta * distance).softmax(-1) * values.unsqueeze(1)).sum(-1)
