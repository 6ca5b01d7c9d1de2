"""The default augmentation, done by the native library as it gathers the stacks."""

from ctypes import CDLL, c_void_p
from dataclasses import dataclass

from torch import Tensor

from pixelrl.core import Array
from pixelrl.replay.sampler import Sampler


@dataclass
class ShiftingSampler(Sampler):
    """Gives the very bytes that `Sampler` does with `shift(pad)`, from the same draws."""

    library: CDLL
    pad: int

    def shifted(self, slots: Array) -> Tensor:
        frames, (count, stack) = self.ring.frames, slots.shape
        moves = self.viewer.rng.integers(0, 2 * self.pad + 1, (2, count)) - self.pad
        views = frames.new_empty(count, stack, *frames.shape[1:])
        pointers = c_void_p(views.data_ptr()), c_void_p(frames.data_ptr()), slots.ctypes, moves.ctypes
        self.library.shifted_stacks(*pointers, count, stack, frames.shape[1])
        return views

    def views(self, numbers: Array) -> tuple[Tensor, Tensor, Tensor | None]:
        return self.viewer.with_strong(*self.shifted(self.ring.stack_slots(numbers)).chunk(2))
