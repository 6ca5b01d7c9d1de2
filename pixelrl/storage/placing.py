"""Which folder a run gets without --out, and which stored run an environment that is passed in Python belongs to."""

import re
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path

from pixelrl.errors import InputError
from pixelrl.settings.config import Config
from pixelrl.settings.tasks import FUNCTION_PREFIX
from pixelrl.storage.passed_task import PassedTask
from pixelrl.storage.run_folder import RunFolder
from pixelrl.storage.sources import script_of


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


def _latest_first(config: Config) -> list[RunFolder]:
    made = takewhile(lambda folder: folder.path.exists(), default_folders(config))
    return [folder for folder in made if folder.holds_run()][::-1]


def _ended_with_other_code(folder: RunFolder, passed: PassedTask | None, config: Config) -> bool:
    """A resume would then only hand back the score of another environment."""
    if passed is None or not folder.finished(config.frames):
        return False
    return bool(folder.meta().get("sources", {}).get(script_of(config), [passed.code])[-1] != passed.code)


def last_default_folder(config: Config, passed: PassedTask | None) -> RunFolder | None:
    """The run that --resume means without --out."""
    for folder in _latest_first(config):
        if not _ended_with_other_code(folder, passed, config):
            return folder
    if passed and passed.plain_name != passed.name:  # as earlier releases named it
        for folder in _latest_first(config.changed(task=FUNCTION_PREFIX + passed.plain_name)):
            if "passed_task" not in (meta := folder.meta()):
                raise InputError(
                    f"{folder.path} is from an earlier release, which did not record its environment. If it is of"
                    f" this one, add out={folder.path.as_posix()!r}. To start a new run, leave out resume."
                )
            if meta["passed_task"] == passed.which:
                return folder
    return None


def stored_task(folder: RunFolder, passed: PassedTask) -> str:
    """The task's name in the run that is to go on, if that is of this environment."""
    task, which = folder.config().task, folder.meta().get("passed_task")
    if which == passed.which or (
        which is None and task.removeprefix(FUNCTION_PREFIX) in (passed.name, passed.plain_name)
    ):
        return task
    advice = f" If it is the same one, add task_name={task.removeprefix(FUNCTION_PREFIX)!r}."
    raise InputError(
        f"{folder.path} was started with another environment, {task}, or with other arguments for it. Use a new out."
        + advice * task.startswith(FUNCTION_PREFIX)
    )


def refuse_another_environments_score(folder: RunFolder, passed: PassedTask | None, config: Config) -> None:
    if _ended_with_other_code(folder, passed, config):
        raise InputError(
            f"{folder.path} has finished, and {script_of(config)} has changed since."
            " Use a new out, or raise frames to go on."
        )
