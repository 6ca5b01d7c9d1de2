"""Finding an environment's parts among a data set's observations, and reading them as live ones are read."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import dropwhile
from typing import Any

import numpy as np
from gymnasium import spaces

from pixelrl.bundle import leaves
from pixelrl.core import Array
from pixelrl.demonstrations.data_set import STATE, DataSet, conversion
from pixelrl.demonstrations.units import Limits, bounds_of_image, bounds_of_vector, typical_level
from pixelrl.envs.gym.spaces import Space, is_image, named_spaces, state_spaces
from pixelrl.errors import InputError
from pixelrl.imaging.reading import GREY_STACK, WHOLE, axes_of, channels_last, read_part, upright
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.observed import DEFAULT_CAMERA, RENDER
from pixelrl.spec import Declared, EnvSpec, Observed, PartSpec

LEROBOT_NAMES = {"agent_pos": ("observation.state", "state"), "pixels": ("observation.image", "image")}
"""LeRobot's environments call the joints and a lone camera by one name, and its data sets by another."""
GROUPING_WORDS = ("observation", "observations", "obs", "images", "image", "pixels", "cameras")
"""At the front of a name, they say what kind of thing follows, and not which one."""


def _words(name: str) -> list[str]:
    *front, last = re.split(r"[./]", name)
    return [*dropwhile(GROUPING_WORDS.__contains__, front), last]


def _end_alike(first: str, second: str) -> bool:
    """`pixels/front` ends like `observation.images.front`, but `wrist/rgb` does not end like `front/rgb`."""
    return all(a == b for a, b in zip(reversed(_words(first)), reversed(_words(second)), strict=False))


def _name_in(data: DataSet, part: PartSpec, spec: EnvSpec, own_names: set[str]) -> str:
    for name in (part.name, *LEROBOT_NAMES.get(part.name, ())):
        if name in data.observations:
            return name
    alike = [name for name, space in data.observations.items() if is_image(space) == part.is_image]
    matches = [name for name in alike if _end_alike(name, part.name)]
    # Data that has only `rgb` does not say whether that is `wrist/rgb` or `front/rgb`.
    if len(matches) == 1 == sum(_end_alike(matches[0], name) for name in own_names):
        return matches[0]
    # A camera that pixelrl drew has its own name in the data, so another name there is another camera.
    unnamed = alike == [WHOLE] or (part.name in (WHOLE, RENDER, DEFAULT_CAMERA) and not data.facts.look)
    if part.is_image and len(alike) == len(spec.images) == 1 and unnamed:
        return alike[0]
    raise InputError(
        f"The agent sees {part.name}, and the data has {', '.join(data.observations)}."
        " Choose what both have with --images, --camera and --vectors, or rename it in the environment."
    )


def _planes(space: Any, axes: str) -> tuple[int, int]:
    """An image's frames and channels."""
    frames, _, _, channels = channels_last(space.low, axes).shape
    return frames, channels


def _image_as_stored(name: str, space: Any, part: PartSpec, own: Any) -> PartSpec:
    axes, is_bytes = axes_of(space.shape), space.dtype == np.uint8
    if (declared := part.declared) is None:  # a drawn picture, which no depth can stand for
        if is_bytes or _planes(space, axes)[1] > 1:
            return part
    else:
        axes = GREY_STACK if declared.axes == GREY_STACK and len(space.shape) == len(GREY_STACK) else axes
        if _planes(space, axes) == _planes(own, declared.axes):
            if (space.dtype.kind != "f", is_bytes) == (declared.whole_numbers, own.dtype == np.uint8):
                return replace(part, declared=replace(declared, axes=axes))
            if is_bytes and not part.depth:  # an ordinary picture, such as a video's, of a camera that gives floats
                return replace(part, declared=None)
    wanted = f"{own.dtype} with shape {own.shape}" if declared else "a picture in colour"
    raise InputError(
        f"{name} is {space.dtype} with shape {space.shape}, and the environment's {part.name} has another type or"
        f" layout: it is {wanted}. Record it as the environment gives it, or leave it out with --images."
    )


