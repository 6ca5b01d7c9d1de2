"""Rendering a scene of dm_control's. Import this only after `gl.choose_backend`."""

import os
from collections.abc import Callable
from typing import Any

import mujoco
from dm_control.mujoco import Camera as SuiteCamera
from OpenGL import GL

from pixelrl.core import Array
from pixelrl.envs.render.drawing import Drawing
from pixelrl.envs.render.floor import WideFloor
from pixelrl.envs.render.gl import cannot_render
from pixelrl.envs.render.looks import LOOKS
from pixelrl.envs.render.scenery import Scenery, view_is_fixed


def drop_shadow_stencil(context: Any) -> None:
    """MuJoCo's shadow map has a stencil that it never uses. Mesa's software renderer preserves it by clearing the map
    pixel by pixel, which is slow. The depths have 24 bits with or without it, so no frame changes."""
    if not context.shadowTex:
        return
    flat, size = GL.GL_TEXTURE_2D, context.shadowSize
    before = GL.glGetIntegerv(GL.GL_TEXTURE_BINDING_2D)
    GL.glBindTexture(flat, context.shadowTex)
    if GL.glGetTexLevelParameteriv(flat, 0, GL.GL_TEXTURE_INTERNAL_FORMAT) == GL.GL_DEPTH24_STENCIL8:
        GL.glTexImage2D(flat, 0, GL.GL_DEPTH_COMPONENT24, size, size, 0, GL.GL_DEPTH_COMPONENT, GL.GL_FLOAT, None)
    GL.glBindTexture(flat, before)


def in_context(gl: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    with gl.make_current() as context:
        # dm_control switches context only if its own records say so, and they miss a switch made by Gymnasium.
        context.call(gl._platform_make_current)
        return context.call(function, *arguments)


class Camera(Drawing):
    def __init__(self, physics: Any, index: int, size: int, look: str) -> None:
        # MuJoCo reads these fields once, when the context is made.
        visual = physics.model.vis
        visual.global_.offwidth = visual.global_.offheight = size
        for name, value in LOOKS[look].quality.items():
            setattr(visual.quality, name, value)
        if look == "lean":  # the sky is never drawn, and uploading its texture is a third of an environment's start
            sky = physics.model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX
            physics.model.tex_width[sky] = physics.model.tex_height[sky] = 1
        try:
            self.gl, context = physics.contexts
        except Exception as error:
            raise cannot_render(error) from error
        self.index, self.camera = index, SuiteCamera(physics, size, size, index)
        super().__init__(physics.model.ptr, self.camera.scene, context.ptr, look)
        self.scenery: Scenery | None = None
        self.floor: WideFloor | None = None
        self.in_software = "llvmpipe" in self.describe()
        if self.in_software:
            self._in_context(drop_shadow_stencil, self.context)
        if self.in_software and self.lean:
            self.floor = self._in_context(WideFloor.of, self.model, self.context)

    def _update(self) -> None:
        self.camera.update()

    def _in_context(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return in_context(self.gl, function, *arguments)

    def make_current(self) -> None:
        """Call this before dm_control uploads or frees anything, or it could do so in another environment's context."""
        self._in_context(lambda: None)

    def begin_episode(self) -> None:
        """Call this after each reset, if only a reset changes the model."""
        super().begin_episode()
        if self.scenery:
            self.scenery.geoms = None
        elif self.lean and self.in_software and view_is_fixed(self.model, self.index):
            self.scenery = self._in_context(Scenery, self.context)

    def _by_mujoco(self, is_edited: bool) -> Array:
        if self.scenery and not is_edited:
            return self.scenery.draw(self.scene, self._draw)
        return self.floor.draw(self.scene, self._draw) if self.floor else self._draw()

    def describe(self) -> str:
        driver = self._in_context(GL.glGetString, GL.GL_RENDERER).decode()
        return f"{os.environ['MUJOCO_GL']}: {driver}" + ", traced" * self.is_traced
