"""A study's own file. It lists the grid's runs, and keeps the presets' values as they were when the study began."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pixelrl.errors import InputError
from pixelrl.migrate.studies import migrated_manifest
from pixelrl.settings.files import FORMAT_VERSION, check_version
from pixelrl.settings.presets import Preset
from pixelrl.study.jobs import Job
from pixelrl.support.files import write_atomically

MANIFEST = "study.json"


@dataclass
class Manifest:
    runs: list[dict[str, Any]] = field(default_factory=list)
    presets: dict[str, Preset] = field(default_factory=dict)
    added_seeds: dict[str, int] = field(default_factory=dict)
    """How many seeds --until-decided has given each arm beyond the grid's. Empty if it has never been used."""


def read_manifest(study: Path) -> Manifest:
    """It is empty for a folder without one."""
    path = study / MANIFEST
    try:
        stored = json.loads(path.read_bytes())
        check_version(stored["format_version"], path)
        manifest = migrated_manifest(stored)
        presets = {name: Preset(**each) for name, each in manifest["presets"].items()}
        added_seeds = {arm: int(count) for arm, count in manifest["added_seeds"].items()}
        return Manifest(list(manifest["runs"]), presets, added_seeds)
    except (FileNotFoundError, NotADirectoryError):
        return Manifest()
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        raise damaged(study) from None


def damaged(study: Path) -> InputError:
    return InputError(f"{study / MANIFEST} is damaged. Restore it, or delete it and run `pixelrl ablate` again.")


def write_manifest(study: Path, jobs: Sequence[Job], presets: dict[str, Preset], added_seeds: dict[str, int]) -> None:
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
        }
        for job in jobs
    ]
    manifest = {"format_version": FORMAT_VERSION, **asdict(Manifest(runs, presets, added_seeds))}
    write_atomically(study / MANIFEST, json.dumps(manifest, indent=1))
