"""One run of a study: its folder, and doing it."""

import contextlib
import hashlib
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from pixelrl.launch import train
from pixelrl.settings.config import Config
from pixelrl.settings.files import config_text
from pixelrl.storage.run_folder import RunFolder, find_runs
from pixelrl.study.grid import Grid
from pixelrl.support.files import read_rows, write_atomically

SETTINGS, LOG, FAILED = "job.yaml", "log.txt", "failed.txt"


@dataclass(frozen=True)
class Job:
    arm: str
    config: Config
    folder: RunFolder

    def __str__(self) -> str:
        return f"{self.config.task}, {self.arm}, seed {self.config.seed}"

    @property
    def finished(self) -> bool:
        return self.folder.finished(self.config.frames)

    @property
    def arguments(self) -> list[str]:
        return ["train", "--config", str(self.folder / SETTINGS), "--out", str(self.folder.path), "--resume"]

    @property
    def log(self) -> Path:
        return self.folder / LOG

    def frames_done(self) -> int:
        rows = read_rows(self.folder / "train.csv")
        return min(int(rows[-1]["frames"]), self.config.frames) if rows else 0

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


def run_here(folder: Path) -> None:
    """For a cluster's worker: a run in this very process, so that it gets the scheduler's signals."""
    with (folder / LOG).open("a", encoding="utf-8", buffering=1) as file, contextlib.redirect_stderr(file):
        try:
            train(config=folder / SETTINGS, out=folder, resume=True)
        except Exception as error:
            print(f"pixelrl: {error}", file=file)
            raise


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text).strip("_")[:40]


def plan(grid: Grid, out: Path) -> list[Job]:
    """A run that exists is found by its settings, so renaming an arm or adding an axis repeats nothing."""
    existing = {grid.identity(folder.config()): folder for folder in find_runs(out / "runs")}
    jobs = []
    for cell in grid.cells:
        config = cell.config
        digest = hashlib.sha256(repr(grid.identity(config.model_copy(update={"seed": 0}))).encode()).hexdigest()[:8]
        path = out / "runs" / _slug(config.task) / f"{_slug(cell.arm)}-{digest}" / f"seed{config.seed}"
        jobs.append(Job(cell.arm, config, existing.get(grid.identity(config), RunFolder(path))))
    return jobs
