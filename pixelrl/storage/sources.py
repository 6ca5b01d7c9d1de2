"""What decides a run beside its settings: the user's code, the pictures that training shows, and demonstrations."""

import ast
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pixelrl.migrate.studies import migrated_sources
from pixelrl.settings.config import Config
from pixelrl.settings.expression import parse, walk
from pixelrl.settings.own_code import CLASS_SETTINGS, imports
from pixelrl.settings.visual_shifts import GB_COLOURS, VisualShift
from pixelrl.storage.own_modules import own_files
from pixelrl.storage.scores import scene
from pixelrl.support.clip_files import clip_files
from pixelrl.support.plugins import import_module
from pixelrl.support.terminal import note

OWN_PICTURES = "the set of overlay's own pictures"
BYTES_OF_EACH_FILE = 2**16


def source_names(config: Config) -> tuple[tuple[str, str], ...]:
    """Pairs of a kind and a name. The `folder` without a name stands for the overlay's own pictures."""
    calls = [call for text in (config.aug, config.strong_view) for call in walk(parse(text))]
    classes = [call.name for call in calls]
    for setting, value in imports(config).items():
        if setting in CLASS_SETTINGS:
            classes += value.split("+")
    names = {("module", name.partition(":")[0]) for name in classes if ":" in name}
    if config.parsed_task.module:
        names |= {("module", config.parsed_task.module), ("environment", config.parsed_task.name)}

    folders = [str(call.settings.get("folder", "")) for call in calls if call.name == "overlay"]
    clips = [str(call.settings.get("folder", "")) for call in calls if call.name == "chroma_key"]
    folders += filter(None, [*clips, config.train_backgrounds])
    names |= {("folder", name) for name in folders}
    if demonstrations := config.options.get("demonstrations", ""):
        names.add(("demonstrations", str(demonstrations)))
    return tuple(sorted(names))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _file_checksums(folder: str) -> list[str]:
    checksums = []
    for path in clip_files(folder):
        with path.open("rb") as file:
            checksums.append(_digest(b"%d" % path.stat().st_size + file.read(BYTES_OF_EACH_FILE)))
    return checksums


def _checksum_of_all_below(root: Path) -> str:
    """Hidden files, which a file manager may leave, do not count."""
    checksums = []
    for path in [root] if root.is_file() else sorted(root.rglob("[!.]*")):
        if path.is_file():
            with path.open("rb") as file:
                checksums.append(hashlib.file_digest(file, "sha256").digest())
    return _digest(b"".join(checksums))


def _checksum_of_code(path: Path) -> str:
    """Comments and line ends do not count."""
    if path.suffix != ".py":
        return ""
    try:
        return _digest(ast.unparse(ast.parse(path.read_bytes())).encode())
    except SyntaxError:  # in a file that is imported only on some other path
        return _digest(path.read_bytes())


def _entry_modules(environment: str) -> list[str]:
    """The modules that Gymnasium would import to make it. A package often registers them without importing them."""
    import gymnasium

    specs = [spec for spec in gymnasium.registry.values() if environment in (spec.id, spec.id.rpartition("-v")[0])]
    return [spec.entry_point.partition(":")[0] for spec in specs if isinstance(spec.entry_point, str)]


def checksums(names: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """By a description of each source, as messages give it. This imports the named modules."""
    named = {name: import_module(name) for kind, name in names if kind == "module"}
    entries = [module for kind, name in names if kind == "environment" for module in _entry_modules(name)]
    files = own_files([*named, *entries])
    files |= {name: Path(getattr(module, "__file__", None) or "") for name, module in named.items()}
    found = {f"the module {name}": _checksum_of_code(path) for name, path in sorted(files.items())}
    for kind, name in names:
        if kind == "folder" and name:
            found[f"the folder {name}"] = _digest("".join(_file_checksums(name)).encode())
        elif kind == "folder":
            found[OWN_PICTURES] = "scattered shapes"
        elif kind == "demonstrations" and (root := Path(name).expanduser()).exists():
            found[f"the set of demonstrations in {name}"] = _checksum_of_all_below(root)
    return found


def recorded(meta: Mapping[str, Any]) -> dict[str, list[str]]:
    """For each source, the checksum of every version that a run has trained with."""
    return migrated_sources(meta)


def changed(before: Mapping[str, list[str]], now: Mapping[str, str]) -> list[str]:
    """A source of which the run recorded nothing is not known to have changed."""
    return [name for name, checksum in now.items() if set(before.get(name, ())) - {checksum}]


def shared_pictures(names: tuple[tuple[str, str], ...], backgrounds: str) -> dict[str, int]:
    """For each folder that training shows, how many of the files in `backgrounds` it has too, if any."""
    folders = [name for kind, name in names if kind == "folder" and name and Path(name).expanduser().exists()]
    tested = set(_file_checksums(backgrounds)) if folders else set()
    return {name: len(shared) for name in folders if (shared := tested.intersection(_file_checksums(name)))}


def remark_on_tests(config: Config, shifts: Sequence[VisualShift]) -> None:
    """Say where a test is not what it seems. One on pictures that training showed is no test of generalisation."""
    for folder in {scene(shift, config.backgrounds, config.gb_data).pictures for shift in shifts} - {""}:
        for name, count in shared_pictures(source_names(config), folder).items():
            note(f"Warning: training shows {count} of the files in {folder} too, from {name}.")
    if not config.gb_data and any(shift.has(GB_COLOURS) for shift in shifts):
        note("Colours are drawn from a distribution like DMControl-GB's. For its own, give --gb-data.")
