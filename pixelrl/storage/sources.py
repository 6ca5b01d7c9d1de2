"""What decides a run beside its settings: the code of the user's modules, and the pictures that training shows."""

import ast
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pixelrl.settings.config import Config
from pixelrl.settings.expression import parse, walk
from pixelrl.settings.own_code import imports
from pixelrl.settings.tasks import GYM_PREFIX
from pixelrl.settings.visual_shifts import WITH_PICTURES, VisualShift
from pixelrl.support.clip_files import clip_files
from pixelrl.support.plugins import import_module
from pixelrl.support.terminal import note

OWN_PICTURES = "the set of overlay's own pictures"
BYTES_OF_EACH_FILE = 2**16


def source_names(config: Config) -> tuple[tuple[str, str], ...]:
    """Pairs of `module` or `folder`, and its name. The folder without a name stands for the overlay's own pictures."""
    calls = [call for text in (config.aug, config.options.get("strong_aug", "none")) for call in walk(parse(text))]
    named = [call.name for call in calls]
    for setting, value in imports(config).items():
        named += [] if setting.endswith("aug") else value.removeprefix(GYM_PREFIX).split("+")
    folders = [str(call.settings.get("folder", "")) for call in calls if call.name == "overlay"]
    clips = [str(call.settings.get("folder", "")) for call in calls if call.name == "chroma_key"]
    folders += filter(None, [*clips, config.train_backgrounds])
    modules = {("module", name.partition(":")[0]) for name in named if ":" in name}
    return tuple(sorted(modules | {("folder", name) for name in folders}))


def _file_checksums(folder: str) -> list[str]:
    checksums = []
    for path in clip_files(folder):
        with path.open("rb") as file:
            checksums.append(_digest(b"%d" % path.stat().st_size + file.read(BYTES_OF_EACH_FILE)))
    return checksums


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _checksum(kind: str, name: str) -> str:
    if kind == "folder":
        return _digest("".join(_file_checksums(name)).encode()) if name else "scattered shapes"
    path = Path(getattr(import_module(name), "__file__", None) or "")
    # Comments and line ends do not count.
    return _digest(ast.unparse(ast.parse(path.read_bytes())).encode()) if path.suffix == ".py" else ""


def checksums(names: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """This imports the modules."""
    return {f"the {kind} {name}" if name else OWN_PICTURES: _checksum(kind, name) for kind, name in names}


def recorded(meta: Mapping[str, Any]) -> dict[str, list[str]]:
    """Every version of each that a run has trained with. In format 1 the overlay showed the background's clouds."""
    return {OWN_PICTURES: ["clouds"]} if meta.get("format_version") == 1 else dict(meta.get("sources", {}))


def changed(before: Mapping[str, list[str]], now: Mapping[str, str]) -> list[str]:
    return [name for name, checksum in now.items() if set(before.get(name, ())) - {checksum}]


def warn_of_shared_pictures(config: Config, shifts: Sequence[VisualShift]) -> None:
    """A test on pictures that training showed is no test of generalisation."""
    if config.backgrounds and any(shift.has(WITH_PICTURES) for shift in shifts):
        tested = set(_file_checksums(config.backgrounds))
        for kind, name in source_names(config):
            shown = kind == "folder" and name and Path(name).expanduser().exists()
            if shown and (shared := tested.intersection(_file_checksums(name))):
                note(f"Warning: training shows {len(shared)} of the files in {config.backgrounds} too, from {name}.")
