"""How PPO's actions are spread about its actor's outputs, for each kind of action."""

import torch
from torch import Tensor, nn

from pixelrl.agents.losses import LOG_SQRT_TWO_PI, gaussian_log_prob


class Gaussian(nn.Module):
    """The outputs are means."""

    def __init__(self, action_size: int) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.zeros(action_size))

    def sample(self, means: Tensor, noise: Tensor) -> Tensor:
        """The action is not clipped, because the loss needs this very draw's probability. The environment clips."""
        return means + self.log_std.exp() * noise

    def log_prob(self, means: Tensor, action: Tensor) -> Tensor:
        return gaussian_log_prob(means, self.log_std, action)

    def entropy(self, means: Tensor) -> Tensor:
        return (self.log_std + 0.5 + LOG_SQRT_TWO_PI).sum()

    def divergence(self, means: Tensor, others: Tensor) -> Tensor:
        return 0.5 * ((others - means) / self.log_std.detach().exp()).square().sum(-1).mean()


class Categorical(nn.Module):
    """The outputs are logits."""

    def sample(self, logits: Tensor, noise: Tensor) -> Tensor:
        """The normal `noise[B, 1]` becomes a uniform draw, which falls into one choice's share."""
        return (logits.softmax(-1).cumsum(-1)[:, :-1] < torch.special.ndtr(noise)).sum(-1, keepdim=True)

    def log_prob(self, logits: Tensor, action: Tensor) -> Tensor:
        return logits.log_softmax(-1).gather(-1, action.long())[:, 0]

    def entropy(self, logits: Tensor) -> Tensor:
        return -(logits.softmax(-1) * logits.log_softmax(-1)).sum(-1).mean()

    def divergence(self, logits: Tensor, others: Tensor) -> Tensor:
        return (logits.softmax(-1) * (logits.log_softmax(-1) - others.log_softmax(-1))).sum(-1).mean()
