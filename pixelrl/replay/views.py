"""Gathering stacks from the ring, and which draw of the augmentation each of them gets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pixelrl.backend.kernels import Kernels, Library, in_use
from pixelrl.bundle import each
from pixelrl.core import Array, Augment
from pixelrl.imaging.resizing import fit
from pixelrl.replay.ring import Ring, gathered


class Views(NamedTuple):
    obs: Tensor
    next_obs: Tensor
    strong_obs: Tensor | None
    future: Tensor | None


def shifted(library: Library, frames: Tensor, slots: Array, pad: int, rng: np.random.Generator) -> Tensor:
    """The very bytes that `shift(pad)` makes of `gathered(frames, slots)`, from the same draws, in one pass."""
    if frames.ndim == 2:  # a vector is not augmented
        return gathered(frames, slots)
    if frames.ndim == 5:  # each slot holds a stack of planes
        slots = (slots[..., None] * frames.shape[1] + np.arange(frames.shape[1])).reshape(len(slots), -1)
        frames = frames.flatten(0, 1)
    moves = rng.integers(0, 2 * pad + 1, (2, len(slots))) - pad
    stacks = frames.new_empty(*slots.shape, *frames.shape[1:])
    library.call("shifted_stacks", frames, torch.from_numpy(slots), torch.from_numpy(moves), stacks)
    return stacks


@dataclass
class Unaugmented:
    """Stacks as the policy sees them when it acts."""

    size: int
    frame_by_frame = True

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Any:
        return fit(stacks, self.size)


@dataclass
class Viewer:
    """An observation is named by the number of the slot that holds its newest frame."""

    count: int
    augment: Augment
    rng: np.random.Generator
    device: torch.device
    next_obs: str = "independent"
    strong: tuple[Augment, np.random.Generator] | None = None
    kernels: Kernels | None = None
    shift_pad: int = 0
    """If `augment` is a plain shift, its reach. The C++ then shifts the stacks as it gathers them."""
    ending: tuple[int, Unaugmented] | None = None
    """The frames after which `augment` is left out, and what then takes its place."""

    def has_ended(self, frames: int) -> bool:
        return self.ending is not None and frames >= self.ending[0]

    def at(self, frames: int) -> "Viewer":
        """As it is once the run has had so many frames."""
        return replace(self, augment=self.ending[1], shift_pad=0) if self.ending and self.has_ended(frames) else self

    def weak(self, ring: Ring, numbers: Array) -> Any:
        """An augmented stack for each row of `numbers`. The observations of one row are joined, and share a draw."""
        slots = ring.stack_slots(numbers.ravel()).reshape(len(numbers), -1)
        if self.shift_pad and (kernels := self.kernels):
            return each(lambda frames: shifted(kernels.exact, frames, slots, self.shift_pad, self.rng), ring.frames)
        stacks = each(lambda frames: gathered(frames, slots), ring.frames)
        with in_use(self.kernels):
            # MPS copies strided views in full, so its images are augmented on the CPU.
            return self.augment(stacks.to(self.device) if self.device.type == "cuda" else stacks, self.rng)

    def _sharing_a_draw(self, ring: Ring, numbers: Sequence[Array]) -> list[Any]:
        """Stacks for each array of `numbers`. Row i of all of them gets the same draw."""
        if getattr(self.augment, "frame_by_frame", False):  # one call gives the same bytes, and is quicker
            joined = self.weak(ring, np.stack(numbers, axis=1)).unflatten(1, (len(numbers), -1))
            return [joined[:, index] for index in range(len(numbers))]
        # Any other augmentation may work along time, and would leak later frames into earlier ones if they were
        # joined. So it gets each observation alone, with the generator wound back to give the same numbers again.
        start, stacks = self.rng.bit_generator.state, []
        for observations in numbers:
            self.rng.bit_generator.state = start
            stacks.append(self.weak(ring, observations))
        return stacks

    def _pair(self, ring: Ring, now: Array, then: Array) -> list[Any]:
        if self.next_obs == "same":
            return self._sharing_a_draw(ring, [now, then])
        if self.next_obs == "clean":
            obs = self.weak(ring, now)
            return [obs, fit(ring.stacks(then), obs.shape[-2])]
        both = self.weak(ring, np.concatenate([now, then]))
        return [both[: len(now)], both[len(now) :]]

    def views(self, ring: Ring, now: Array, then: Array, ahead: Array, one_draw: bool) -> Views:
        """Of the observations `now[B]`, the next observations `then[B]`, and the future ones `ahead[B, T]`."""
        obs, next_obs = self._pair(ring, np.tile(now, self.count), np.tile(then, self.count))
        future = None
        if ahead.size and one_draw:  # the first view is drawn again, together with all that must match it
            first, first_next, *later = self._sharing_a_draw(ring, [now, then, *ahead.T])
            each(Tensor.copy_, obs[: len(now)], first)
            if self.next_obs == "same":
                each(Tensor.copy_, next_obs[: len(now)], first_next)
            future = each(lambda *steps: torch.stack(steps, dim=1), *later).to(self.device)
        elif ahead.size:
            future = self.weak(ring, ahead.ravel()).unflatten(0, ahead.shape).to(self.device)
        strong_obs = None
        if self.strong:
            augment, rng = self.strong
            with in_use(self.kernels):
                strong_obs = self.by_view(augment(each(Tensor.contiguous, obs), rng))
        return Views(self.by_view(obs), self.by_view(next_obs), strong_obs, future)

    def by_view(self, stacks: Tensor) -> Tensor:
        return stacks.unflatten(0, (self.count, -1)).to(self.device)
