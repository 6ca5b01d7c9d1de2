"""--aug-until ends the augmentation part of the way through a run."""

import pytest
from helpers import CARTPOLE, same_weights

import pixelrl

ENDING = CARTPOLE | {"aug_until": 300, "update_every": 10}


def trained(**settings):
    return pixelrl.train(**ENDING | settings).out


def test_a_run_is_augmented_until_then_and_a_resume_across_the_end_is_exact():
    early, whole = trained(frames=284), trained()
    assert same_weights(early, trained(frames=284, aug_until=0))
    assert not same_weights(whole, trained(aug_until=0))
    assert same_weights(pixelrl.train(out=early, resume=True, frames=400).out, whole)


@pytest.mark.parametrize(
    ("one", "other"), [("shift", "none"), ("crop(size=14)", "crop(size=14)+cutout")], ids=["shift", "crop"]
)
def test_an_augmentation_that_has_ended_leaves_only_its_size(one, other):
    assert same_weights(trained(aug=one, aug_until=1), trained(aug=other, aug_until=int(other != "none")))
