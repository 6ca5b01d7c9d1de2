"""How far a run has come."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Progress:
    frames: int = 0
    agent_steps: int = 0
    physics_errors: int = 0
    score: float = 0.0
    evaluated_at: int = 0
    score_is_provisional: bool = False
    """It was earned on the frames that stand in for the real ones during training."""

    def passed(self, every: int, since: int) -> bool:
        """Whether a multiple of `every` frames has gone by since that frame. With 0, none ever does."""
        return every > 0 and self.frames // every > since // every


@dataclass
class Clock:
    """A run's `seconds`, which leave out evaluations."""

    zero: float
    """The `perf_counter` at which it would have read 0."""
    stopped_at: float | None = None

    @property
    def seconds(self) -> float:
        return (self.stopped_at or time.perf_counter()) - self.zero

    @contextmanager
    def stopped(self) -> Iterator[None]:
        self.stopped_at = time.perf_counter()
        try:
            yield
        finally:
            self.zero += time.perf_counter() - self.stopped_at
            self.stopped_at = None
