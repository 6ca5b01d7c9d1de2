"""A loss that looks five steps ahead. From this folder: pixelrl train --auxiliary prediction+own_lookahead:Lookahead"""

import torch
from torch import Tensor

from pixelrl import Batch
from pixelrl.extend import Auxiliary, Head, Needs, recordable


@recordable
class Lookahead(Auxiliary):
    """Unroll the features through the stored actions. Predict each reward on the way, and the features at the end."""

    needs = Needs(future_steps=5, one_draw=True)

    def build(self) -> None:
        head = Head(self.layout, 1 + self.layout.features, self.spec.action_size, depth=1)
        self.dynamics = self.networks.trained("dynamics", head)

    def loss(self, batch: Batch, features: Tensor, next_features: Tensor) -> Tensor:
        future, latent, rewards = batch.future, features[0], []
        for action in future.action.unbind(1):
            predicted = self.dynamics(latent, action)
            rewards.append(predicted[:, :1])
            latent = latent + predicted[:, 1:]
        with torch.no_grad():
            reached = self.agent.momentum_encoder(future.obs[:, -1])

        # The mask is 0 for the steps that lie past the end of an episode.
        reward_error = ((torch.stack(rewards, dim=1) - future.reward).square().mean(-1) * future.mask).mean()
        latent_error = ((latent - reached).square().mean(-1) * future.mask[:, -1]).mean()
        self.log_scalar("lookahead_reward_error", reward_error)
        self.log_image("lookahead_latents", (latent + 1) / 2)
        return reward_error + latent_error
