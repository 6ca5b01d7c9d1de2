"""Runs and studies as the releases stored them. The studies were made from fixtures/stored-study.yaml."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import yaml
from helpers import ROOT

import pixelrl
from pixelrl.migrate.settings import migrated
from pixelrl.report.results import read_study
from pixelrl.settings.agents import PLAIN
from pixelrl.settings.budget import limits_in
from pixelrl.settings.resolve import as_stored, resolve
from pixelrl.storage.run_folder import RunFolder, find_runs, policy_header, read_config
from pixelrl.storage.settling import read_file
from pixelrl.support.files import read_rows

pytestmark = pytest.mark.usefixtures("without_figures")
FIXTURES = ROOT / "tests/fixtures"
CONFIGS = sorted(str(path.relative_to(FIXTURES)) for path in FIXTURES.glob("format-*/config.yaml"))


def copy_of(name):
    return Path(shutil.copytree(FIXTURES / name, name))


def written(name):
    return yaml.safe_load((FIXTURES / name).read_text())


@pytest.mark.parametrize("name", CONFIGS)
def test_a_stored_config_repeats_its_run_when_given_as_a_file(name):
    config, then = read_config(FIXTURES / name), written(name)
    del then["format_version"]
    if then.pop("follows_budget", ""):
        assert limits_in(config.model_dump()) == {"warmup_frames": 4000, "eval_every": 50_000, "lr_decay_frames": 0}
    if then["task"].startswith("gym:"):
        then["render"] = "own"
    if "shifts" in name:
        then |= {"train_shift": "paint_hard", "eval_shifts": "paint_easy"}
    assert then.items() <= config.model_dump().items()
    assert resolve(read_file(FIXTURES / name)[0]) == config
    assert as_stored(policy_header((FIXTURES / name).with_name("policy.safetensors"))["config"]) == config


def test_what_format_1_lacked_does_not_come_from_todays_defaults(monkeypatch):
    for name, value in {"noise_hold": 7, "recency": 3.0, "scale_rewards": True}.items():
        monkeypatch.setitem(PLAIN, name, value)
    config = read_config(FIXTURES / "format-1/config.yaml")
    assert (config.noise_hold, config.recency, config.scale_rewards) == (1, 1.0, False)
    assert "recency" not in migrated(written("format-1-ppo/config.yaml"), 1)


@pytest.mark.parametrize(("task", "render"), [("gym:Pendulum-v1", "own"), ("walker-walk", "lean")])
def test_format_1_saw_a_gymnasium_tasks_own_picture(task, render):
    stored = {"preset": "fast", "task": task, "render": "lean"}
    for settings in (migrated(stored, 1), migrated(stored | {"images": "guessed"}, 3)):
        assert (settings["images"], settings["render"]) == ("all", render)


def test_a_run_of_a_users_agent_gains_an_option_that_was_added_since():
    stored = written("format-2-cut/config.yaml") | {"agent": "not_importable:Agent", "own_option": "3"}
    del stored["format_version"], stored["recency"]
    config = as_stored(stored)
    assert (config.recency, config.own_option, config.quantiles) == (PLAIN["recency"], "3", 4)


# Both were stopped at frame 200 of 320, within an episode. The scores are those of the release's own `pixelrl eval`.
@pytest.mark.parametrize(("name", "score"), [("format-2-cut", 0.1328), ("format-2-envs", 0.1221)])
def test_a_cut_run_of_format_2_evaluates_resumes_and_reports(cli, name, score):
    run = RunFolder(copy_of(name))
    logged = read_rows(run / "train.csv")
    assert pixelrl.evaluate(run.path).score == pytest.approx(score, abs=2e-4)

    status, text = cli("train", "--out", run.path, "--resume", "--frames", 360)
    assert status == 0 and "Resuming at 200" in text and "no longer exact" not in text
    rows = read_rows(run / "train.csv")
    assert [old.items() <= new.items() for old, new in zip(logged, rows, strict=False)] == [True] * len(logged)
    assert len(rows) > len(logged) and {row["episode_frames"] for row in rows} == {"120"}
    assert run.finished(360) and yaml.safe_load((run / "config.yaml").read_text())["format_version"] == 4
    assert (run.config().warmup_frames, run.config().lr_decay_frames) == (80, 400_000), "those that it began with"
    assert cli("report", run.path)[0] == 0


@pytest.mark.parametrize(
    ("name", "scores"),
    [("format-1-study", [0.4204, 0.7382]), ("format-2-study", [0.132, 0.4073]), ("format-3-study", [0.1857, 0.1393])],
)
def test_a_stored_study_repeats_nothing_and_can_be_extended(cli, name, scores):
    study, grid = copy_of(name), Path(shutil.copy(FIXTURES / "stored-study.yaml", "."))
    runs = find_runs(study)
    assert [pixelrl.evaluate(run.path).score for run in runs] == pytest.approx(scores, abs=2e-4)

    status, text = cli("ablate", grid, "--out", study, "--dry-run")
    assert status == 0 and "0 of 2 runs" in text

    grid.write_text(grid.read_text().replace("frames: 160", "frames: 200").replace("[4, 8]", "[4]"))
    assert cli("ablate", grid, "--out", study)[0] == 0
    assert {run.config().value_optimiser for run in find_runs(study)} == {"same"}
    if name == "format-3-study":  # whose schedules followed its budget, so that a longer run is another one
        assert sorted(run.saved_frames() for run in find_runs(study)) == [160, 160, 200]
        return
    assert find_runs(study) == runs and [run.saved_frames() for run in runs] == [200, 160]
    assert [row["frames"] for row in read_rows(runs[0] / "eval.csv")] == ["160", "200"]
    assert [row["frames"] for row in read_rows(study / "tables/seeds.csv")] == ["200"]


def test_scores_under_the_old_meaning_of_a_shift_keep_it_under_another_name(cli):
    """Its release trained it under color_hard, scored it under color_easy, and later under color_hard+light."""
    run = RunFolder(copy_of("format-2-shifts"))
    (stored,) = read_study(run.path)
    assert (run.config().train_shift, run.config().eval_shifts) == ("paint_hard", "paint_easy")
    assert set(stored.scores) == {"none", "paint_easy", "paint_hard+light"}

    for shift, path in stored.pictures.items():
        then = cv2.imread(path)
        assert pixelrl.evaluate(run.path, shift=shift).score == pytest.approx(stored.scores[shift], abs=2e-4)
        assert np.abs(cv2.imread(path).astype(int) - then).mean() < 1
    pixelrl.evaluate(run.path, shift="color_easy", episodes=1)
    (both,) = read_study(run.path)
    assert both.scores.items() > stored.scores.items() and len(set(both.pictures.values())) == 4

    flags = ("--frames", 240, "--eval-shifts", "color_easy", "--eval-episodes", 1)
    assert cli("train", "--out", run.path, "--resume", *flags)[0] == 0
    for table in ("eval.csv", "eval_episodes.csv"):
        assert [row["shift"] for row in read_rows(run / table)] == ["paint_easy", "none", "color_easy", "none"]


@pytest.mark.parametrize("name", ["format-1", "format-2-cut", "format-3-cut"])
def test_a_stored_run_gives_its_policy_and_its_critics_to_a_new_one(cli, name):
    status, text = cli("train", "--config", FIXTURES / name / "config.yaml", "--init-from", FIXTURES / name)
    assert status == 0 and "afresh" not in text


def test_a_cut_run_of_format_3_acts_exports_and_goes_on_as_its_release_did(cli):
    run, image = copy_of("format-3-cut"), np.random.RandomState(0).randint(256, size=(16, 16, 3), dtype=np.uint8)
    assert pixelrl.load(run).act(image) == pytest.approx([-0.0043815], abs=2e-6)
    assert cli("export", run)[0] == 0
    (exported,) = onnxruntime.InferenceSession(run / "policy.onnx").run(None, {"obs": np.stack([image] * 3)[None]})
    assert exported[0] == pytest.approx([-0.0043815], abs=2e-6)
    pixelrl.train(out=run, resume=True)
    assert pixelrl.load(run).act(image) == pytest.approx([-0.054158], abs=2e-3)
