"""An environment that is passed in Python is told from any other, and is known again in another process."""

import json
import shutil
import subprocess
import sys
from argparse import Namespace
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gymnasium
import pytest
import torch
from helpers import TINY
from toys import Spot

import pixelrl
from pixelrl.report.results import read_study
from pixelrl.storage.passed_task import PassedTask

SHORT = TINY | {"frames": 12, "warmup_frames": 8, "action_repeat": 1}


class Paying(Spot):
    def __init__(self, bonus=0):
        super().__init__()
        self.bonus = bonus

    def step(self, action):
        frame, reward, *rest = super().step(action)
        return frame, reward + float(self.bonus), *rest


def local_class(bonus):
    class Local(Paying):
        def __init__(self):
            super().__init__(bonus)

    return Local


def keeps_it_under_another_name(bonus):
    env = Paying()
    env.extra = bonus
    return env


@dataclass(frozen=True, slots=True)
class Record:
    bonus: int


def from_record(record):
    return Paying(record.bonus)


WAYS = {
    "closure": lambda bonus: lambda: Paying(bonus),
    "constant": lambda bonus: (lambda: Paying(100)) if bonus else (lambda: Paying(0)),
    "default": lambda bonus: lambda amount=bonus: Paying(amount),
    "mapping": lambda bonus: (lambda given: lambda: Paying(**given))({"bonus": bonus}),
    "flags": lambda bonus: (lambda flags: lambda: Paying(flags.bonus))(Namespace(bonus=bonus)),
    "record": lambda bonus: partial(from_record, Record(bonus)),
    "tensor": lambda bonus: partial(Paying, bonus=torch.tensor(bonus)),
    "partial": lambda bonus: partial(Paying, bonus=bonus),
    "class": local_class,
    "object": Paying,
    "attribute": keeps_it_under_another_name,
    "wrapped": lambda bonus: gymnasium.wrappers.TimeLimit(Paying(bonus), 5),
    "registered": lambda bonus: gymnasium.make("Pendulum-v1", g=bonus),
}


@pytest.mark.parametrize("way", WAYS)
def test_another_argument_makes_another_environment_and_use_does_not(way):
    def identity(source):
        return (passed := PassedTask(source)).which, passed.code

    first = identity(source := WAYS[way](0))
    env = source if isinstance(source, gymnasium.Env) else source()
    env.reset(seed=1)
    env.step(env.action_space.sample())
    assert first == identity(source) == identity(WAYS[way](0)) != identity(WAYS[way](100))


@pytest.mark.parametrize("way", ["closure", "class", "object"])
def test_a_resume_finds_its_own_environments_run_and_a_report_does_not_pool_two(way):
    poor, rich, again = (pixelrl.train(WAYS[way](bonus), resume=True, **SHORT) for bonus in (0, 100, 0))
    assert poor.score < 10 < rich.score and again.out == poor.out != rich.out
    with pytest.raises(pixelrl.InputError, match="new out"):
        pixelrl.train(WAYS[way](100), out=poor.out, resume=True)

    shutil.rmtree(rich.out)
    pixelrl.train(WAYS[way](100), seed=2, **SHORT)
    counted = [run.task for run in read_study(Path("runs")) if run.scores]
    # Two classes of one name are two versions of one task, of which the latest counts.
    assert len(counted) == len(set(counted)) == (1 if way == "class" else 2)


def test_flags_that_the_function_does_not_read_leave_the_task_as_it_is():
    def task(flags):
        return PassedTask(lambda: Paying(flags.bonus)).name

    assert task(Namespace(bonus=1, seed=1)) == task(Namespace(bonus=1, seed=2))
    assert PassedTask(Paying).name == "Paying"


def test_runs_that_are_given_one_name_are_one_task():
    for seed in (1, 2):
        pixelrl.train((lambda log: lambda: Paying(0 * len(log)))(f"log{seed}"), task_name="mine", seed=seed, **SHORT)
    assert [(run.task, bool(run.scores)) for run in read_study(Path("runs"))] == [("function:mine", True)] * 2
    with pytest.raises(pixelrl.InputError, match="task_name"):
        pixelrl.train("gym:Pendulum-v1", task_name="mine")


def test_a_run_that_recorded_no_environment_goes_on_only_when_its_folder_is_named():
    make = WAYS["closure"](0)
    run = pixelrl.train(make, task_name="<lambda>", **SHORT).out
    meta = json.loads((run / "meta.json").read_text())
    del meta["passed_task"], meta["found"]
    (run / "meta.json").write_text(json.dumps(meta | {"format_version": 3, "sources": {}}))
    with pytest.raises(pixelrl.InputError, match="earlier release"):
        pixelrl.train(make, resume=True, **SHORT)
    assert pixelrl.train(make, out=run, resume=True, frames=16).frames == 16
    assert pixelrl.train(make, resume=True, **SHORT | {"frames": 16}).out == run


SCRIPT = """
from pixelrl.storage.passed_task import PassedTask
{unrelated}
class Arm:
    def step(self, action):
        return action in {{"a", "b", "c"}}, {reward}

passed = PassedTask(lambda: Arm(SIZE))
print(passed.name, passed.code)
"""


def test_a_scripts_task_keeps_its_name_when_its_class_is_mended():
    def described(**parts):
        Path("script.py").write_text("SIZE = 3" + SCRIPT.format(**parts))
        return subprocess.run([sys.executable, "script.py"], capture_output=True, check=True).stdout.split()

    first, mended = described(unrelated="", reward=1), described(unrelated="", reward=2)
    assert described(unrelated="FRAMES = 9\n", reward=1) == first and mended[0] == first[0] and mended != first
