"""Environments in worker processes, for `--envs N`.

Gymnasium's vector environments do not serve: they step all at once, so that none could run during an update,
and they cannot tell a hang or play an episode again.
"""

import os
import subprocess
import sys
from collections.abc import Hashable, Sequence
from contextlib import ExitStack, closing, suppress
from multiprocessing import Pipe
from typing import Any

import cloudpickle
import numpy as np

from pixelrl.envs.base import BaseEnv, Request
from pixelrl.envs.make import EnvSource, is_the_only_one, make_env
from pixelrl.envs.render.gl import ALREADY_TRIED, choose_backend
from pixelrl.envs.workers.worker import Report
from pixelrl.errors import EnvironmentFailedError, InputError, TrainingError
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.tasks import GYM_PREFIX
from pixelrl.settings.visual_shifts import VisualShift
from pixelrl.spec import Step

# Not multiprocessing's own start, which would run the user's script again.
SERVE = "import sys; sys.path[:] = sys.argv[2:]; from pixelrl.envs.workers.worker import serve; serve(int(sys.argv[1]))"
START_SECONDS = 300
STOP_SECONDS = 2
STEPS_PLAYED_AGAIN_IN_A_TIMEOUT = 50


class Worker:
    def __init__(self, number: int, backend: str) -> None:
        self.name = f"The worker of environment {number}"
        self.connection, theirs = Pipe()
        self.arrived: dict[Hashable, Report | Exception] = {}
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", SERVE, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                process_group=0,  # out of reach of Ctrl-C while it starts
                # The workers share the cores already, so each draws on one.
                env={"LP_NUM_THREADS": "0", **os.environ, ALREADY_TRIED: backend},
            )

    def send(self, key: Hashable, method: str, argument: Any) -> None:
        with suppress(ConnectionError):  # its death is reported when the answer is due, which does not vary
            self.connection.send((key, method, argument))

    def receive(self, key: Hashable, seconds: float) -> Report:
        """Its other environments' answers may come first, and are kept."""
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
                raise EnvironmentFailedError(f"{self.name} {cause}.") from None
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
        """The worker has been told to open it."""
        super().__init__(setup.frame_stack)
        self.worker, self.key, self.timeout = worker, key, setup.env_timeout
        self.spec, self.renderer = self._result(max(self.timeout, START_SECONDS))

    def _result(self, seconds: float) -> Any:
        report = self.worker.receive(self.key, seconds)
        result, self.episode, self.frames, self.failed_resets, self.success, self._checksum = report
        return result

    def request(self, request: Request) -> None:
        if self.requested is not None:  # left by an evaluation that was cut short
            self.answer()
        super().request(request)
        self.worker.send(self.key, "answer", request)

    def _answer(self, request: Request) -> Step:
        step: Step = self._result(self.timeout)
        if isinstance(request, int):
            self.actions = []
            self.stack.extend([step.frame] * self.spec.frame_stack)
        else:
            self.actions.append(request)
            self.stack.append(step.frame)
        return step

    def play_again(self, position: dict[str, Any]) -> bool:
        self.worker.send(self.key, "play_again", position)
        self.actions = [np.array(action, np.float32) for action in position["actions"]]
        arrived, self.stack = self._result(self.timeout * (1 + len(self.actions) / STEPS_PLAYED_AGAIN_IN_A_TIMEOUT))
        return bool(arrived)

    def checksum(self) -> int:
        return self._checksum


def _pickled(setup: EnvSetup, *arguments: Any) -> bytes:
    """With the task's registration, which the user's script may have made."""
    gymnasium = sys.modules.get("gymnasium")
    registration = gymnasium and gymnasium.registry.get(setup.task.removeprefix(GYM_PREFIX))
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
    """For each stream and shift, an environment in each worker. `--envs 1` needs none."""
    if setup.envs == 1:
        return [[cleanup.enter_context(closing(make_env(setup, *kind, source, cuda_index)))] for kind in kinds]
    if is_the_only_one(source):
        raise InputError(f"envs={setup.envs} needs that many environments. Pass a function that makes one.")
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
