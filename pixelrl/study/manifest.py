"""A study's own file. It lists the grid's runs, and keeps the presets' values as they were when the study began."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pixelrl.errors import InputError
from pixelrl.settings.files import FORMAT_VERSION, check_version
from pixelrl.settings.presets import Preset
from pixelrl.study.jobs import Job
from pixelrl.support.files import write_atomically

MANIFEST = "study.json"
FORMAT_1_PRESETS = Path(__file__).with_name("format_1_presets.json")


def read_manifest(study: Path) -> dict[str, Any]:
    """Its `runs` and its `presets`. Both are empty for a folder without one."""
    path = study / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        check_version(manifest["format_version"], path)
        presets = json.loads(FORMAT_1_PRESETS.read_bytes()) if manifest["format_version"] == 1 else manifest["presets"]
        return {"runs": list(manifest["runs"]), "presets": {name: Preset(**each) for name, each in presets.items()}}
    except (FileNotFoundError, NotADirectoryError):
        return {"runs": [], "presets": {}}
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError):
        raise damaged(study) from None


def damaged(study: Path) -> InputError:
    return InputError(f"{study / MANIFEST} is damaged. Restore it, or delete it and run `pixelrl ablate` again.")


def write_manifest(study: Path, jobs: Sequence[Job], stale: Sequence[str], presets: Mapping[str, Preset]) -> None:
    """With every run, so that a report can name those that never started."""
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
            "stale": reason,
        }
        for job, reason in zip(jobs, stale, strict=True)
    ]
    recipes = {name: asdict(preset) for name, preset in presets.items()}
    manifest = {"format_version": FORMAT_VERSION, "runs": runs, "presets": recipes}
    write_atomically(study / MANIFEST, json.dumps(manifest, indent=1))
