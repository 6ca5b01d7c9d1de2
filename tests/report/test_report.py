import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from fake_studies import fake_arms, fake_policy, fake_run, said_of
from helpers import ROOT
from PIL import Image
from pytest import approx
from scipy import stats

from pixelrl.report import statistics
from pixelrl.report.comparisons import compare
from pixelrl.report.contents import all_tables
from pixelrl.report.page import report
from pixelrl.report.results import read_study
from pixelrl.report.summary import AREA, Summary
from pixelrl.settings.resolve import resolve
from pixelrl.support.files import read_rows

CURVES = ("curves_frames", "curves_frames_column", "curves_minutes", "curves_training")
NASTY = "=1+1 <script>$a_b & 50%\\"


def tables_of(folder, baseline=None, intervals="t"):
    summary = Summary(read_study(Path(folder)), baseline, intervals)
    return all_tables(summary, compare(summary))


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
        fake_run(Path(f"study/{number}-{seed}"), score, shift="colour", seed=seed)
        | {"arm": arm, "folder": f"{number}-{seed}"}
        for number, (arm, scores) in enumerate(outcomes.items())
        for seed, score in enumerate(scores)
    ]
    runs.append(runs[0] | {"seed": 9, "folder": "never"})
    Path("study/0-3/failed.txt").touch()
    Path("study/study.json").write_text(json.dumps({"format_version": 1, "runs": runs}))
    status, text = cli("report", "study")
    assert status == 0 and "3 of 9 runs have no score (1 failed, 1 unfinished, 1 missing)" in text

    statuses = [row["status"] for row in read_rows(Path("study/tables/seeds.csv"))]
    assert statuses == ["flat", "finished", "flat", "failed", *["finished"] * 3, "unfinished", "missing"]
    _, better = read_rows(Path("study/tables/overall.csv"))
    assert (better["arm"], better["n"], better["pixels"]) == ("'" + NASTY, "3", "84 px stock, trained on quick")
    assert better["paired difference from plain"].startswith("not compared")
    assert read_rows(Path("study/tables/shifts.csv"))[0]["colour"].startswith("52 ")
    assert r"=1+1 \textless{}script\textgreater{}\$a\_b \& 50\%\textbackslash{}" in Path(
        "study/tables/tasks.tex"
    ).read_text().replace(r"\allowbreak{}", "")
    page = Path("study/report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "<b>missing</b>" in page
    assert {source[:5] for source in re.findall(r'(?:src|href)="(.*?)"', page)} == {"data:"}
    figures = {
        f"{name}.{suffix}"
        for name in ("aggregate", "differences", "profile", "shifts", *CURVES)
        for suffix in ("pdf", "png")
    }
    assert {path.name for path in Path("study/figures").iterdir()} == figures

    by_task = [(row["shift"], row["plain"]) for row in read_rows(Path("study/tables/shifts_by_task.csv"))]
    assert by_task == [("none", "104 ± 95, n=3"), ("colour", "52 ± 47, n=3")]
    scores, curves = (read_rows(Path(f"study/data/{name}.csv")) for name in ("scores", "curves"))
    assert [float(row["score"]) for row in scores[:4]] == [100, 50, 200, 100] and len(scores) == 12
    assert [list(row.values())[-4:] for row in curves[1:3]] == [
        ["training", "2000", "9.0", "100.0"],
        ["evaluation", "2000", "9.0", "100.0"],
    ]
    width, _ = Image.open("study/figures/curves_frames_column.png").size
    assert width / 150 == approx(3.25, abs=0.01)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"seed": 2, "frames": 3000, "lr_decay_frames": 2000, "warmup_frames": 400}, "different budgets"),
        ({}, "the same run"),
    ],
)
def test_unlike_runs_are_not_pooled(cli, other, message):
    fake_run(Path("runs/a"), 100)
    fake_run(Path("runs/b"), 200, **other)
    status, text = cli("report", "runs")
    assert status == 2 and message in text


def test_other_pixels_are_neither_pooled_nor_compared(cli):
    lean = {"render": "lean", "render_size": 0}
    fake_run(Path("runs/a"), 100, **lean)
    fake_run(Path("runs/b"), 200, image_size=48, **lean)
    first, second = tables_of("runs")["overall"].rows
    assert (first[0], second[0]) == ("image_size=32 (32 px lean)", "image_size=48 (48 px lean)")
    assert second[3].startswith("not compared")
    fake_run(Path("tasks/a"), 100, **lean)
    fake_run(Path("tasks/b"), 200, image_size=48, task="cheetah-run", **lean)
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


