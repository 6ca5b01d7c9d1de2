"""Keeping a policy that came from another run from being undone by its first updates."""

import copy

import numpy as np
import torch
from torch import Tensor

from pixelrl.networks.policy import PolicyNetwork
from pixelrl.networks.registry import Networks

UPDATES_HELD, UPDATES_RISING, UPDATES_ANCHORED = 500, 500, 6000
LAST_ANCHOR_WEIGHT = 0.001


class Inheritance:
    """The policy's learning rate rises from 0, since the new replay is still small.

    New critics need more care. They have seen only what this policy does, so they would lead it into mistakes that they
    know nothing of. The policy first waits for them, and is then anchored to its original, less and less firmly.
    """

    def __init__(self, networks: Networks, policy: PolicyNetwork) -> None:
        self.policy, self.network_names = policy, networks.trained_within(policy)
        self.original = networks.kept("original_policy", copy.deepcopy(policy).requires_grad_(False))
        self.critics_are_new = networks.kept_array("critics_are_new", np.zeros(1, bool))
        self.anchor_weight = networks.kept("anchor_weight", torch.ones(()))

    def begin(self, critics_are_new: bool) -> None:
        """Call this once the policy has been loaded."""
        self.original.load_state_dict(self.policy.state_dict())
        self.critics_are_new[0] = critics_are_new

    def _updates_moving(self, updates: int) -> int:
        return max(updates - UPDATES_HELD, 0) if self.critics_are_new[0] else updates

    def lr_share(self, updates: int) -> float:
        return min(self._updates_moving(updates) / UPDATES_RISING, 1)

    def loosen(self, updates: int) -> bool:
        """Set the anchor's weight for this update, and say whether it still holds."""
        passed = self._updates_moving(updates) / UPDATES_ANCHORED
        self.anchor_weight.fill_(LAST_ANCHOR_WEIGHT**passed)
        return bool(self.critics_are_new[0]) and passed < 1

    def anchored(self, actor_loss: Tensor, obs: Tensor) -> Tensor:
        """The pull is in proportion to the loss, so that the units of the rewards do not matter (as in TD3+BC)."""
        drift = (self.policy(obs) - self.original(obs)).square().mean()
        return actor_loss + self.anchor_weight * actor_loss.detach().abs() * drift
