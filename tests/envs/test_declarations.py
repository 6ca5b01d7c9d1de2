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


ARM = """<mujoco><worldbody>
  <camera pos="0 0 1"/> <geom name="target" size="0.02" pos="0.1 0 0"/>
  <body><joint name="shoulder" axis="0 0 1"/><geom type="capsule" size="0.01" fromto="0 0 0 0.1 0 0"/></body>
</worldbody></mujoco>"""


@pytest.mark.parametrize(
    ("old", "new", "alike"),
    [
        ("", "", True),
        ('name="target"', "", False),
        ('pos="0 0 1"', 'pos="0 0 1" euler="30 0 0"', False),
        ('axis="0 0 1"', 'axis="0 1 0"', False),
        ('axis="0 0 1"', 'axis="0 0 1" range="-90 90"', False),
        ('axis="0 0 1"', 'axis="0 0 1" type="slide"', False),
        ('<camera pos="0 0 1"/>', "", False),
    ],
    ids=["arm", "no target", "tilted camera", "level hinge", "limited hinge", "slide", "no camera"],
)
def test_only_a_free_arm_with_a_target_that_is_seen_from_above_is_alike_when_turned(old, new, alike):
    choose_backend()
    from dm_control import mujoco
    from dm_control.rl import control

    from pixelrl.envs.gym.control import declared_by

    env = control.Environment(mujoco.Physics.from_xml_string(ARM.replace(old, new)), task=None)
    assert declared_by(env, camera=0).alike_when_turned is alike


@pytest.mark.parametrize(
    ("task", "n_step", "turns"), [("point_mass-easy", 1, False), ("cheetah-run", 3, False), ("reacher-hard", 3, True)]
)
def test_dmc100k_gives_ones_own_scene_the_values_that_it_declares_but_not_another_pace(task, n_step, turns):
    choose_backend()
    from dm_control import suite

    settings = SHORT | {"preset": "dmc100k", "render": "traced", "max_episode_frames": 8}
    config = config_of(pixelrl.train(partial(suite.load, *task.split("-")), **settings))
    assert (config.options["n_step"], "rot90" in config.aug, config.action_repeat) == (n_step, turns, 1)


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