def _as_stored(data: DataSet, name: str, part: PartSpec, own: Any) -> PartSpec:
    """The part, changed to say how the data holds it. `own` is its space in the environment, if it has one."""
    space: Any = data.observations[name]
    if name in data.facts.resized:
        part = replace(part, upside_down=False)  # it was turned upright before it was stored
        if (side := space.shape[-2]) < part.shape[-2]:
            raise InputError(
                f"{name} was stored at {side} px, so it would be more blurred than live frames of {part.shape[-2]} px."
                f" Use --image-size {side}, or record it again at the larger size."
            )
        if part.fovea and name not in data.facts.converted and side < part.shape[-2] * part.fovea.magnification:
            raise InputError(f"{name} was stored at {side} px, which is too small to magnify. Give --fovea 1.")
    if name in data.facts.converted:
        if data.facts.converted[name] != conversion(part):
            raise InputError(
                f"{name} was recorded with another --image-range, --vectors or --fovea. Use the recorded run's."
            )
        levels = Declared("fhwc"[-len(space.shape) :], (0,), (255,), whole_numbers=True)
        return replace(part, span=None, fovea=None, declared=levels if part.is_image else None)
    if part.is_image:
        return _image_as_stored(name, space, part, own)
    if own is not None and (size := spaces.flatdim(space)) != spaces.flatdim(own):
        raise InputError(
            f"{name} has {size} numbers, and the environment's {part.name} has {spaces.flatdim(own)}."
            " Record it as the environment gives it, or leave it out of --vectors."
        )
    return part


def _limits(name: str, space: Space, part: PartSpec, own: Space) -> Limits:
    if part.is_image:
        return Limits(name, bounds_of_image(own), bounds_of_image(space))
    used = slice(*part.span or (None,))
    return Limits(name, bounds_of_vector([own])[:, used], bounds_of_vector([space])[:, used])


class DataObserver:
    """Gives a recorded observation's frame and state."""

    def __init__(self, data: DataSet, setup: EnvSetup, spec: EnvSpec) -> None:
        self.spec = spec
        own = {} if spec.observation_space is None else named_spaces(spec.observation_space)
        # What `pixelrl record` stores has lost its bounds, so an environment that strays from its own would be refused.
        checks_units = bool(own) and STATE not in data.observations
        self.sources: dict[str, tuple[str, PartSpec]] = {}
        self.limits: dict[str, Limits] = {}
        self.state_limits: Limits | None = None
        for part in spec.parts if spec.images else ():
            name = _name_in(data, part, spec, {*own, *(other.name for other in spec.parts)})
            self.sources[part.name] = name, _as_stored(data, name, part, own.get(part.name))
            space = data.observations[name]
            if checks_units and part.name in own and not (part.is_image and space.dtype == np.uint8):
                self.limits[part.name] = _limits(name, space, part, own[part.name])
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
            if checks_units:
                bounds = bounds_of_vector(state_spaces(spec.observation_space, setup.images).values())
                if bounds.shape[1] == needed:
                    self.state_limits = Limits("state", bounds, bounds_of_vector(self.state_spaces.values()))
        self.names = list(dict.fromkeys([*(name for name, _ in self.sources.values()), *self.state_spaces]))

    def observe(self, observation: Mapping[str, Any]) -> tuple[Observed, Array | None]:
        def read(part: PartSpec) -> Array:
            name, stored = self.sources[part.name]
            try:
                frame = read_part(upright(observation[name], stored), stored)
            except InputError as error:
                raise InputError(f"{error} Leave it out, or record it as this environment gives it.") from None
            if limits := self.limits.get(part.name):
                limits.check(typical_level(observation[name]) if part.is_image else frame)
            return frame

        values: Any = [spaces.flatten(space, observation[name]) for name, space in self.state_spaces.items()]
        state = np.concatenate([np.zeros(0), *values], dtype=np.float32)
        frame = self.spec.for_each(read) if self.spec.images else state
        if not all(np.isfinite(array).all() for array in (state, *leaves(frame))):
            raise InputError("An observation holds NaN or infinity. Remove that episode.")
        if self.state_limits:
            self.state_limits.check(state)
        return frame, state if self.spec.state_size else None
