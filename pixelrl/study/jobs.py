"""One run of a study: its folder, and how far it is."""

import hashlib
import re
import shutil
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pixelrl.settings.config import Config
from pixelrl.settings.conversion import flag
from pixelrl.settings.files import config_text
from pixelrl.settings.visual_shifts import UNSHIFTED, VisualShift, parse_shifts
from pixelrl.storage import sources
from pixelrl.storage.run_folder import RunFolder, find_runs
from pixelrl.storage.scores import last_returns, scene
from pixelrl.study.grid import Grid
from pixelrl.support.files import write_atomically

SETTINGS, LOG, FAILED = "job.yaml", "log.txt", "failed.txt"
ONLY_IN_TRAINING = ("precision", "eval_every", "snapshot_every", "log_images")


@dataclass(frozen=True)
class Job:
    arm: str
    config: Config
    folder: RunFolder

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
        config, played = self.config, last_returns(self.folder, self.folder.config().backgrounds)
        wanted = dict.fromkeys([UNSHIFTED, *parse_shifts(config.eval_shifts)])
        return [
            shift for shift in wanted if len(played.get(scene(shift, config.backgrounds), ())) < config.eval_episodes
        ]

    def stale(self, sources_now: Mapping[str, str]) -> str:
        """What differs from the grid, and only training it again could mend. Empty if nothing does."""
        reasons = [f"{name} has changed" for name in sources.changed(sources.recorded(self.folder.meta()), sources_now)]
        if self.trained:
            then, now = self.folder.config().model_dump(), self.config.model_dump()
            reasons += [
                f"it ran with {flag(name)} {then[name]}" for name in ONLY_IN_TRAINING if then[name] != now[name]
            ]
        return "; ".join(reasons)

    @property
    def log(self) -> Path:
        return self.folder / LOG

    @property
    def begun(self) -> bool:
        """A worker has written to its log since `prepare`."""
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


def plan(grid: Grid, out: Path) -> list[Job]:
    """A run that exists is found by its settings, so renaming an arm or adding an axis repeats nothing.

    One that has gone past the budget cannot give a score at it, and a new one starts beside it.
    """
    existing = defaultdict(list)
    for folder in find_runs(out / "runs"):
        existing[grid.identity(folder.config())].append((folder.saved_frames(), folder.path))
    jobs = []
    for cell in grid.cells:
        config, identity = cell.config, grid.identity(cell.config)
        if usable := [each for each in existing[identity] if each[0] < config.frames + config.action_repeat]:
            path = max(usable)[1]
        else:
            arm = [each for each in identity if each != ("seed", config.seed)]
            digest = hashlib.sha256(repr(arm).encode()).hexdigest()[:8]
            name = f"seed{config.seed}" + f"-{config.frames}" * bool(existing[identity])
            path = out.joinpath("runs", _slug(config.task), f"{_slug(cell.arm)}-{digest}", name)
        jobs.append(Job(cell.arm, config, RunFolder(path)))
    return jobs
