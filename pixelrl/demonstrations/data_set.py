"""What the readers of both formats give: a data set's description, and its episodes row by row."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import BaseModel, PositiveFloat, PositiveInt

from pixelrl.core import Array
from pixelrl.envs.gym.spaces import Space
from pixelrl.settings.environment import EnvSetup
from pixelrl.spec import PartSpec

STATE = "pixelrl_state"
"""What `pixelrl record` stores the state as."""


class Facts(BaseModel):
    """How the episodes were recorded, as far as the files say."""

    frames_per_second: PositiveFloat | None = None
    action_repeat: PositiveInt = 1
    """The frames that one row lasts."""
    look: str | None = None
    """How MuJoCo drew the pictures, if pixelrl asked it to."""
    resized: list[str] = []
    """The images that are stored at an agent's size, in place of their own."""
    converted: dict[str, list[Any]] = {}
    """The parts that are stored as the agent saw them, each with its `conversion`."""
    state: list[str] | None = None
    """The observations that make up the state. None means all that are no images, as in a live environment."""


class Row(NamedTuple):
    """An observation, with the action that led to it. An episode's first row has no action."""

    observation: Mapping[str, Any]
    action: Array | None = None
    reward: float | Array = 0.0
    terminated: bool = False
    frames: int | None = None
    """None for the data set's usual number. An episode's end may cut an action short."""


@dataclass(frozen=True)
class DataSet:
    observations: dict[str, Space]
    actions: Space
    """In the environment's units. It is unbounded where the files declare no bounds."""
    facts: Facts
    episodes: Callable[[list[str], int], dict[int, Iterator[Row]]]
    """Takes the names of the observations to read, and how many episodes at most, or 0 for all.

    Gives each episode's rows under its number. They are read only when they are asked for.
    """


def conversion(part: PartSpec) -> list[Any]:
    """What reading a part does that cannot be undone: the stretch of a vector, or an image's levels and fovea."""
    values = [list(part.declared.low), list(part.declared.high)] if part.declared else list(part.span or ())
    return [*values, {"fovea": part.fovea.magnification}] if part.fovea else values


def look_of(setup: EnvSetup) -> str:
    return f"{setup.drawn_size} px {setup.look}"