def test_a_report_opens_with_what_is_shown_and_what_is_not(cli, without_figures):
    fake_arms({"none": [100, 200, 300], "shift": [400, 510, 590], "crop": [190, 180, 380], "flip": [101, 150, 350]})
    status, text = cli("report", "runs", "--baseline", "none")
    opening = Path("runs/report.html").read_text().split("</h1>")[1].split("</ul>")[0]
    crop, flip, shift = sentences = re.findall("<li>(.*?)</li>", opening)
    assert status == 0 and text.splitlines()[1:] == sentences
    assert re.match(r"Not shown: a difference between crop and none. It is 50 .* about \d+ more seeds", crop)
    assert flip.endswith("Even 40 seeds would hardly show one so small.")
    assert shift.startswith("Shown: shift scores more than none. The difference is 300 [")


def test_the_bootstrap_has_no_say_in_a_difference():
    fake_arms({"none": [100, 200, 11], "shift": [130, 260, 311]})
    for intervals in ("t", "bootstrap"):
        assert tables_of("runs", intervals=intervals)["overall"].rows[1][3] == "130 [-238, 498]"


@pytest.mark.parametrize("tasks", [("gym:Small-v0", "gym:Large-v0"), ("hopper-hop", "walker-walk")])
def test_a_task_with_large_returns_does_not_outvote_one_with_small(tasks):
    small, large = tasks
    fake_arms({"none": [0.29, 0.30, 0.31], "shift": [0.90, 0.92, 0.91]}, task=small)
    fake_arms({"none": [799, 800, 801], "shift": [780, 782, 781]}, task=large)
    (sentence,) = said_of("runs")["none"]
    assert sentence.startswith("Shown: shift scores more than none. The difference is 32 [")
    assert "% of each task's range" in sentence and f"On {large} the means go the other way" in sentence


def test_suite_tasks_of_like_ranges_keep_their_returns():
    fake_arms({"none": [100, 110, 120], "shift": [300, 311, 322]}, task="cheetah-run")
    fake_arms({"none": [400, 410, 420], "shift": [800, 809, 818]}, task="walker-walk")
    assert re.fullmatch(r"Shown: .* is 300 \[29\d, 30\d\]\.", said_of("runs")["none"][0])


def test_every_setting_in_which_arms_differ_is_named():
    fake_arms({"none": [100, 110, 120]})
    fake_arms({"shift": [300, 311, 322]}, lr=0.01, batch_size=96)
    (sentence,) = said_of("runs")["none"]
    assert "shift, batch_size=96, lr=0.01 scores more" in sentence and sentence.endswith("cause: aug, batch_size, lr.")
    rows = tables_of("runs")["settings"].rows
    assert [row[1:3] for row in rows] == [["aug", "shift"], ["batch_size", 96], ["lr", 0.01]]


@pytest.mark.parametrize("crashing", ["none", "shift"])
def test_the_survivors_of_a_crashing_arm_decide_nothing(crashing):
    arms = {"none": [100, 101, 102, 103, 104], "shift": [900, 902, 901, 903, 905]}
    fake_arms(arms | {crashing: [*arms[crashing][:3], None, None]})
    (sentence,) = said_of("runs")["none"]
    assert sentence == f"Not compared: shift and none, as {crashing} has no score for 2 of its 5 runs (2 unfinished)."


@pytest.mark.parametrize(
    ("task", "untrained", "scores"),
    [
        ("walker-walk", [20, 25, 30], {"none": [30, 45, 38], "shift": [42, 31, 40]}),
        ("gym:Maze-v0", [-220, -200, -180], {"none": [-195, -201, -190], "shift": [-192, -193, -199]}),
    ],
)
def test_a_verdict_on_runs_that_mostly_did_not_learn_says_so(cli, without_figures, task, untrained, scores):
    fake_arms(scores, task=task)
    for log, first in zip(sorted(Path("runs").rglob("train.csv")), 2 * untrained, strict=True):
        log.write_text(f"frames,seconds,episode_return\n1000,5,{first}\n")
    _, text = cli("report", "runs")
    assert f"Warning: on {task}, 6 of the 6 runs hardly learnt." in text and "seeds would" not in text
    assert re.search("Not shown: .* But 6 of the 6 runs hardly learnt.* Train for more frames", text)


def test_training_episodes_with_several_starts_do_not_make_a_run_that_learnt_look_flat():
    fake_arms({"none": [200, 210]}, task="walker-walk", episode_starts=4, earlier={500: 30})
    for log in Path("runs").rglob("train.csv"):
        log.write_text("frames,seconds,episode_return\n1000,5,150\n")
    assert [run.status for run in read_study(Path("runs"))] == ["finished"] * 2


@pytest.mark.parametrize(("task", "cell"), [("walker-walk", "400 [0, 1000]"), ("gym:Maze-v0", "400 [-3412, 4212]")])
def test_an_interval_stays_within_what_the_task_can_pay_where_that_is_known(task, cell):
    fake_arms({"none": [100, 700]}, task=task)
    tables = tables_of("runs")
    assert (tables["tasks"].rows[0][2], tables["overall"].rows[0][2]) == (f"{cell}, n=2", cell)


