"""The runs here get made-up scores. All that plans, judges and records them is real."""

from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from fake_studies import write_run
from helpers import CARTPOLE, grid_file

from pixelrl.report.results import read_study
from pixelrl.study import ablate

COMMAND = ("ablate", "grid.yaml", "--out", "study", "--workers", 1)


@pytest.fixture
def machine(monkeypatch, without_figures):
    """Each run takes an hour. `flip` is far worse than `none`, and `shift` a little better."""
    machine = SimpleNamespace(trained=[], crashes=set())

    def execute(jobs, resources, out, drop_replay, deadline):
        failed = []
        for job in jobs:
            if 3600 * len(machine.trained) >= deadline:
                break
            machine.trained.append(run := (job.arm, job.config.seed))
            noise = (-4, 0, 4)[job.config.seed % 3]
            score = {"none": 80, "shift": 95 + noise, "flip": 5 + noise}[job.arm]
            write_run(job.folder.path, job.config, None if run in machine.crashes else score)
            failed += [job] if run in machine.crashes else []
        return failed

    monkeypatch.setattr(ablate, "execute", execute)
    monkeypatch.setattr(ablate, "check_jobs", lambda *_: None)
    monkeypatch.setattr(ablate, "time", SimpleNamespace(monotonic=lambda: 3600 * len(machine.trained)))
    grid_file(base=CARTPOLE, grid={"aug": ["none", "shift", "flip"], "seed": [1, 2, 3]})
    return machine


def seeds():
    return Counter(run.arm for run in read_study(Path("study")))


def test_only_open_comparisons_get_more_seeds_and_later_commands_keep_them(cli, machine):
    status, text = cli(*COMMAND, "--until-decided", "--hours", 100)
    found = [line for line in text.splitlines() if line.startswith("Shown")]
    assert status == 0 and len(found) == 2 and "No comparison is left" in text
    counts = seeds()
    assert counts["none"] == counts["shift"] > counts["flip"] == 3 and counts.total() == len(machine.trained)
    for command in (COMMAND, ("report", "study")):
        assert cli(*command)[1].splitlines()[-2:] == found
    assert counts == seeds() and counts.total() == len(machine.trained)


def test_looking_as_it_goes_widens_the_intervals(cli, machine):
    assert "Shown: shift" in cli(*COMMAND)[1]
    assert "More seeds for: none, shift" in cli(*COMMAND, "--until-decided", "--hours", 100)[1]


def test_a_round_that_the_clock_cuts_short_is_left_out_and_then_taken_up(cli, machine):
    status, text = cli(*COMMAND, "--until-decided", "--hours", 10)
    assert status == 0 and "The time is up" in text and "no score" not in text
    assert len(machine.trained) == 10 and seeds().total() == 9
    cli(*COMMAND, "--until-decided", "--hours", 100)
    assert len(machine.trained) == len(set(machine.trained)) == seeds().total()


def test_an_arm_that_crashes_gets_no_more_seeds_and_no_verdict(cli, machine):
    machine.crashes.add(("shift", 4))
    status, text = cli(*COMMAND, "--until-decided", "--hours", 100)
    assert status == 1 and seeds()["shift"] == 4 and "Not compared: shift and none" in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--until-decided", "go together"),
        ("--hours 1", "go together"),
        ("--until-decided --hours nan", "more than 0"),
        ("--until-decided --hours 1", "one arm"),
    ],
)
def test_what_cannot_be_decided_is_refused(cli, flags, message):
    status, text = cli("ablate", grid_file(base=CARTPOLE), *flags.split())
    assert status == 2 and message in text
