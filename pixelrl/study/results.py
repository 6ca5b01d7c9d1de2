"""Reading a study's runs back."""

from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from pixelrl.core import Array
from pixelrl.errors import InputError, shorten
from pixelrl.settings.presets import Values
from pixelrl.storage.run_folder import RunFolder, find_runs
from pixelrl.storage.scores import last_returns, scene
from pixelrl.study.grid import arm_label
from pixelrl.study.jobs import FAILED
from pixelrl.study.manifest import damaged, read_manifest
from pixelrl.support.files import read_rows

FLAT_SHARE = 0.1


@dataclass
class Run:
    arm: str
    task: str
    seed: int
    budget: int
    pixels: str
    folder: RunFolder
    episodes: int | None = None
    shifts: str = "none"
    backgrounds: str | None = None
    """These three are how the grid wants it scored."""
    own_backgrounds: str = ""
    """Those that training scored it on."""
    stale: str = ""
    status: str = "missing"
    """finished, flat, unfinished, failed or missing. The first two have scores."""
    hardware: str = ""
    updates: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    """At the budget, for each shift."""
    success_rate: float | None = None
    pictures: dict[str, Path] = field(default_factory=dict)
    training: Array = field(default_factory=lambda: np.zeros((0, 3)))
    evaluations: Array = field(default_factory=lambda: np.zeros((0, 3)))
    """Both have rows of frames, minutes and return."""


def _from_manifest(root: Path) -> list[Run]:
    try:
        runs = [Run(**entry | {"folder": RunFolder(root / entry["folder"])}) for entry in read_manifest(root)["runs"]]
    except (KeyError, TypeError):
        raise damaged(root) from None
    for run in runs:
        if (run.folder / "config.yaml").exists():
            config = run.folder.config()
            extended = run.folder.saved_frames() >= run.budget + config.action_repeat
            run.pixels, run.budget = config.pixels, config.frames if extended else run.budget
            run.own_backgrounds = config.backgrounds
    return runs


def _telling_settings(experiments: list[Values]) -> list[str]:
    """Few settings that tell apart all the different experiments on each task."""
    names: list[str] = []
    groups = len({each["task"] for each in experiments})
    for name in dict.fromkeys(chain(*experiments)):
        split = len({tuple(map(each.get, ("task", *names, name))) for each in experiments})
        if name != "seed" and split > groups:
            names, groups = [*names, name], split
    return names


def _from_folders(root: Path) -> list[Run]:
    configs = {folder: folder.config() for folder in find_runs(root)}
    experiments = [config.experiment() | {"precision": config.precision} for config in configs.values()]
    names = _telling_settings(experiments)
    labels = (arm_label({name: each[name] for name in names if name in each}) for each in experiments)
    return [
        Run(label, c.task, c.seed, c.frames, c.pixels, folder, own_backgrounds=c.backgrounds)
        for label, (folder, c) in zip(labels, configs.items(), strict=True)
    ]


def _curve(rows: list[dict[str, str]], column: str) -> Array:
    return np.array([(row["frames"], row["seconds"], row[column]) for row in rows], float).reshape(-1, 3) / [1, 60, 1]


def _read(run: Run) -> None:
    folder = run.folder
    evaluations = read_rows(folder / "eval.csv")
    run.training = _curve(read_rows(folder / "train.csv"), "episode_return")
    run.evaluations = _curve([row for row in evaluations if row["shift"] == "none"], "return_mean")
    meta = folder.meta()
    run.hardware = meta.get("hardware", "")
    if "precision" in meta:
        run.updates = (
            f"{meta['precision']} by {meta.get('updates', 'compiled code' if meta.get('compiled') else 'PyTorch')}"
        )
    if not len(run.evaluations) or run.evaluations[-1, 0] < run.budget:
        run.status = "failed" if (folder / FAILED).exists() else "unfinished" if folder.holds_run() else "missing"
        return
    run.status, run.success_rate = "finished", folder.latest("eval.csv", "success_rate")
    usual = run.own_backgrounds if run.backgrounds is None else run.backgrounds
    for shown, returns in last_returns(folder, run.own_backgrounds).items():
        is_usual = shown == scene(shown.shift, usual)
        other_pictures = shown.backgrounds != scene(shown.shift, usual).backgrounds
        unusual = filter(None, [(shown.backgrounds or "procedural") * other_pictures, shown.render])
        label = shown.shift if is_usual else f"{shown.shift} ({', '.join(unusual)})"
        run.pictures[label] = shown.picture_in(folder)
        asked = is_usual and shown.shift in ("none", *run.shifts.split(","))
        run.scores[label] = float(np.mean(returns[: run.episodes if asked else None]))
        if asked and len(returns) < (run.episodes or 0):
            run.stale = "; ".join(filter(None, [run.stale, f"{label} has only {len(returns)} episodes"]))


def _mark_flat(runs: list[Run]) -> None:
    """Flat: less than a tenth of the way from the task's first, untrained episodes to its best score."""
    for task in {run.task for run in runs}:
        scored = [run for run in runs if run.task == task and run.scores]
        if firsts := [run.training[0, 2] for run in scored if len(run.training)]:
            start, best = np.mean(firsts), max(run.scores["none"] for run in scored)
            for run in scored:
                if run.scores["none"] <= start + FLAT_SHARE * max(best - start, 0):
                    run.status = "flat"


def _refuse_pooling(runs: list[Run]) -> None:
    arms: dict[str, Run] = {}
    cells: dict[tuple[str, str], Run] = {}
    seeds: dict[tuple[str, str, int], Run] = {}
    for run in runs:
        clashes = {
            "pixels": (other := arms.setdefault(run.arm, run), other.pixels, run.pixels),
            "budgets": (other := cells.setdefault((run.arm, run.task), run), other.budget, run.budget),
        }
        for what, (other, theirs, ours) in clashes.items():
            if theirs != ours:
                raise InputError(
                    f"The arm {shorten(run.arm)} would pool different {what}: {theirs} in {other.folder.path},"
                    f" and {ours} in {run.folder.path}. Make them equal, or report them apart."
                )
        if (other := seeds.setdefault((run.arm, run.task, run.seed), run)) is not run:
            raise InputError(f"{other.folder.path} and {run.folder.path} are the same run. Move one away.")


def read_study(root: Path) -> list[Run]:
    runs = _from_manifest(root) or _from_folders(root)
    if not runs:
        raise InputError(f"There are no runs in {root}. Give the --out of `pixelrl ablate`, or a folder of runs.")
    _refuse_pooling(runs)
    for run in runs:
        try:
            _read(run)
        except InputError:
            raise
        except (KeyError, ValueError, TypeError) as error:
            raise InputError(
                f"A CSV file in {run.folder.path} is damaged ({error!r}). Restore it from a copy."
            ) from None
    _mark_flat(runs)
    return runs
