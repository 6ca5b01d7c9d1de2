"""Keeping a second process away from a run's folder, or from a real machine."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock, Timeout
from platformdirs import user_state_path

from pixelrl.errors import InputError


@contextmanager
def locked(file: Path, if_taken: str, if_unwritable: str) -> Iterator[None]:
    """Refuses at once, with that advice. The system frees the lock when this process dies, however it does."""
    lock = FileLock(file)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(if_taken) from None
    except OSError as error:
        raise InputError(f"Cannot write to {file.parent}: {error.strerror}. {if_unwritable}") from None
    try:
        yield
    finally:
        lock.release()


def sole_use_of_machine(name: str) -> AbstractContextManager[None]:
    """To hold while an environment that runs by the clock is open. One name is one machine, whatever its arguments."""
    return locked(
        user_state_path("pixelrl") / "machines" / f"{quote(name, safe='')}.lock",
        f"Another run or command is driving {name}, and --real-time takes it for one machine. Wait for that to end."
        " If you have two machines, register each under an id of its own, or give each run its own task_name.",
        "Set XDG_STATE_HOME to a folder that you can write to.",
    )
