import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import CARTPOLE, TINY, for_agent, history, same_weights
from toys import Spot

import pixelrl
from pixelrl.support.files import read_rows

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="workers need POSIX")
SHORT = TINY | {
    "frames": 60,
    "warmup_frames": 10,
    "update_every": 2,
    "replay_capacity": 20,
    "eval_episodes": 3,
    "envs": 2,
}


def troubled(trouble):
    """Episodes of different lengths. `trouble` is called in each step, with the count of this environment's steps."""

    class Troubled(Spot):
        total = 0

        def reset(self, seed=None, options=None):
            self.steps = 1 + seed % 7
            return super().reset(seed=seed)

        def step(self, action):
            self.total += 1
            trouble(self.total)
            return super().step(action)

    return lambda: Troubled()


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    return pixelrl.train(troubled(lambda _: None), **SHORT, out=tmp_path_factory.mktemp("calm")).out


def test_timing_changes_nothing_and_evaluation_scores_as_in_one_process(calm):
    run = pixelrl.train(troubled(lambda _: time.sleep(os.urandom(1)[0] / 20_000)), **SHORT).out
    assert same_weights(run, calm) and history(run) == history(calm)
    returns = [float(row["return"]) for row in read_rows(run / "eval_episodes.csv")]
    assert pixelrl.evaluate(run, troubled(lambda _: None)()).returns == pytest.approx(returns, rel=1e-3)


@pytest.mark.parametrize(
    ("trouble", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "killed by signal 9"),
        (lambda: time.sleep(600), "has not answered for 3 seconds"),
        (lambda: 1 / 0, "step failed: ZeroDivisionError"),
    ],
    ids=["dies", "hangs", "raises"],
)
def test_a_worker_that_fails_loses_nothing(calm, trouble, message):
    before = psutil.Process().children()
    with pytest.raises(pixelrl.TrainingError, match=f"{message}.* saved at 4\\d frames"):
        pixelrl.train(troubled(lambda total: total == 23 and trouble()), **SHORT, env_timeout=3, out="run")
    assert psutil.Process().children() == before
    resumed = pixelrl.train(troubled(lambda _: None), out="run", resume=True, env_timeout=120)
    # A step that failed by itself is not tried again, so only the run that was killed goes on exactly.
    assert resumed.frames == 60 and same_weights(resumed.out, calm) == ("killed" in message)
    assert history(resumed.out) == history(calm) or "killed" not in message


@pytest.mark.parametrize(
    "settings",
    [
        CARTPOLE | {"envs": 2, "log_images": True},
        for_agent("ppo", **SHORT, rollout_steps=8),
        for_agent("maddpg", **SHORT),
    ],
    ids=["suite", "ppo", "maddpg"],
)
def test_a_run_with_steps_under_way_resumes_bit_for_bit(settings):
    middle = settings["frames"] * 7 // 10
    whole = pixelrl.train(**settings, eval_every=middle, out="whole").out
    pixelrl.train(**settings | {"frames": middle}, eval_every=middle, out="cut")
    resumed = pixelrl.train(**settings, out="cut", resume=True).out
    assert same_weights(resumed, whole) and history(resumed) == history(whole)


def test_a_script_needs_no_guard_and_its_registration_reaches_the_workers():
    Path("script.py").write_text(
        "import gymnasium, pixelrl, toys\n"
        "class Mine(toys.Spot): pass\n"
        "gymnasium.register('Mine-v0', Mine)\n"
        f"print(pixelrl.train('gym:Mine-v0', **{SHORT}).frames)\n"
    )
    assert subprocess.run([sys.executable, "script.py"], capture_output=True, text=True).stdout == "60\n"


def test_what_cannot_have_workers_is_refused(cli):
    with pytest.raises(pixelrl.InputError, match="Pass a function"):
        pixelrl.train(Spot(), envs=2)
    status, text = cli("train", "--task", "gym:Pendulm-v1", "--envs", "2")
    assert status == 2 and "Pendulum" in text


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not list a process's libraries")
def test_a_worker_traces_its_frames_without_loading_torch():
    class Listing(pixelrl.Callback):
        def on_start(self, run):
            workers = [psutil.Process(env.worker.process.pid) for env in run.collector.envs]
            self.libraries = " ".join(each.path for worker in workers for each in worker.memory_maps())

    pixelrl.train(**CARTPOLE | {"render": "traced", "envs": 2}, callbacks=[listing := Listing()])
    assert "/tracer-" in listing.libraries and "libtorch" not in listing.libraries
