"""Reading a study's runs back."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from pixelrl.core import Array
from pixelrl.errors import InputError, shorten
from pixelrl.migrate.studies import updates_computed_by
from pixelrl.settings.config import Config
from pixelrl.settings.labels import arm_label
from pixelrl.settings.presets import Values
from pixelrl.settings.tasks import EPISODE_FRAMES, parse_task
from pixelrl.settings.visual_shifts import GB_COLOURS
from pixelrl.storage import sources
from pixelrl.storage.run_folder import RunFolder, find_runs
from pixelrl.storage.scores import Scene, last_returns, scene
from pixelrl.storage.study_file import FAILED, damaged, read_manifest
from pixelrl.support.files import read_rows

FLAT_SHARE = 0.1
BUNDLES = {"preset", "agent", "obs"}
"""Each of these changes many other settings, too many for an arm's name."""


@dataclass
class Run:
    arm: str
    task: str
    seed: int
    budget: int
    pixels: str
    folder: RunFolder
    point: Values = field(default_factory=dict)
    """Its value on each of the grid's axes, other than the task and the seed."""
    section: str = ""
    """The name of its entry under the grid's `arms`, if there is one."""
    episodes: int | None = None
    shifts: str = "none"
    backgrounds: str | None = None
    gb_data: str = ""
    """Those four say how the grid wants the run scored."""
    own_folders: tuple[str, str] = ("", "")
    """The `backgrounds` and the `gb_data` that training scored it on."""
    stale: str = ""
    """Why it is of another experiment than the study's other runs, if it is."""
    remark: str = ""
    """How it differs from the grid in ways that change no weight."""
    status: str = "missing"
    """finished, flat, stale, unfinished, failed or missing. The first two have scores."""
    settings: Values = field(default_factory=dict)
    """Those that decide its weights."""
    checksums: dict[str, list[str]] = field(default_factory=dict)
    """Of the user's code and files, in every version that it trained with."""
    source_names: tuple[tuple[str, str], ...] = ()
    tested_on: dict[str, str] = field(default_factory=dict)
    """The folder of backgrounds, for each shift that had one."""
    hardware: str = ""
    updates: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    """At the budget, for each shift."""
    asked: set[str] = field(default_factory=set)
    """Those of the scores that the grid asks for."""
    success_rate: float | None = None
    pictures: dict[str, Path] = field(default_factory=dict)
    training: Array = field(default_factory=lambda: np.zeros((0, 3)))
    evaluations: Array = field(default_factory=lambda: np.zeros((0, 3)))
    """Both have rows of frames, minutes and return."""

    @property
    def most_return(self) -> int | None:
        """The most that an episode can earn, if it is of the Control Suite, which pays from 0 to 1 for each frame."""
        if parse_task(self.task).kind != "suite" or self.task.startswith("lqr"):
            return None
        return min(self.settings.get("max_episode_frames", EPISODE_FRAMES), EPISODE_FRAMES)


def untrained_returns(runs: Sequence[Run]) -> list[float]:
    """What a policy earns on these runs' task before it has learnt: each run's first training episode.

    An episode with several starts may earn far more than a whole one does, as a walker is paid until it has fallen.
    So it counts for no more than the lowest score that any of the runs ever had.
    """
    lowest = min(run.evaluations[:, 2].min() for run in runs)
    return [
        min(run.training[0, 2], lowest) if run.settings.get("episode_starts", 1) > 1 else run.training[0, 2]
        for run in runs
        if len(run.training)
    ]


def _settings(config: Config) -> Values:
    return config.experiment() | {"precision": config.precision}


def _take_config(run: Run, config: Config) -> Run:
    run.pixels, run.settings, run.own_folders = config.pixels, _settings(config), (config.backgrounds, config.gb_data)
    run.checksums, run.source_names = sources.recorded_in(run.folder, config), sources.source_names(config)
    return run


def _from_manifest(root: Path) -> list[Run]:
    entries = read_manifest(root).runs
    try:
        for entry in entries:
            entry["folder"] = RunFolder(root / entry["folder"])
        runs = [Run(**entry) for entry in entries]
    except (KeyError, TypeError):
        raise damaged(root) from None
    for run in runs:
        if (run.folder / "config.yaml").exists():
            _take_config(run, config := run.folder.config())
            if run.folder.saved_frames() >= run.budget + config.action_repeat:  # the user has extended it
                run.budget = config.frames
    return runs


