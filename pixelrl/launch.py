"""Starting or resuming a run in its folder."""

import os
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pixelrl import __version__
from pixelrl.errors import InputError
from pixelrl.settings.config import Config
from pixelrl.settings.conversion import typed
from pixelrl.settings.files import FORMAT_VERSION, config_text
from pixelrl.settings.presets import FAST_LEARNS_LITTLE, PRESETS
from pixelrl.settings.resolve import refuse_changes, resolve
from pixelrl.settings.tasks import FUNCTION_PREFIX
from pixelrl.settings.visual_shifts import parse_shifts
from pixelrl.storage import placing
from pixelrl.storage.origins import Origins
from pixelrl.storage.passed_task import PassedTask
from pixelrl.storage.run_folder import RunFolder, policy_header
from pixelrl.storage.settling import read_file, settle
from pixelrl.storage.sources import remark_on_tests
from pixelrl.support.files import write_atomically
from pixelrl.support.loaded_code import own_modules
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


def record(folder: RunFolder, config: Config, machine: dict[str, Any], made_from: dict[str, Any]) -> None:
    before = folder.meta()
    for key in EXACT_ON_THE_SAME:
        if before.get(key, machine[key]) != machine[key]:
            note(f"In meta.json, {key} was {before[key]}, and is now {machine[key]}: it may not repeat bit for bit.")
    if before.get("versions", {}).get("pixelrl", __version__) != __version__:
        note(f"The run was made by pixelrl {before['versions']['pixelrl']}: it will not repeat bit for bit.")
    versions = {"pixelrl": __version__, "python": platform.python_version()} | {n: version(n) for n in LIBRARIES}
    meta = {"format_version": FORMAT_VERSION, "pixels": config.pixels, **machine, **made_from, "versions": versions}
    folder.rewrite_evaluations()
    write_atomically(folder / "config.yaml", config_text(config))
    folder.write_meta(meta)


def announce(config: Config, trainer: "Trainer", machine: dict[str, Any], folder: RunFolder) -> None:
    pixels = config.pixels
    if machine["renderer"].endswith("lean") and "lean" not in pixels:
        pixels += ", drawn lean"
    note(
        f"{config.agent} on {config.task} ({pixels}), seeing {trainer.agent.spec.describe()},"
        f" {machine['device']}, updates in {machine['precision']} by {machine['updates']}: {folder.path}"
    )
    if config.preset == "fast" and config.obs == "pixels" and config.task in FAST_LEARNS_LITTLE:
        note(f"By default, this preset learns little on {config.task}. See docs/performance.md#the-whole-suite.")
    if not trainer.learner.waits:
        note("Acting does not wait for learning here, so this run cannot be repeated bit for bit.")
    remark_on_tests(config, parse_shifts(config.eval_shifts))


def _folder_and_task(
    given: dict[str, Any], out: str | os.PathLike[str] | None, resume: bool, passed: PassedTask | None
) -> tuple[RunFolder | None, dict[str, Any]]:
    """The run's folder, if it has one yet, and the settings with a name for an environment that was passed."""
    named = {"task": FUNCTION_PREFIX + passed.name} if passed and "task" not in given else {}
    if out:
        folder: RunFolder | None = RunFolder(Path(out).expanduser())
    else:
        folder = placing.last_default_folder(resolve(given | named), passed) if resume else None
    if passed and named and resume and folder and folder.holds_run():
        named["task"] = placing.stored_task(folder, passed)
    return folder, given | named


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
    passed, resume = None if source is None else PassedTask(source), resume or file_resume
    if passed:
        given.pop("task", None)
    folder, given = _folder_and_task(given | typed(settings), out or file_out, resume, passed)
    config = settle(given, folder, resume, allow_imports)
    if folder:
        folder.meta()  # refuses a damaged or a newer one
        if folder.policy.exists():  # config.yaml may have been edited, and the environment would then be blamed
            refuse_changes(policy_header(folder.policy)["config"], config.model_dump(), folder.path)
        placing.refuse_another_environments_score(folder, passed, config)
    own_callbacks = [checked_callback(callback) for callback in callbacks]
    origins = Origins(config, passed, {type(callback).__module__ for callback in own_callbacks})

    # Imported only now, so that a slip in the settings is reported without waiting for torch.
    from pixelrl.backend.compute import choose_compute
    from pixelrl.build.trainer import make_trainer, open_environments, run_with_watchers
    from pixelrl.envs.make import is_the_only_one
    from pixelrl.training.progress import Clock
    from pixelrl.training.saver import Saver

    with ExitStack() as in_folder, ExitStack() as cleanup:
        # Opening an environment resets it, and another process may be driving the same robot for this run.
        locks_first = folder is not None and (folder.path.exists() or is_the_only_one(source))
        if folder and locks_first:
            in_folder.enter_context(folder.lock())
        compute, resuming = choose_compute(config.machine), bool(folder and folder.policy.exists())
        envs, evaluation_envs, open_for_the_score = open_environments(config, folder, source, compute, cleanup)
        if (preset := PRESETS[config.preset]).waits_to_open(vars(config)):
            opened_with = config.environment
            presets = {config.preset: preset.having_opened(vars(config), envs[0].scene)}
            config = settle(given, folder, resume, allow_imports, presets)
            if config.environment != opened_with:
                cleanup.close()
                envs, evaluation_envs, open_for_the_score = open_environments(config, folder, source, compute, cleanup)
        trainer = make_trainer(config, envs, compute, cleanup, Clock(started), resuming)

        def loaded() -> dict[str, str]:
            return own_modules() | {name: file for env in envs for name, file in env.own_modules.items()}

        folder = folder or placing.claim_new_folder(config)
        if not locks_first:
            in_folder.enter_context(folder.lock())
        settle(given, folder, resume, allow_imports)  # another process may have begun here meanwhile
        (saver := Saver(config, folder, trainer)).restore(trainer)
        made_from = origins.at_start(folder, loaded(), trainer.frames > 0, saver.scoring_has_changed)
        record(folder, config, machine := describe_machine(trainer), made_from)
        announce(config, trainer, machine, folder)
        in_folder.callback(lambda: origins.at_end(folder, loaded()))  # once the environments have closed their files
        with blaming([name for name in callbacks if isinstance(name, str)], only_in_their_files=True):
            run_with_watchers(config, trainer, saver, evaluation_envs, open_for_the_score, own_callbacks)
    return Result(folder.path, trainer.progress.score, trainer.frames, trainer.seconds)


def train(
    task: "str | Callable[..., Any] | gymnasium.Env[Any, Any] | None" = None,
    *,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    config: str | os.PathLike[str] | None = None,
    allow_imports: bool = False,
    callbacks: Sequence[Callback | str] = (),
    task_name: str | None = None,
    **settings: Any,
) -> Result:
    """Train one run. The keywords are the flags of `pixelrl train`, with underscores.

    `task` may also be an environment of Gymnasium's or of dm_control's, or a function that makes one. It is then
    named after its code and its arguments, unless `task_name` names it. Bad input raises `InputError`.
    """
    started = time.perf_counter()
    source = None if isinstance(task, str) else task
    if task_name is not None and (source is None or not str(task_name).strip()):
        raise InputError("task_name is a name for an environment or a function that is passed as task. Leave it out.")
    if isinstance(task, str) or task_name:
        settings["task"] = task if source is None else f"{FUNCTION_PREFIX}{task_name}"
    return launch(config, settings, out, resume, allow_imports, callbacks, started, source)
