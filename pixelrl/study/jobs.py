"""One run of a study: its folder, and how far it is."""

import hashlib
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, count
from pathlib import Path
from typing import Any

from pixelrl.migrate.studies import PIXELRL
from pixelrl.settings.config import Config
from pixelrl.settings.conversion import flag
from pixelrl.settings.files import config_text
from pixelrl.settings.presets import Preset, Values
from pixelrl.settings.visual_shifts import UNSHIFTED, VisualShift, parse_shifts
from pixelrl.storage import sources
from pixelrl.storage.run_folder import RunFolder, find_runs
from pixelrl.storage.scores import last_returns, scene
from pixelrl.storage.study_file import FAILED, Manifest, save_manifest
from pixelrl.study.grid import Cell, Grid
from pixelrl.support.files import write_atomically

SETTINGS, LOG = "job.yaml", "log.txt"
LOGGING = ("eval_every", "snapshot_every", "log_images")


@dataclass(frozen=True)
class Job:
    arm: str
    config: Config
    folder: RunFolder
    replaces_stale: str = ""
    """If it is a new run beside one with the same settings, why that one cannot count."""
    kept_although: str = ""
    """Why it would be stale, if it is kept all the same."""
    section: str = ""
    point: Values = field(default_factory=dict)
    """Those two are its cell's."""

    def __str__(self) -> str:
        return f"{self.config.task}, {self.arm}, seed {self.config.seed}"

    @property
    def trained(self) -> bool:
        return self.folder.finished(self.config.frames)

    @property
    def finished(self) -> bool:
        return self.trained and not self.unscored()

    def unscored(self) -> list[VisualShift]:
        """The shifts under which its trained policy has played fewer episodes than the grid now asks for."""
        config, stored = self.config, self.folder.config()
        played = last_returns(self.folder, stored.backgrounds, stored.gb_data)
        wanted = dict.fromkeys([UNSHIFTED, *parse_shifts(config.eval_shifts)])
        scenes = {shift: scene(shift, config.backgrounds, config.gb_data) for shift in wanted}
        return [shift for shift, shown in scenes.items() if len(played.get(shown, ())) < config.eval_episodes]

    def other_logging(self) -> str:
        """How a trained run's logs differ from what the grid now asks for. Its weights are the same either way."""
        if not self.trained:
            return ""
        then, now = self.folder.config().model_dump(), self.config.model_dump()
        return "; ".join(f"it ran with {flag(name)} {then[name]}" for name in LOGGING if then[name] != now[name])

    @property
    def log(self) -> Path:
        return self.folder / LOG

    @property
    def begun(self) -> bool:
        """Whether a worker has written to its log since `prepare`."""
        return self.log.exists() and self.log.stat().st_mtime_ns > (self.folder / SETTINGS).stat().st_mtime_ns

    def frames_done(self) -> int:
        return min(int(self.folder.latest("train.csv", "frames") or 0), self.config.frames)

    def prepare(self) -> None:
        write_atomically(self.folder / SETTINGS, config_text(self.config))
        (self.folder / FAILED).unlink(missing_ok=True)

    def mark_failed(self, cause: object) -> str:
        lines = self.log.read_text(encoding="utf-8", errors="replace").splitlines() if self.log.exists() else []
        reason = " ".join([*lines[-1:], f"({str(cause).strip().splitlines()[0]})"])
        write_atomically(self.folder / FAILED, reason + "\n")
        return reason

    def drop_replay(self) -> None:
        if (self.folder / "checkpoint").exists():
            shutil.rmtree(self.folder / "checkpoint")


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_")[:40]


def _new_folder(cell: Cell, identity: tuple[Any, ...], out: Path, taken: Collection[RunFolder]) -> RunFolder:
    """The first free one of seed1, seed1-2, and so on."""
    config = cell.config
    digest = hashlib.sha256(repr([each for each in identity if each != ("seed", config.seed)]).encode()).hexdigest()
    parent = out.joinpath("runs", _slug(config.task), f"{_slug(cell.arm)}-{digest[:8]}")
    names = chain([f"seed{config.seed}"], (f"seed{config.seed}-{number}" for number in count(2)))
    return next(folder for name in names if (folder := RunFolder(parent / name)) not in taken)


