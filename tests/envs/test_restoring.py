"""A resume plays the open episode again, but never at the risk of driving a real machine blind."""

import json
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict
from helpers import TINY

import pixelrl
from pixelrl.envs.first_look import check_frames
from pixelrl.envs.make import make_env
from pixelrl.migrate.environments import migrated_position
from pixelrl.settings.resolve import resolve

ACTIONS = np.linspace(-1, 1, 6, dtype=np.float32)[:, None]


class Rail(gymnasium.Env):
    """Its camera shows a goal. Its joints count the steps, and say nothing of the goal."""

    observation_space = Dict(cam=Box(0, 255, (16, 16, 3), np.uint8), joints=Box(0, 99, (1,)))
    action_space = Box(-1, 1, (1,))
    render_mode = "rgb_array"

    def __init__(self, goals=None, slips_at=None, stops_at=None):
        """With `goals` it takes them in turn, whatever the seed."""
        self.goals, self.slips_at, self.stops_at = goals and iter(goals), slips_at, stops_at
        self.sent, self.resets, self.marker = [], 0, 0

    def look(self):
        image = np.zeros((16, 16, 3), np.uint8)
        image[:, self.goal % 16] = 255
        return {"cam": image, "joints": np.float32([self.count])}

    def reset(self, seed=None, options=None):
        self.goal, self.count = next(self.goals) if self.goals else seed, 0
        self.resets += 1
        return self.look(), {}

    def step(self, action):
        self.sent.append(action[0])
        self.count, self.marker = self.count + 1, 100
        self.goal += self.count == self.slips_at
        if self.count == self.stops_at:
            raise RuntimeError("protective stop")
        return self.look(), 0.0, False, self.count == 10, {}

    def render(self):
        """The marker of the last action outlives a reset, as PushT's does."""
        return self.look()["cam"] | self.marker


def opened(source, **settings):
    return closing(
        make_env(resolve(TINY | {"task": "function:Rail"} | settings).environment, "training", source=source)
    )


def position_of(rail, actions=ACTIONS, **settings):
    """In the middle of its second episode."""
    with opened(lambda: rail, **settings) as env:
        env.step(ACTIONS[0])
        env.reset(1)
        for action in actions:
            env.step(action)
        env.request(2 if len(actions) == 10 else ACTIONS[0])
        return json.loads(json.dumps(env.position()))


def in_format_2(position):
    return migrated_position({name: position[name] for name in ("episode", "actions", "requested")})


FORMATS = pytest.mark.parametrize("stored", [dict, in_format_2], ids=["today's", "format 2"])


@FORMATS
def test_an_environment_that_repeats_itself_is_taken_back_to_its_place(stored):
    rail = Rail()
    with opened(lambda: rail) as env:
        assert env.restore(stored(position_of(Rail())))
        assert rail.sent == list(ACTIONS[:, 0]) and (env.episode, env.frames, env.requested) == (1, 6, ACTIONS[0])


@FORMATS
@pytest.mark.parametrize("goals", [[5] * 20, [3, 3, 3, 4, 3, 5, 6, 7]], ids=["stands elsewhere", "alike by chance"])
def test_no_action_is_sent_from_a_start_that_the_seed_does_not_decide(stored, goals):
    rail = Rail(goals)
    with opened(lambda: rail) as env:
        assert not env.restore(stored(position_of(Rail([3, 3]))))
        assert not rail.sent and env.requested == 2


@FORMATS
def test_an_environment_that_was_passed_itself_is_neither_sent_old_actions_nor_examined(stored):
    with opened(rail := Rail()) as env:
        check_frames(env)
        assert not env.restore(stored(position_of(Rail())))
        assert not rail.sent and rail.resets == 1 and env.requested == 2


@pytest.mark.parametrize("trouble", ["slips_at", "stops_at"])
def test_playing_again_stops_at_the_first_difference(trouble):
    rail = Rail(**{trouble: 2})
    with opened(lambda: rail) as env:
        assert not env.restore(position_of(Rail()))
        assert len(rail.sent) == 2 and env.requested == 2


@pytest.mark.parametrize("steps", [6, 10], ids=["within an episode", "between two"])
def test_a_render_that_differs_is_noticed(steps):
    for images, exact in (("cam", True), ("render", False)):
        with opened(Rail, images=images) as env:
            assert env.restore(position_of(Rail(), np.zeros((steps, 1), np.float32), images=images)) == exact


def test_a_run_whose_environment_raises_at_a_fixed_step_goes_on_in_a_new_episode(capsys):
    rails = []

    def make():
        rails.append(Rail(stops_at=8))
        return rails[-1]

    settings = TINY | {"frames": 12, "warmup_frames": 4, "max_episode_frames": 9, "task_name": "rail"}
    with pytest.raises(pixelrl.TrainingError, match=r"protective stop.* saved at 7 frames"):
        pixelrl.train(make, **settings, out="run")
    with pytest.raises(pixelrl.TrainingError, match="saved at 12 frames"):  # now in the evaluation
        pixelrl.train(make, out="run", resume=True, task_name="rail")
    assert len(rails[2].sent) == 5 and "no longer exact" in capsys.readouterr().err


@pytest.mark.parametrize(("goals", "resets"), [(None, 6), ([1, 2], 2)])
def test_an_environment_that_ignores_its_seed_is_found_out_without_a_step(capsys, goals, resets):
    rail = Rail(goals)
    with opened(lambda: rail) as env:
        check_frames(env)
    assert ("starts differently from the same seed" in capsys.readouterr().err) == bool(goals)
    assert rail.resets == resets and not rail.sent
