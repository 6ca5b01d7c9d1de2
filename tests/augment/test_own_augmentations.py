"""A user's augmentation is held to its contract before a run starts."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SAME, TINY, apply

import pixelrl


class Flickering:
    def __call__(self, stacks, rng):
        return stacks // torch.from_numpy(rng.integers(1, 9, (*stacks.shape[:2], 1, 1, 1), dtype=np.uint8))


class FlickeringOnPurpose(Flickering):
    varies_over_time = True


class DrawingFromTorch:
    def __call__(self, stacks, rng):
        return stacks.flip(2) if torch.rand(1) < 0.5 else stacks.roll(int(torch.randint(9, ())), 2)


class Spawning:
    """A spawned generator's seed is not in the state that a checkpoint holds."""

    def __call__(self, stacks, rng):
        return stacks.roll(int(rng.spawn(1)[0].integers(9)), 2)


class InPlace:
    def __call__(self, stacks, rng):
        stacks[:, :, :4] = 0
        return stacks


class InFloats:
    def __call__(self, stacks, rng):
        return stacks / 255


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Flickering", "equal frames of a stack differ.*varies_over_time = True"),
        ("DrawingFromTorch", "two results for one state of rng"),
        ("Spawning", "two results for one state of rng"),
        ("InPlace", "changes the stacks that it is given"),
        ("InFloats", "returned torch.float32"),
    ],
)
def test_a_broken_contract_is_refused_before_anything_is_written(cli, name, message):
    call = f"{__name__}:{name}"
    for settings in ({"aug": f"shift+oneof(cutout, {call}, p=0.01)"}, {"strong_aug": call}):
        with pytest.raises(pixelrl.InputError, match=message):
            pixelrl.train("gym:toys:Spot-v0", out="run", frames=20, **settings, **TINY)
    with pytest.raises(pixelrl.InputError, match=message):
        apply(call)
    status, printed = cli("augment", "--aug", call)
    assert status == 2 and name in printed and not Path("augment.png").exists() and not list(Path().glob("run/*"))


def test_a_class_may_declare_that_frames_differ_and_its_check_takes_nothing_from_the_stream():
    assert torch.equal(apply(f"{__name__}:FlickeringOnPurpose"), Flickering()(SAME, np.random.default_rng(0)))
