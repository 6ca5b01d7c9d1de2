import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import cv2
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from helpers import PIXELRL, TINY, events, flags, toy_agent
from toys import Spot

import pixelrl
from pixelrl.envs.episodes import play_episodes
from pixelrl.envs.first_look import check_frames
from pixelrl.envs.make import make_env
from pixelrl.envs.workers.remote import open_envs
from pixelrl.report.results import read_study
from pixelrl.settings.env_args import parse_env_args
from pixelrl.settings.resolve import resolve
from pixelrl.settings.visual_shifts import UNSHIFTED
from pixelrl.spec import EnvSpec
from pixelrl.study.grid import read_grid
from pixelrl.support.files import read_rows


def open_env(function, **settings):
    return closing(
        make_env(resolve(TINY | {"task": "function:toy"} | settings).environment, "training", source=function)
    )


def test_a_reused_array_gives_distinct_frames():
    with open_env(lambda: Spot(clutter=100)) as env:
        env.step(np.zeros(1))
        env.step(np.zeros(1))
        assert len({frame.tobytes() for frame in env.obs}) == 3


def test_a_termination_is_not_a_time_limit():
    with closing(make_env(resolve({"task": "gym:CartPole-v1", "agent": "qr-dqn"}).environment, "training")) as env:
        assert env.obs.std() > 0, "it is rendered, as its observations are not images"
        while not (step := env.step(np.ones(1))).last:
            assert not step.terminated
        assert step.terminated
    with open_env(lambda: Spot(steps=1)) as env:
        step = env.step(np.ones(1))
        assert step.last and not step.terminated


def test_a_function_with_lopsided_bounds_one_step_episodes_and_no_warm_up(cli):
    result = pixelrl.train(lambda: Spot(steps=1, low=2, high=10), frames=30, warmup_frames=0, n_step=3, **TINY)
    assert int(read_rows(result.out / "train.csv")[-1]["updates"]) > 0
    assert 2 < pixelrl.load(result.out).act(np.zeros((50, 70), np.uint8))[0] < 10
    status, text = cli("eval", result.out)
    assert status == 2 and "Python function" in text


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("--task gym:CartPole-v1", "--agent qr-dqn"),
        ("--task gym:Pendulum-v1 --agent qr-dqn", "Use one of: tqc, sac"),
        ("--task humanoid-walk --agent qr-dqn", "at most 6 actuators"),
        ("--task cartpole-swingup --agent maddpg --members 2", "--members 1"),
        ("--task gym:toys:Team-v0", "--agent maddpg"),
        ("--task gym:toys:Spot-v0 --obs state", "has no state"),
        ("--task gym:Pendulm-v1", "Pendulum"),
        ("--task gym:nowhere:Thing-v0", "Cannot import"),
        ("--task gym:toys:Spot-v0 --env-args stpes=3", "stpes"),
        ("--task gym:toys:Spot-v0 --env-args steps", "Write them like"),
        ("--env-args steps=3", "for Gymnasium tasks"),
        ("--task Pendulum-v1", "gym:Pendulum-v1"),
    ],
)
def test_what_does_not_fit_names_what_would(cli, tmp_path, arguments, advice):
    status, text = cli("train", *arguments.split())
    assert status == 2 and advice in text
    assert not list(tmp_path.iterdir())


SHORT = TINY | {"frames": 30, "warmup_frames": 10}


class Changed(Spot):
    """`change` gets what `step` would return, and the count of steps in this episode."""

    def __init__(self, change):
        super().__init__()
        self.change = change

    def step(self, action):
        return self.change(super().step(action), self.count)


def test_env_args_reach_the_constructor_from_flags_files_and_grids(cli):
    assert (
        cli("train", *flags(SHORT), "--task", "gym:toys:Spot-v0", "--env-args", "steps=3, low=-2.5", "--out", "run")[0]
        == 0
    )
    assert read_rows(Path("run/train.csv"))[0]["episode_frames"] == "3" and pixelrl.load("run")._spec.low == (-2.5,)
    Path("grid.yaml").write_text("base: {task: 'gym:Any-v0'}\ngrid:\n  env-args: [{b: a b, a: true}, {width: 64}]")
    texts = [cell.config.env_args for cell in read_grid(Path("grid.yaml")).cells]
    assert list(map(parse_env_args, texts)) == [{"a": True, "b": "a b"}, {"width": 64}]
    with open_env(Spot, env_args={"steps": 1}) as env:
        assert env.step(np.zeros(1)).last


@pytest.mark.parametrize(("key", "rate"), [("success", 1), ("is_success", 0)])
def test_success_counts_at_any_step_and_is_success_at_the_last(cli, capsys, key, rate):
    def make():
        return Changed(lambda result, count: (*result[:4], {key: count == 2}))

    run = pixelrl.train(make, **SHORT, eval_every=15).out
    assert f"success {rate:.0%}" in capsys.readouterr().err
    pixelrl.train(make, out=run, resume=True, frames=45)
    assert [float(row["success_rate"]) for row in read_rows(run / "eval.csv")] == [rate] * 3
    assert events(run).Scalars("eval/success_rate")[-1].value == pixelrl.evaluate(run, make).success_rate == rate
    assert cli("report", run)[0] == 0 and float(read_rows(run / "tables/success.csv")[0]["default"]) == rate


