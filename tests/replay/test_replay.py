import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import pixelrl
from pixelrl.replay.draws import Drawer
from pixelrl.replay.feeds import ReplayFeed, RolloutFeed
from pixelrl.replay.ring import Ring
from pixelrl.replay.sampler import Sampler
from pixelrl.replay.views import Viewer

CPU = torch.device("cpu")
EPISODES = st.lists(st.tuples(st.integers(1, 7), st.booleans()), min_size=1, max_size=9)


def frame(number):
    return np.full((2, 2, 3), number, np.uint8)


def numbers(stack):
    return stack[:, 0, 0, 0].tolist()


@given(EPISODES, st.integers(2, 30), st.integers(1, 4), st.integers(1, 5))
def test_samples_equal_a_plain_list_across_resets_and_the_seam(episodes, capacity, stack, n_step):
    gammas = [0.5, 0.9]
    replay = pixelrl.FrameReplay((2, 2, 3), 1, capacity=capacity, frame_stack=stack, n_step=n_step, discount=gammas)
    expected, count = {}, 0
    for length, terminates in episodes:
        frames = list(range(count, count + length + 1))
        count += length + 1
        replay.start(frame(frames[0]))
        for t in range(1, length + 1):
            replay.add(np.array([frames[t]]), 10.0 + frames[t], frame(frames[t]), terminates and t == length)
        padded = frames[:1] * (stack - 1) + frames
        for t in range(length):
            k = min(n_step, length - t)
            reward = [sum(gamma**i * (10 + frames[t + 1 + i]) for i in range(k)) for gamma in gammas]
            discount = [0 if terminates and t + k == length else gamma**k for gamma in gammas]
            expected[frames[t + 1]] = (padded[t : t + stack], padded[t + k : t + k + stack], reward, discount)

    batch = replay.sample(400)
    for row in np.unique(batch.action.numpy(), return_index=True)[1]:
        obs, next_obs, reward, discount = expected[int(batch.action[row])]
        assert (numbers(batch.obs[1, row]), numbers(batch.next_obs[0, row])) == (obs, next_obs)
        assert (batch.reward[row].tolist(), batch.discount[row].tolist()) == (approx(reward), approx(discount))
    held = {number for number in expected if number >= count - capacity or count <= capacity + stack}
    assert set(batch.action.flatten().tolist()) == held


def test_each_discount_head_has_its_own_return():
    replay = pixelrl.FrameReplay((2, 2, 3), 1, capacity=9, n_step=5, discount=[0.68377, 0.99])
    replay.start(frame(0))
    for _ in range(5):
        replay.add(np.zeros(1), 1.0, frame(0))
    assert replay.sample(50).reward.amax(0).tolist() == approx([2.690, 4.901], abs=1e-3)


def test_an_empty_replay_says_so():
    replay = pixelrl.FrameReplay((2, 2, 3), 1, capacity=9)
    replay.start(frame(0))
    with pytest.raises(pixelrl.InputError, match="no transition"):
        replay.sample(1)


def test_each_frame_is_stored_once():
    ring = Ring((32, 32, 3), 6, slots=10_003, frame_stack=3)
    total = sum(column.nbytes for column in ring.columns().values())
    assert total - ring.action.nbytes - ring.reward.nbytes < 1.01 * 10_000 * 32 * 32 * 3


def test_a_ring_that_reserved_too_little_grows_and_then_wraps():
    small, whole = (Ring((2, 2, 3), 1, slots=20, frame_stack=2, reserved=size) for size in (3, 0))
    for number in range(45):
        for ring in (small, whole):
            ring.write(frame(number), None, np.ones(1) if number % 7 else None, number, False)
        torch.testing.assert_close(small.read(small.oldest, number + 1), whole.read(whole.oldest, number + 1))
    assert len(small.frames) == 20


def feed_of(ring, views=1, batch_size=64, per_step=1, every=1, recency=1):
    rng = np.random.default_rng(0)
    sampler = Sampler(Viewer(views, pixelrl.augmentation("none"), rng, CPU), 1, np.array([0.9]))
    return ReplayFeed(ring, sampler, Drawer(ring, rng, recency), batch_size, per_step, every)


def filled_ring(slots, episode):
    ring = Ring((2, 2, 3), 1, slots=slots, frame_stack=2)
    index = torch.arange(slots)
    columns = {name: torch.zeros_like(column) for name, column in ring.columns().items()}
    ring.load(0, columns | {"age": (index % (episode + 1)).int(), "action": index[:, None].float()})
    return ring


def test_sampling_touches_no_more_memory_in_a_large_replay():
    import tracemalloc

    def peak(slots):
        feed = feed_of(filled_ring(slots, 250))
        tracemalloc.start()
        next(feed.batches(1))
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(1_000_000) < 1.5 * peak(10_000)


def test_a_rollout_is_the_newest_steps_in_order():
    ring = filled_ring(12, 3)
    feed = RolloutFeed(ring, feed_of(ring).sampler, steps=5)
    assert (feed.due(9), feed.due(10)) == (0, 1)
    (rollout,) = feed.batches(1)
    assert rollout.action.flatten().tolist() == [6, 7, 9, 10, 11]
    assert rollout.continues.tolist() == [1, 0, 1, 1, 0]


