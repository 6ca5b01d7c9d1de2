"""An environment as the loop sees it, whether it runs in this process or in a worker."""

import math
import zlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from pixelrl.bundle import leaves
from pixelrl.core import Array
from pixelrl.envs.watchdog import WATCHDOG
from pixelrl.errors import EnvironmentFailedError, EnvironmentStoppedError, NotFiniteError
from pixelrl.imaging.reading import stack_of
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.scenes import Scene
from pixelrl.spec import EnvSpec, Observed, Step

Request = int | Array
"""The number of an episode to start, or an action."""

EPISODE_SPACING = 100
"""Evaluation plays the episodes 0, 100, 200 and so on. A reset that diverges takes the next number, which is free."""
RESETS_THAT_MUST_AGREE = 5
"""A small picture of a random start can equal another by chance, so one reset proves little."""


def checksum_of(arrays: Iterable[Array]) -> int:
    return zlib.crc32(b"".join(array.tobytes() for array in arrays))


class BaseEnv(ABC):
    """The loop requests a reset or a step, and takes the answer later. Attributes are as of the last answer.

    A checkpoint holds an episode as its number and its actions, and a resume plays those again.
    MuJoCo's own state would not do: several tasks change the model itself at a reset.
    """

    spec: EnvSpec
    renderer: str
    scene: Scene
    success: bool | None = None
    is_only_one = False
    """No second one can be made, as of a real robot. Training and evaluation then take turns in it."""
    checksum: int | None = None
    """Of all that the last answer showed. None for dm_control's tasks, which are known to repeat themselves."""
    own_modules: Mapping[str, str] = {}
    """The files of the user's modules that its worker has imported, by name. Empty if it has no worker."""
    last_answer = (0.0, 0)
    """The watchdog's note of when it came, and of how often the process had been woken by then."""

    def __init__(self, setup: EnvSetup) -> None:
        self.setup = setup
        self.stack: deque[Observed] = deque(maxlen=setup.frame_stack)
        self.actions: list[Array] = []
        self.checksums: list[int | None] = []
        """The reset's, and then each step's."""
        self.episode = self.frames = self.failed_resets = 0
        self.requested: Request | None = None
        self.request_failed = False

    @property
    def obs(self) -> Any:
        return stack_of(self.stack)

    @property
    def picture(self) -> Array:
        """Each camera's newest frame, side by side."""
        images = leaves(self.stack[-1])[: len(self.spec.images)]
        return np.hstack([image.reshape(-1, *image.shape[-3:])[-1] for image in images])

    def request(self, request: Request) -> None:
        # MuJoCo would report a NaN as its own fault, and a robot must never be sent one.
        if not isinstance(request, int) and not math.isfinite(sum(request.tolist())):
            raise NotFiniteError("the action")
        self.requested, self.request_failed = request, False

    def answer(self) -> Step:
        """If this raises, the request stands, and `position` reports it."""
        request = self.requested
        assert request is not None
        try:
            # A worker has a time limit of its own, and is killed at it.
            with WATCHDOG.watching(self, self.setup.env_timeout if self.setup.envs == 1 else math.inf):
                step = self._answer(request)
        except EnvironmentFailedError as error:
            self.request_failed = not isinstance(error, EnvironmentStoppedError)
            raise
        self.requested = None
        if isinstance(request, int):
            self._begin_episode(step.frame)
        else:
            self.actions.append(request)
            self.checksums.append(self.checksum)
            self.stack.append(step.frame)
        return step

    def _begin_episode(self, frame: Observed) -> None:
        self.actions, self.checksums = [], [self.checksum]
        self.stack = deque([frame] * self.setup.frame_stack, maxlen=self.setup.frame_stack)

    @abstractmethod
    def _answer(self, request: Request) -> Step: ...

    def reset(self, episode: int) -> Step:
        """Start this episode, or the next one whose reset does not diverge."""
        self.request(episode)
        return self.answer()

    def step(self, action: Array) -> Step:
        self.request(action)
        return self.answer()

    def _newest_checksum(self) -> int:
        return checksum_of(leaves(self.stack[-1])) if self.checksum is None else self.checksum

    def starts_alike(self, episode: int, checksum: int | None) -> bool:
        """Whether resets with this episode's seed all show that start. It stops at the first that does not."""
        for _ in range(RESETS_THAT_MUST_AGREE):
            self.reset(episode)
            if self.checksum != checksum:
                return False
        return True

    def _shows_start(self, episode: int, stored: int | None) -> bool:
        """Whether it comes back to a stored start. If none was stored, the seed must be seen to decide the start."""
        if stored is not None:
            return self.starts_alike(episode, stored)
        self.reset(episode)
        start = self.checksum
        return not self.starts_alike(episode + 1, start) and self.starts_alike(episode, start)

    def position(self) -> dict[str, Any]:
        return {
            "episode": self.episode,
            "actions": [action.tolist() for action in self.actions],
            "checksums": [*self.checksums[:-1], self._newest_checksum()],
            "requested": None if self.requested is None else np.asarray(self.requested).tolist(),
            "request_failed": self.request_failed,
        }

    def restore(self, position: dict[str, Any]) -> bool:
        """Go back to a position. Where that is unsafe or does not work, request a new episode and return false."""
        requested, failed = position["requested"], position["request_failed"]
        # The actions that led to a failure would lead to it again, and a real machine is no longer where it was.
        if not failed and not self.is_only_one:
            with suppress(EnvironmentFailedError):
                if self._play_again(position):
                    if requested is not None:
                        self.request(requested if isinstance(requested, int) else np.array(requested, np.float32))
                    return True
        self.requested = None
        if isinstance(requested, int):
            self.request(requested + 1 if failed else requested)
        else:
            self.request(position["episode"] + 1)
        return False

    def _play_again(self, position: dict[str, Any]) -> bool:
        """Each stored action is sent only while all before it has gone as it did then."""
        first, *later = position["checksums"]
        if self.setup.parsed_task.is_gymnasium:
            if not self._shows_start(position["episode"], first):
                return False
        elif isinstance(position["requested"], int):
            return True  # dm_control's next episode owes nothing to the last
        else:
            self.reset(position["episode"])
        ended = False
        for action, stored in zip(position["actions"], later, strict=True):
            if ended:
                return False
            ended = self.step(np.array(action, np.float32)).last
            if stored is not None and stored != self._newest_checksum():
                return False
        return not ended or isinstance(position["requested"], int)
