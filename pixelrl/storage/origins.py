"""Finding the sources of a run as it trains, and keeping their checksums in its folder.

Python itself says which of the user's modules the run has imported, so nothing here follows an import.
"""

import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pixelrl.migrate.studies import PIXELRL, migrated_sources
from pixelrl.settings.config import Config
from pixelrl.settings.own_code import CLASS_SETTINGS, imports
from pixelrl.storage import checksums
from pixelrl.storage.passed_task import PassedTask
from pixelrl.storage.run_folder import RunFolder
from pixelrl.storage.sources import (
    Source,
    called,
    calls_of,
    checksum,
    paths_among,
    recorded_in,
    script_of,
    source_names,
)
from pixelrl.support.loaded_code import files_of, is_installed
from pixelrl.support.terminal import note

READ_ONLY_AT_THE_START = ("policy", "critics")


def registrations(names: Collection[str]) -> list[Any]:
    """Gymnasium's entries for these ids. An id may leave its version out."""
    registry = getattr(sys.modules.get("gymnasium"), "registry", {})
    return [spec for spec in registry.values() if spec.id in names or spec.id.rpartition("-v")[0] in names]


def _modules_of_classes(config: Config) -> set[str]:
    classes = [call.name for call in calls_of(config)]
    classes += [name for key, value in imports(config).items() if key in CLASS_SETTINGS for name in value.split("+")]
    return {name.partition(":")[0] for name in classes if ":" in name}


def _models_with(module: str) -> Iterator[Source]:
    """A simulator opens its model out of Python's sight. So those in a package count, or those beside a lone module."""
    for place in files_of(module):
        beside = sorted(place.parent.iterdir()) if place.stem == module and place.is_file() else ()
        for path in (*checksums.files_below(place), *beside):
            if checksums.model_in(path) is not None:
                yield "path", _portable(path)


def _portable(path: Path) -> str:
    """From the current folder if it is in there, so that a project may be moved together with its runs."""
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()


class Origins:
    """Make this before the environment is opened, as that may write to a file that its arguments name."""

    def __init__(self, config: Config, passed: PassedTask | None, callback_modules: Collection[str]) -> None:
        self.config, self.passed, self.callback_modules = config, passed, callback_modules
        self.named = sorted({*source_names(config), *paths_among(passed.texts if passed else ())})
        paths = {source: Path(source[1]).expanduser() for source in self.named if source[0] == "path"}
        self.arguments = {source: (path, path.stat().st_size, checksum(source)) for source, path in paths.items()}

    def _outputs(self, has_trained: bool) -> set[str]:
        """The paths that the run writes to, such as an environment's log.

        A user may edit an input while the run trains. So by then a file is taken for an output only if it has grown.
        """
        return {
            called(source)
            for source, (path, size, before) in self.arguments.items()
            if checksum(source) != before
            and not (has_trained and path.is_file() and not checksums.begins_with(path, size, before))
        }

    def _found(self, loaded: Mapping[str, str]) -> dict[Source, str]:
        """The code that the run uses, each module with its file. `loaded` has the user's that have been imported."""
        task, passed = self.config.parsed_task, self.passed
        specs = registrations(passed.texts if passed else [task.name] if task.is_gymnasium else [])
        entries = [spec.entry_point for spec in specs]
        of_environment = {
            each.partition(":")[0] if isinstance(each, str) else each.__module__ for each in entries if each
        }
        of_environment |= passed.modules if passed else {task.module} if task.is_gymnasium else {"dm_control"}
        modules = (of_environment | _modules_of_classes(self.config)) - {""}

        registered = paths_among([spec.kwargs for spec in specs])
        found = {source: "" for source in registered if checksums.model_in(Path(source[1])) is not None}
        found |= dict.fromkeys(self.arguments, "")
        packages = {name.partition(".")[0] for name in modules} - {"pixelrl"}
        installed = {name for name in packages - {"__main__"} if any(map(is_installed, files_of(name)))}
        found |= {("package", name): "" for name in sorted(installed)}
        if "mujoco" in sys.modules or not task.is_gymnasium:  # its releases have changed both physics and pixels
            found["release", "mujoco"] = ""
        if own := packages - installed:
            only_callbacks = set(self.callback_modules) - modules
            found |= {("module", n): _portable(Path(file)) for n, file in loaded.items() if n not in only_callbacks}
        for name in sorted(own & {name.partition(".")[0] for name in of_environment} - {"__main__"}):
            found |= dict.fromkeys(_models_with(name), "")
        return found

    def _script(self) -> dict[str, str]:
        if self.passed:
            return {script_of(self.config): self.passed.code}
        task = self.config.parsed_task
        specs = registrations([task.name]) if task.kind == "gym" and not task.module else []
        for spec in specs:
            if getattr(spec.entry_point, "__module__", "") == "__main__":
                registered = PassedTask((spec.entry_point, spec.kwargs, spec.max_episode_steps))
                return {script_of(self.config): registered.which + registered.code}
        return {}

    def at_start(
        self, folder: RunFolder, loaded: Mapping[str, str], resumed: bool, scores_again: bool
    ) -> dict[str, Any]:
        """The entries of meta.json. It says which sources have changed since the run last went on."""
        versions = recorded_in(folder, self.config) if resumed else {}
        stored = migrated_sources(folder.meta())["found"] if resumed else []
        found = {(kind, name): file for kind, name, file in stored} | self._found(loaded)
        named = {source: "" for source in self.named if not (resumed and source[0] in READ_ONLY_AT_THE_START)}
        now = {called(source): checksum(source, file) for source, file in (named | found).items()} | self._script()
        for name in self._outputs(has_trained=False):
            now[name] = None
            versions.pop(name, None)
        trains = not folder.finished(self.config.frames)
        for name, each in now.items():
            if each is None or versions.setdefault(name, [each])[-1] == each or (name == PIXELRL and not trains):
                continue
            note(f"Warning: {name} has changed since this run began. What it does from now on is another experiment.")
            if trains or scores_again:
                versions[name] = [*versions[name], each]
        entries = {"sources": versions, "found": [[*source, file] for source, file in found.items()]}
        return entries | ({"passed_task": folder.meta().get("passed_task", self.passed.which)} if self.passed else {})

    def at_end(self, folder: RunFolder, loaded: Mapping[str, str]) -> None:
        """Add the modules that were imported only while it trained."""
        if not (meta := folder.meta()):
            return
        outputs = self._outputs(has_trained=True)
        versions = {name: each for name, each in meta["sources"].items() if name not in outputs}
        for source, file in self._found(loaded).items():
            if source[0] == "module" and called(source) not in versions and (each := checksum(source, file)):
                versions[called(source)] = [each]
                meta["found"].append([*source, file])
        if versions != meta["sources"]:
            with suppress(OSError):  # on a full disk, the failure to save is the one to report
                folder.write_meta(meta | {"sources": versions})
