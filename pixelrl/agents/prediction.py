"""A denser signal for the encoder than values: predict the reward and the next latent, and recall the last action.

Positions alone go far toward predicting what comes next. Only the motion between the frames shows the last action, so
recalling it is what teaches the encoder velocities.
"""

from dataclasses import replace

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
        actions = self.choices or spec.action_size
        head = Head(self.layout, self.rewards + self.layout.image_features, actions, depth=1)
        self.predictor = self.networks.trained("predictor", head)
        if self.settings.recall_weight:
            # A policy that is given its last actions would read the answer from them.
            layout, given = self.layout, self.layout.remembered
            self.seen = replace(layout, features=layout.features - given, vectors=layout.vectors - given, remembered=0)
            self.recaller = self.networks.trained("recaller", Head(self.seen, actions, depth=1))

    def as_numbers(self, action: Tensor) -> Tensor:
        return action == torch.arange(self.choices, device=action.device) if self.choices else action

    def loss(self, batch: Batch, features: Tensor, next_features: Tensor) -> Tensor:
        views, action = len(features), self.as_numbers(batch.action)
        predicted = self.predictor(features.flatten(0, 1), action).unflatten(0, (views, -1))
        reward, latent = predicted.split([self.rewards, self.layout.image_features], dim=-1)
        if self.layout.vectors:  # the loss could tell the samples apart by their vectors, and so ignore the images
            next_features = next_features[..., : self.layout.image_features]
        if batch.strong_obs is not None:
            next_features = next_features.repeat(2, 1, 1)
        # A team predicts each member's reward. Any other agent predicts the return under its largest discount.
        reward_error = squared_error(reward, batch.reward[:, -self.rewards :] / self.agent.settings.n_step)
        loss = reward_error + self.settings.latent_weight * info_nce(latent, next_features.float(), TEMPERATURE)
        if self.settings.recall_weight:
            assert batch.last_action is not None
            seen = features[..., : self.seen.features] if self.layout.remembered else features
            recalled = self.recaller(seen.flatten(0, 1)).unflatten(0, (views, -1))
            loss = loss + self.settings.recall_weight * squared_error(
                recalled, self.as_numbers(batch.last_action).float()
            )
        return loss
