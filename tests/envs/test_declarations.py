"""A user's task gets the values that follow from what it declares."""

import csv
from functools import partial

import gymnasium
import pytest
from helpers import TINY, grid_file
from toys import Spot

import pixelrl
from pixelrl.envs.render.gl import choose_backend
from pixelrl.errors import InputError
from pixelrl.settings import scenes
from pixelrl.settings.resolve import resolve
from pixelrl.storage.run_folder import RunFolder

SHORT = TINY | {"frames": 60, "warmup_frames": 20}
FOLLOWING = ("action_repeat", "discount", "episode_starts", "last_actions", "fovea")


def config_of(result):
    return RunFolder(result.out).config()


def limited(steps):
    return gymnasium.wrappers.TimeLimit(Spot(steps=10**6), steps)


def episodes(result):
    with (result.out / "train.csv").open() as file:
        return [int(row["episode_frames"]) for row in csv.DictReader(file)]


@pytest.mark.parametrize("task", ["walker-walk", "reacher-easy"])
def test_a_suite_task_that_is_passed_as_ones_own_gets_the_values_of_its_name(task):
    choose_backend()
    from dm_control import suite

    result = pixelrl.train(partial(suite.load, *task.split("-")), **SHORT, max_episode_frames=16)
    own, named = config_of(result), resolve({"task": task} | SHORT)
    assert [getattr(own, name) for name in FOLLOWING] == [getattr(named, name) for name in FOLLOWING]
    assert pixelrl.load(result.out).action_repeat == named.action_repeat > 1


@pytest.mark.parametrize(
    ("steps", "more", "discount"),
    [
        (12, {}, 0.9),
        (48, {}, 0.938),
        (600, {}, 0.95),
        (12, {"discount": 0.5}, 0.5),
        (12, {"preset": "drq"}, 0.99),
    ],
)
def test_a_short_episode_shortens_the_horizon_unless_a_flag_or_a_papers_preset_gives_it(steps, more, discount):
    settings = SHORT | {"env_args": f"max_episode_steps={steps}"} | more
    config = config_of(pixelrl.train("gym:toys:Spot-v0", **settings))
    assert (config.discount, config.action_repeat) == (discount, 1)


def test_a_study_gives_each_arm_its_own_values_and_keeps_them(cli, monkeypatch):
    limits = ["max_episode_steps=12", "max_episode_steps=60"]
    grid = grid_file(base=SHORT | {"task": "gym:toys:Spot-v0"}, grid={"env-args": limits})
    planned = []
    monkeypatch.setattr("pixelrl.study.ablate.execute", lambda jobs, *_: planned.append(jobs) or [])
    cli("ablate", grid, "--out", "study")
    monkeypatch.setattr(scenes, "HORIZONS_IN_AN_EPISODE", 1)
    assert "has changed" not in cli("ablate", grid, "--out", "study")[1]
    cli("ablate", grid, "--out", "new")
    assert [[job.config.discount for job in jobs] for jobs in planned] == [[0.9, 0.95], [0.9, 0.95], [0.917, 0.95]]


@pytest.mark.parametrize("as_one_object", [False, True])
def test_starts_divide_a_declared_episode_in_training_alone(as_one_object, monkeypatch):
    steps_taken, step = [], Spot.step
    monkeypatch.setattr(Spot, "step", lambda self, action: steps_taken.append(self.count) or step(self, action))
    result = pixelrl.train(limited(12) if as_one_object else partial(limited, 12), **SHORT, episode_starts=3)
    assert episodes(result) == [12] * 5
    assert steps_taken[-12:] == list(range(12))  # the evaluation's
    assert steps_taken.count(3) - steps_taken.count(4) == 15


def test_an_episode_that_terminates_has_no_further_starts():
    class Falls(gymnasium.Wrapper):
        def step(self, action):
            *seen, _, truncated, info = self.env.step(action)
            return *seen, self.unwrapped.count == 3, truncated, info

    assert set(episodes(pixelrl.train(lambda: Falls(limited(12)), **SHORT, episode_starts=3))) == {3}


def test_starts_are_refused_without_a_declared_length():
    with pytest.raises(InputError, match="does not say how long one is"):
        pixelrl.train("gym:toys:Spot-v0", **SHORT, episode_starts=2)
