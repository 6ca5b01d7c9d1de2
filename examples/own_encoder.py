"""Your own encoder. From this folder: pixelrl train --encoder own_encoder:TwoLayers"""

from torch import nn


class TwoLayers(nn.Sequential):
    """Gets floats [batch, channels, size, size] in [0, 1], and returns features."""

    def __init__(self, channels: int, size: int) -> None:
        super().__init__(
            nn.Conv2d(channels, 32, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv2d(32, 32, 4, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * (size // 4) ** 2, 64),
            nn.LayerNorm(64),
            nn.Tanh(),
        )
