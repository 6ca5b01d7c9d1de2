"""An environment as the loop sees it, whether it runs in this process or in a worker."""

from abc import ABC, abstractmethod
from collections import deque
from typing import Any

import numpy as np

from pixelrl.bundle import leaves
from pixelrl.core import Array
from pixelrl.imaging.reading import stack_of
from pixelrl.spec import EnvSpec, Observed, Step

Request = int | Array
"""The number of an episode to start, or an action."""


class BaseEnv(ABC):
    """Work is requested, and answered later. All else is as of the last answer.

    An episode follows from its number and its actions, which is all that a checkpoint needs.
    MuJoCo's own state would not do: several tasks change the model itself at a reset.
    """

    spec: EnvSpec
    renderer: str
    success: bool | None = None
    is_only_one = False
    """No second one can be made, as of a real robot. Training and evaluation then take turns in it."""

    def __init__(self, frame_stack: int) -> None:
        self.stack: deque[Observed] = deque(maxlen=frame_stack)
        self.actions: list[Array] = []
        self.episode = self.frames = self.failed_resets = 0
        self.requested: Request | None = None

    @property
    def obs(self) -> Any:
        return stack_of(self.stack)

    @property
    def picture(self) -> Array:
        """Each camera's newest frame, side by side."""
        images = leaves(self.stack[-1])[: len(self.spec.images)]
        return np.hstack([image.reshape(-1, *image.shape[-3:])[-1] for image in images])

    def request(self, request: Request) -> None:
        if not np.isfinite(request).all():  # MuJoCo would report this as its own fault
            raise FloatingPointError("the action")
        self.requested = request

    def answer(self) -> Step:
        """If this raises, the request stands, and a resume makes it again."""
        assert self.requested is not None
        step, self.requested = self._answer(self.requested), None
        return step

    def reset(self, episode: int) -> Step:
        """Start this episode, or the next one whose reset does not diverge."""
        self.request(episode)
        return self.answer()

    def step(self, action: Array) -> Step:
        self.request(action)
        return self.answer()

    def position(self) -> dict[str, Any]:
        return {
            "episode": self.episode,
            "actions": [action.tolist() for action in self.actions],
            "checksum": self.checksum(),
            "requested": None if self.requested is None else np.asarray(self.requested).tolist(),
        }

    def restore(self, position: dict[str, Any]) -> bool:
        """Play the episode again. If it does not arrive at the same place, request the next one and return false."""
        if isinstance(requested := position.get("requested"), int):
            self.request(requested)
        elif not self.play_again(position):
            self.request(position["episode"] + 1)
            return False
        elif requested is not None:
            self.request(np.array(requested, np.float32))
        return True

    @abstractmethod
    def _answer(self, request: Request) -> Step: ...

    @abstractmethod
    def play_again(self, position: dict[str, Any]) -> bool: ...

    @abstractmethod
    def checksum(self) -> int: ...
