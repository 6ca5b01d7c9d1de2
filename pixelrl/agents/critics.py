"""What the agents' losses share: how critics regress, and which views they are asked about."""

from typing import NamedTuple

import torch
from torch import Tensor

from pixelrl.agents.losses import quantile_huber, squared_error
from pixelrl.core import Metrics
from pixelrl.settings.fields import Settings
from pixelrl.settings.options import Quantiles


class CriticLoss(NamedTuple):
    loss: Tensor
    metrics: Metrics
    features: Tensor
    """What `encode` gave. The auxiliary losses train through these, and the actor gets them detached."""
    next_features: Tensor
    """What `encode_next` gave."""
    errors: Tensor | None = None
    """[B], how far each sample's value is from its target. Only priorities need them."""


def regression(estimate: Tensor, target: Tensor, settings: Settings) -> tuple[Tensor, Metrics]:
    """Regress `estimate[critics, views, B, H, M]` on `target[B, H, J]`."""
    loss = quantile_huber(estimate, target) if isinstance(settings, Quantiles) else squared_error(estimate, target)
    estimate = estimate.detach()
    # The run names the first metric that is NaN, so each comes before those that are computed from it.
    metrics = {"target": target.mean(), "value": estimate.mean(), "critic_loss": loss}
    if isinstance(settings, Quantiles):
        metrics["quantile_spread"] = (estimate[..., -1] - estimate[..., 0]).mean()
    return loss, metrics


def quantile_count(settings: Settings) -> int:
    """A scalar critic is built as one with a single quantile."""
    return settings.quantiles if isinstance(settings, Quantiles) else 1


def acted_and_judged(features: Tensor, size: int, strong_on: str) -> tuple[Tensor, Tensor]:
    """The actor acts on the first view, and perhaps on a strong one. The critic judges both actions on the first."""
    first = features[:size]
    return (torch.cat([first, features[-size:]]), first.repeat(2, 1)) if strong_on == "actor+critic" else (first, first)


def lowest_mean(quantiles: Tensor) -> Tensor:
    """Each sample's value by the critic that rates it lowest, averaged over samples and discount heads."""
    return quantiles.mean(-1).amin(0).mean()
