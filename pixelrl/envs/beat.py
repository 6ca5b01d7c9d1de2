"""Acting by the clock, for --real-time."""

import time

from pixelrl.envs.base import Request

LATE_SECONDS = 0.005


class Beat:
    def __init__(self, per_second: float) -> None:
        self.period = 1 / per_second
        self.next_tick: float | None = None
        self.delays: list[float] = []
        """How many seconds after its tick each step was sent, since whoever logs them last emptied the list."""

    def wait_to_send(self, request: Request | None) -> None:
        if isinstance(request, int):  # a reset takes as long as it takes, and the step after it sets the beat anew
            self.next_tick = None
            return
        tick = self.next_tick or time.perf_counter()
        time.sleep(max(tick - time.perf_counter(), 0))
        self.delays.append(delay := time.perf_counter() - tick)
        # After a late step the beat goes on from there, since hurrying to catch up would jolt a robot.
        self.next_tick = tick + self.period + (delay if delay > LATE_SECONDS else 0)
