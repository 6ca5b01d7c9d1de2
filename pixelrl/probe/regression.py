"""Learning to tell the state from features, and scoring that in the held-out episodes."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pixelrl.core import Array
from pixelrl.networks.mlp import Head, Layout
from pixelrl.probe.samples import Samples
from pixelrl.support.terminal import progress_bar

BATCH = 64
HIDDEN_SIZE = 256
LEARNING_RATE = 1e-3
LEAST_DEVIATION = 1e-5


def make_reader(features: int, trunk_size: int, state_size: int) -> nn.Module:
    """A head like a critic's. It standardises its features first, so that a faint one counts too."""
    layout = Layout(features, trunk_size, HIDDEN_SIZE, layer_norm=True, orthogonal=False)
    return nn.Sequential(nn.BatchNorm1d(features, eps=1e-3, affine=False), Head(layout, state_size))


def shares_explained(estimates: Tensor, truth: Tensor) -> Array:
    """For each column, 1 less the mean squared error over the variance. NaN where the truth does not vary."""
    variance = truth.var(0, correction=0)
    shares = 1 - (estimates - truth).square().mean(0) / variance
    return torch.where(variance > LEAST_DEVIATION**2, shares, torch.nan).numpy()


def regress(
    network: nn.Module, inputs: Callable[[Array], Tensor], samples: Samples, updates: int, rng: np.random.Generator
) -> Array:
    """Teach `network` the state from `inputs(rows)`, and return the share that it explains of each of its numbers."""
    taught, held_out = np.flatnonzero(~samples.held_out), np.flatnonzero(samples.held_out)
    deviation, mean = torch.std_mean(samples.states[taught], dim=0)
    targets = (samples.states - mean) / deviation.clamp(min=LEAST_DEVIATION)

    adam = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    # The rate stays for half of the updates, and then falls to nothing.
    schedule = torch.optim.lr_scheduler.LambdaLR(adam, lambda update: min(1, 2 - 2 * update / updates))
    with progress_bar() as bar:
        for _ in bar.track(range(updates), description="updates"):
            rows = rng.choice(taught, BATCH)
            adam.zero_grad()
            F.smooth_l1_loss(network(inputs(rows)), targets[rows]).backward()
            adam.step()
            schedule.step()

    network.eval()
    with torch.no_grad():
        estimates = torch.cat([network(inputs(rows)) for rows in in_batches(held_out)])
    return shares_explained(estimates * deviation + mean, samples.states[held_out])


def in_batches(rows: Array) -> list[Array]:
    return [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]
