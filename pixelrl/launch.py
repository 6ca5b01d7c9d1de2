"""Starting or resuming a run in its folder."""

import json
import os
import platform
import re
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pixelrl import __version__
from pixelrl.settings.config import Config
from pixelrl.settings.conversion import typed
from pixelrl.settings.files import FORMAT_VERSION, config_text
from pixelrl.settings.resolve import resolve
from pixelrl.settings.tasks import FUNCTION_PREFIX
from pixelrl.settings.visual_shifts import parse_shifts
from pixelrl.storage import sources
from pixelrl.storage.run_folder import RunFolder
from pixelrl.storage.settling import read_file, settle
from pixelrl.support.files import write_atomically
from pixelrl.support.terminal import note

if TYPE_CHECKING:
    import gymnasium

    from pixelrl.training.loop import Trainer

LIBRARIES = ("torch", "numpy", "mujoco", "dm_control", "kornia", "gymnasium")
EXACT_ON_THE_SAME = ("renderer", "hardware", "precision", "threads", "updates")


@dataclass(frozen=True)
class Result:
    out: Path
    score: float
    frames: int
    seconds: float


def default_folder(config: Config, resume: bool) -> RunFolder:
    """The first free one of NAME, NAME-2, ...; to resume, the last one taken."""
    name = re.sub(r"[^\w.-]+", "_", f"{config.task}-{config.agent}-seed{config.seed}")
    folders = (RunFolder(Path("runs") / (name if number == 1 else f"{name}-{number}")) for number in count(1))
    taken = None
    while (folder := next(folders)).holds_run():
        taken = folder
    return taken if resume and taken else folder


def describe_machine(trainer: "Trainer") -> dict[str, Any]:
    from pixelrl.backend.devices import describe

    compute = trainer.agent.compute
    operations = sorted(compute.kernels.used if compute.kernels else ())
    return {
        "renderer": trainer.env.renderer,
        "hardware": describe(compute.device),
        "device": str(compute.device),
        "precision": compute.precision,
        "threads": compute.threads,
        "compiled": compute.compiles or bool(operations),
        "updates": trainer.agent.computed_by,
        "operations": operations,
    }


def record(folder: RunFolder, config: Config, machine: dict[str, Any], resumed: bool) -> None:
    before = folder.meta()
    for key in EXACT_ON_THE_SAME:
        if before.get(key, machine[key]) != machine[key]:
            note(f"In meta.json, {key} was {before[key]}, and is now {machine[key]}: it will not repeat bit for bit.")
    if before.get("versions", {}).get("pixelrl", __version__) != __version__:
        note(f"The run was made by pixelrl {before['versions']['pixelrl']}: it will not repeat bit for bit.")
    recorded, now = sources.recorded(before) if resumed else {}, sources.checksums(sources.source_names(config))
    for name in sources.changed(recorded, now):
        note(f"Warning: {name} has changed since this run began. From here on it is another experiment.")
    used = {name: sorted({*recorded.get(name, ()), checksum}) for name, checksum in now.items()}
    versions = {"pixelrl": __version__, "python": platform.python_version()} | {n: version(n) for n in LIBRARIES}
    meta = {"format_version": FORMAT_VERSION, "pixels": config.pixels, **machine, "sources": used, "versions": versions}
    write_atomically(folder / "config.yaml", config_text(config))
    write_atomically(folder / "meta.json", json.dumps(meta, indent=2) + "\n")


def launch(
    file: str | os.PathLike[str] | None,
    settings: Mapping[str, Any],
    out: str | os.PathLike[str] | None,
    resume: bool,
    allow_imports: bool,
    started: float,
    source: Any = None,
) -> Result:
    given, file_out, file_resume = read_file(Path(file)) if file else ({}, None, False)
    given, out, resume = given | typed(settings), out or file_out, resume or file_resume
    folder = RunFolder(Path(out).expanduser()) if out else default_folder(resolve(given), resume)
    config = settle(given, folder, resume, allow_imports)
    folder.meta()

    # Imported only now, so that a slip in the settings is reported without waiting for torch.
    from pixelrl.backend.compute import choose_compute
    from pixelrl.build.trainer import make_trainer

    with ExitStack() as cleanup:
        trainer = make_trainer(config, choose_compute(config), folder, cleanup, source, started)
        cleanup.enter_context(folder.lock())
        settle(given, folder, resume, allow_imports)  # another process may have begun here meanwhile
        trainer.restore()
        record(folder, config, machine := describe_machine(trainer), trainer.progress.frames > 0)
        drawn = ", drawn lean" * (machine["renderer"].endswith("lean") and "lean" not in config.pixels)
        note(
            f"{config.agent} on {config.task} ({config.pixels}{drawn}), seeing {trainer.env.spec.describe()},"
            f" {machine['device']}, updates in {machine['precision']} by {machine['updates']}: {folder.path}"
        )
        sources.warn_of_shared_pictures(config, parse_shifts(config.eval_shifts))
        progress = trainer.run()
    return Result(folder.path, progress.score, progress.frames, progress.seconds)


def train(
    task: "str | Callable[..., Any] | gymnasium.Env[Any, Any] | None" = None,
    *,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    config: str | os.PathLike[str] | None = None,
    allow_imports: bool = False,
    **settings: Any,
) -> Result:
    """Train one run. The keywords are the flags of `pixelrl train`, with underscores.

    `task` may also be a Gymnasium environment, or a function that makes one. Bad input raises `InputError`.
    """
    started = time.perf_counter()
    source = None if isinstance(task, str) else task
    if task is not None:
        name = getattr(task, "__name__", type(getattr(task, "unwrapped", task)).__name__)
        settings["task"] = task if source is None else FUNCTION_PREFIX + name
    return launch(config, settings, out, resume, allow_imports, started, source)
