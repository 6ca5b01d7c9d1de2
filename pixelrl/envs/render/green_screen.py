"""DMControl-GB's way to show a video: the sky, or the sky and the floor, are drawn green, and green is keyed out."""

from typing import Any

import cv2
import mujoco
import numpy as np

from pixelrl.core import Array
from pixelrl.envs.render.drawing import Drawing

GREEN = (51, 204, 51)
KEYED_OUT = np.array([(100, 80 / 255, 70 / 255), (185, 1, 1)])
"""The least and the most hue, saturation and value. A thin blue part, such as cartpole's rail, blends into them."""


def skies_and_floor(model: Any) -> tuple[list[int], list[int]]:
    """Their textures. Either list is empty if the scene has no such thing."""
    skies = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX.value)
    material = model.geom_matid[model.geom_type == mujoco.mjtGeom.mjGEOM_PLANE.value][:1]
    floor = model.mat_texid[material[material >= 0], mujoco.mjtTextureRole.mjTEXROLE_RGB.value]
    return skies.tolist(), floor[floor >= 0].tolist()


def paint_green(camera: Drawing, floor_too: bool) -> None:
    skies, floor = skies_and_floor(camera.model)
    for texture in skies + floor * floor_too:
        camera.replace_texture(texture, np.array(GREEN))


def show_sky(scene: Any) -> None:
    """`lean` has none otherwise."""
    scene.flags[mujoco.mjtRndFlag.mjRND_SKYBOX] = True


def is_green(image: Array) -> Array:
    """`[height, width, 1]`"""
    colours = cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2HSV)
    lowest, highest = KEYED_OUT  # widened a little, or rounding would lose the colours that lie right on a limit
    return np.asarray(((colours >= lowest - 1e-4) & (colours <= highest + 1e-4)).all(-1, keepdims=True))
