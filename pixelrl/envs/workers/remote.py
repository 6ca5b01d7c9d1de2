"""Environments in worker processes, for `--envs N`.

Gymnasium's vector environments do not serve: they step all at once, so that none could run during an update,
and they cannot tell that an environment hangs.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Hashable, Sequence
from contextlib import ExitStack, closing, suppress
from multiprocessing import Pipe
from typing import Any

import cloudpickle

from pixelrl.backend.compiler import KNOWN_TARGETS, targets_of_this_cpu
from pixelrl.envs.base import BaseEnv, Request
from pixelrl.envs.env import Env
from pixelrl.envs.make import EnvSource, is_the_only_one, make_env
from pixelrl.envs.render.gl import ALREADY_TRIED, choose_backend
from pixelrl.envs.workers.worker import Report
from pixelrl.errors import EnvironmentFailedError, EnvironmentStoppedError, InputError, TrainingError
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.visual_shifts import UNSHIFTED, VisualShift
from pixelrl.spec import Step

# Not multiprocessing's own start, which would run the user's script again.
SERVE = "import sys; sys.path[:] = sys.argv[2:]; from pixelrl.envs.workers.worker import serve; serve(int(sys.argv[1]))"
START_SECONDS = 300
STOP_SECONDS = 2


class Worker:
    def __init__(self, number: int, backend: str) -> None:
        self.name = f"The worker of environment {number}"
        self.connection, theirs = Pipe()
        self.arrived: dict[Hashable, Report | Exception] = {}
        known = {ALREADY_TRIED: backend, KNOWN_TARGETS: ",".join(targets_of_this_cpu())}
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", SERVE, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # out of reach of Ctrl-C while it starts
                # The workers share the cores already, so each draws on one.
                env={"LP_NUM_THREADS": "0", **os.environ, **known},
            )

    def send(self, key: Hashable, method: str, argument: Any) -> None:
        with suppress(ConnectionError):  # `receive` reports its death, at a step that does not depend on timing
            self.connection.send((key, method, argument))

    def receive(self, key: Hashable, seconds: float) -> Report:
        """Answers from the worker's other environments may come first, and are kept for later."""
        while key not in self.arrived:
            try:
                if not self.connection.poll(seconds):
                    self.process.kill()
                    raise EnvironmentFailedError(
                        f"{self.name} has not answered for {seconds:g} seconds. If it is slow, raise --env-timeout."
                    )
                sender, answer = self.connection.recv()
                self.arrived[sender] = answer
            except (EOFError, ConnectionError):
                self.close()
                status = self.process.returncode
                cause = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
                failure = EnvironmentStoppedError if status == -signal.SIGKILL else EnvironmentFailedError
                raise failure(f"{self.name} {cause}.") from None
        if isinstance(report := self.arrived.pop(key), Exception):
            raise report
        return report

    def close(self) -> None:
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(STOP_SECONDS)
        self.process.kill()
        self.process.wait()


class RemoteEnv(BaseEnv):
    """It keeps all that a checkpoint needs on this side, so a worker's death loses nothing."""

    def __init__(self, worker: Worker, key: Hashable, setup: EnvSetup) -> None:
        """The worker has been told to open it, and answers with the first frame."""
        super().__init__(setup)
        self.worker, self.key = worker, key
        self.spec, self.renderer, self.scene, frame = self._result(max(setup.env_timeout, START_SECONDS))
        self._begin_episode(frame)

    def _result(self, seconds: float) -> Any:
        report = self.worker.receive(self.key, seconds)
        result, self.episode, self.frames, self.failed_resets, self.success, self.checksum, modules = report
        self.own_modules = modules or self.own_modules
        return result

    def request(self, request: Request) -> None:
        if self.requested is not None:  # left by an evaluation that was cut short
            self.answer()
        super().request(request)
        self.worker.send(self.key, "answer", request)

    def _answer(self, request: Request) -> Step:
        step: Step = self._result(self.setup.env_timeout)
        return step


def _pickled(setup: EnvSetup, *arguments: Any) -> bytes:
    """The arguments of `make_env`, and the task's registration, which the user's script may have made."""
    gymnasium = sys.modules.get("gymnasium")
    registration = gymnasium and gymnasium.registry.get(setup.parsed_task.name)
    try:
        return bytes(cloudpickle.dumps((setup, *arguments, registration)))
    except Exception as error:
        raise InputError(
            f"The task's function cannot be sent to a worker: {error}. Make what it needs inside it."
        ) from error


def open_envs(
    setup: EnvSetup,
    kinds: Sequence[tuple[str, VisualShift]],
    source: EnvSource,
    cuda_index: int | None,
    cleanup: ExitStack,
) -> list[list[BaseEnv]]:
    """For each stream and shift, `--envs` environments. Above one, each worker holds one of every kind."""
    if is_the_only_one(source) and setup.envs > 1:
        raise InputError(f"envs={setup.envs} needs that many environments. Pass a function that makes one.")
    is_shifted = setup.train_shift != "none" or any(shift != UNSHIFTED for _, shift in kinds)
    if is_shifted and len(kinds) > 1 and (is_the_only_one(source) or setup.real_time):
        raise InputError(
            "Each visual shift needs an environment of its own. Pass a function that makes one, without --real-time."
        )
    if setup.envs == 1:
        here: list[Env] = []
        for stream, shift in kinds:
            if here and here[0].is_only_one:
                here.append(here[0].for_stream(stream))
            else:
                here.append(cleanup.enter_context(closing(make_env(setup, stream, shift, source, cuda_index))))
        return [[env] for env in here]
    if sys.platform == "win32":
        raise InputError("--envs needs Linux or macOS. Leave it out.")
    messages = [_pickled(setup, *kind, source, cuda_index) for kind in kinds]
    backend = ""
    with suppress(TrainingError):  # a worker that needs one will say so
        backend = choose_backend(cuda_index)
    workers = [cleanup.enter_context(closing(Worker(number + 1, backend))) for number in range(setup.envs)]
    opened: list[list[BaseEnv]] = []
    for key, message in enumerate(messages):
        for worker in workers:
            worker.send(key, "open", message)
        opened.append([RemoteEnv(worker, key, setup) for worker in workers])
    return opened
