"""A worker process. It holds environments, and does what arrives on its connection until that is closed."""

import pickle
import signal
import sys
from collections.abc import Hashable
from contextlib import ExitStack, closing, suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import cv2

from pixelrl.envs.base import Request
from pixelrl.envs.env import Env
from pixelrl.envs.make import make_env
from pixelrl.errors import EnvironmentFailedError, InputError, TrainingError
from pixelrl.support.loaded_code import own_modules


class Report(NamedTuple):
    """What a call gave, and where the environment then stood."""

    result: Any
    episode: int
    frames: int
    failed_resets: int
    success: bool | None
    checksum: int | None
    own_modules: dict[str, str] | None
    """None if nothing has been imported since the last report."""


class Host:
    def __init__(self, cleanup: ExitStack) -> None:
        self.envs: dict[Hashable, Env] = {}
        self.cleanup = cleanup
        self.modules_reported: dict[Hashable, int] = {}

    def open(self, key: Hashable, pickled: bytes) -> Any:
        *arguments, registration = pickle.loads(pickled)
        if registration:
            import gymnasium

            gymnasium.registry[registration.id] = registration
        self.envs[key] = env = self.cleanup.enter_context(closing(make_env(*arguments)))
        return env.spec, env.renderer, env.scene, env.stack[-1]

    def answer(self, key: Hashable, request: Request) -> Any:
        self.envs[key].request(request)
        return self.envs[key].answer()

    def call(self, key: Hashable, method: str, argument: Any) -> Report | Exception:
        try:
            result, env = getattr(self, method)(key, argument), self.envs[key]
            modules = own_modules() if self.modules_reported.get(key) != len(sys.modules) else None
            self.modules_reported[key] = len(sys.modules)
            return Report(result, env.episode, env.frames, env.failed_resets, env.success, env.checksum, modules)
        except (InputError, TrainingError) as error:
            return error
        except Exception as error:
            return EnvironmentFailedError(f"An environment failed in its worker: {error!r}.")


def serve(descriptor: int) -> None:
    # A scheduler signals every process of a job. The trainer saves first, and then closes the connection.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR2):
        signal.signal(number, signal.SIG_IGN)
    cv2.setNumThreads(0)
    with ExitStack() as cleanup, Connection(descriptor) as connection, suppress(EOFError, ConnectionError):
        host = Host(cleanup)
        while True:
            key, method, argument = connection.recv()
            connection.send((key, host.call(key, method, argument)))
