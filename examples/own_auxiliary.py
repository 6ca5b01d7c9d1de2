"""Your own loss. From this folder: pixelrl train --auxiliary prediction+own_auxiliary:Inverse --inverse-weight 0.5"""

import torch
from torch import Tensor

from pixelrl import Batch
from pixelrl.extend import Auxiliary, Head, Needs, recordable, setting, squared_error


@recordable
class Inverse(Auxiliary):
    """Inverse dynamics: tell the action from the features before and after it."""

    # `next_obs` is --n-step steps on. The observation that this one action led to is the first of the future.
    needs = Needs(future_steps=1)

    class Settings(Auxiliary.Settings):
        inverse_weight: float = setting(1.0, "Weight of telling the action.", 0, 1000)

    @property
    def weight(self) -> float:
        return self.settings.inverse_weight

    def build(self) -> None:
        # A head reads the features and one more vector. Here that is the features after the action.
        head = Head(self.layout, self.spec.action_size, self.layout.features, depth=1)
        self.head = self.networks.trained("inverse", head)

    def loss(self, batch: Batch, features: Tensor, next_features: Tensor) -> Tensor:
        with torch.no_grad():
            after = self.agent.momentum_encoder(batch.future.obs[:, 0])
        guess = torch.tanh(self.head(features[0], after))
        return squared_error(guess, batch.action)
