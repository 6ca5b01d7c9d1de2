"""All that a run is made from beside its settings, and whether two runs were made from the same.

Each source has a checksum. A run keeps them in its meta.json, under the names that messages give them, and adds one
when it goes on with a source that has changed. Runs are pooled only if they agree on every source that they share.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pixelrl
from pixelrl.migrate.studies import OWN_PICTURES, PIXELRL, migrated_sources
from pixelrl.settings.agents import FIELDS
from pixelrl.settings.config import Config
from pixelrl.settings.env_args import parse_env_args
from pixelrl.settings.expression import Call, parse, walk
from pixelrl.settings.visual_shifts import GB_COLOURS, VisualShift
from pixelrl.storage import checksums
from pixelrl.storage.passed_task import PassedTask
from pixelrl.storage.run_folder import RunFolder, policy_path
from pixelrl.storage.scores import scene
from pixelrl.support.clip_files import clip_files
from pixelrl.support.loaded_code import files_of
from pixelrl.support.terminal import note

Source = tuple[str, str]
"""A kind, and the name or the path that it is found by."""
Versions = dict[str, list[str]]
"""For each source, the checksum of every version that a run has trained with, in their order."""

CALLED = {
    "pixelrl": PIXELRL,
    "module": "the module {}",
    "package": "the package {}",
    "release": "the release of {}",
    "path": "the file or folder {}",
    "folder": "the folder {}",
    "shapes": OWN_PICTURES,
    "demonstrations": "the set of demonstrations in {}",
    "policy": "the policy of {}",
    "critics": "whether {} has a checkpoint with its critics",
}
# Presets are resolved into a run's settings, and the rest only starts runs or reads them.
DECIDES_NO_RUN = {"cli", "study", "report", "bench", "probe", "presets.py"}


def called(source: Source) -> str:
    return CALLED[source[0]].format(source[1])


def script_of(config: Config) -> str:
    """The name of the code that no module holds: what was passed to `train`, or what a script has registered."""
    return f"the script's code for {config.task}"


def paths_among(value: Any) -> Iterator[Source]:
    """The texts in an argument that name a file or a folder. One that holds the current folder is no input."""
    if isinstance(value, Mapping | list | tuple | set):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from paths_among(item)
    elif isinstance(value, str):
        path = os.path.realpath(os.path.expanduser(value)) if value.isprintable() else ""
        if os.path.isfile(path) or (os.path.isdir(path) and not Path.cwd().is_relative_to(path)):
            yield "path", value


def calls_of(config: Config) -> list[Call]:
    return [call for text in (config.aug, config.strong_view) for call in walk(parse(text))]


def source_names(config: Config) -> tuple[Source, ...]:
    """Those that the settings name. The code that a run imports is known only once it has: see origins.py."""
    calls = calls_of(config)
    folders = [str(call.settings.get("folder", "")) for call in calls if call.name in ("overlay", "chroma_key")]
    names = {("pixelrl", "")} | {("folder", name) for name in (*folders, config.train_backgrounds) if name}
    if any(call.name == "overlay" and not call.settings.get("folder") for call in calls):
        names.add(("shapes", ""))
    given = [
        ("demonstrations", str(config.options.get("demonstrations", ""))),
        ("policy", config.init_from or config.encoder_from),
        ("critics", config.init_from),
    ]
    own_options = [value for name, value in config.options.items() if name not in FIELDS]
    arguments = [parse_env_args(config.env_args), own_options, [call.settings for call in calls if call.is_own_code]]
    return tuple(sorted({*names, *(source for source in given if source[1]), *paths_among(arguments)}))


@cache  # an edit does not reach a process that has begun
def pixelrl_checksum() -> str:
    parts = [part for part in sorted(Path(pixelrl.__file__).parent.iterdir()) if part.name not in DECIDES_NO_RUN]
    files = (file for part in parts for file in (part, *checksums.files_below(part)) if file.name not in DECIDES_NO_RUN)
    return f"{pixelrl.__version__} {checksums.of_package(files)}"


def is_of_this_release(checksum: str) -> bool:
    return checksum.startswith(f"{pixelrl.__version__} ")


def checksum(source: Source, last_seen_at: str = "") -> str | None:
    """As it is now, or None if it is no longer there. This imports nothing."""
    kind, name = source
    path = Path(os.path.expanduser(name))
    match kind:
        case "pixelrl":
            return pixelrl_checksum()
        case "release":
            return version(name)
        case "shapes":
            return "scattered shapes"
        case "module" if files := [file for file in (Path(last_seen_at), *files_of(name)) if file.is_file()]:
            return checksums.of_module(files[0])
        case "package" if roots := [root for root in files_of(name) if root.name != "__init__.py"]:
            return checksums.of_package(file for root in roots for file in (root, *checksums.files_below(root)))
        case "path" if path.exists():
            return checksums.of_path(path)
        case "folder" if path.exists():
            return checksums.digest("".join(checksums.of_beginnings(clip_files(name))).encode())
        case "demonstrations" if path.exists():
            return checksums.of_all_below(path)
        case "policy" if policy_path(name).is_file():
            return checksums.of_policy(policy_path(name))
        case "critics" if policy_path(name).is_file():
            return "yes" if (path / "checkpoint").is_dir() else "no"
    return None


def recorded_in(folder: RunFolder, config: Config) -> Versions:
    versions = migrated_sources(folder.meta())["sources"]
    if ("shapes", "") not in source_names(config):
        versions.pop(OWN_PICTURES, None)
    return dict(versions)


class Present:
    """The sources of stored runs as they are now. Many runs share a few, so each is read once."""

    def __init__(self) -> None:
        self._checksum = cache(checksum)

    def of(self, folder: RunFolder, named: Iterable[Source]) -> dict[str, str]:
        """`named` are those of its settings. It adds those that the run found as it went."""
        found = [(source, "") for source in named]
        found += [((kind, name), file) for kind, name, file in migrated_sources(folder.meta())["found"]]
        now = {called(source): self._checksum(source, file) for source, file in found if source[0] in CALLED}
        return {name: each for name, each in now.items() if each is not None}


def changed(before: Versions, now: Mapping[str, str]) -> list[str]:
    """A source of which the run recorded nothing is not known to have changed."""
    return [name for name, each in now.items() if before.get(name, [each]) != [each]]


def why_stale(runs: Sequence[Versions]) -> list[str]:
    """For each of these runs, oldest first, why it cannot be pooled with the latest. Empty if it can.

    A run whose sources changed while it trained counts in one case: all the runs went on under the same new pixelrl.
    """
    edited = [[name for name, each in run.items() if len(each) > 1 and name != PIXELRL] for run in runs]
    whole = [run for run, names in zip(runs, edited, strict=True) if not names]
    latest: Versions = {}
    for run in sorted(whole, key=lambda run: len(run.get(PIXELRL, ())) <= 1):
        latest |= run
    return [
        "; ".join(f"{name} changed while it trained" for name in names)
        or "; ".join(f"{name} has changed" for name, each in run.items() if each != latest[name])
        for run, names in zip(runs, edited, strict=True)
    ]


def other_environment(folder: RunFolder, config: Config, source: Any) -> str:
    """Why the environment that would be opened now is not the one that this run trained on. Empty if it is."""
    meta, before = folder.meta(), recorded_in(folder, config)
    now = Present().of(folder, paths_among(parse_env_args(config.env_args)))
    if source is not None:
        if (passed := PassedTask(source)).which != meta.get("passed_task"):
            return "this environment is not known to be the one that it trained on"
        now[script_of(config)] = passed.code
    last = {name: each[-1:] for name, each in before.items()}
    return "; ".join(f"{name} has changed" for name in changed(last, now))


def shared_pictures(names: Iterable[Source], backgrounds: str) -> dict[str, int]:
    """For each folder that training shows, how many of the files in `backgrounds` it has too, if any."""
    folders = [name for kind, name in names if kind == "folder" and Path(name).expanduser().exists()]
    tested = set(checksums.of_beginnings(clip_files(backgrounds))) if folders else set()
    shared = {name: tested.intersection(checksums.of_beginnings(clip_files(name))) for name in folders}
    return {name: len(files) for name, files in shared.items() if files}


def remark_on_tests(config: Config, shifts: Sequence[VisualShift]) -> None:
    """Say where a test is not what it seems. One on pictures that training showed is no test of generalisation."""
    for folder in {scene(shift, config.backgrounds, config.gb_data).pictures for shift in shifts} - {""}:
        for name, count in shared_pictures(source_names(config), folder).items():
            note(f"Warning: training shows {count} of the files in {folder} too, from {name}.")
    if not config.gb_data and any(shift.has(GB_COLOURS) for shift in shifts):
        note("Colours are drawn from a distribution like DMControl-GB's. For its own, give --gb-data.")
