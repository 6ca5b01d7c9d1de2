"""What runs of earlier formats saw of an environment, and how they stored their place in it."""

import zlib
from collections.abc import Iterable
from typing import Any

from pixelrl.bundle import leaves
from pixelrl.core import Array
from pixelrl.settings.environment import EnvSetup, Reading
from pixelrl.settings.observed import AS_AN_OLDER_RUN_SAW, RENDER
from pixelrl.spec import EnvSpec

SMALLEST_IMAGE_OF_FORMAT_1 = 8


def migrated_position(position: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 have no checksum for each step, only the one that `ends_as_stored` compares."""
    unknown = [None] * (len(position["actions"]) + 1)
    return {"requested": None, "request_failed": False, "checksums": unknown} | position


def ends_as_stored(position: dict[str, Any], state: Array, frames: Iterable[Any]) -> bool:
    """Formats 1 and 2 took a checksum of the last state, or of the last frames where there is no state."""
    if "checksum" not in position:
        return True
    shown = state.tobytes() or b"".join(part.tobytes() for frame in frames for part in leaves(frame))
    return bool(zlib.crc32(shown) == position["checksum"])


def as_the_run_saw_it(setup: EnvSetup, stored: EnvSpec) -> EnvSetup:
    """For opening the environment of a run that exists. Formats 1 and 2 read one by its spaces alone."""
    return setup if stored.knows_habits else setup.changed(reading=Reading(knows_habits=False))


def with_images_named(setup: EnvSetup, space: Any) -> EnvSetup:
    """Spell out what format 1 took from an observation space. It never looked into a Dict."""
    if setup.images != AS_AN_OLDER_RUN_SAW:
        return setup
    from gymnasium import spaces

    members = list(space) if isinstance(space, spaces.Tuple) else [space]
    shapes = [member.shape if isinstance(member, spaces.Box) else () for member in members]
    if not all(len(shape) in (2, 3) and sorted(shape)[-2] >= SMALLEST_IMAGE_OF_FORMAT_1 for shape in shapes):
        images = RENDER
    elif isinstance(space, spaces.Tuple):
        images = ",".join(map(str, range(len(members))))
    else:
        images = "observation"
    reading = Reading(knows_habits=False, uses_bounds=False, draws_mujoco=False, whole_state=images == RENDER)
    return setup.changed(images=images, reading=reading)
