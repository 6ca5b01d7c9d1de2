"""What stops a run from outside or inside: signals, and numbers that are no longer finite."""

import signal
import threading
from types import FrameType
from typing import Any, Self

import torch
from torch import Tensor

from pixelrl.core import Metrics

# Slurm, through submitit, announces a pre-emption with SIGUSR2.
DEFERRED = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR2") if hasattr(signal, name)]
CHECK_EVERY = 256


class DeferredSignals:
    """Holds signals back until a checkpoint is written, then hands them to their usual handlers."""

    def __init__(self) -> None:
        self.pending: list[int] = []
        self.usual: dict[int, Any] = {}

    def _hold(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in self.pending:
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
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
        """Returns only if the usual handlers do."""
        self.__exit__()
        while self.pending:
            signal.raise_signal(self.pending.pop(0))
        self.__enter__()


class FiniteWatch:
    """Keeps updates' metrics on their device, and reads many at once: no update waits for the host."""

    def __init__(self) -> None:
        self.unread: list[tuple[str, Tensor]] = []
        self.latest: dict[str, float] = {}

    def add(self, metrics: Metrics) -> None:
        self.unread += metrics.items()
        if len(self.unread) >= CHECK_EVERY:
            self.check()

    def check(self) -> None:
        if not self.unread:
            return
        names, tensors = zip(*self.unread, strict=True)
        values = torch.stack(tensors)
        if not values.isfinite().all():
            raise FloatingPointError("the " + names[int(values.isfinite().int().argmin())].replace("_", " "))
        self.unread = []  # only now, so that a later check names the same cause
        self.latest |= zip(names, values.tolist(), strict=True)


def check_weights(tensors: dict[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise FloatingPointError(f"the weights of the {name.partition('.')[0].replace('_', ' ')}")
