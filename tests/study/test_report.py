import json
import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from toys import ROOT

from pixelrl.settings.files import config_text
from pixelrl.settings.resolve import resolve
from pixelrl.study import statistics
from pixelrl.study.results import read_study
from pixelrl.study.summary import Summary
from pixelrl.support.files import read_rows

NASTY = "=1+1 <script>$a_b & 50%\\"


def fake_run(path, score, **settings):
    config = resolve({"frames": 2000} | settings)
    path.mkdir(parents=True)
    (path / "config.yaml").write_text(config_text(config))
    (path / "meta.json").write_text('{"format_version": 1, "hardware": "abacus"}')
    (path / "train.csv").write_text(f"frames,seconds,episode_return\n1000,5,10\n2000,9,{score or 0}\n")
    rows = f"{config.frames},9,colour,{score / 2},1\n{config.frames},9,none,{score},1\n" if score else ""
    (path / "eval.csv").write_text("frames,seconds,shift,return_mean,episodes\n" + rows)
    return {"task": config.task, "seed": config.seed, "budget": config.frames, "pixels": config.pixels}


def test_statistics_by_hand():
    assert statistics.interquartile_mean([np.array([0.0, 1, 2, 3]), np.array([4.0, 5, 6, 100])]).value == 3.5
    assert statistics.probability_of_improvement([np.array([1.0, 3])], [np.array([1.0, 2])]).value == 0.625
    assert statistics.mean([np.array([1.0]), np.array([2.0, 4])]).text() == "2.0", "one seed has no interval"


@pytest.mark.parametrize("intervals", ["t", "bootstrap"])
def test_seeds_count_as_chance_and_tasks_do_not(intervals):
    assert statistics.interquartile_mean([np.full(3, 100.0), np.full(3, 900.0)], intervals) == (500, 500, 500)


def test_intervals_agree_with_rliables():
    reference = json.loads((ROOT / "tests/fixtures/rliable.json").read_text())
    ours, theirs = (list(np.array(reference[name]).T) for name in ("ours", "theirs"))
    assert statistics.interquartile_mean(ours, "bootstrap") == approx(reference["iqm"], rel=0.01)
    assert statistics.probability_of_improvement(ours, theirs, "bootstrap") == approx(
        reference["improvement"], abs=0.015
    )


