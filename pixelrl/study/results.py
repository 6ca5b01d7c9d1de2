"""Reading a study's runs back."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pixelrl.core import Array
from pixelrl.errors import InputError, shorten
from pixelrl.settings.config import Config, Experiment
from pixelrl.settings.files import FORMAT_VERSION, check_version
from pixelrl.storage.run_folder import RunFolder, find_runs
from pixelrl.study.grid import arm_label
from pixelrl.study.jobs import FAILED, Job
from pixelrl.support.files import read_rows, write_atomically

MANIFEST = "study.json"
FLAT_SHARE = 0.1


@dataclass
class Run:
    arm: str
    task: str
    seed: int
    budget: int
    pixels: str
    folder: RunFolder
    status: str = "missing"
    """finished, flat, unfinished, failed or missing. The first two have scores."""
    hardware: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    """At the budget, for each shift."""
    training: Array = field(default_factory=lambda: np.zeros((0, 3)))
    evaluations: Array = field(default_factory=lambda: np.zeros((0, 3)))
    """Both have rows of frames, minutes and return."""


def write_manifest(out: Path, jobs: Sequence[Job]) -> None:
    """The grid's runs, so that a report can name those that never started."""
    runs = [
        {
            "arm": job.arm,
            "task": job.config.task,
            "seed": job.config.seed,
            "budget": job.config.frames,
            "pixels": job.config.pixels,
            "folder": job.folder.path.relative_to(out).as_posix(),
        }
        for job in jobs
    ]
    write_atomically(out / MANIFEST, json.dumps({"format_version": FORMAT_VERSION, "runs": runs}, indent=1))


def _from_manifest(path: Path) -> list[Run]:
    try:
        manifest = json.loads(path.read_bytes())
        check_version(manifest["format_version"], path)
        runs = [Run(**entry | {"folder": RunFolder(path.parent / entry["folder"])}) for entry in manifest["runs"]]
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Running `pixelrl ablate` again rewrites it.") from None
    for run in runs:
        if (run.folder / "config.yaml").exists():
            config = run.folder.config()
            run.pixels, run.budget = config.pixels, max(config.frames, run.budget)
    return runs


def _telling_settings(configs: list[Config]) -> list[str]:
    """Few settings that tell apart all the different experiments on each task."""
    names: list[str] = []
    groups = len({config.task for config in configs})
    for name in (*Experiment.model_fields, "precision"):
        split = len({(config.task, *(getattr(config, key) for key in (*names, name))) for config in configs})
        if name != "seed" and split > groups:
            names, groups = [*names, name], split
    return names


def _from_folders(root: Path) -> list[Run]:
    configs = {folder: folder.config() for folder in find_runs(root)}
    names = _telling_settings(list(configs.values()))
    return [
        Run(arm_label({name: getattr(c, name) for name in names}), c.task, c.seed, c.frames, c.pixels, folder)
        for folder, c in configs.items()
    ]


def _curve(rows: list[dict[str, str]], column: str) -> Array:
    return np.array([(row["frames"], row["seconds"], row[column]) for row in rows], float).reshape(-1, 3) / [1, 60, 1]


def _read(run: Run) -> None:
    folder = run.folder
    evaluations = read_rows(folder / "eval.csv")
    run.training = _curve(read_rows(folder / "train.csv"), "episode_return")
    run.evaluations = _curve([row for row in evaluations if row["shift"] == "none"], "return_mean")
    run.hardware = folder.meta().get("hardware", "")
    if not len(run.evaluations) or run.evaluations[-1, 0] < run.budget:
        run.status = "failed" if (folder / FAILED).exists() else "unfinished" if folder.holds_run() else "missing"
        return
    run.status, last = "finished", int(run.evaluations[-1, 0])
    later = defaultdict(list)
    for row in read_rows(folder / "later_episodes.csv"):
        if int(row["frames"]) == last:
            later[row["shift"]].append(float(row["return"]))
    at_budget = {row["shift"]: float(row["return_mean"]) for row in evaluations if int(row["frames"]) == last}
    run.scores = (
        {"none": at_budget["none"]} | {shift: float(np.mean(each)) for shift, each in later.items()} | at_budget
    )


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
    runs = _from_manifest(root / MANIFEST) if (root / MANIFEST).exists() else _from_folders(root)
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