def _naming_settings(experiments: list[Values]) -> list[str]:
    """The settings that name the arms of a plain folder: those in which the runs of one task differ."""

    def kinds(*names: str) -> int:
        return len({tuple(map(each.get, names)) for each in experiments})

    candidates = [name for name in dict.fromkeys(chain(*experiments)) if name not in ("task", "seed")]
    telling: list[str] = []
    for name in candidates:
        if kinds("task", *telling, name) > kinds("task", *telling):
            telling.append(name)
    if BUNDLES.intersection(telling):
        return telling
    # A setting whose value also depends on the task would split an arm. The report's table of settings has it.
    differing = [name for name in candidates if kinds("task", name) > kinds("task")]
    return [name for name in differing if kinds(*telling, name) == kinds(*telling)]


def _from_folders(root: Path) -> list[Run]:
    configs = {folder: folder.config() for folder in find_runs(root)}
    names = _naming_settings([_settings(config) for config in configs.values()])
    runs = []
    for folder, config in configs.items():
        settings = _settings(config)
        point = {name: settings[name] for name in names if name in settings}
        run = Run(arm_label(point), config.task, config.seed, config.frames, config.pixels, folder, point)
        runs.append(_take_config(run, config))
    return runs


def _curve(rows: list[dict[str, str]], column: str) -> Array:
    return np.array([(row["frames"], row["seconds"], row[column]) for row in rows], float).reshape(-1, 3) / [1, 60, 1]


def _label(shown: Scene, usual: Scene) -> str:
    """The shift, and in brackets what else is unusual about the scene."""
    unusual = []
    if shown.gb_data and shown.gb_data != usual.gb_data:
        unusual.append(shown.gb_data)
    elif shown.pictures != usual.pictures:
        unusual.append(shown.pictures or "procedural")
    if not shown.gb_data and any(kind in shown.shift for kind in GB_COLOURS):
        unusual.append("drawn colours")
    if shown.render:
        unusual.append(shown.render)
    return f"{shown.shift} ({', '.join(unusual)})" if unusual else shown.shift


def _read(run: Run) -> None:
    folder = run.folder
    evaluations = read_rows(folder / "eval.csv")
    run.training = _curve(read_rows(folder / "train.csv"), "episode_return")
    run.evaluations = _curve([row for row in evaluations if row["shift"] == "none"], "return_mean")
    meta = folder.meta()
    run.hardware = meta.get("hardware", "")
    if "precision" in meta:
        run.updates = f"{meta['precision']} by {updates_computed_by(meta)}"
    # The last score is logged before the last save, and the policy is the last thing that a save writes.
    if not len(run.evaluations) or run.evaluations[-1, 0] < run.budget or not folder.finished(run.budget):
        run.status = "failed" if (folder / FAILED).exists() else "unfinished" if folder.holds_run() else "missing"
        return
    run.status, run.success_rate = "finished", folder.latest("eval.csv", "success_rate")
    usual_folders = run.own_folders if run.backgrounds is None else (run.backgrounds, run.gb_data)
    for shown, returns in last_returns(folder, *run.own_folders).items():
        label = _label(shown, usual := scene(shown.shift, *usual_folders))
        run.pictures[label] = shown.picture_in(folder)
        if shown.pictures:
            run.tested_on[label] = shown.pictures
        if asked := shown == usual and shown.shift in ("none", *run.shifts.split(",")):
            run.asked.add(label)
        run.scores[label] = float(np.mean(returns[: run.episodes if asked else None]))
        if asked and len(returns) < (run.episodes or 0):
            run.remark = "; ".join(filter(None, [run.remark, f"{label} has only {len(returns)} episodes"]))


def _mark_stale(runs: list[Run], keep: bool) -> None:
    """Where runs were made from different versions of a source, those with the latest run's version count."""
    scored = sorted((run for run in runs if run.scores), key=lambda run: run.folder.policy.stat().st_mtime_ns)
    for run, why in zip(scored, sources.why_stale([run.checksums for run in scored]), strict=True):
        run.stale = run.stale or why
        if run.stale and not keep:
            run.status, run.scores, run.success_rate = "stale", {}, None


def _mark_flat(runs: list[Run]) -> None:
    """Flat: less than a tenth of the way from the task's untrained return to the most that it pays.

    Where that is not known the best score stands in. It may itself be luck, so a run must also beat the spread of
    untrained returns.
    """
    for task in {run.task for run in runs if run.scores}:
        scored = [run for run in runs if run.task == task and run.scores]
        if not (untrained := untrained_returns(scored)):
            continue
        start, best = float(np.mean(untrained)), max(run.scores["none"] for run in scored)
        for run in scored:
            if run.most_return:
                least_gain = FLAT_SHARE * (run.most_return - start)
            else:
                least_gain = max(FLAT_SHARE * (best - start), float(np.std(untrained)))
            if run.scores["none"] <= start + least_gain:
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


def read_study(root: Path, keep_stale: bool = False) -> list[Run]:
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
    _mark_stale(runs, keep_stale or read_manifest(root).keeps_stale)
    _mark_flat(runs)
    return runs
