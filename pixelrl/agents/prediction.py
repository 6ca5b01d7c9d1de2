"""A denser signal for the encoder than values alone: predict the reward and the next latent."""

import torch
from torch import Tensor

from pixelrl.agents.auxiliary import Auxiliary
from pixelrl.agents.losses import info_nce, squared_error
from pixelrl.core import Batch
from pixelrl.networks.mlp import Head
from pixelrl.settings.options import PredictionSettings

TEMPERATURE = 0.1


class Prediction(Auxiliary):
    Settings = PredictionSettings
    settings: PredictionSettings

    @property
    def weight(self) -> float:
        return self.settings.prediction_weight

    def build(self) -> None:
        spec = self.spec
        self.rewards = max(len(spec.member_sizes), 1)
        self.choices = 0 if spec.actions == "continuous" else len(spec.choices)
        head = Head(self.layout, self.rewards + self.layout.image_features, self.choices or spec.action_size, depth=1)
        self.predictor = self.networks.trained("predictor", head)

    def loss(self, batch: Batch, features: Tensor, next_features: Tensor) -> Tensor:
        views, action = len(features), batch.action
        if self.choices:
            action = action == torch.arange(self.choices, device=action.device)
        predicted = self.predictor(features.flatten(0, 1), action).unflatten(0, (views, -1))
        reward, latent = predicted.split([self.rewards, self.layout.image_features], dim=-1)
        if self.layout.vectors:  # the loss could tell the samples apart by their vectors, and so ignore the images
            next_features = next_features[..., : self.layout.image_features]
        if batch.strong_obs is not None:
            next_features = next_features.repeat(2, 1, 1)
        # A team predicts each member's reward. Any other agent predicts the return under its largest discount.
        reward_error = squared_error(reward, batch.reward[:, -self.rewards :] / self.agent.settings.n_step)
        return reward_error + self.settings.latent_weight * info_nce(latent, next_features.float(), TEMPERATURE)
