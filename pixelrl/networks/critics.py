"""Heads that rate a state, or a state and an action."""

from torch import Tensor

from pixelrl.networks.mlp import Head, Layout


class Critics(Head):
    """An ensemble, whose outputs are `[critics, B, H, quantiles]`. A scalar critic has one quantile."""

    def __init__(self, layout: Layout, action_size: int, critics: int, heads: int = 1, quantiles: int = 1) -> None:
        super().__init__(layout, heads * quantiles, action_size, members=critics, values=True)
        self.heads = heads

    def forward(self, features: Tensor, action: Tensor | None = None) -> Tensor:
        return super().forward(features, action).unflatten(-1, (self.heads, -1))