def test_two_seeds_get_no_verdict():
    fake_arms({"none": [100, 101], "shift": [900, 902]})
    assert said_of("runs")["none"][0].endswith("A verdict needs 3 seeds or more.")


@pytest.mark.parametrize("saved_at", [None, 1000])
def test_a_run_whose_last_save_failed_is_not_finished(saved_at):
    fake_arms({"none": [100, 200]})
    (policy, _) = sorted(Path("runs").rglob("policy.safetensors"))
    policy.unlink()
    if saved_at:
        fake_policy(policy, resolve({}), saved_at)
    assert [run.status for run in read_study(Path("runs"))] == ["unfinished", "finished"]


def test_runs_of_an_earlier_version_of_the_code_are_not_counted_with_later_ones(cli, without_figures):
    fake_arms({"none": [100, 110, 120]}, sources={"the module myenvs.toy": ["before"]})
    fake_arms({"shift": [300, 311, 322]}, sources={"the module myenvs.toy": ["after"]})
    fake_arms({"crop": [300]}, sources={"the module myenvs.toy": ["after", "before"]})
    for policy in Path("runs").glob("*none*/policy.safetensors"):
        os.utime(policy, (0, 0))
    assert [run.status for run in read_study(Path("runs"))] == ["stale"] * 4 + ["finished"] * 3
    _, text = cli("report", "runs", "--baseline", "none")
    assert "3 of the runs, as the module myenvs.toy has changed" in text and "Shown" not in text
    assert {row["arm"] for row in read_rows(Path("runs/data/curves.csv"))} == {"shift"}

    report(Path("runs"), "none", keep_stale=True)
    page = Path("runs/report.html").read_text()
    assert "3 of the runs are stale and still counted" in page and "Shown: shift scores more" in page


def test_a_report_says_which_arm_trained_on_the_pictures_of_a_test(cli, without_figures):
    for folder, colour in (("test", "red"), ("copied", "red"), ("other", "blue")):
        Path(folder).mkdir()
        Image.new("RGB", (4, 4), colour).save(f"{folder}/picture.png")
    fake_arms({"overlay(folder=copied)": [100], "overlay(folder=other)": [100]}, shift="background", backgrounds="test")
    (warning,) = [line for line in cli("report", "runs")[1].splitlines() if "no test of generalisation" in line]
    assert "copied" in warning


def test_a_format_2_study_leaves_out_the_runs_that_it_knew_to_be_stale():
    reasons = ["the module mine has changed; it ran with --eval-every 100", "it ran with --log-images True"]
    runs = [
        fake_run(Path(f"study/{seed}"), 100, seed=seed) | {"arm": "a", "folder": str(seed), "stale": reason}
        for seed, reason in enumerate(reasons)
    ]
    Path("study/study.json").write_text(json.dumps({"format_version": 2, "runs": runs, "presets": {}}))
    assert [bool(run.scores) for run in read_study(Path("study"))] == [False, True]


def test_an_arm_that_learns_sooner_is_shown_on_the_area_alone():
    fake_arms({"none": [800, 820, 790]}, earlier={500: 100, 1000: 200})
    fake_arms({"shift": [810, 800, 800]}, earlier={250: 0, 500: 500, 1000: 600, 1500: 0})
    said = said_of("runs")
    assert said["none"][0].startswith("Not shown")
    assert said[AREA][0].startswith("Shown: shift scores more than none over the learning curve. The difference is 200")
    assert tables_of("runs")["seeds"].rows[0][-1] == 100 / 4 + 200 / 4 + 800 / 2


@pytest.mark.parametrize(("seeds", "opening"), [(4, "Not shown"), (10, "No difference larger than 7.6 between")])
def test_a_large_difference_is_ruled_out_where_there_are_runs_enough(seeds, opening):
    fake_arms({"none": [500] * seeds, "shift": [490, 510] * (seeds // 2)})
    assert said_of("runs")["none"][0].startswith(opening)


def test_the_compact_table_has_a_line_for_each_row_and_the_best_in_bold():
    fake_arms({"crop": [900, 902, None], "none": [100, 110, 120], "shift": [300, 310, 320]})
    lines = tables_of("runs")["compact"].latex("compact").splitlines()
    assert r"\begin{tabular}{lr}" in lines
    assert lines[lines.index(r"\midrule") + 1 : lines.index(r"\bottomrule")] == [
        r"crop & 901\,$\pm$\,1, n=2 \\",
        r"none & 110\,$\pm$\,10 \\",
        r"shift & \textbf{310\,$\pm$\,10} \\",
    ]
