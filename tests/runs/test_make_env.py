"""A run's environment, as a colleague gets it."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import TINY, for_agent
from toys import Robot

import pixelrl
from pixelrl.networks.lanes import Lanes
from pixelrl.support.files import read_rows

TOY = TINY | {"frames": 40, "warmup_frames": 10, "eval_episodes": 2}
SUITE = TOY | {"render": "lean", "max_episode_frames": 20, "episode_starts": 1}


def returns_in(env, policy, episodes):
    for _ in range(episodes):
        (obs, _), total, over = env.reset(), 0, False
        policy.reset()
        while not over:
            action = policy.act(obs)
            assert obs in env.observation_space and action in env.action_space
            obs, reward, *ends, _ = env.step(action)
            total, over = total + reward, any(ends)
        yield total


def stored_returns(run):
    return [float(row["return"]) for row in read_rows(run / "eval_episodes.csv") if row["shift"] == "none"]


@pytest.mark.parametrize(
    "settings",
    [
        for_agent("qr-dqn", **TOY),
        for_agent("maddpg", **TOY),
        for_agent("tqc", **TOY, image_range="0:300", last_actions=1, action_repeat=2),
        TOY | {"task": "gym:toys:Robot-v0", "vectors": "joints[1:2]"},
        SUITE | {"task": "reacher-easy", "vectors": "to_target[1:2]"},
        TOY | {"task": "gym:Pendulum-v1", "obs": "state", "max_episode_frames": 20},
        SUITE | {"task": "hopper-hop", "fovea": 2},
        TOY | {"task": "gym:Hopper-v5", "fovea": 1.5, "max_episode_frames": 10},
        TOY | {"task": "gym:toys:Robot-v0", "fovea": 2},
    ],
    ids=["discrete", "team", "levels", "depth", "suite", "state", "fovea", "drawn fovea", "observed fovea"],
)
def test_the_policy_earns_there_what_it_earned_in_its_evaluation(settings, monkeypatch):

    seen, act = [], Lanes.act
    monkeypatch.setattr(Lanes, "act", lambda lanes, given, *rest: seen.append(given[0]) or act(lanes, given, *rest))
    run = pixelrl.train(**settings).out
    evaluated, seen[:] = list(seen), []
    with pixelrl.make_env(run, allow_imports=True) as env:
        earned = list(returns_in(env, pixelrl.load(run), 2))
    assert earned == pytest.approx(stored_returns(run)[-2:], abs=1e-3)
    for now, then in zip(seen, evaluated[-len(seen) :], strict=True):
        np.testing.assert_equal(getattr(now, "named", now), getattr(then, "named", then))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_is_a_gymnasium_environment_that_shows_the_runs_pixels(cartpole_run):
    with pixelrl.make_env(cartpole_run / "policy.safetensors") as env:
        with pytest.raises(pixelrl.InputError, match="reset"):
            env.step(np.zeros(1))
        check_env(env, skip_render_check=True, skip_close_check=True)
        first, _ = env.reset(seed=3)
        assert first.shape == (16, 16, 3) and np.array_equal(first, env.render())
        for action in ([np.nan], [0, 0], "left"):
            with pytest.raises(pixelrl.InputError, match="no action of"):
                env.step(action)
    with pixelrl.make_env(cartpole_run, shift="colour") as shifted:
        assert not np.array_equal(shifted.reset(seed=3)[0], first)


def test_it_shows_the_shift_that_the_run_was_trained_under():
    run = pixelrl.train(**TOY, train_shift="colour", max_episode_frames=16, episode_starts=1).out
    frames = []
    for shift in (None, "colour", "none"):
        with pixelrl.make_env(run, shift=shift) as env:
            frames.append(env.reset()[0].tobytes())
    assert frames[0] == frames[1] != frames[2]


def test_an_environment_that_was_passed_is_passed_again_and_no_module_is_imported_unasked():
    run = pixelrl.train(Robot, **TOY).out
    with pytest.raises(pixelrl.InputError, match="Pass it"):
        pixelrl.make_env(run)
    assert pixelrl.make_env(run, Robot).reset()[0].keys() == {"front", "wrist"}
    with pytest.raises(pixelrl.InputError, match="allow_imports"):
        pixelrl.make_env(pixelrl.train(**for_agent("tqc", **TOY)).out)
