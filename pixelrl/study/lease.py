"""Keeping a run to one worker at a time, on any host.

A folder's lock may not do that. Some shared file systems keep each host's locks to itself, and others take a lock from
a host that is cut off without telling its holder.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from filelock import SoftFileLease, Timeout

from pixelrl.support.terminal import note

LEASE_SECONDS = 60.0
RENEWALS_IN_A_LEASE = 30
CHANGES_TO_FILES = frozenset({"os.rename", "os.remove", "os.truncate"})

_held: dict[Path, os.stat_result] = {}
"""The lease that this process holds, and its file as it was when it was taken."""


def _give_way(loss: object = None) -> None:
    """It must not save, since the folder's checkpoints are now another worker's."""
    try:
        note("This worker has lost its hold on the run, as when its node is cut off, and stops without saving.")
    finally:
        os._exit(1)


def _check_before_a_write(event: str, arguments: tuple[Any, ...]) -> None:
    """A worker that has hung for minutes wakes with a save overdue, and would make it before its next renewal."""
    if event in CHANGES_TO_FILES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        for path, ours in _held.copy().items():
            if not (path.exists() and os.path.samestat(ours, path.stat())):
                _give_way()


@cache
def _guard_writes() -> None:
    """Python tells an audit hook of every write, whichever code makes it. A hook stays for good, so add only one."""
    sys.addaudithook(_check_before_a_write)


@contextmanager
def leased(folder: Path) -> Iterator[None]:
    """Waits for as long as another worker renews its lease on the folder."""
    path, interval = folder.absolute() / ".lease", LEASE_SECONDS / RENEWALS_IN_A_LEASE
    lease = SoftFileLease(path, lease_duration=LEASE_SECONDS, heartbeat_interval=interval, on_compromise=_give_way)
    try:
        lease.acquire(blocking=False)
    except Timeout:
        note(f"Another worker has this run. Waiting until it ends, or has been silent for {LEASE_SECONDS:g} seconds.")
        lease.acquire(poll_interval=interval)
    try:
        _held[path] = path.stat()
        _guard_writes()
        yield
    finally:
        _held.pop(path, None)
        lease.release()