def test_a_report_shows_every_seed_and_keeps_names_as_text(cli):
    outcomes = {"plain": [100, 200, 11, None], NASTY: [130, 260, 311, None]}
    runs = [
        fake_run(Path(f"study/{number}-{seed}"), score, seed=seed) | {"arm": arm, "folder": f"{number}-{seed}"}
        for number, (arm, scores) in enumerate(outcomes.items())
        for seed, score in enumerate(scores)
    ]
    runs.append(runs[0] | {"seed": 9, "folder": "never"})
    Path("study/0-3/failed.txt").touch()
    Path("study/study.json").write_text(json.dumps({"format_version": 1, "runs": runs}))
    assert cli("report", "study")[0] == 0

    statuses = [row["status"] for row in read_rows(Path("study/tables/seeds.csv"))]
    assert statuses == ["finished", "finished", "flat", "failed", *["finished"] * 3, "unfinished", "missing"]
    _, better = read_rows(Path("study/tables/overall.csv"))
    assert (better["arm"], better["n"], better["pixels"]) == ("'" + NASTY, "3", "32 px lean")
    assert better["paired difference from plain"] == "130 [-238, 498]"
    assert better["P(improvement)"].startswith("0.89")
    assert read_rows(Path("study/tables/shifts.csv"))[0]["colour"].startswith("52 ")
    assert r"=1+1 \textless{}script\textgreater{}\$a\_b \& 50\%\textbackslash{}" in Path(
        "study/tables/tasks.tex"
    ).read_text().replace(r"\allowbreak{}", "")
    page = Path("study/report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "<b>missing</b>" in page
    assert {source[:5] for source in re.findall(r'(?:src|href)="(.*?)"', page)} == {"data:"}
    figures = {
        f"{name}.{suffix}"
        for name in ("aggregate", "shifts", "curves_frames", "curves_minutes")
        for suffix in ("pdf", "png")
    }
    assert {path.name for path in Path("study/figures").iterdir()} == figures

    by_task = [(row["shift"], row["plain"]) for row in read_rows(Path("study/tables/shifts_by_task.csv"))]
    assert by_task == [("none", "104 ± 95"), ("colour", "52 ± 47")]
    scores, curves = (read_rows(Path(f"study/data/{name}.csv")) for name in ("scores", "curves"))
    assert [float(row["score"]) for row in scores[:4]] == [100, 50, 200, 100] and len(scores) == 12
    assert [list(row.values())[-4:] for row in curves[1:3]] == [
        ["training", "2000", "9.0", "100.0"],
        ["evaluation", "2000", "9.0", "100.0"],
    ]
    assert cli("report", "study", "--intervals", "bootstrap")[0] == 0
    assert read_rows(Path("study/tables/overall.csv"))[1]["paired difference from plain"] == "130 [30, 300]"


@pytest.mark.parametrize(
    ("other", "message"), [({"seed": 2, "frames": 3000}, "different budgets"), ({}, "the same run")]
)
def test_unlike_runs_are_not_pooled(cli, other, message):
    fake_run(Path("runs/a"), 100)
    fake_run(Path("runs/b"), 200, **other)
    status, text = cli("report", "runs")
    assert status == 2 and message in text


def test_other_pixels_are_neither_pooled_nor_compared(cli):
    fake_run(Path("runs/a"), 100)
    fake_run(Path("runs/b"), 200, image_size=48)
    first, second = Summary(read_study(Path("runs")), None).overall().rows
    assert (first[0], second[0]) == ("image_size=32 (32 px lean)", "image_size=48 (48 px lean)")
    assert second[3].startswith("not compared")
    fake_run(Path("tasks/a"), 100)
    fake_run(Path("tasks/b"), 200, image_size=48, task="cheetah-run")
    assert "different pixels" in cli("report", "tasks")[1]


@pytest.mark.parametrize(("tasks", "seeds"), [(1, 2), (1, 3), (3, 3), (6, 3), (1, 5)])
def test_intervals_err_at_most_7_percent_of_the_time_on_normal_scores(tasks, seeds):
    first, second = np.random.default_rng(0).normal(size=(2, 2000, tasks, seeds))
    for estimate, studies in ((statistics.mean, first - second), (statistics.interquartile_mean, first)):
        errors = np.mean([not each.low <= 0 <= each.high for each in map(estimate, studies)])
        assert 0.01 < errors <= 0.07


def test_for_one_task_they_are_scipys():
    scores = np.array([3.0, 1, 4, 1, 5, 9, 2, 6])
    assert statistics.mean([scores])[1:] == approx(stats.ttest_1samp(scores, 0).confidence_interval())


def test_the_seeds_that_are_advised_show_a_difference_about_four_times_in_five():
    seeds = statistics.seeds_to_settle([np.array([-1.0, 0, 1]) + 0.8])
    studies = np.random.default_rng(0).normal(0.8, 1, (1000, 1, seeds))
    assert np.mean([statistics.mean(each).low > 0 for each in studies]) == approx(0.81, abs=0.05)


def test_a_report_opens_with_what_is_shown_and_what_is_not(cli):
    for aug, scores in {
        "none": [100, 200, 300],
        "shift": [400, 510, 590],
        "crop": [190, 180, 380],
        "flip": [101, 150, 350],
    }.items():
        for seed, score in enumerate(scores):
            fake_run(Path(f"runs/{aug}{seed}"), score, aug=aug, seed=seed)
    assert cli("report", "runs", "--baseline", "none")[0] == 0
    opening = Path("runs/report.html").read_text().split("</h1>")[1].split("</ul>")[0]
    assert re.findall("<li>(.*?)</li>", opening) == [
        "Not shown: a difference between crop and none. It is 50 [-101, 201]."
        " If that is its size, about 11 more seeds of each task would show it.",
        "Not shown: a difference between flip and none. It is 0 [-124, 125]."
        " Even 100 seeds would hardly show one so small.",
        "Shown: shift scores more than none. The difference is 300 [275, 325].",
    ]
