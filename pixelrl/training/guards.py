"""What stops a run from outside or inside: signals, and numbers that are no longer finite."""

import math
import signal
import threading
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Self

import torch
from torch import Tensor

from pixelrl.core import Metrics
from pixelrl.errors import NotFiniteError

# Slurm, through submitit, announces a pre-emption with SIGUSR2.
DEFERRED = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR2") if hasattr(signal, name)]
CHECK_EVERY = 256


class DeferredSignals:
    """Holds signals back until a checkpoint is written, then hands them to their usual handlers."""

    def __init__(self) -> None:
        self.pending: list[int] = []
        self.usual: dict[int, Any] = {}
        self.ending: BaseException | None = None
        """What a signal has raised. The run is then saved already, or the user would not wait for that."""

    def _hold(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in self.pending:
            self.ending = KeyboardInterrupt()  # a second Ctrl-C does not wait
            raise self.ending
        self.pending.append(number)

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            handled = [number for number in DEFERRED if signal.getsignal(number) not in (signal.SIG_IGN, None)]
            self.usual = {number: signal.signal(number, self._hold) for number in handled}
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self.usual.items():
            signal.signal(number, handler)

    def deliver(self) -> None:
        """Raise the held signals again. Their usual handlers mostly end the process."""
        self.__exit__()
        try:
            while self.pending:
                signal.raise_signal(self.pending.pop(0))
        except BaseException as error:
            self.ending = error
            raise
        self.__enter__()


@dataclass
class LossMeans:
    """Adds up the updates' metrics. They stay on their device and are read many at once, so no update waits."""

    sums: dict[str, float] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    updates: int = 0
    unread: list[tuple[str, Tensor]] = field(default_factory=list)

    def add(self, metrics: Metrics, updates: int) -> None:
        self.unread += metrics.items()
        self.updates += updates
        if len(self.unread) >= CHECK_EVERY:
            self.check()

    def check(self) -> None:
        """Raise if a metric is not finite, naming the first that was not."""
        if not self.unread:
            return
        names, tensors = zip(*self.unread, strict=True)
        for name, value in zip(names, torch.stack(tensors).tolist(), strict=True):
            if not math.isfinite(value):
                raise NotFiniteError(f"the {name.replace('_', ' ')}")
            self.sums[name], self.counts[name] = self.sums.get(name, 0) + value, self.counts.get(name, 0) + 1
        self.unread = []

    def take(self) -> dict[str, float]:
        """Each metric's mean since the last call."""
        self.check()
        means = {name: total / self.counts[name] for name, total in self.sums.items()}
        self.sums, self.counts, self.updates = {}, {}, 0
        return means

    def state(self) -> dict[str, Any]:
        self.check()
        return {"sums": self.sums, "counts": self.counts, "updates": self.updates}


def check_weights(tensors: dict[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise NotFiniteError(f"the weights of the {name.partition('.')[0].replace('_', ' ')}")
