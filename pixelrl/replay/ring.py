"""The storage under every replay: a slot for each frame, with the step that led to it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pixelrl.backend.transfer import to_device
from pixelrl.bundle import Bundle, each, leaves
from pixelrl.core import Array
from pixelrl.spec import Observed

BESIDE_FRAMES = ("action", "reward", "state", "age", "terminated")


def gathered(column: Tensor, slots: Array) -> Tensor:
    """A stack for each row of `slots`."""
    index = to_device(slots.ravel(), column.device)
    return column.index_select(0, index).view(len(slots), -1, *column.shape[1:][-3:])


class Ring:
    """Slots are numbered from the run's start, and slot `n` lies at `n % slots`.

    `age` counts steps since the episode's first frame. It alone marks where stacks and returns stop.
    Several environments take the slots in turn, so the frame before slot `n` is in `n - lanes`.
    """

    def __init__(
        self,
        frame_shape: Sequence[int] | Bundle,
        action_size: int,
        *,
        slots: int,
        frame_stack: int,
        lanes: int = 1,
        reward_size: int = 1,
        state_size: int = 0,
        device: torch.device | str = "cpu",
        reserved: int = 0,
        last_actions: int = 0,
        discrete: bool = False,
    ) -> None:
        """A short run can reserve fewer than `slots`. The ring then grows if it has to."""
        size = reserved or slots
        self.slots = slots
        self.frame_stack = frame_stack
        self.last_actions, self.discrete = last_actions, discrete
        self.lanes = lanes
        self.device = device
        self.written = 0
        # Left uninitialised, so that the system commits memory only as it fills.
        self.frames = each(
            lambda shape: torch.empty((size, *shape), dtype=torch.uint8 if shape[1:] else torch.float32, device=device),
            frame_shape,
        )
        self.action = np.empty((size, action_size), np.float32)
        self.reward = np.empty((size, reward_size), np.float32)
        self.state = np.empty((size, state_size), np.float32)
        self.age = np.empty(size, np.int32)
        self.terminated = np.empty(size, bool)

    def columns(self) -> dict[str, Tensor]:
        named = self.frames.named if isinstance(self.frames, Bundle) else {}
        frames = {f"frames.{name}": column for name, column in named.items()} or {"frames": self.frames}
        return frames | {name: torch.from_numpy(getattr(self, name)) for name in BESIDE_FRAMES}

    def _make_room(self, written: int) -> None:
        held = len(self.age)
        if held < min(written, self.slots):
            more = min(2 * written, self.slots) - held

            def grown(column: Tensor) -> Tensor:
                longer = column.new_empty(held + more, *column.shape[1:])
                longer[:held] = column
                return longer

            self.frames = each(grown, self.frames)
            for name in BESIDE_FRAMES:
                setattr(self, name, grown(torch.from_numpy(getattr(self, name))).numpy())

    @property
    def oldest(self) -> int:
        return max(self.written - self.slots, 0)

    def write(
        self, frame: Observed, state: Array | None, action: Array | None, reward: float | Array, terminated: bool
    ) -> None:
        """Without an action, this is an episode's first frame."""
        self._make_room(self.written + 1)
        slot = self.written % self.slots
        for column, part in zip(leaves(self.frames), leaves(frame), strict=True):
            column[slot] = torch.from_numpy(np.ascontiguousarray(part))
        self.age[slot] = 0 if action is None else self.age[slot - self.lanes] + 1
        self.action[slot] = 0 if action is None else action
        self.reward[slot] = reward
        self.terminated[slot] = terminated
        if state is not None:
            self.state[slot] = state
        self.written += 1

    def is_step(self, numbers: Array) -> Array:
        """True where a step arrived at the slot, and false where the slot holds an episode's first frame."""
        return np.asarray(self.age[numbers % self.slots] > 0)

    def sequences(self, numbers: Array, length: int) -> tuple[Array, Array]:
        """The `length` steps from each of these on, and which of them are real. The last real one fills the rest."""
        steps = numbers[:, None] + self.lanes * np.arange(length)
        stored = steps < self.written
        real = np.logical_and.accumulate(stored & self.is_step(np.where(stored, steps, self.oldest)), axis=1)
        return np.minimum(steps, (numbers + self.lanes * (real.sum(1) - 1))[:, None]), real

    def stack_slots(self, numbers: Array) -> Array:
        """The slots of each observation's frames. An episode's first frame is repeated where there are too few."""
        back = np.minimum(np.arange(self.frame_stack)[::-1], self.age[numbers % self.slots, None])
        return np.ascontiguousarray((numbers[:, None] - self.lanes * back) % self.slots, np.int64)

    def stacks(self, numbers: Array) -> Any:
        slots = self.stack_slots(numbers)
        return each(lambda column: gathered(column, slots), self.frames)

    def actions_before(self, numbers: Array) -> Array:
        """The last actions of each of these observations, as the part `LAST_ACTIONS` holds them."""
        back = np.arange(self.last_actions)[::-1]
        real = back < self.age[numbers % self.slots][..., None]
        actions = self.action[(numbers[..., None] - self.lanes * back) % self.slots % len(self.age)] + self.discrete
        return np.where(real[..., None], actions, np.float32(0))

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

    def forget(self, start: int, stop: int) -> None:
        """No batch will read these slots: they become first frames, and so does the slot that follows in each lane."""
        numbers = np.arange(max(start, self.oldest), self.written)
        steps_since = np.maximum(numbers - stop, 0) // self.lanes
        self.age[numbers % self.slots] = np.minimum(self.age[numbers % self.slots], steps_since)
