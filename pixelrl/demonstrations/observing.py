"""Finding an environment's parts among a data set's observations, and reading them as live ones are read."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from pixelrl.bundle import leaves
from pixelrl.core import Array
from pixelrl.demonstrations.data_set import DataSet, conversion
from pixelrl.envs.gym.spaces import is_image, state_spaces
from pixelrl.errors import InputError
from pixelrl.imaging.reading import GREY_STACK, WHOLE, axes_of, read_part, upright
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.observed import DEFAULT_CAMERA, RENDER
from pixelrl.spec import Declared, EnvSpec, Observed, PartSpec

LEROBOT_NAMES = {"agent_pos": "observation.state"}
"""LeRobot's environments call the joints by one name, and its data sets by another."""


def _last_word(name: str) -> str:
    return re.split(r"[./]", name)[-1]


def _name_in(data: DataSet, part: PartSpec, spec: EnvSpec) -> str:
    for name in (part.name, LEROBOT_NAMES.get(part.name)):
        if name in data.observations:
            return name
    alike = [name for name, space in data.observations.items() if is_image(space) == part.is_image]
    same_word = [name for name in alike if _last_word(name) == _last_word(part.name)]
    # Two parts such as wrist/rgb and front/rgb must not both be given one camera.
    if len(same_word) == 1 == sum(_last_word(other.name) == _last_word(part.name) for other in spec.parts):
        return same_word[0]
    # A camera that pixelrl drew has its own name in the data, so another name there is another camera.
    unnamed = alike == [WHOLE] or (part.name in (WHOLE, RENDER, DEFAULT_CAMERA) and not data.facts.look)
    if part.is_image and len(alike) == len(spec.images) == 1 and unnamed:
        return alike[0]
    raise InputError(
        f"The agent sees {part.name}, and the data has {', '.join(data.observations)}."
        " Choose what both have with --images, --camera and --vectors, or rename it in the environment."
    )


def _as_stored(data: DataSet, name: str, part: PartSpec) -> PartSpec:
    """The part, changed to say how the data holds it."""
    space: Any = data.observations[name]
    if name in data.facts.resized:
        part = replace(part, upside_down=False)  # it was turned upright before it was stored
        if (side := space.shape[-2]) < part.shape[-2]:
            raise InputError(
                f"{name} was stored at {side} px, so it would be more blurred than live frames of {part.shape[-2]} px."
                f" Use --image-size {side}, or record it again at the larger size."
            )
    if name in data.facts.converted:
        if data.facts.converted[name] != conversion(part):
            raise InputError(f"{name} was recorded with another --image-range or --vectors. Use the recorded run's.")
        levels = Declared("fhwc"[-len(space.shape) :], (0,), (255,), whole_numbers=True)
        return replace(part, span=None, declared=levels if part.is_image else None)
    if (declared := part.declared) is None:
        return part
    if declared.axes in (axes_of(space.shape), GREY_STACK) and (space.dtype.kind != "f") == declared.whole_numbers:
        return part
    if space.dtype != np.uint8 or part.depth or "c" not in declared.axes:
        raise InputError(
            f"{name} is {space.dtype} with shape {space.shape}, and the environment's {part.name} has another type"
            " or layout. Record it as the environment gives it, or leave it out with --images."
        )
    return replace(part, declared=None)  # an ordinary picture, such as a video's, of a camera that gives floats


class DataObserver:
    """Gives a recorded observation's frame and state."""

    def __init__(self, data: DataSet, setup: EnvSetup, spec: EnvSpec) -> None:
        self.spec = spec
        self.sources: dict[str, tuple[str, PartSpec]] = {}
        for part in spec.parts if spec.images else ():
            name = _name_in(data, part, spec)
            self.sources[part.name] = name, _as_stored(data, name, part)
        self.state_spaces = {}
        if needed := spec.state_size if spec.images else spec.parts[0].shape[0]:
            names = data.facts.state
            if names is None:
                names = list(state_spaces(spaces.Dict(list(data.observations.items())), setup.images))
            self.state_spaces = {name: data.observations[name] for name in names}
            if (size := sum(map(spaces.flatdim, self.state_spaces.values()))) != needed:
                raise InputError(
                    f"Its state has {size} numbers, and the environment's has {needed}."
                    " Leave out --obs state and --state-critic, or record it again in this environment."
                )
        self.names = list(dict.fromkeys([*(name for name, _ in self.sources.values()), *self.state_spaces]))

    def observe(self, observation: Mapping[str, Any]) -> tuple[Observed, Array | None]:
        def read(part: PartSpec) -> Array:
            name, stored = self.sources[part.name]
            try:
                return read_part(upright(observation[name], stored), stored)
            except InputError as error:
                raise InputError(f"{error} Leave it out, or record it as this environment gives it.") from None

        values: Any = [spaces.flatten(space, observation[name]) for name, space in self.state_spaces.items()]
        state = np.concatenate([np.zeros(0), *values], dtype=np.float32)
        frame = self.spec.for_each(read) if self.spec.images else state
        if not all(np.isfinite(array).all() for array in (state, *leaves(frame))):
            raise InputError("An observation holds NaN or infinity. Remove that episode.")
        return frame, state if self.spec.state_size else None
