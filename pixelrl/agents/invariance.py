"""A strong view must give the features of the weak view that it was made from.

A value is one number to learn from, and the features are many, so the encoder learns sooner what to ignore.
"""

from torch import Tensor

from pixelrl.agents.auxiliary import Auxiliary
from pixelrl.agents.losses import squared_error
from pixelrl.core import Batch


class Invariance(Auxiliary):
    @property
    def weight(self) -> float:
        return float(self.agent.settings.invariance_weight)

    def loss(self, batch: Batch, features: Tensor, next_features: Tensor) -> Tensor:
        if batch.strong_obs is None:  # before --strong-after
            return batch.reward.new_zeros(())
        weak, strong = features[..., : self.layout.image_features].chunk(2)
        return squared_error(strong, weak.detach().float())
