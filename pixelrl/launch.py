"""Starting or resuming a run in its folder."""

import json
import os
import platform
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count, takewhile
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
from pixelrl.support.plugins import blaming
from pixelrl.support.terminal import note
from pixelrl.training.callbacks import Callback, checked_callback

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


def default_folders(config: Config) -> Iterator[RunFolder]:
    """runs/NAME, runs/NAME-2, and so on."""
    name = re.sub(r"[^\w.-]+", "_", f"{config.task}-{config.agent}-seed{config.seed}")
    return (RunFolder(Path("runs") / (name if number == 1 else f"{name}-{number}")) for number in count(1))


def claim_new_folder(config: Config) -> RunFolder:
    """Only one process can make a folder, so runs that start together each get their own."""
    for folder in default_folders(config):
        try:
            folder.path.mkdir(parents=True)
            break
        except OSError:
            if not folder.path.exists():  # taking its lock will fail too, and say why
                break
    return folder


def last_default_folder(config: Config) -> RunFolder | None:
    made = takewhile(lambda folder: folder.path.exists(), default_folders(config))
    return next((folder for folder in reversed(list(made)) if folder.holds_run()), None)


def describe_machine(trainer: "Trainer") -> dict[str, Any]:
    from pixelrl.backend.devices import describe

    compute = trainer.agent.compute
    operations = sorted(compute.kernels.used if compute.kernels else ())
    return {
        "renderer": trainer.collector.envs[0].renderer,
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
            note(f"In meta.json, {key} was {before[key]}, and is now {machine[key]}: it may not repeat bit for bit.")
    if before.get("versions", {}).get("pixelrl", __version__) != __version__:
        note(f"The run was made by pixelrl {before['versions']['pixelrl']}: it will not repeat bit for bit.")
    recorded, now = sources.recorded(before) if resumed else {}, sources.checksums(sources.source_names(config))
    for name in sources.changed(recorded, now):
        note(f"Warning: {name} has changed since this run began. From here on it is another experiment.")
    used = {name: sorted({*recorded.get(name, ()), checksum}) for name, checksum in now.items()}
    versions = {"pixelrl": __version__, "python": platform.python_version()} | {n: version(n) for n in LIBRARIES}
    meta = {"format_version": FORMAT_VERSION, "pixels": config.pixels, **machine, "sources": used, "versions": versions}
    folder.rewrite_evaluations()
    write_atomically(folder / "config.yaml", config_text(config))
    write_atomically(folder / "meta.json", json.dumps(meta, indent=2) + "\n")


def announce(config: Config, trainer: "Trainer", machine: dict[str, Any], folder: RunFolder) -> None:
    pixels = config.pixels
    if machine["renderer"].endswith("lean") and "lean" not in pixels:
        pixels += ", drawn lean"
    note(
        f"{config.agent} on {config.task} ({pixels}), seeing {trainer.agent.spec.describe()},"
        f" {machine['device']}, updates in {machine['precision']} by {machine['updates']}: {folder.path}"
    )
    if not trainer.learner.waits:
        note("Acting does not wait for learning here, so this run cannot be repeated bit for bit.")
    sources.remark_on_tests(config, parse_shifts(config.eval_shifts))


def launch(
    file: str | os.PathLike[str] | None,
    settings: Mapping[str, Any],
    out: str | os.PathLike[str] | None,
    resume: bool,
    allow_imports: bool,
    callbacks: Sequence[Callback | str],
    started: float,
    source: Any = None,
) -> Result:
    given, file_out, file_resume = read_file(Path(file)) if file else ({}, None, False)
    given, out, resume = given | typed(settings), out or file_out, resume or file_resume
    folder = RunFolder(Path(out).expanduser()) if out else last_default_folder(resolve(given)) if resume else None
    config = settle(given, folder, resume, allow_imports)
    if folder:
        folder.meta()  # refuses a damaged or a newer one
    own_callbacks = [checked_callback(callback) for callback in callbacks]

    # Imported only now, so that a slip in the settings is reported without waiting for torch.
    from pixelrl.backend.compute import choose_compute
    from pixelrl.build.trainer import make_trainer, open_environments, run_with_watchers
    from pixelrl.training.progress import Clock
    from pixelrl.training.saver import Saver

    with ExitStack() as cleanup:
        compute, resuming = choose_compute(config.machine), bool(folder and folder.policy.exists())
        envs, evaluation_envs = open_environments(config, folder, source, compute.cuda_index, cleanup)
        trainer = make_trainer(config, envs, compute, cleanup, Clock(started), resuming)

        folder = folder or claim_new_folder(config)
        cleanup.enter_context(folder.lock())
        settle(given, folder, resume, allow_imports)  # another process may have begun here meanwhile
        (saver := Saver(config, folder, trainer)).restore(trainer)
        record(folder, config, machine := describe_machine(trainer), trainer.frames > 0)
        announce(config, trainer, machine, folder)
        with blaming([name for name in callbacks if isinstance(name, str)], only_in_their_files=True):
            run_with_watchers(config, trainer, saver, evaluation_envs, own_callbacks)
    return Result(folder.path, trainer.progress.score, trainer.frames, trainer.seconds)


def train(
    task: "str | Callable[..., Any] | gymnasium.Env[Any, Any] | None" = None,
    *,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    config: str | os.PathLike[str] | None = None,
    allow_imports: bool = False,
    callbacks: Sequence[Callback | str] = (),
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
    return launch(config, settings, out, resume, allow_imports, callbacks, started, source)
