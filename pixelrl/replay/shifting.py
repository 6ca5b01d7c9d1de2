"""The default augmentation, done by the C++ as it gathers the stacks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pixelrl.backend.kernels import Library
from pixelrl.bundle import each
from pixelrl.core import Array
from pixelrl.replay.ring import gathered
from pixelrl.replay.sampler import Sampler
from pixelrl.replay.views import halves


@dataclass
class ShiftingSampler(Sampler):
    """Gives the very bytes that `Sampler` does with `shift(pad)`, from the same draws."""

    library: Library
    pad: int

    def shifted(self, frames: Tensor, slots: Array) -> Tensor:
        if frames.ndim == 2:  # a vector
            return gathered(frames, slots)
        if frames.ndim == 5:  # each slot holds a stack of planes
            slots = (slots[..., None] * frames.shape[1] + np.arange(frames.shape[1])).reshape(len(slots), -1)
            frames = frames.flatten(0, 1)
        moves = self.viewer.rng.integers(0, 2 * self.pad + 1, (2, len(slots))) - self.pad
        views = frames.new_empty(*slots.shape, *frames.shape[1:])
        self.library.call("shifted_stacks", frames, torch.from_numpy(slots), torch.from_numpy(moves), views)
        return views

    def views(self, numbers: Array) -> tuple[Tensor, Tensor, Tensor | None]:
        slots = self.ring.stack_slots(numbers)
        return self.viewer.with_strong(*halves(each(lambda frames: self.shifted(frames, slots), self.ring.frames)))