@pytest.mark.parametrize(
    ("mode", "same", "clean"), [("independent", False, False), ("same", True, False), ("clean", False, True)]
)
def test_what_next_obs_gets(mode, same, clean):
    ring, rng, steps = Ring((16, 16, 3), 1, slots=16, frame_stack=3), np.random.default_rng(0), np.arange(16)
    for image in rng.integers(256, size=(16, 16, 16, 3), dtype=np.uint8):
        ring.write(image, None, None, 0, False)
    viewer, stacks = Viewer(1, pixelrl.augmentation("shift(pad=3)"), rng, CPU, mode), ring.stacks(steps)[None]
    obs, next_obs, *_ = viewer.views(ring, steps, steps, np.zeros((16, 0)), one_draw=False)
    assert not torch.equal(obs, stacks)
    assert (torch.equal(next_obs, obs), torch.equal(next_obs, stacks)) == (same, clean)


def test_views_are_drawn_independently():
    replay = pixelrl.FrameReplay((16, 16, 3), 1, capacity=9, augment=pixelrl.augmentation("shift(pad=3)"))
    image = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    replay.start(image)
    replay.add(np.zeros(1), 0.0, image)
    batch = replay.sample(8)
    assert len({view.numpy().tobytes() for view in (*batch.obs, *batch.next_obs)}) == 4


@given(st.integers(1, 9), st.sampled_from([0.1, 0.5, 0.8, 1, 2.5]))
def test_bursts_keep_the_number_of_updates_and_each_batchs_rows_together(every, per_step):
    ring = Ring((2, 2, 3), 1, slots=40, frame_stack=1, state_size=1)
    for number in range(40):
        ring.write(frame(number), np.array([number]), np.array([number]) if number else None, number, False)
    feed = feed_of(ring, 2, 3, per_step, every)
    bursts = [list(feed.batches(count)) if count else [] for count in map(feed.due, range(1, 10 * every + 1))]
    assert sum(map(len, bursts)) == round(10 * every * per_step)
    assert all(step % every == 0 for step, burst in enumerate(bursts, 1) if burst)
    for batch in (batch for burst in bursts for batch in burst):
        arrived = numbers(batch.next_obs[1, :, 0])
        assert [number + 1 for number in numbers(batch.obs[0, :, 0])] == arrived
        for column in (batch.action, batch.reward, batch.next_state, batch.state + 1):
            assert column.flatten().tolist() == arrived


@pytest.mark.parametrize(("recency", "newest"), [(1, 500), (2, 250), (3, 125)])
@pytest.mark.parametrize("redraws", [1, 0], ids=["drawn", "listed, as when most slots are first frames"])
def test_recency_gives_half_of_the_draws_to_the_newest_transitions(recency, newest, redraws, monkeypatch):
    monkeypatch.setattr("pixelrl.replay.draws.REDRAWS", redraws)
    drawn = feed_of(filled_ring(1000, 999), recency=recency).drawer.draw(40_000)
    assert np.mean(drawn >= 1000 - newest) == pytest.approx(0.5, abs=0.01)
    assert (drawn.min(), drawn.max()) == (1, 999)


def test_recency_draws_no_first_frame_and_no_overwritten_stack():
    drawer = feed_of(filled_ring(20, 4), recency=2).drawer
    for number in range(20, 33):
        drawer.ring.write(frame(number), None, np.zeros(1) if number % 5 else None, 0.0, False)
    assert set(drawer.draw(5000)) == {number for number in range(15, 33) if number % 5}


@given(lanes=st.integers(2, 4), starts=st.lists(st.booleans(), min_size=30, max_size=70))
def test_stacks_returns_and_rollouts_keep_to_their_own_environment(lanes, starts):
    """A frame holds its lane, its episode and its age, and each step earns the lane's number."""
    ring, rng = Ring((3,), 1, slots=25, frame_stack=2, lanes=lanes), np.random.default_rng(0)
    episodes, ages = [0] * lanes, [0] * lanes
    for slot, start in enumerate([True] * lanes + starts + [False] * 2 * lanes):
        lane = slot % lanes
        episodes[lane], ages[lane] = episodes[lane] + start, 0 if start else ages[lane] + 1
        ring.write(
            np.float32([lane, episodes[lane], ages[lane]]), None, None if start else np.float32([lane]), lane, False
        )
    sampler = Sampler(Viewer(1, lambda stacks, _: stacks, rng, CPU), 3, np.ones(1))
    (batch,) = sampler.batches(ring, Drawer(ring, rng).draw(50)[None])
    frames = torch.cat([batch.obs[0], batch.next_obs[0]], dim=1)
    assert (frames[..., :2] == frames[:, :1, :2]).all() and torch.equal(frames[:, 0, :1], batch.action)
    assert torch.equal(frames[:, 0, 2], (frames[:, 1, 2] - 1).clamp(min=0))
    assert torch.equal(batch.reward[:, 0], (frames[:, 3, 2] - frames[:, 1, 2]) * frames[:, 0, 0])
    (rollout,) = RolloutFeed(ring, sampler, 2 * lanes).batches(1)
    assert rollout.continues.tolist() == [1, 0] * lanes
    assert torch.equal(rollout.obs[1::2], rollout.next_obs[::2])
