"""Keeping a policy that came from another run from being undone by its first updates."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pixelrl.networks.policy import Actor
from pixelrl.networks.registry import Networks

UPDATES_HELD, UPDATES_RISING, UPDATES_OF_CARE = 500, 100, 6000
FIRST_SHARE_OF_HEADS = 0.1
LAST_ANCHOR_WEIGHT = 0.001


class Inheritance:
    """The new replay is small at first, and heads that learnt quickly from it would forget all else. So they start
    slowly, and it is the encoder that adapts to a changed scene.

    New critics need more care. They have seen only what this policy does, so they would lead it into mistakes that they
    know nothing of. The policy first waits for them, and is then anchored to its original, less and less firmly.
    """

    def __init__(self, networks: Networks, policy: Actor, leaning: Callable[[Actor, Tensor], Tensor]) -> None:
        self.policy, self.leaning = policy, leaning
        self.of_the_policy, self.all_names = networks.trained_within(policy), list(networks.optimisers)
        self.original = networks.kept("original_policy", copy.deepcopy(policy).requires_grad_(False))
        self.critics_are_new = networks.kept_array("critics_are_new", np.zeros(1, bool))
        self.anchor_weight = networks.kept("anchor_weight", torch.ones(()))

    def begin(self, critics_are_new: bool) -> None:
        """Call this once the policy has been loaded."""
        self.original.load_state_dict(self.policy.state_dict())
        self.critics_are_new[0] = critics_are_new

    def _updates_moving(self, updates: int) -> int:
        return max(updates - UPDATES_HELD, 0) if self.critics_are_new[0] else updates

    def lr_factors(self, updates: int) -> dict[str, float]:
        moving = self._updates_moving(updates)
        risen = min(moving / UPDATES_RISING, 1)  # Adam's first steps are its largest
        of_heads = risen * FIRST_SHARE_OF_HEADS ** max(1 - moving / UPDATES_OF_CARE, 0)
        inherited = self.of_the_policy if self.critics_are_new[0] else self.all_names
        return dict.fromkeys(inherited, of_heads) | {"encoder": risen}

    def loosen(self, updates: int) -> bool:
        """Set the anchor's weight for this update, and say whether it still holds."""
        passed = self._updates_moving(updates) / UPDATES_OF_CARE
        self.anchor_weight.fill_(LAST_ANCHOR_WEIGHT**passed)
        return bool(self.critics_are_new[0]) and passed < 1

    def pull(self, obs: Tensor) -> Tensor:
        """A loss that draws the policy towards its original."""
        drift = self.leaning(self.policy, obs) - self.leaning(self.original, obs)
        return self.anchor_weight * drift.square().mean()
