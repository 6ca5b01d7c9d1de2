"""Stable-Baselines3's real wrappers, around a look-alike of ALE's Breakout."""

from contextlib import closing
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from helpers import TINY

import pixelrl
from pixelrl.envs.make import make_env
from pixelrl.settings.resolve import resolve
from pixelrl.support.files import read_rows

SHORT = TINY | {"agent": "qr-dqn", "frames": 40, "warmup_frames": 30, "eval_episodes": 2, "max_episode_frames": 200}
BALL_FRAMES, POINTS, LIVES = 40, 7, 3


class Breakout(gymnasium.Env):
    """Each ball waits for FIRE, earns its points halfway through its flight, and is then lost."""

    __module__ = "ale_py.env"
    observation_space, action_space = spaces.Box(0, 255, (16, 16, 3), np.uint8), spaces.Discrete(4)
    _game, _frameskip = "breakout", 1

    def __init__(self):
        self.ale = SimpleNamespace(lives=lambda: self.lives, getRAM=lambda: np.full(128, self.ball))

    def get_action_meanings(self):
        return ["NOOP", "FIRE", "RIGHT", "LEFT"]

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.lives, self.ball = LIVES, 0
        return self.step(0)[0], {}

    def step(self, action):
        self.ball += bool(self.ball or action == 1)
        if self.ball == BALL_FRAMES:
            self.lives, self.ball = self.lives - 1, 0
        picture = np.tri(16, k=self.ball // 4, dtype=np.uint8)[..., None].repeat(3, 2) * 255
        return picture, POINTS * (self.ball == BALL_FRAMES // 2), not self.lives, False, {}


def wrapped():
    return pytest.importorskip("stable_baselines3.common.atari_wrappers").AtariWrapper(Breakout())


@pytest.mark.parametrize("shared", [False, True], ids=["a function", "one environment for both"])
def test_the_score_is_a_whole_games_while_training_keeps_its_lives_and_clipped_rewards(shared):
    result = pixelrl.train(wrapped() if shared else wrapped, **SHORT, eval_every=15)
    assert result.score == pixelrl.evaluate(result.out, wrapped).score == LIVES * POINTS
    assert max(float(row["episode_return"]) for row in read_rows(result.out / "train.csv")) == 1


def test_an_action_repeat_is_refused_on_top_of_the_wrappers_skip():
    with pytest.raises(pixelrl.InputError, match=r"for 4 frames itself.*AtariWrapper frame_skip=1"):
        pixelrl.train(wrapped, **SHORT, action_repeat=4)


@pytest.mark.parametrize(("stream", "points"), [("evaluation", LIVES * POINTS), ("training", 0)])
def test_an_evaluation_serves_each_ball_for_a_policy_that_never_does(stream, points):
    setup = resolve(SHORT | {"task": "function:Breakout"}).environment
    with closing(make_env(setup, stream, source=Breakout)) as env:
        assert sum(env.step(np.zeros(1)).reward for _ in range(LIVES * BALL_FRAMES)) == points