@pytest.mark.parametrize(
    ("change", "terminated"),
    [
        (lambda result, _: (*result[:2], True, {}), True),
        (lambda result, _: (*result[:2], True, {"TimeLimit.truncated": True}), False),
        (lambda result, _: [result[0].tolist(), np.array([result[1]]), 1, 0, None], True),
    ],
    ids=["the old Gym's end", "the old Gym's time limit", "lists and numbers"],
)
def test_what_is_clear_from_a_step_is_taken(change, terminated):
    with open_env(lambda: Changed(change)) as env:
        step = env.step(np.ones(1))
    assert (step.last, step.terminated, abs(step.reward), step.frame.max()) == (True, terminated, 1, 255)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda result, _: result[:3], "must return \\(observation, reward"),
        (lambda result, _: (result[0], None, *result[2:]), "reward is 'None'"),
        (lambda result, _: (result[0], [1, 2], *result[2:]), "one number"),
        (lambda result, count: (result[0], np.nan if count == 4 else 0, *result[2:]), "reward is nan.* saved at 3 fr"),
        (lambda result, _: (*result[:4], {"intervene_action": [1, 2]}), "as a person's action. It must be an action"),
    ],
)
def test_what_is_not_is_named(change, message):
    with pytest.raises(pixelrl.TrainingError, match=message):
        pixelrl.train(lambda: Changed(change), **SHORT)


def test_when_the_environment_raises_the_run_saves_first(capsys):
    steps = iter(range(23))

    def unplugged(result, count):
        if next(steps, None) is None:
            raise OSError("no camera")
        return result

    def make():
        return Changed(unplugged)

    with pytest.raises(
        pixelrl.TrainingError, match=r"step failed: OSError\('no camera'\)\. The run is saved at 23 frames"
    ):
        pixelrl.train(make, **SHORT, out="run")
    steps = iter(range(100))
    assert pixelrl.train(make, out="run", resume=True).frames == 30
    assert "Resuming at 23 frames" in capsys.readouterr().err


def test_an_intervention_is_reported_in_the_agents_units():
    def take_over(result, count):
        return *result[:4], {"intervene_action": np.float32([0.5])} if count == 2 else {}

    def make():
        env = Changed(take_over)
        env.action_space = spaces.Box(-4, 2, (1,))
        return env

    with open_env(make) as env:
        given = [env.step(np.zeros(1)).intervention for _ in range(3)]
    assert given[0] is given[2] is None and given[1].tolist() == [0.5] and given[1].dtype == np.float32


def test_gym_hils_interventions_and_successes_are_read():
    def take_over(result, count):
        return *result[:4], {"is_intervention": count == 2, "teleop_action": [count / 4], "succeed": count == 3}

    with open_env(lambda: Changed(take_over)) as env:
        steps = [(env.step(np.zeros(1)).intervention, env.success) for _ in range(4)]
    assert steps == [(None, False), ([0.5], False), (None, True), (None, True)]


def test_a_score_in_another_environment_never_becomes_the_runs():
    run = pixelrl.train(Spot, **SHORT).out
    (before,) = read_study(run)
    paying = pixelrl.evaluate(run, lambda: gymnasium.wrappers.TransformReward(Spot(), lambda _: 100), episodes=5)
    assert paying.score == 500 and read_study(run)[0].scores == before.scores


class Recording(Spot):
    def __init__(self, space):
        super().__init__()
        self.action_space, self.sent = space, []

    def step(self, action):
        assert self.action_space.contains(action)
        self.sent.append(np.hstack(action).tolist())
        if isinstance(action, np.ndarray):
            action *= 10
        return self.draw(), 0.0, False, len(self.sent) % 5 == 0, {}


def test_scaling_an_action_in_place_does_not_change_its_repeats():
    with open_env(toy := Recording(spaces.Box(-1, 1, (1,), np.float64)), action_repeat=4) as env:
        env.step(np.array([-0.25]))
    assert toy.sent == [[-0.25]] * 4 and env.actions[0] == -0.25


def test_each_whole_number_gets_an_equal_share_of_the_agents_actions():
    with open_env(toy := Recording(spaces.Box(0, 2, (1,), np.int64))) as env:
        for action in np.linspace(-1, 1, 12):
            env.step(np.array([action]))
    assert toy.sent == [[0]] * 4 + [[1]] * 4 + [[2]] * 4
    team = spaces.Tuple([spaces.Box(-3, 3, (1,), np.int8), spaces.Box(0, 1, (1,))])
    with open_env(toy := Recording(team), agent="maddpg") as env:
        env.step(np.array([-0.5, 0.5]))
    assert toy.sent == [[-2, 0.75]]


