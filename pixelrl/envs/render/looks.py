"""How any MuJoCo scene is drawn, and by which camera."""

from typing import Any, NamedTuple

import mujoco

from pixelrl.errors import InputError, shorten
from pixelrl.settings.observed import DEFAULT_CAMERA


class Look(NamedTuple):
    quality: dict[str, int]
    """Fields of the model's `vis.quality`. They are read once, when a context is made."""
    without: tuple[str, ...] = ()


# Shadows are most of a software renderer's cost. Multisampling stays, or thin parts would vanish.
COARSE = Look({"shadowsize": 256, "numslices": 12, "numstacks": 6, "numquads": 1})
LOOKS = {
    "stock": Look({}),
    "coarse": COARSE,
    "quick": COARSE,  # for what the tracer leaves to MuJoCo
    "lean": Look(
        {"offsamples": 4, "shadowsize": 0, "numslices": 8, "numstacks": 4, "numquads": 1},
        ("SHADOW", "REFLECTION", "SKYBOX", "HAZE"),
    ),
}


def switch_off(scene: Any, effects: tuple[str, ...]) -> None:
    for effect in effects:
        scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{effect}")] = False


def chosen_cameras(model: Any, asked: list[str], default: int) -> dict[str, int]:
    """The index of each camera that was asked for, under the name that the model gives it."""
    names = [model.camera(index).name or f"camera{index}" for index in range(model.ncam)]
    known = {name: index for index, own in enumerate(names) for name in (own, str(index))} | {DEFAULT_CAMERA: default}
    for name in asked:
        if name not in known:
            listed = ", ".join([DEFAULT_CAMERA, *(f"{index} or {own}" for index, own in enumerate(names))])
            raise InputError(f"--camera cannot be {shorten(name)}. This task's cameras are: {listed}.")
    chosen = {names[known[name]] if known[name] >= 0 else DEFAULT_CAMERA: known[name] for name in asked}
    if len(chosen) < len(asked):
        raise InputError(f"--camera {','.join(asked)} names one camera twice. Keep one.")
    return chosen
