"""Drawing what stands still once an episode. Import this only after `gl.choose_backend`.

Under a software renderer the floor and walls can be most of a frame's cost. If the camera and the lights are fixed
and nothing casts a shadow, they look the same in every frame. So we keep their colours and depths, and have MuJoCo
draw the moving bodies over a copy. No pixel changes.
"""

from collections.abc import Callable
from itertools import takewhile
from typing import Any

import mujoco
import numpy as np
from OpenGL import GL

from pixelrl.core import Array

ALL_BUFFERS = GL.GL_COLOR_BUFFER_BIT | GL.GL_DEPTH_BUFFER_BIT | GL.GL_STENCIL_BUFFER_BIT
SPARE_MESH = -1
"""A plane with this `dataid` is drawn by the display list `basePlane`. MuJoCo needs that only for reflections."""


def view_is_fixed(model: Any, camera: int) -> bool:
    """Whether the camera and all lights belong to the world, which is body 0, and follow nothing."""
    bodies, modes = [model.cam_bodyid[camera], *model.light_bodyid], [model.cam_mode[camera], *model.light_mode]
    return not any(bodies) and all(mode == mujoco.mjtCamLight.mjCAMLIGHT_FIXED.value for mode in modes)


def is_scenery(geom: Any) -> bool:
    return geom.category == mujoco.mjtCatBit.mjCAT_STATIC and not geom.transparent


def framebuffer_like(context: Any) -> int:
    """A new framebuffer with the size, samples and formats of the one that MuJoCo draws in."""
    framebuffer, kind = GL.glGenFramebuffers(1), GL.GL_RENDERBUFFER
    GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, framebuffer)
    originals = {GL.GL_COLOR_ATTACHMENT0: context.offColor, GL.GL_DEPTH_STENCIL_ATTACHMENT: context.offDepthStencil}
    for attachment, original in originals.items():
        GL.glBindRenderbuffer(kind, original)
        layout = GL.glGetRenderbufferParameteriv(kind, GL.GL_RENDERBUFFER_INTERNAL_FORMAT)
        GL.glBindRenderbuffer(kind, buffer := GL.glGenRenderbuffers(1))
        GL.glRenderbufferStorageMultisample(kind, context.offSamples, layout, context.offWidth, context.offHeight)
        GL.glFramebufferRenderbuffer(GL.GL_DRAW_FRAMEBUFFER, attachment, kind, buffer)
    GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, context.offFBO)
    return framebuffer


class Scenery:
    """MuJoCo clears the picture and then draws the floor, and cannot be told to do otherwise. So we switch drawing
    off before it starts, and replace the floor's mesh with a display list that switches drawing on again."""

    def __init__(self, context: Any) -> None:
        self.picture, self.kept = context.offFBO, framebuffer_like(context)
        self.area = (0, 0, context.offWidth, context.offHeight)
        GL.glNewList(context.basePlane, GL.GL_COMPILE)
        GL.glDisable(GL.GL_RASTERIZER_DISCARD)
        GL.glEndList()
        self.geoms: list[Any] | None = None
        """Those in the kept picture, the floor first. None until the episode's first frame is drawn."""

    def draw(self, scene: Any, draw_scene: Callable[[], Array]) -> Array:
        if self.geoms is None:
            return self._draw_and_keep(scene, draw_scene)
        if self.geoms:
            GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self.kept)
            GL.glBlitFramebuffer(*self.area, *self.area, ALL_BUFFERS, GL.GL_NEAREST)
            GL.glEnable(GL.GL_RASTERIZER_DISCARD)
            self.geoms[0].dataid = SPARE_MESH
            for geom in self.geoms[1:]:
                geom.type = mujoco.mjtGeom.mjGEOM_NONE
        return draw_scene()

    def _draw_and_keep(self, scene: Any, draw_scene: Callable[[], Array]) -> Array:
        image = draw_scene()  # this also marks the geoms that are transparent from here
        # Only a run of geoms from the start of the list can be kept, as the order of drawing settles ties in depth.
        self.geoms = list(takewhile(is_scenery, scene.geoms))
        if not self.geoms or self.geoms[0].type != mujoco.mjtGeom.mjGEOM_PLANE or not self.geoms[0].reflectance:
            self.geoms = []  # MuJoCo is sure to start with the floor only if that is its one mirror
            return image
        count, scene.ngeom = scene.ngeom, len(self.geoms)
        draw_scene()
        scene.ngeom = count
        GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, self.kept)
        GL.glBlitFramebuffer(*self.area, *self.area, ALL_BUFFERS, GL.GL_NEAREST)
        GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, self.picture)
        # Try it on a blank picture, since another release of MuJoCo or Mesa may work differently.
        GL.glClear(ALL_BUFFERS)
        if not np.array_equal(self.draw(scene, draw_scene), image):
            self.geoms = []
            GL.glDisable(GL.GL_RASTERIZER_DISCARD)
        return image
