"""Your own loss. From this folder: pixelrl train --auxiliary prediction+own_auxiliary:Inverse --inverse-weight 0.5"""

import torch
from torch import Tensor

from pixelrl import Batch
from pixelrl.extend import Auxiliary, Head, setting, squared_error


class Inverse(Auxiliary):
    """Inverse dynamics: tell the action from the features before and after it."""

    # It makes the same computation at every update, so it may be recorded once and replayed.
    replayable = True

    class Settings(Auxiliary.Settings):
        inverse_weight: float = setting(1.0, "Weight of telling the action.", 0, 1000)

    @property
    def weight(self) -> float:
        return self.settings.inverse_weight

    def build(self) -> None:
        # A head reads the features and one more vector. Here that is the next features.
        head = Head(self.layout, self.spec.action_size, self.layout.features, depth=1)
        self.head = self.networks.trained("inverse", head)

    def loss(self, batch: Batch, features: Tensor, next_features: Tensor) -> Tensor:
        guess = torch.tanh(self.head(features[0], next_features[0]))
        return squared_error(guess, batch.action)
