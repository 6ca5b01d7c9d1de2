"""What the environment wrapper needs from a source of tasks."""

from typing import Protocol

from pixelrl.core import Array, Part


class Simulator(Protocol):
    parts: tuple[Part, ...]
    """What `observe` gives."""
    low: Array
    high: Array
    discrete: bool
    member_sizes: tuple[int, ...]
    """Empty, unless the environment is itself a team's."""
    success: bool | None
    """Of the episode so far, where the environment reports it."""

    def reset(self, seed: int) -> None: ...

    def step(self, action: Array) -> tuple[float | Array, bool, bool]:
        """One frame, with an action in the environment's units: reward, terminated, truncated."""

    def observe(self) -> dict[str, Array]:
        """A new array for each of the parts."""

    def state(self) -> Array:
        """Empty where there is no state vector."""

    def renderer(self) -> str: ...

    def close(self) -> None: ...
