"""What the environment wrapper needs from a source of tasks."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from pixelrl.core import Array
from pixelrl.settings.scenes import Scene
from pixelrl.spec import PartSpec


class Held(NamedTuple):
    """What came of holding an action."""

    reward: float | Array
    """Summed over the frames."""
    frames: int
    terminated: bool
    truncated: bool
    intervention: Array | None = None
    """The last action that a person gave in its place, in the environment's units."""


def frame_by_frame(step: Callable[[Array], tuple[float | Array, bool, bool]], action: Array, frames: int) -> Held:
    """`hold` for a simulator whose `step` makes one frame, and returns the reward, terminated and truncated."""
    held = Held(0.0, 0, False, False)
    while held.frames < frames and not held.terminated and not held.truncated:
        reward, terminated, truncated = step(action.copy())  # an environment may scale it in place
        held = Held(held.reward + reward, held.frames + 1, terminated, truncated)
    return held


class Simulator(Protocol):
    parts: tuple[PartSpec, ...]
    """What `observe` gives."""
    low: Array
    high: Array
    discrete: bool
    member_sizes: tuple[int, ...]
    """Empty, unless the environment is itself a team's."""
    success: bool | None
    """Of the episode so far, where the environment reports it."""

    def reset(self, seed: int, turn: int, scored: bool) -> None:
        """All chance comes from `seed`. `turn` counts the episodes, for what goes in order, as a list of videos does.

        An episode is `scored` in an evaluation.
        """

    def hold(self, action: Array, frames: int) -> Held:
        """Apply an action, in the environment's units, for this many frames or until the episode ends."""

    def observe(self) -> dict[str, Array]:
        """A new array for each of the parts."""

    def state(self) -> Array:
        """Empty where there is no state vector."""

    def renderer(self) -> str: ...

    def declared(self) -> Scene: ...

    def close(self) -> None: ...
