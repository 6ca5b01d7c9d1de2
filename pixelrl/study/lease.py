"""Keeping a run to one worker at a time, on any host.

A folder's lock may not do that. Some shared file systems keep each host's locks to itself, and others take a lock from
a host that is cut off without telling its holder.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import SoftFileLease, Timeout

from pixelrl.support.terminal import note

LEASE_SECONDS = 60.0
RENEWALS_IN_A_LEASE = 30


def _give_way(loss: object) -> None:
    """It must not save, since the folder's checkpoints are now another worker's."""
    try:
        note("This worker has lost its hold on the run, as when its node is cut off, and stops without saving.")
    finally:
        os._exit(1)


@contextmanager
def leased(folder: Path) -> Iterator[None]:
    """Waits for as long as another worker renews its lease on the folder."""
    lease = SoftFileLease(
        folder / ".lease",
        lease_duration=LEASE_SECONDS,
        heartbeat_interval=LEASE_SECONDS / RENEWALS_IN_A_LEASE,
        on_compromise=_give_way,
    )
    try:
        lease.acquire(blocking=False)
    except Timeout:
        note(f"Another worker has this run. Waiting until it ends, or has been silent for {LEASE_SECONDS:g} seconds.")
        lease.acquire(poll_interval=LEASE_SECONDS / RENEWALS_IN_A_LEASE)
    try:
        yield
    finally:
        lease.release()