def _all_go_on_alike(runs: Sequence[tuple[RunFolder, Config]]) -> bool:
    """Whether an earlier release began them all, and either it finished them all, or this one will finish them all."""
    now, histories = sources.pixelrl_checksum(), set()
    for folder, config in runs:
        history = sources.recorded_in(folder, config).get(PIXELRL, [now]) if folder.policy.exists() else [now]
        if history[-1] != now and sources.is_of_this_release(history[-1]):
            return False  # pixelrl has been edited since
        histories.add(tuple(dict.fromkeys(history if folder.finished(config.frames) else [*history, now])))
    return len(histories) == 1 and not sources.is_of_this_release(histories.pop()[0])


def plan(grid: Grid, out: Path, keep_stale: bool = False) -> list[Job]:
    """A run that exists is found by its settings, so renaming an arm or adding an axis repeats nothing.

    A new run starts beside one that is stale, or that has gone past the budget and so cannot give a score at it.
    An upgrade makes no run stale until the study would hold runs of both releases.
    """
    stored = {folder: folder.config() for folder in find_runs(out / "runs")}
    existing = defaultdict(list)
    for folder, config in stored.items():
        existing[grid.identity(config)].append(folder)
    present = sources.Present()

    @cache
    def changed(folder: RunFolder) -> list[str]:
        if not folder.policy.exists():
            return []  # it starts from nothing anyway
        config = stored[folder]
        return sources.changed(sources.recorded_in(folder, config), present.of(folder, sources.source_names(config)))

    def job_for(cell: Cell, forgiven: Callable[[str], bool]) -> Job:
        config, identity = cell.config, grid.identity(cell.config)
        job = partial(Job, cell.arm, config, section=cell.section, point=cell.point)
        reasons = {}
        for folder in existing[identity]:
            if folder.saved_frames() < config.frames + config.action_repeat:
                reasons[folder] = [f"{name} has changed" for name in changed(folder) if not forgiven(name)]
                if folder.policy.exists() and stored[folder].precision != config.precision:
                    reasons[folder].append(f"it ran with --precision {stored[folder].precision}")
        if usable := [folder for folder, why in reasons.items() if not why]:
            folder = max(usable, key=lambda each: (each.saved_frames(), not changed(each)))
            return job(folder, kept_although="; ".join(f"{name} has changed" for name in changed(folder)))
        why_new = min(map("; ".join, reasons.values()), key=len, default="")
        return job(_new_folder(cell, identity, out, stored), why_new)

    jobs = [job_for(cell, lambda _: keep_stale) for cell in grid.cells]
    if any(job.replaces_stale for job in jobs) and not keep_stale:
        upgraded = [job_for(cell, lambda name: name == PIXELRL) for cell in grid.cells]
        if _all_go_on_alike([(job.folder, job.config) for job in upgraded]):
            return upgraded
    return jobs


def write_manifest(
    study: Path, jobs: Sequence[Job], presets: dict[str, Preset], added_seeds: dict[str, int], keep_stale: bool = False
) -> None:
    """It lists every run, so that a report can name those that never started."""
    runs = [
        {
            "arm": job.arm,
            "task": job.config.task,
            "seed": job.config.seed,
            "budget": job.config.frames,
            "pixels": job.config.pixels,
            "folder": job.folder.path.relative_to(study).as_posix(),
            "episodes": job.config.eval_episodes,
            "shifts": job.config.eval_shifts,
            "backgrounds": job.config.backgrounds,
            "gb_data": job.config.gb_data,
            "remark": job.other_logging(),
            "section": job.section,
            "point": job.point,
        }
        for job in jobs
    ]
    save_manifest(study, Manifest(runs, presets, added_seeds, keep_stale))