@pytest.mark.parametrize(
    ("fields", "commands"),
    [
        ({"low": (2, 1), "high": (10, 1)}, [[2, 1], [3.5, 1], [10, 1]]),
        ({"low": (0,), "high": (2,), "whole_numbers": (True,)}, [[0], [1], [2]]),
        ({"low": (3,), "high": (5,), "actions": "discrete"}, [[3], [5]]),
        ({"low": (-1, 0), "high": (1, 4), "actions": "grid"}, [[-1, 2], [1, 4]]),
    ],
)
def test_the_agents_units_are_the_inverse_of_the_environments(fields, commands):
    spec = EnvSpec((), 1, **fields)
    assert [spec.to_env_units(spec.to_agent_units(np.array(each))).tolist() for each in commands] == commands


@pytest.mark.parametrize("limit", [np.finfo(np.float32).max, np.inf])
def test_an_action_space_without_a_real_limit_is_refused(limit):
    with pytest.raises(pixelrl.InputError, match="sets no real limit"):
        open_env(Recording(spaces.Box(-limit, limit, (1,))))


def test_under_real_time_one_environment_is_made_reset_once_and_scored_by_the_clock(monkeypatch):
    events, waits = [], []

    class Machine(gymnasium.Env):
        metadata = {"render_modes": ["rgb_array"], "render_fps": 1}  # noqa: RUF012
        observation_space = action_space = spaces.Box(-1, 1, (1,))

        def __init__(self, render_mode=None):
            self.render_mode = render_mode
            events.append("made")

        def reset(self, seed=None, options=None):
            events.append("reset")
            return np.zeros(1), {}

        def step(self, action):
            events.append("step")
            return np.zeros(1), 0.0, events.count("step") == 2, False, {}

        def render(self):
            return np.eye(16)

        def close(self):
            events.append("closed")

    monkeypatch.setitem(gymnasium.registry, "Machine-v0", gymnasium.envs.registration.EnvSpec("Machine-v0", Machine))
    monkeypatch.setattr("pixelrl.envs.beat.time", SimpleNamespace(perf_counter=lambda: 0, sleep=waits.append))
    setup = resolve(TINY | {"task": "gym:Machine-v0", "real_time": 4}).environment
    with ExitStack() as cleanup:
        kinds = [("training", UNSHIFTED), ("evaluation", UNSHIFTED)]
        (training,), (evaluation,) = open_envs(setup, kinds, None, None, cleanup)
        check_frames(evaluation)
        assert events == ["made", "reset"] and training.is_only_one and evaluation.is_only_one
        play_episodes(toy_agent().policy, [evaluation], 1)
    assert events[2:] == ["reset", "step", "step", "closed"] and waits == [0, 0.25]


@pytest.mark.parametrize("settings", [{}, {"task": "gym:Any-v0", "envs": 2}])
def test_real_time_is_for_one_environment_of_gymnasiums(settings):
    with pytest.raises(pixelrl.InputError, match="--real-time"):
        resolve({"real_time": 10} | settings)


def test_with_one_environment_evaluation_waits_for_the_episodes_end():
    lengths = []

    class Robot(Spot):
        def reset(self, seed=None, options=None):
            lengths.append(self.count)
            return super().reset(seed=seed)

        def close(self):
            raise AssertionError("it is the user's")

    run = pixelrl.train(Robot(), **SHORT, eval_every=12).out
    assert set(lengths) == {0, 5} and len(read_rows(run / "train.csv")) == 6
    assert [row["frames"] for row in read_rows(run / "eval.csv")] == ["15", "25", "30"]


def test_evaluate_scores_a_run_from_a_function_and_films_one_episode_in_both_panels():
    class Unseeded(Spot):
        def reset(self, seed=None, options=None):
            return super().reset(seed=int(np.random.default_rng().integers(2**31)))

    trained = pixelrl.train(Spot, **SHORT)
    assert pixelrl.evaluate(trained.out, Spot).score == pytest.approx(trained.score, rel=1e-3)
    with pytest.raises(pixelrl.InputError, match=r"drives 1 actuators.* has 2"):
        pixelrl.evaluate(trained.out, Recording(spaces.Box(-1, 1, (2,))))
    result = pixelrl.evaluate(trained.out, Unseeded(steps=12), episodes=3, video="run.avi")
    assert len(result.returns) == 3 and result.success_rate is None
    video = cv2.VideoCapture("run.avi")
    for _ in range(13):
        large, seen = np.split(video.read()[1].astype(int), 2, axis=1)
        assert np.abs(large - seen).mean() < 2


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always a display")
def test_a_mujoco_task_of_gymnasiums_renders_without_a_display(monkeypatch):
    for name in ("MUJOCO_GL", "PYOPENGL_PLATFORM", "DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    done = subprocess.run(
        [*PIXELRL, "doctor", "--task", "gym:Reacher-v5", "--env-args", "width=48,height=48"],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "") and cv2.imread("doctor.png").std() > 3
