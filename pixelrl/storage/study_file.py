"""A study's own file. It lists the grid's runs, and keeps the presets' values as they were when the study began."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pixelrl.errors import InputError
from pixelrl.migrate.studies import migrated_manifest
from pixelrl.settings.files import FORMAT_VERSION, check_version
from pixelrl.settings.presets import Preset
from pixelrl.support.files import write_atomically

MANIFEST = "study.json"
FAILED = "failed.txt"
"""In the folder of a run that failed."""


@dataclass
class Manifest:
    runs: list[dict[str, Any]] = field(default_factory=list)
    presets: dict[str, Preset] = field(default_factory=dict)
    added_seeds: dict[str, int] = field(default_factory=dict)
    """How many seeds --until-decided has given each arm beyond the grid's. Empty if it has never been used."""
    keeps_stale: bool = False
    """Whether `ablate --keep-stale` wrote it."""


def read_manifest(study: Path) -> Manifest:
    """It is empty for a folder without one."""
    path = study / MANIFEST
    try:
        stored = json.loads(path.read_bytes())
        check_version(stored["format_version"], path)
        manifest = migrated_manifest(stored)
        presets = {name: Preset(**each) for name, each in manifest["presets"].items()}
        added_seeds = {arm: int(count) for arm, count in manifest["added_seeds"].items()}
        return Manifest(list(manifest["runs"]), presets, added_seeds, bool(manifest.get("keeps_stale")))
    except (FileNotFoundError, NotADirectoryError):
        return Manifest()
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        raise damaged(study) from None


def damaged(study: Path) -> InputError:
    return InputError(f"{study / MANIFEST} is damaged. Restore it, or delete it and run `pixelrl ablate` again.")


def save_manifest(study: Path, manifest: Manifest) -> None:
    write_atomically(study / MANIFEST, json.dumps({"format_version": FORMAT_VERSION, **asdict(manifest)}, indent=1))
