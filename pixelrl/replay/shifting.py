"""The default augmentation, done by the C++ as it gathers the stacks."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pixelrl.backend.kernels import Library
from pixelrl.core import Array
from pixelrl.replay.sampler import Sampler


@dataclass
class ShiftingSampler(Sampler):
    """Gives the very bytes that `Sampler` does with `shift(pad)`, from the same draws."""

    library: Library
    pad: int

    def shifted(self, slots: Array) -> Tensor:
        frames, (count, stack) = self.ring.frames, slots.shape
        moves = self.viewer.rng.integers(0, 2 * self.pad + 1, (2, count)) - self.pad
        views = frames.new_empty(count, stack, *frames.shape[1:])
        self.library.call("shifted_stacks", frames, torch.from_numpy(slots), torch.from_numpy(moves), views)
        return views

    def views(self, numbers: Array) -> tuple[Tensor, Tensor, Tensor | None]:
        return self.viewer.with_strong(*self.shifted(self.ring.stack_slots(numbers)).chunk(2))
