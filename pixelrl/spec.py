"""What an environment says about itself, and what it gives at each step."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from pixelrl.bundle import Bundle, packed
from pixelrl.core import Array

Observed = Array | Bundle
UNBOUNDED = 1e9
"""A declared bound beyond this stands for none."""


@dataclass(frozen=True)
class Declared:
    """What an observation space says of an image."""

    axes: str
    """Their order: f for frames, h and w for the sides, and c for channels."""
    low: tuple[float, ...]
    high: tuple[float, ...]
    """The values that become 0 and 255: one for all channels, or one for each."""
    whole_numbers: bool


@dataclass(frozen=True)
class Fovea:
    magnification: float
    """Of the picture's centre, against shrinking it evenly."""
    side: int
    """Of the picture that it is applied to. One of any other size is first brought to this."""


@dataclass(frozen=True)
class PartSpec:
    name: str
    shape: tuple[int, ...]
    """Of a frame as it is stored: (side, side, 3); (planes, side, side, 3) if it is a stack itself; or (size,)."""
    depth: bool = False
    """Its levels are measurements, which a change of colours would falsify."""
    declared: Declared | None = None
    """None for an image that is read by its own values, as a drawn one is."""
    span: tuple[int, int] | None = None
    """Where only a stretch of the environment's vector is used."""
    upside_down: bool = False
    """The environment draws it so, and it is turned upright as it is read."""
    fovea: Fovea | None = None

    @property
    def before_fovea(self) -> "PartSpec":
        """The same picture, undistorted, as it is handed to a policy."""
        if not self.fovea:
            return self
        return replace(self, shape=(*self.shape[:-3], self.fovea.side, self.fovea.side, 3), fovea=None)

    @property
    def is_image(self) -> bool:
        return len(self.shape) > 1

    @property
    def dtype(self) -> Any:
        return np.dtype(np.uint8 if self.is_image else np.float32)

    @property
    def nbytes(self) -> int:
        return int(math.prod(self.shape) * self.dtype.itemsize)

    def stacked(self, frames: int, side: int = 0) -> tuple[int, ...]:
        """The shape of a stack. `side` is an image's after augmentation."""
        if not self.is_image:
            return (frames, *self.shape)
        return (frames * math.prod(self.shape[:-3]), side or self.shape[-2], side or self.shape[-2], 3)


@dataclass(frozen=True)
class EnvSpec:
    parts: tuple[PartSpec, ...]
    """What the agent sees: images and then vectors, or the state alone."""
    frame_stack: int
    low: tuple[float, ...]
    high: tuple[float, ...]
    actions: str = "continuous"
    """`continuous`; `discrete`, the whole numbers from low to high; or `grid`, three levels an actuator."""
    state_size: int = 0
    member_sizes: tuple[int, ...] = ()
    """For a team, how many of the actuators each member drives."""
    private_views: int = 0
    """The number of images, where each is one member's alone."""
    whole_numbers: tuple[bool, ...] = ()
    """Which continuous actuators take whole numbers alone. Empty if none does."""
    observation_space: Any = field(default=None, compare=False, repr=False)
    """A Dict of a live Gymnasium environment's Boxes, by name, to hold demonstrations against. It is not stored."""

    @property
    def images(self) -> list[PartSpec]:
        return [part for part in self.parts if part.is_image]

    @property
    def vectors(self) -> list[PartSpec]:
        """The vectors that the agent sees beside its images. A state that it sees alone is not among them."""
        return [part for part in self.parts if not part.is_image] if self.images else []

    def for_each(self, make: Callable[[PartSpec], Any]) -> Any:
        """What `make` gives for each part, packed as an observation is."""
        return packed({part.name: make(part) for part in self.parts})

    def blank(self) -> Any:
        return self.for_each(lambda part: np.zeros(part.stacked(self.frame_stack), part.dtype))

    def describe(self) -> str:
        names = [f"{part.name} as depth" if part.depth else part.name for part in self.parts]
        return ", ".join(
            f"{name} {part.stacked(self.frame_stack)}" for name, part in zip(names, self.parts, strict=True)
        )

    @property
    def action_size(self) -> int:
        return len(self.low) if self.actions == "continuous" else 1

    @cached_property
    def centre(self) -> Array:
        return np.add(self.high, self.low) / 2

    @cached_property
    def reach(self) -> Array:
        """From the centre to an agent's 1. Half a unit more gives each whole number an equal share of [-1, 1]."""
        return np.asarray((np.subtract(self.high, self.low) + (self.whole_numbers or 0)) / 2)

    @cached_property
    def choices(self) -> Array:
        """A row for each discrete action, in the environment's units."""
        if self.actions == "grid":
            return np.asarray(self.centre + self.reach * list(product((-1, 0, 1), repeat=len(self.low))))
        return np.arange(int(self.low[0]), int(self.high[0]) + 1)[:, None]

    def to_env_units(self, action: Array) -> Array:
        if self.actions != "continuous":
            return np.asarray(self.choices[int(action[0])])
        command: Array = self.centre + self.reach * np.minimum(np.maximum(action, -1), 1)  # quicker than `clip`
        if not self.whole_numbers:
            return command
        command = np.where(self.whole_numbers, command.round().clip(self.low, self.high), command)
        return command.astype(np.int64) if all(self.whole_numbers) else command

    def to_agent_units(self, action: Array) -> Array:
        """The inverse of `to_env_units`, for one action. One that the agent cannot give becomes the nearest."""
        action = np.ravel(action)
        if self.actions != "continuous":
            return np.array([np.abs(self.choices - action).sum(1).argmin()], np.float32)
        offset = action.clip(self.low, self.high) - self.centre
        return np.asarray(offset / np.where(self.reach > 0, self.reach, 1), np.float32)

    def random_action(self, rng: np.random.Generator) -> Array:
        if self.actions == "continuous":
            return rng.uniform(-1, 1, self.action_size).astype(np.float32)
        return rng.integers(len(self.choices), size=1).astype(np.float32)


class Step(NamedTuple):
    frame: Observed
    state: Array | None
    reward: float | Array = 0.0
    """Summed over the action's repeats. A team may have one for each member."""
    frames: int = 0
    terminated: bool = False
    last: bool = False
    """The episode is over, by termination or by its time limit."""
    diverged: bool = False
    """The physics failed, so this step holds nothing to learn from."""
    intervention: Array | None = None
    """If a person took over, the action that they gave, in the agent's units. It is stored in place of the agent's."""
