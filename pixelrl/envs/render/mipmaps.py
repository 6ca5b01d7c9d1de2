"""A model's textures, at each of the sizes that the ray tracer reads them in."""

from collections.abc import Mapping
from typing import Any

import cv2
import mujoco
import numpy as np

from pixelrl.core import Array

MOST_LEVELS = 16
LEVELS = np.linspace(0, 1, 256)
LINEAR = np.where(LEVELS > 0.04045, ((LEVELS + 0.055) / 1.055) ** 2.4, LEVELS / 12.92)
LINEAR_FROM_SRGB = np.round(255 * LINEAR).astype(np.uint8)


def surface_images(model: Any) -> dict[int, Array]:
    """The textures that the materials of its shapes have, by their numbers."""
    materials = np.concatenate([model.geom_matid, model.site_matid, model.skin_matid, model.tendon_matid])
    used = np.unique(model.mat_texid[materials[materials >= 0], mujoco.mjtTextureRole.mjTEXROLE_RGB.value])
    return {index: model.texture(index).data for index in used.tolist() if index >= 0 and model.tex_nchannel[index] > 2}


def mipmaps(model: Any, images: Mapping[int, Array]) -> tuple[Array, Array]:
    """A row for each texture, which is a `Texture` of cpp/, and all their texels."""
    table, texels = np.zeros((model.ntex, 4 + MOST_LEVELS), np.int32), [np.zeros(0, np.int32)]
    for index, image in images.items():
        is_cube = model.tex_type[index] != mujoco.mjtTexture.mjTEXTURE_2D.value
        if not is_cube and model.tex_colorspace[index] == mujoco.mjtColorSpace.mjCOLORSPACE_SRGB.value:
            image = LINEAR_FROM_SRGB[image]
        faces = np.split(cv2.cvtColor(image, cv2.COLOR_RGB2RGBA), len(image) // image.shape[1] if is_cube else 1)
        table[index, :4] = faces[0].shape[1], faces[0].shape[0], is_cube, len(faces)
        for level in range(MOST_LEVELS):
            table[index, 4 + level] = sum(map(len, texels))
            texels += [face.view(np.int32).ravel() for face in faces]
            faces = [cv2.resize(face, (max(face.shape[1] // 2, 1), max(len(face) // 2, 1))) for face in faces]
    return table, np.concatenate(texels)
