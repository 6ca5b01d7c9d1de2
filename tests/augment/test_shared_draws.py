"""Observations that share a draw still reach an augmentation one at a time."""

import numpy as np
import pytest
import torch
from helpers import TINY
from toys import Spot

import pixelrl
from pixelrl.augment.compose import CATALOGUE
from pixelrl.extend import Auxiliary, Needs
from pixelrl.replay.ring import Ring
from pixelrl.replay.views import Viewer


class Watching:
    lengths = set()  # noqa: RUF012

    def __call__(self, stacks, rng):
        self.lengths.add(stacks.shape[1])
        return stacks


class LookingAhead(Auxiliary):
    needs = Needs(future_steps=2, one_draw=True)

    def loss(self, batch, features, next_features):
        return features.mean()


def test_training_never_shows_an_augmentation_the_frames_of_a_later_observation():
    own = {"aug": f"{__name__}:Watching", "auxiliary": f"{__name__}:LookingAhead", "next_obs_aug": "same"}
    pixelrl.train(Spot, frames=40, warmup_frames=20, frame_stack=3, **own, **TINY)
    assert Watching.lengths == {3}


@pytest.mark.parametrize("name", CATALOGUE)
def test_each_observation_is_augmented_as_it_would_be_alone(name):
    ring, now = Ring((16, 16, 3), 1, slots=16, frame_stack=3), np.arange(2, 10)
    for step, image in enumerate(np.random.default_rng(0).integers(256, size=(16, 16, 16, 3))):
        ring.write((image * step // 16).astype(np.uint8), None, np.ones(1) if step else None, 0, False)
    augment = pixelrl.augmentation(f"{name}(p=0.8)")
    viewer = Viewer(1, augment, np.random.default_rng(1), torch.device("cpu"), "same")
    obs, next_obs, *_ = viewer.views(ring, now, now + 5, np.zeros((8, 0)), one_draw=False)
    assert torch.equal(obs[0], augment(ring.stacks(now), np.random.default_rng(1)))
    assert torch.equal(next_obs[0], augment(ring.stacks(now + 5), np.random.default_rng(1)))
    assert not torch.equal(obs, viewer.views(ring, now, now + 5, np.zeros((8, 0)), one_draw=False).obs)
