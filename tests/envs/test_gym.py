import subprocess
import sys
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
import pytest
from toys import PIXELRL, TINY, Spot, events, flags

import pixelrl
from pixelrl.envs.make import make_env
from pixelrl.settings.env_args import parse_env_args
from pixelrl.settings.resolve import resolve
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
    assert "Resuming at 23 frames" in (said := capsys.readouterr().err) and "not exact" not in said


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
