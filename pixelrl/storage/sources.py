"""What decides a run beside its settings: the code of the user's modules, and the pictures of an overlay."""

import ast
import hashlib
import inspect
from collections.abc import Mapping
from pathlib import Path

from pixelrl.settings.config import Config
from pixelrl.settings.expression import parse, walk
from pixelrl.settings.resolve import imports
from pixelrl.settings.tasks import GYM_PREFIX
from pixelrl.support.clip_files import clip_files
from pixelrl.support.plugins import import_module

BYTES_OF_EACH_FILE = 2**16


def source_names(config: Config) -> tuple[tuple[str, str], ...]:
    """Pairs of `module` or `folder`, and its name."""
    calls = [call for text in (config.aug, config.options.get("strong_aug", "none")) for call in walk(parse(text))]
    named = [call.name for call in calls]
    for setting, value in imports(config).items():
        named += [] if setting.endswith("aug") else value.removeprefix(GYM_PREFIX).split("+")
    modules = {("module", name.partition(":")[0]) for name in named if ":" in name}
    folders = {
        ("folder", str(call.settings["folder"]))
        for call in calls
        if call.name == "overlay" and call.settings.get("folder")
    }
    return tuple(sorted(modules | folders))


def _checksum(kind: str, name: str) -> str:
    digest = hashlib.sha256()
    if kind == "folder":
        for path in clip_files(name):
            with path.open("rb") as file:
                digest.update(b"%d" % path.stat().st_size + file.read(BYTES_OF_EACH_FILE))
    elif str(getattr(module := import_module(name), "__file__", "")).endswith(".py"):
        # Comments and line ends do not count.
        digest.update(ast.unparse(ast.parse(Path(inspect.getfile(module)).read_bytes())).encode())
    return digest.hexdigest()[:16]


def checksums(names: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """This imports the modules."""
    return {f"the {kind} {name}": _checksum(kind, name) for kind, name in names}


def changed(recorded: Mapping[str, list[str]], now: Mapping[str, str]) -> list[str]:
    """`recorded` has every version that a run has trained with."""
    return [name for name, checksum in now.items() if set(recorded.get(name, ())) - {checksum}]
