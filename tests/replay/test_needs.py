"""What a learner can ask of the replay: future steps, priorities, and a share from demonstrations."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pixelrl
from pixelrl.extend import Needs
from pixelrl.replay.draws import Drawer, Priorities
from pixelrl.replay.feeds import ReplayFeed
from pixelrl.replay.ring import Ring
from pixelrl.replay.sampler import Sampler
from pixelrl.replay.views import Viewer


def feed_of(ring, needs, aug="none", size=64, next_obs="independent"):
    rng = np.random.default_rng(0)
    viewer = Viewer(2, pixelrl.augmentation(aug), rng, torch.device("cpu"), next_obs)
    drawer = Drawer(ring, rng, priorities=Priorities(ring, needs.priority) if needs.priority else None)
    return ReplayFeed(ring, Sampler(viewer, 1, np.ones(1), needs), drawer, size, 1, 1)


def numbered_ring(firsts, slots=100, lanes=1, start=0):
    """Each slot's frame, action and reward are its number."""
    ring = Ring((2, 2, 3), 1, slots=slots, frame_stack=2, lanes=lanes)
    for number, is_first in enumerate(firsts, start):
        ring.write(np.full((2, 2, 3), number, np.uint8), None, None if is_first else np.array([number]), number, False)
    return ring


@given(st.integers(1, 3), st.lists(st.booleans(), max_size=50), st.integers(1, 5), st.booleans())
def test_future_steps_equal_a_plain_list_across_resets_lanes_and_the_seam(lanes, resets, steps, one_draw):
    firsts = [True] * lanes + resets + [False] * lanes
    batch = next(feed_of(numbered_ring(firsts, 20, lanes), Needs(steps, one_draw)).batches(1))
    for row, start in enumerate(batch.action.int().flatten().tolist()):
        real = []
        for number in range(start, min(start + lanes * steps, len(firsts)), lanes):
            if firsts[number]:
                break
            real.append(number)
        absent = steps - len(real)
        obs, action, reward, mask = (column[row] for column in batch.future)
        assert mask.tolist() == [1] * len(real) + [0] * absent
        assert action.flatten().tolist() == reward.flatten().tolist() == real + [0] * absent
        assert obs[:, :, 0, 0, 0].tolist() == [[number - lanes, number] for number in real + real[-1:] * absent]


@given(st.integers(1, 3), st.lists(st.booleans(), max_size=50))
def test_the_last_action_is_that_of_the_same_lane_and_is_zero_after_a_reset(lanes, resets):
    firsts = [True] * lanes + resets + [False] * lanes
    batch = next(feed_of(numbered_ring(firsts, 20, lanes), Needs()).batches(1))
    before = (batch.action.int().flatten() - lanes).tolist()
    assert batch.last_action.flatten().tolist() == [0 if firsts[number] else number for number in before]


@pytest.mark.parametrize("one_draw", [True, False])
@pytest.mark.parametrize("next_obs", ["independent", "same"])
def test_future_steps_share_the_first_views_draw_only_if_asked(one_draw, next_obs):
    ring, image = Ring((16, 16, 3), 1, slots=9, frame_stack=2), np.random.default_rng(0).integers(256, size=(16, 16, 3))
    for step in range(9):
        ring.write(image.astype(np.uint8), None, np.ones(1) if step else None, 0, False)
    batch = next(feed_of(ring, Needs(3, one_draw), "shift(pad=3)+cutout", 8, next_obs).batches(1))
    assert len({step.numpy().tobytes() for step in (batch.obs[0], *batch.future.obs.unbind(1))}) == (
        1 if one_draw else 4
    )
    assert not torch.equal(*batch.obs) and torch.equal(batch.obs, batch.next_obs) == (next_obs == "same")


@pytest.mark.parametrize("redraws", [30, 0], ids=["drawn", "listed"])
def test_steps_are_drawn_by_their_priority_and_a_new_one_has_the_highest(redraws, monkeypatch):
    monkeypatch.setattr("pixelrl.replay.draws.REDRAWS", redraws)
    ring = numbered_ring([True, False, False, False])
    feed = feed_of(ring, Needs(priority=0.5))
    steps = next(feed.batches(1)).action.flatten().long()
    feed.reprioritise(torch.tensor([0, 0.3, 4, 16])[steps])
    ring.write(np.zeros((2, 2, 3), np.uint8), None, np.array([4]), 0, False)
    shares = np.bincount(feed.drawer.draw(20_000)) / 20_000
    assert shares == pytest.approx(np.array([0, 1, 2, 4, 4]) / 11, abs=0.015)


def test_a_fixed_share_of_each_batch_comes_from_the_second_source():
    feed = feed_of(numbered_ring([True] + [False] * 9), Needs(2, priority=0.4), size=8)
    feed.demonstrations = Drawer(numbered_ring([True] + [False] * 9, start=100), np.random.default_rng(1))
    feed.demonstration_rows = 3
    for batch in feed.batches(4):
        for column in (batch.action[:, 0], batch.next_obs[1, :, -1, 0, 0, 0], batch.future.reward[:, 0, 0]):
            assert (column > 100).tolist() == [False] * 5 + [True] * 3
        feed.reprioritise(torch.ones(8))


def test_needs_are_joined_or_refused():
    assert Needs(3, True) | Needs(priority=0.4) | Needs(5, True) == Needs(5, True, 0.4)
    for other in (Needs(2, False), Needs(priority=0.6)):
        with pytest.raises(pixelrl.InputError, match="cannot serve both"):
            Needs(3, True, 0.4) | other
    with pytest.raises(pixelrl.InputError, match="from 0 to 100"):
        Needs(-1)


@given(st.integers(1, 3), st.integers(0, 20), st.integers(1, 9))
def test_no_batch_reads_a_forgotten_slot(lanes, start, length):
    ring = numbered_ring([True] * lanes + [False] * 50, lanes=lanes)
    ring.forget(start, start + length)
    batch = next(feed_of(ring, Needs(3), size=300).batches(1))
    seen = {level for stacks in (batch.obs, batch.next_obs, batch.future.obs) for level in stacks.unique().tolist()}
    assert not seen & set(range(start, start + length)) and start + length in seen
