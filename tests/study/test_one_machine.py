"""A robot is one machine: only a run moves it, and only one at a time."""

from pathlib import Path

import gymnasium
import pytest
from helpers import TINY, grid_file
from toys import Spot

import pixelrl
from pixelrl.study import ablate

BASE = TINY | {"task": "gym:Logged-v0", "real_time": 1000, "frames": 12, "warmup_frames": 8, "action_repeat": 1}


@pytest.fixture(autouse=True)
def events(monkeypatch, tmp_path):
    """All that the robot is told. It fails while the file `jammed` exists."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    told = []

    class Logged(Spot):
        def __init__(self, **arguments):
            super().__init__(**arguments)
            told.append("open")

        def reset(self, **arguments):
            told.append("reset")
            return super().reset(**arguments)

        def step(self, action):
            told.append("step")
            if Path("jammed").exists():
                raise ConnectionError
            return super().step(action)

    def make(steps=5):
        return Logged(steps=steps)

    gymnasium.register("Logged-v0", entry_point=make)
    yield told
    del gymnasium.registry["Logged-v0"]


def test_a_dry_run_does_not_open_it_and_goes_by_the_clock(cli, events):
    grid = grid_file(base=BASE | {"real_time": 20, "frames": 12_000}, arms={"paced": {}, "free": {"real_time": 0}})
    status, text = cli("ablate", grid, "--dry-run")
    assert status == 0 and not events and " 10.1 " in text
    assert "Logged-v0" in cli("ablate", grid_file(base=BASE | {"task": "gym:Loged-v0"}), "--dry-run")[1]


@pytest.mark.parametrize("flags", ["--workers 2", "--executor slurm", "--executor ray"])
def test_a_study_that_would_share_it_is_refused(cli, events, flags):
    status, text = cli("ablate", grid_file(base=BASE, grid={"seed": [1, 2]}), *flags.split())
    assert status == 2 and "one real machine" in text and not events


@pytest.mark.usefixtures("in_this_process")
def test_a_studys_runs_take_turns_and_none_follows_a_failure(cli, events, monkeypatch):
    handed, execute = [], ablate.execute
    monkeypatch.setattr(ablate, "execute", lambda jobs, *more: handed.append(len(jobs)) or execute(jobs, *more))
    Path("jammed").touch()
    grid = grid_file(base=BASE, grid={"seed": [1, 2]})
    assert cli("ablate", grid)[0] == 1 and events.count("open") == events.count("step") == 1
    Path("jammed").unlink()
    assert cli("ablate", grid)[0] == 0 and handed == [1, 1, 1] and events.count("open") == 3


class Meanwhile(pixelrl.Callback):
    def __init__(self, work):
        self.work = work

    def on_step(self, run):
        if run.frames == 2:
            self.work()


def test_no_command_touches_it_while_a_run_drives_it(cli, events):
    pixelrl.train(**BASE, out="old")
    commands = [
        "train --out now --resume",
        "train --config old/config.yaml --env-args steps=9",
        "eval old",
        "record old --out shown",
        "probe --run old",
        "doctor --task gym:Logged-v0 --real-time 20",
    ]
    answers = []

    def try_them():
        events.clear()
        answers.extend((cli(*command.split())[0], len(events)) for command in commands)

    pixelrl.train(**BASE, out="now", callbacks=[Meanwhile(try_them)])
    assert answers == [(2, 0)] * len(commands)
    assert cli("eval", "old")[0] == 0
    events.clear()
    assert cli("probe", "--run", "old")[0] == 2 and not events
    assert cli(*commands[-1].split())[0] == 0 and events == ["open", "reset"]


def test_a_second_resume_is_refused_before_it_resets_a_robot_that_was_passed(events):
    robot = gymnasium.make("Logged-v0", disable_env_checker=True)
    settings = BASE | {"task": robot, "task_name": "arm", "real_time": 0, "out": "run", "resume": True}

    def second_resume():
        events.clear()
        with pytest.raises(pixelrl.InputError, match="Another process"):
            pixelrl.train(**settings)
        assert not events
        events.append("refused")

    pixelrl.train(**settings, callbacks=[Meanwhile(second_resume)])
    assert events[0] == "refused"
