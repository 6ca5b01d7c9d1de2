"""The files of a run. Nothing here imports torch, so a study can read a thousand quickly."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from safetensors import SafetensorError, safe_open

from pixelrl.errors import InputError
from pixelrl.migrate.policies import migrated_header
from pixelrl.migrate.scores import RENAMED, migrated_shifts
from pixelrl.migrate.settings import migrated
from pixelrl.settings.config import Config
from pixelrl.settings.files import check_version, read_mapping
from pixelrl.settings.resolve import as_stored
from pixelrl.support.files import csv_text, read_rows, write_atomically
from pixelrl.support.locks import locked

POLICY_KEY = "pixelrl"
EPISODE_COLUMNS = ("frames", "shift", "episode", "return")


def read_config(path: Path) -> Config:
    """A run's config.yaml, or a study's job.yaml."""
    stored, version = read_mapping(path)
    try:
        return as_stored(migrated(stored, version))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def policy_header(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, framework="np") as file:
            header = json.loads(file.metadata()[POLICY_KEY])
        return migrated_header(header, check_version(header["format_version"], path))
    except FileNotFoundError:
        raise InputError(f"There is no policy at {path}. Give the folder of a run that has saved one.") from None
    except (SafetensorError, OSError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged, or is not a pixelrl policy ({error}). Copy it again.") from None


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @property
    def policy(self) -> Path:
        return self.path / "policy.safetensors"

    def holds_run(self) -> bool:
        names = ("config.yaml", "meta.json", "train.csv", "eval.csv", "policy.safetensors", "checkpoint", "tb")
        return any((self.path / name).exists() for name in names)

    def config(self) -> Config:
        return read_config(self.path / "config.yaml")

    def meta(self) -> dict[str, Any]:
        path = self.path / "meta.json"
        try:
            meta: dict[str, Any] = json.loads(path.read_bytes())
            check_version(meta["format_version"], path)
        except FileNotFoundError:
            return {}
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            raise InputError(f"{path} is damaged. Delete it: a resume writes it again.") from None
        return meta

    def write_meta(self, meta: dict[str, Any]) -> None:
        write_atomically(self.path / "meta.json", json.dumps(meta, indent=2) + "\n")

    def evaluations(self, table: str) -> list[dict[str, str]]:
        """The rows of eval.csv or eval_episodes.csv, with each shift under today's name."""
        rows = read_rows(self.path / table)
        if any(name in (row.get("shift") or "") for row in rows for name in RENAMED):
            _, version = read_mapping(self.path / "config.yaml")
            return [row | {"shift": migrated_shifts(row["shift"], version)} for row in rows]
        return rows

    def rewrite_evaluations(self) -> None:
        """Call this before writing config.yaml in today's format, as that says how their rows are read."""
        for table in ("eval.csv", "eval_episodes.csv"):
            if (rows := self.evaluations(table)) != read_rows(self.path / table):
                write_atomically(self.path / table, csv_text([list(rows[0]), *(list(row.values()) for row in rows)]))

    def latest(self, table: str, column: str) -> float | None:
        """A value in the last row of one of the run's CSV files. None if that row is missing or half written."""
        try:
            return float(read_rows(self.path / table)[-1][column])
        except (IndexError, KeyError, ValueError, TypeError):
            return None

    def saved_frames(self) -> int:
        return int(policy_header(self.policy)["frames"]) if self.policy.exists() else 0

    def finished(self, budget: int) -> bool:
        """Whether the run has trained for this budget, and has been evaluated and saved."""
        header = policy_header(self.policy) if self.policy.exists() else {}
        return bool(header and header["evaluated"] and header["frames"] >= budget)

    def wait_until_free(self) -> None:
        with FileLock(self.path / ".lock"):
            pass

    def lock(self) -> AbstractContextManager[None]:
        """Keeps other processes out of the folder, which it makes if need be."""
        taken = f"Another process is using {self.path}. Wait for it, or choose another --out."
        return locked(self.path / ".lock", taken, "Choose another --out.")


def policy_path(run: str | Path) -> Path:
    """A run's policy, or a policy file itself."""
    path = Path(run).expanduser()
    return path if path.suffix == ".safetensors" or path.is_file() else RunFolder(path).policy


def find_runs(root: Path) -> list[RunFolder]:
    """The runs at or below `root`."""
    if (root / "config.yaml").exists() and (root / "meta.json").exists():
        return [RunFolder(root)]
    return [run for child in sorted(root.glob("*/")) if not child.is_symlink() for run in find_runs(child)]
