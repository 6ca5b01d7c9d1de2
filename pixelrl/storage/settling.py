"""The settings that a run starts or goes on with: from the command, from a file, and from what it has stored."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from pixelrl.errors import InputError
from pixelrl.migrate.settings import migrated
from pixelrl.settings.agents import FIELDS
from pixelrl.settings.budget import limits_in, refuse_budget_without_update, without_fitted
from pixelrl.settings.config import Config
from pixelrl.settings.conversion import explain, key_name, typed
from pixelrl.settings.files import read_mapping
from pixelrl.settings.own_code import imports, refuse_imports
from pixelrl.settings.presets import NO_PRESET, PRESETS, Preset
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
    settings = typed(migrated({key_name(key): value for key, value in mapping.items()}, version))
    settings.pop("earlier_budgets", None)  # the history of the run that wrote the file
    return without_fitted(settings), place.out, place.resume


def settle(
    given: Mapping[str, Any],
    folder: RunFolder | None,
    resume: bool,
    allow_imports: bool,
    presets: Mapping[str, Preset] = PRESETS,
) -> Config:
    """The config to run. On a resume that is the stored one, with the operational settings given now."""
    if folder is None or not folder.holds_run():
        config = resolve(given, presets)
    elif resume:
        config = _resumed(dict(given), folder, allow_imports)
    else:
        raise InputError(f"{folder.path} already holds a run. Add --resume to go on with it, or choose another --out.")
    refuse_budget_without_update(config)
    return config


def _resumed(given: dict[str, Any], folder: RunFolder, allow_imports: bool) -> Config:
    stored = folder.config()
    before = stored.model_dump()
    # The options of a user's class are compared later, once importing it has given them one spelling.
    refuse_changes(before, {name: given[name] for name in given if name in FIELDS}, folder.path)
    if not allow_imports:
        refuse_imports(stored, *(imports(stored).keys() - given.keys()))

    # A config file may leave a schedule to the budget, where the run had been given a value.
    left_to_budget = limits_in(given)
    kept = {name: value for name, value in without_fitted(before).items() if name not in left_to_budget}
    config = resolve(kept | given, presets={stored.preset: NO_PRESET})
    refuse_changes(before, config.model_dump(), folder.path)

    # A run whose schedules moved on the way is unlike one that had them from its start, so its config must differ.
    moved = any(stored.experiment().get(name, value) != value for name, value in config.experiment().items())
    if moved and folder.saved_frames():
        return config.changed(earlier_budgets=[*stored.earlier_budgets, stored.frames])
    return config
