"""The settings that a run starts or goes on with: from the command, from a file, and from what it has stored."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from pixelrl.errors import InputError
from pixelrl.migrate.settings import migrated
from pixelrl.settings.agents import FIELDS
from pixelrl.settings.config import Config
from pixelrl.settings.conversion import explain, key_name, typed
from pixelrl.settings.files import read_mapping
from pixelrl.settings.own_code import imports, refuse_imports
from pixelrl.settings.presets import NO_PRESET
from pixelrl.settings.resolve import refuse_changes, resolve
from pixelrl.storage.run_folder import RunFolder


class Placement(BaseModel):
    out: str | None = None
    resume: bool = False


def read_file(path: Path) -> tuple[dict[str, Any], str | None, bool]:
    """A config file's settings, and its `out` and `resume`, which belong to the command."""
    mapping, version = read_mapping(path)
    command = {key_name(key): mapping.pop(key) for key in list(mapping) if key_name(key) in ("out", "resume")}
    try:
        place = Placement(**command)
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from None
    return typed(migrated({key_name(key): value for key, value in mapping.items()}, version)), place.out, place.resume


def settle(given: Mapping[str, Any], folder: RunFolder, resume: bool, allow_imports: bool) -> Config:
    """The config to run. On a resume that is the stored one, with the operational settings given now."""
    if not folder.holds_run():
        return resolve(given)
    if not resume:
        raise InputError(f"{folder.path} already holds a run. Add --resume to go on with it, or choose another --out.")
    stored = folder.config()
    refuse_changes(stored.model_dump(), {name: given[name] for name in given if name in FIELDS}, folder.path)
    if not allow_imports:
        refuse_imports(stored, *(imports(stored).keys() - given.keys()))
    config = resolve(stored.model_dump() | dict(given), presets={stored.preset: NO_PRESET})
    refuse_changes(stored.model_dump(), config.model_dump(), folder.path)  # now a user's settings have one spelling
    return config
