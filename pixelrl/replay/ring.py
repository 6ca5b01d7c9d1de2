"""The storage under every replay: a slot for each frame, with the step that led to it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pixelrl.backend.transfer import to_device
from pixelrl.core import Array

BESIDE_FRAMES = ("action", "reward", "state", "age", "terminated")


class Ring:
    """Slots are numbered from the run's start, and slot `n` lies at `n % slots`.

    `age` counts steps since the episode's first frame. It alone marks where stacks and returns stop.
    """

    def __init__(
        self,
        frame_shape: Sequence[int],
        action_size: int,
        *,
        slots: int,
        frame_stack: int,
        reward_size: int = 1,
        state_size: int = 0,
        device: torch.device | str = "cpu",
        reserved: int = 0,
    ) -> None:
        """A short run can reserve fewer than `slots`. The ring then grows if it has to."""
        size = reserved or slots
        self.slots = slots
        self.frame_stack = frame_stack
        self.written = 0
        # Left uninitialised, so that the system commits memory only as it fills.
        dtype = torch.float32 if len(frame_shape) == 1 else torch.uint8
        self.frames = torch.empty((size, *frame_shape), dtype=dtype, device=device)
        self.action = np.empty((size, action_size), np.float32)
        self.reward = np.empty((size, reward_size), np.float32)
        self.state = np.empty((size, state_size), np.float32)
        self.age = np.empty(size, np.int32)
        self.terminated = np.empty(size, bool)

    def columns(self) -> dict[str, Tensor]:
        return {"frames": self.frames} | {name: torch.from_numpy(getattr(self, name)) for name in BESIDE_FRAMES}

    def _make_room(self, written: int) -> None:
        held = len(self.age)
        if held < min(written, self.slots):
            more = min(2 * written, self.slots) - held
            for name, column in self.columns().items():
                grown = column.new_empty(held + more, *column.shape[1:])
                grown[:held] = column
                setattr(self, name, grown.numpy() if name in BESIDE_FRAMES else grown)

    @property
    def oldest(self) -> int:
        return max(self.written - self.slots, 0)

    def write(
        self, frame: Array, state: Array | None, action: Array | None, reward: float | Array, terminated: bool
    ) -> None:
        """Without an action, this is an episode's first frame."""
        self._make_room(self.written + 1)
        slot = self.written % self.slots
        self.frames[slot] = torch.from_numpy(np.ascontiguousarray(frame))
        self.age[slot] = 0 if action is None else self.age[slot - 1] + 1
        self.action[slot] = 0 if action is None else action
        self.reward[slot] = reward
        self.terminated[slot] = terminated
        if state is not None:
            self.state[slot] = state
        self.written += 1

    def stack_slots(self, numbers: Array) -> Array:
        """Where the frames lie of the observations that end at these. An episode's first stands in for earlier ones."""
        back = np.minimum(np.arange(self.frame_stack)[::-1], self.age[numbers % self.slots, None])
        return np.ascontiguousarray((numbers[:, None] - back) % self.slots, np.int64)

    def stacks(self, numbers: Array) -> Tensor:
        index = to_device(self.stack_slots(numbers).ravel(), self.frames.device)
        return self.frames.index_select(0, index).view(len(numbers), -1, *self.frames.shape[1:][-3:])

    def read(self, start: int, stop: int) -> dict[str, Tensor]:
        index = torch.arange(start, stop) % self.slots
        return {name: column.index_select(0, index.to(column.device)).cpu() for name, column in self.columns().items()}

    def load(self, start: int, chunk: dict[str, Tensor]) -> None:
        """Put back what `read` gave. Chunks must come oldest first."""
        self.written = start + len(chunk["age"])
        self._make_room(self.written)
        index = torch.arange(start, self.written) % self.slots
        for name, column in self.columns().items():
            column.index_copy_(0, index.to(column.device), chunk[name].to(column.device))
