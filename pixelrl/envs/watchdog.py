"""Watching over the calls to an environment: it must answer in time, and a machine must never get a stale action."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from pixelrl.errors import EnvironmentFailedError, EnvironmentStoppedError
from pixelrl.support.terminal import note

if TYPE_CHECKING:
    from pixelrl.envs.base import BaseEnv

LOOK_EVERY = 0.25
SECONDS_FOR_A_SIGNAL = 2.0
"""A signal waits this long for a step to end by itself."""
SECONDS_UNTIL_SAVED = 5.0
STALE_SECONDS = 2.0
"""After its tick. A step that is less late is sent, and counted in speed/late_steps."""
# Nothing else uses the first of these, and a process gets the second as it wakes from Ctrl-Z. Windows has neither.
NUDGE, WAKING = getattr(signal, "SIGURG", None), getattr(signal, "SIGCONT", None)


class Interrupted(BaseException):
    """Breaks into a call. It is no Exception, which an environment's own retrying might catch."""


class Rescue(NamedTuple):
    """What a run offers while it is under way."""

    is_signalled: Callable[[], bool]
    save: Callable[[], None]


@dataclass
class Call:
    limit: float
    thread: int = field(default_factory=threading.get_ident)
    began: float = field(default_factory=time.monotonic)
    saved: bool = False
    broken_at: float | None = None


class Watchdog:
    def __init__(self) -> None:
        self.rescues: dict[int, Rescue | None] = {}
        self.calls: dict[int, Call] = {}
        """Both are by the thread that waits."""
        self.saving = threading.Lock()
        self.wakings = self.process = 0

    def _start(self) -> None:
        self.process, self.saving = os.getpid(), threading.Lock()  # a forked child has lost its parent's threads
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def _listen(self) -> None:
        if NUDGE and WAKING and threading.current_thread() is threading.main_thread():
            for number, handler in ((NUDGE, self._break_in), (WAKING, self._count_waking)):
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, handler)

    def _count_waking(self, *_: object) -> None:
        self.wakings += 1

    def _break_in(self, *_: object) -> None:
        if (call := self.calls.get(threading.get_ident())) and call.broken_at:
            raise Interrupted

    def _watch(self) -> None:
        looked = time.monotonic()
        while True:
            time.sleep(LOOK_EVERY)
            gap, looked = time.monotonic() - looked, time.monotonic()
            for call in list(self.calls.values()):
                if gap > SECONDS_FOR_A_SIGNAL:  # the whole process stood still, which is not the environment's fault
                    call.began = min(call.began + gap, looked)
                self._look_at(call, looked - call.began)

    def _look_at(self, call: Call, waited: float) -> None:
        rescue = self.rescues.get(call.thread)
        # Python cannot break into a call that is stuck in C code, and the process may be killed before it is back.
        if rescue and waited > SECONDS_UNTIL_SAVED and not call.saved:
            with self.saving, suppress(Exception):  # the run's own next save will report whatever is wrong
                call.saved = True
                if self.calls.get(call.thread) is call:
                    rescue.save()
        if waited <= call.limit and not (rescue and waited > SECONDS_FOR_A_SIGNAL and rescue.is_signalled()):
            return
        if call.thread != threading.main_thread().ident:
            return
        call.broken_at = call.broken_at or waited
        if rescue and call.saved and waited > call.broken_at + SECONDS_UNTIL_SAVED:
            note("pixelrl: The environment is stuck in code that cannot be interrupted. To go on, add --resume.")
            os._exit(1)
        if NUDGE:
            signal.pthread_kill(call.thread, NUDGE)

    def _refuse_a_stale_action(self, env: "BaseEnv") -> None:
        seen_at, wakings = env.last_answer
        age, rate = time.time() - seen_at, env.setup.real_time  # only this clock goes on while a laptop sleeps
        if wakings != self.wakings or (rate and age > 1 / rate + STALE_SECONDS):
            raise EnvironmentFailedError(
                f"The process was held up, and the next action answers a scene from {age:.1f} seconds ago."
                " It was not sent, as the machine may have moved since."
            )

    @contextmanager
    def watching(self, env: "BaseEnv", limit: float) -> Iterator[None]:
        """Send `env`'s request and take its answer inside this."""
        is_reset, wakings = isinstance(env.requested, int), self.wakings
        if self.process != os.getpid():
            self._start()
        if is_reset:
            self._listen()
        elif env.is_only_one:
            self._refuse_a_stale_action(env)
        call = Call(limit)
        try:
            try:
                self.calls[call.thread] = call
                yield
            finally:
                self.calls.pop(call.thread, None)
                with self.saving:  # nothing may change while a save is under way
                    env.last_answer = (time.time(), wakings)
        except Interrupted:
            self.calls.pop(call.thread, None)
            waited = time.monotonic() - call.began
            raise (EnvironmentFailedError if waited > limit else EnvironmentStoppedError)(
                f"The environment has not answered for {waited:.0f} seconds. If it is slow, raise --env-timeout."
            ) from None

    @contextmanager
    def rescuing(self, rescue: Rescue) -> Iterator[None]:
        outer = self.rescues.get(thread := threading.get_ident())  # a callback may start a run of its own
        self.rescues[thread] = rescue
        try:
            yield
        finally:
            self.rescues[thread] = outer


WATCHDOG = Watchdog()
