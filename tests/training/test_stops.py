"""Whatever stops a run, its steps are kept, and the message blames the right thing."""

import errno
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
from helpers import CARTPOLE, PIXELRL, QUICK, flags, for_agent, same_weights
from toys import Spot

import pixelrl
from pixelrl.envs import watchdog
from pixelrl.storage.run_folder import RunFolder

SHORT = for_agent("tqc", **QUICK) | {"frames": 140, "eval_episodes": 1}
posix = pytest.mark.skipif(not watchdog.NUDGE, reason="needs POSIX signals")


@pytest.mark.parametrize(
    "error",
    [SystemExit(0), KeyboardInterrupt(), OSError(errno.EIO, "unplugged"), FloatingPointError("divide by zero")],
    ids=repr,
)
def test_whatever_a_callback_raises_the_run_is_saved_and_the_error_is_its_own(error):
    class Raising(pixelrl.Callback):
        def on_step(self, run):
            if run.frames == 125:
                raise error

    with pytest.raises(type(error)) as raised:
        pixelrl.train(**SHORT, out="run", callbacks=[Raising()])
    assert raised.value is error and RunFolder(Path("run")).saved_frames() == 125
    assert same_weights(pixelrl.train(out="run", resume=True, allow_imports=True).out, pixelrl.train(**SHORT).out)


def test_a_stop_at_a_snapshots_frame_keeps_that_snapshot():
    class Raising(pixelrl.Callback):
        def on_evaluation(self, run, score):
            raise ValueError

    settings = SHORT | {"snapshot_every": 60, "eval_every": 120}
    with pytest.raises(ValueError):
        pixelrl.train(**settings, out="run", callbacks=[Raising()])
    pixelrl.train(out="run", resume=True, allow_imports=True)
    assert sorted(int(path.stem) for path in Path("run/snapshots").iterdir()) == [60, 120]


class Stalling(Spot):
    """It retries on any error, as a driver may."""

    total = 0

    def __init__(self, at=112, stall=lambda: time.sleep(3600)):
        super().__init__()
        self.at, self.stall = at, stall

    def step(self, action):
        self.total += 1
        while self.total == self.at:
            try:
                self.stall()
                break
            except Exception:
                pass
        return super().step(action)


@posix
def test_an_environment_that_stalls_stops_the_run_with_its_steps_saved():
    with pytest.raises(pixelrl.TrainingError, match=r"not answered.*--env-timeout.*saved at 111"):
        pixelrl.train(**SHORT | {"task": Stalling}, env_timeout=1, eval_every=0, out="run")
    assert RunFolder(Path("run")).saved_frames() == 111


@posix
def test_a_signal_is_obeyed_during_a_stall(monkeypatch):
    def stall():
        signal.raise_signal(signal.SIGINT)
        time.sleep(3600)

    monkeypatch.setattr(watchdog, "SECONDS_FOR_A_SIGNAL", 0.5)
    with pytest.raises(KeyboardInterrupt):
        pixelrl.train(**SHORT | {"task": lambda: Stalling(stall=stall)}, task_name="spot", eval_every=0, out="run")
    assert RunFolder(Path("run")).saved_frames() == 111
    assert same_weights(pixelrl.train(Spot, task_name="spot", out="run", resume=True).out, pixelrl.train(**SHORT).out)


def test_a_long_step_is_used_for_a_save_which_changes_no_weight(monkeypatch):
    def until_saved():
        while not Path("run/policy.safetensors").exists():
            time.sleep(0.01)

    monkeypatch.setattr(watchdog, "SECONDS_UNTIL_SAVED", 0.1)
    run = pixelrl.train(**SHORT | {"task": lambda: Stalling(stall=until_saved)}, eval_every=0, out="run").out
    assert same_weights(run, pixelrl.train(**SHORT).out)


STUCK = """
import signal, time, gymnasium, toys
from pixelrl.envs import watchdog
watchdog.SECONDS_UNTIL_SAVED = 0.5
class Stuck(toys.Spot):
    total = 0
    def step(self, action):
        self.total += 1
        if self.total == 112:  # deaf to signals, as a call into C code may be
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            time.sleep(3600)
        return super().step(action)
gymnasium.register("Stuck-v0", Stuck)
"""


@posix
def test_a_stall_that_cannot_be_interrupted_ends_the_process_with_its_steps_saved():
    Path("stuck.py").write_text(STUCK)
    settings = SHORT | {"task": "gym:stuck:Stuck-v0", "env_timeout": 1, "eval_every": 0, "out": "run"}
    ended = subprocess.run([*PIXELRL, "train", *flags(settings)], capture_output=True, text=True, timeout=120)
    assert ended.returncode == 1 and "--resume" in ended.stderr and RunFolder(Path("run")).saved_frames() == 111


@posix
@pytest.mark.parametrize("pause", ["Ctrl-Z", "a long wait"])
def test_a_machine_is_never_sent_an_action_from_before_a_pause(pause, monkeypatch):
    robot = Stalling(at=0)

    class Pausing(pixelrl.Callback):
        def on_step(self, run):
            if run.frames == 32 and pause == "Ctrl-Z":
                signal.pthread_kill(threading.get_ident(), signal.SIGCONT)
            elif run.frames == 32:
                monkeypatch.setattr(time, "time", lambda now=time.time: now() + 5)

    with pytest.raises(pixelrl.TrainingError, match=r"was not sent.*saved at 32"):
        pixelrl.train(**SHORT | {"task": robot}, real_time=0 if pause == "Ctrl-Z" else 500, callbacks=[Pausing()])
    assert robot.total == 32


def test_an_evaluation_episode_whose_physics_diverges_is_replaced_by_a_whole_one(monkeypatch, capsys):
    from pixelrl.envs.suite.simulator import SuiteSimulator

    run = pixelrl.train(**CARTPOLE | {"task": "cartpole-balance", "frames": 240}).out
    hold, failures, rewards = SuiteSimulator.hold, [True, True], []

    def diverging(simulator, action, frames):
        if simulator.frames == 40 and failures and failures.pop():
            simulator.physics.data.qvel[:] = 1e12
        rewards.append((held := hold(simulator, action, frames)).reward)
        return held

    monkeypatch.setattr(SuiteSimulator, "hold", diverging)
    assert pixelrl.evaluate(run).score == pytest.approx(sum(rewards[-30:])), "the last 120 frames"
    assert capsys.readouterr().err.count("diverged in evaluation episode 1") == 2
    failures += [True] * 99
    with pytest.raises(pixelrl.TrainingError, match="there is no score"):
        pixelrl.evaluate(run)
