"""No study or report pools runs across an edit of anything that they were made from."""

import json
import shutil
from pathlib import Path

import cv2
import gymnasium
import numpy as np
import pytest
from helpers import CARTPOLE, ROOT, TINY, grid_file

import pixelrl
from pixelrl.report.results import read_study
from pixelrl.storage import sources
from pixelrl.storage.run_folder import find_runs
from pixelrl.support.files import read_rows

pytestmark = pytest.mark.usefixtures("in_this_process")

BASE = TINY | {"task": "gym:arms:Arm-v0", "frames": 12, "warmup_frames": 8, "action_repeat": 1}
REGISTERING = "import gymnasium\ngymnasium.register('Arm-v0', entry_point='arms.env:Arm')\n"
ARM = """
from toys import Spot

class Arm(Spot):
    def __init__(self, model="", log="", scores=""):
        super().__init__()
        self.scores = scores
        if log:
            with open(log, "a") as file:
                file.write("opened")

    def step(self, action):
        import shaping

        return super().step(action)

    def close(self):
        if self.scores:
            with open(self.scores, "a") as file:
                file.write("closed")
"""
FILES = {
    "arms/__init__.py": REGISTERING,
    "arms/env.py": ARM,
    "arms/plots.py": "COLOUR = 1\n",
    "arms/assets/hand.xml": '<mujoco model="1"/>',
    "shaping.py": "BONUS = 1\n",
    "models/scene.xml": '<mujoco><compiler meshdir="meshes"/><include file="parts/arm.xml"/></mujoco>',
    "models/parts/arm.xml": '<mujoco model="1"><asset><mesh file="link.obj"/></asset></mujoco>',
    "models/meshes/link.obj": "v 1 0 0",
    "maze.txt": "1 wall",
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    gymnasium.registry.pop("Arm-v0", None)


@pytest.fixture
def ablate(cli):
    def run(seeds, *flags, **base):
        status, text = cli("ablate", grid_file(base=BASE | base, grid={"seed": seeds}), "--out", "study", *flags)
        assert status == 0, text
        return text

    return run


def edit(name):
    Path(name).write_text(Path(name).read_text().replace("1", "2"))


def stale_seeds(folder):
    return [run.seed for run in read_study(Path(folder)) if run.status == "stale"]


@pytest.mark.parametrize(
    ("edited", "model", "named"),
    [
        ("shaping.py", "", "the module shaping"),
        ("arms/assets/hand.xml", "", "arms/assets/hand.xml"),
        ("models/parts/arm.xml", "models/scene.xml", "models/scene.xml"),
        ("models/meshes/link.obj", "models/scene.xml", "models/scene.xml"),
        ("maze.txt", "maze.txt", "maze.txt"),
        ("models/meshes/link.obj", "models", "folder models"),
    ],
)
def test_a_study_starts_new_runs_after_an_edit_of_its_environment(ablate, edited, model, named):
    ablate([1], env_args={"model": model})
    edit(edited)
    said = ablate([1, 2], env_args={"model": model})
    assert f"{named} has changed" in said and "2 of 2 runs" in said
    assert len(find_runs(Path("study"))) == 3 and not stale_seeds("study")


def test_what_cannot_change_a_run_makes_none_stale(ablate):
    for name in ("arm.log", "scores.csv"):
        Path(name).write_text("of an earlier run")
    env_args = {"model": "models/scene.xml", "log": "arm.log", "scores": "scores.csv"}
    ablate([1], env_args=env_args)
    edit("arms/plots.py")
    Path("shaping.py").write_text("BONUS = 1  # a comment\r\n")
    Path("models/parts/arm.xml").write_text(FILES["models/parts/arm.xml"].replace("<asset>", "\n <!-- b --> <asset>"))
    assert "1 of 2 runs" in ablate([1, 2], env_args=env_args) and not stale_seeds("study")


def test_a_module_that_only_the_environments_workers_import_is_watched():
    run = pixelrl.train(**BASE, envs=2).out
    assert {"the module arms.env", "the module shaping"} <= json.loads((run / "meta.json").read_text())[
        "sources"
    ].keys()


def test_an_installed_environment_is_watched(ablate, monkeypatch):
    Path("site-packages").mkdir()
    shutil.move("arms", "site-packages")
    monkeypatch.syspath_prepend(Path("site-packages").absolute())
    ablate([1])
    edit("site-packages/arms/assets/hand.xml")
    assert "the package arms has changed" in ablate([1], "--dry-run")


def test_mujocos_release_is_watched(cli, monkeypatch):
    for seed, release in ((1, "4.0"), (2, "4.1")):
        monkeypatch.setattr(sources, "version", lambda name, release=release: release)
        pixelrl.train(**CARTPOLE, obs="state", seed=seed)
    assert "the release of mujoco has changed" in cli("report", "runs")[1]


@pytest.mark.parametrize("setting", ["init_from", "encoder_from"])
def test_the_run_that_others_start_from_is_watched(ablate, setting):
    pixelrl.train(**BASE, out="teacher")
    ablate([1], **{setting: "teacher"})
    pixelrl.train(**BASE | {"eval_episodes": 2}, out="teacher", resume=True)
    assert "0 of 1 runs" in ablate([1], **{setting: "teacher"})
    pixelrl.train(**BASE | {"frames": 40}, out="teacher", resume=True)
    assert "the policy of teacher has changed" in ablate([1], "--dry-run", **{setting: "teacher"})
    shutil.rmtree("teacher")
    assert "0 of 1 runs" in ablate([1], **{setting: "teacher"})


def test_a_report_on_a_folder_keeps_apart_runs_that_saw_other_pictures(cli):
    Path("pictures").mkdir()
    for seed, level in ((1, 0), (2, 9), (3, 9)):
        cv2.imwrite("pictures/one.png", np.full((16, 16, 3), level, np.uint8))
        pixelrl.train(**BASE, aug="overlay(folder=pictures)", seed=seed)
    for flags, seeds in (((), {"2", "3"}), (["--keep-stale"], {"1", "2", "3"})):
        assert "the folder pictures has changed" in cli("report", "runs", *flags)[1]
        assert {row["seed"] for row in read_rows(Path("runs/data/scores.csv")) if row["score"]} == seeds


def test_all_of_the_demonstrations_are_watched():
    episode = Path("shown/monday/episode.npz")
    episode.parent.mkdir(parents=True)
    episode.write_bytes(bytes(100_000))
    before = sources.checksum(("demonstrations", "shown"))
    Path("shown/.DS_Store").write_text("left by a file manager")
    assert sources.checksum(("demonstrations", "shown")) == before
    episode.write_bytes(bytes(99_999) + b"1")
    assert sources.checksum(("demonstrations", "shown")) != before


def test_only_a_run_that_goes_on_after_an_edit_is_of_two_experiments(capsys):
    pixelrl.train(**BASE, out="run")
    edit("shaping.py")
    pixelrl.train(**BASE, out="run", resume=True)
    assert "the module shaping has changed" in capsys.readouterr().err and not stale_seeds("run")
    pixelrl.train(**BASE | {"frames": 20}, out="run", resume=True)
    assert stale_seeds("run") == [1]


@pytest.fixture
def edit_pixelrl(tmp_path, monkeypatch):
    """Appends a line to a file in a copy of the package, which is then taken for the one that runs."""
    copy = Path(shutil.copytree(ROOT / "pixelrl", tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__")))
    monkeypatch.setattr(pixelrl, "__file__", str(copy / "__init__.py"))

    def append(name, line):
        with (copy / name).open("a") as file:
            print(line, file=file)
        sources.pixelrl_checksum.cache_clear()

    yield append
    sources.pixelrl_checksum.cache_clear()


def test_an_edit_of_pixelrl_counts_if_it_can_reach_a_run(ablate, edit_pixelrl):
    ablate([1])
    edit_pixelrl("report/page.py", "TITLE = 2")
    edit_pixelrl("agents/tqc.py", "# a comment")
    assert "0 of 1 runs" in ablate([1])
    edit_pixelrl("encoders/small.py", "SCALE = 2")
    assert "pixelrl's own code has changed" in (said := ablate([1], "--dry-run")) and "1 of 1 runs" in said
    said = ablate([1, 2], "--keep-stale")
    assert "1 of 2 runs to do" in said and "kept, although pixelrl's own code has changed" in said
    assert not stale_seeds("study") and stale_seeds("study/runs") == [1]


def test_a_study_of_an_earlier_release_is_kept_until_it_would_hold_runs_of_two(cli):
    shutil.copytree(ROOT / "tests/fixtures/format-2-study", "study")
    grid = Path(shutil.copy(ROOT / "tests/fixtures/stored-study.yaml", "."))
    old = grid.read_text()
    assert "0 of 2 runs" in cli("ablate", grid, "--out", "study")[1] and not stale_seeds("study")

    grid.write_text(old.replace("[4, 8]", "[4, 8, 2]"))
    assert "3 of 3 runs" in cli("ablate", grid, "--out", "study", "--dry-run")[1]
    assert "1 of 3 runs" in cli("ablate", grid, "--out", "study", "--dry-run", "--keep-stale")[1]

    grid.write_text(old.replace("frames: 160", "frames: 168"))
    assert "2 of 2 runs" in cli("ablate", grid, "--out", "study")[1] and len(find_runs(Path("study"))) == 2
    assert "0 of 2 runs" in cli("ablate", grid, "--out", "study")[1] and not stale_seeds("study")
