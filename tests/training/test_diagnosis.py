"""What `pixelrl diagnose` makes of a run's logs. experiments/break_runs.py tries it on real runs."""

import re
import shlex
import shutil
from itertools import groupby
from pathlib import Path

import pytest
from helpers import QUICK, ROOT, for_agent
from toys import Spot

import pixelrl
from pixelrl.cli.parser import parse
from pixelrl.settings.files import config_text
from pixelrl.settings.resolve import resolve
from pixelrl.support.files import csv_text, read_rows

WELL = {"frames/moving_pixels": 20, "frames/foreground_pixels": 18, "features/rank": 50, "features/spread": 0.7}
WELL |= {"value/predicted": 4, "value/earned": 6, "policy/saturated_actions": 0.1}
WELL |= {"augmentation/action_change": 0.3, "augmentation/value_change": 0.2}
FLAT = (100, 110, 90, 105)


def logged(scores=FLAT, start=(90, 110, 100), figures=WELL, **settings):
    """A run with these scores, 1,000 frames apart."""
    (run := Path("run")).mkdir(exist_ok=True)
    tables = {
        "train.csv": [("updates", "episode_return"), *((0, each) for each in start), *[(9, scores[-1])] * 3],
        "eval_episodes.csv": [("frames", "shift", "episode", "return")]
        + [(1000 * number, "none", 0, score) for number, score in enumerate(scores, 1)],
        "diagnostics.csv": [("tag", "value"), *figures.items()],
    }
    for name, rows in tables.items():
        (run / name).write_text(csv_text(rows))
    (run / "config.yaml").write_text(config_text(resolve(settings)))
    (run / "meta.json").write_text("{}")
    return run


def causes(text):
    return re.findall(r"^- ([\w ]+)\.", text, re.MULTILINE)


@pytest.mark.parametrize(
    ("cause", "figures", "rest"),
    [
        (
            "No reward",
            {"augmentation/action_change": 2, "augmentation/value_change": 3},
            {"scores": [0], "start": [0] * 3},
        ),
        ("No reward", {"value/predicted": 30, "value/earned": 0}, {"scores": [0.47], "start": [1, 2, 0.5]}),
        ("Still frames", {"frames/foreground_pixels": 0, "features/rank": 0}, {}),
        ("Still frames", {"frames/moving_pixels": 0.3}, {}),
        ("Tiny foreground", {"frames/foreground_pixels": 1, "frames/moving_pixels": 1}, {}),
        ("Collapsed features", {"features/spread": 0.001}, {}),
        ("Overestimated values", {"value/predicted": 90}, {"agent": "ddpg"}),
        ("Underestimated values", {"value/predicted": -60}, {"agent": "ppo"}),
        ("Harmful augmentation", {"augmentation/action_change": 0.9, "augmentation/value_change": 0.7}, {}),
        ("Saturated actions", {"policy/saturated_actions": 1}, {"agent": "td3", "saturation_weight": 0}),
        ("Fallen score", {}, {"scores": (300, 800, 700, 250)}),
        ("Still rising", {}, {"scores": (100, 150, 300, 500)}),
    ],
)
def test_a_cause_is_named_alone_with_flags_that_the_run_takes(cli, cause, figures, rest):
    status, text = cli("diagnose", logged(figures=WELL | figures, **rest))
    assert status == 0 and causes(text) == [cause]
    for flag in re.findall(r"--[\w-]+ (?:\d[\d.e-]*\d|\d|true|none)", text):
        resolve(parse(["train", *shlex.split(flag), "--agent", rest.get("agent", "tqc")]).settings)


def test_the_published_curves_of_the_twenty_tasks_raise_no_alarm(cli):
    """Their starts were not kept, so each is taken to have begun at nothing."""
    rows = read_rows(ROOT / "experiments/twenty_tasks/evaluations.csv")
    for (task, _), curve in groupby(rows, lambda row: (row["task"], row["seed"])):
        text = cli("diagnose", logged([float(row["score"]) for row in curve], start=(0, 0, 0), task=task))[1]
        assert "has learnt" in text and set(causes(text)) <= {"Still rising"}


def test_only_a_run_that_has_not_learnt_prints_its_diagnosis(cli, capsys):
    class Unpaid(Spot):
        def step(self, action):
            image, _, *rest = super().step(action)
            return image, 0.0, *rest

    settings = for_agent("tqc", **QUICK)
    run = pixelrl.train(**settings | {"task": Unpaid, "frames": 130, "eval_episodes": 1}).out
    assert causes(capsys.readouterr().err) == ["No reward"] == causes(cli("diagnose", run)[1])
    run = pixelrl.train(**settings).out
    assert "The run" not in capsys.readouterr().err and "has learnt" in cli("diagnose", run)[1]


def test_a_run_of_an_earlier_release_is_judged_by_its_returns(cli):
    run = shutil.copytree(ROOT / "tests/fixtures/format-1", Path("old"))
    assert "too early to tell" in cli("diagnose", run)[1]
    header, row = (run / "train.csv").read_text().splitlines(keepends=True)
    (run / "train.csv").write_text(header + 6 * row)
    text = cli("diagnose", run)[1]
    assert causes(text) == ["No reward"] and "Only its returns were examined" in text


def test_what_is_no_run_and_a_damaged_log_are_refused(cli):
    assert cli("diagnose", "nowhere") == (
        2,
        "pixelrl: There is no run in nowhere. Give a run's folder, or a folder of runs.\n",
    )
    (logged() / "diagnostics.csv").write_text("tag,value\nfeatures/rank,many\n")
    status, text = cli("diagnose", "run")
    assert status == 2 and "diagnostics.csv" in text
