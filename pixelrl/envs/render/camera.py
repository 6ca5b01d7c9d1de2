"""Rendering a scene of dm_control's. Import this only after `gl.choose_backend`."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import mujoco
import numpy as np
from dm_control.mujoco import Camera as SuiteCamera
from OpenGL import GL

from pixelrl.core import Array
from pixelrl.envs.render.floor import WideFloor
from pixelrl.envs.render.gl import cannot_render
from pixelrl.envs.render.looks import LOOKS, switch_off
from pixelrl.envs.render.scenery import Scenery, view_is_fixed

if TYPE_CHECKING:
    from pixelrl.envs.render.tracer import Tracer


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


class Camera:
    def __init__(self, physics: Any, index: int, size: int, look: str) -> None:
        self.model, self.index, self.lean = physics.model, index, look == "lean"
        # MuJoCo reads these fields once, when the context is made.
        visual = physics.model.vis
        visual.global_.offwidth = visual.global_.offheight = size
        for name, value in LOOKS[look].quality.items():
            setattr(visual.quality, name, value)
        if self.lean:  # the sky is never drawn, and uploading its texture is a third of an environment's start
            sky = physics.model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX
            physics.model.tex_width[sky] = physics.model.tex_height[sky] = 1
        try:
            self.gl, self.context = physics.contexts
        except Exception as error:
            raise cannot_render(error) from error
        self.camera = SuiteCamera(physics, size, size, index)
        self.scene = self.camera.scene
        switch_off(self.scene, LOOKS[look].without)
        self.viewport, self.pixels = mujoco.MjrRect(0, 0, size, size), np.empty((size, size, 3), np.uint8)
        self.scenery: Scenery | None = None
        self.floor: WideFloor | None = None
        self.tracer = self._opened_tracer() if look == "quick" else None
        self.in_software = "llvmpipe" in self.describe()
        if self.in_software:
            self._in_context(drop_shadow_stencil, self.context.ptr)
        if self.in_software and self.lean:
            self.floor = self._in_context(WideFloor.of, self.model.ptr, self.context.ptr)

    def _opened_tracer(self) -> "Tracer | None":
        from pixelrl.envs.render.tracer import (
            Tracer,
            tracer_library,
        )  # which imports torch, as no worker does otherwise

        library = tracer_library()
        return Tracer(library, self.model.ptr, self.scene, self.context.ptr) if library else None

    def _in_context(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self.gl.make_current() as context:
            # dm_control switches context only if its own records say so, and they miss a switch made by Gymnasium.
            context.call(self.gl._platform_make_current)
            return context.call(function, *arguments)

    def make_current(self) -> None:
        """Call this before dm_control uploads or frees anything, or it could do so in another environment's context."""
        self._in_context(lambda: None)

    def begin_episode(self) -> None:
        """Call this after each reset, if only a reset changes the model."""
        if self.tracer:
            self.tracer.begin_episode()
        elif self.scenery:
            self.scenery.geoms = None
        elif self.lean and self.in_software and view_is_fixed(self.model, self.index):
            self.scenery = self._in_context(Scenery, self.context.ptr)

    def render(self, edits: Sequence[Callable[[Any], None]] = ()) -> Array:
        """`edits` change the scene as drawn, which is rebuilt for each frame: the model never sees it."""
        self.camera.update()
        if self.scenery and not edits:
            return self._in_context(self.scenery.draw, self.scene, self._draw)
        usual_flags = self.scene.flags.copy()
        for edit in edits:
            edit(self.scene)
        if self.tracer:
            image = self.tracer.draw(self.scene, lambda: self._in_context(self._draw))
        elif self.floor:
            image = self._in_context(self.floor.draw, self.scene, self._draw)
        else:
            image = self._in_context(self._draw)
        self.scene.flags[:] = usual_flags
        return image

    def _draw(self) -> Array:
        context = self.context.ptr
        mujoco.mjr_render(self.viewport, self.scene, context)
        mujoco.mjr_readPixels(self.pixels, None, self.viewport, context)
        return self.pixels[::-1].copy()  # OpenGL gives the bottom row first

    def texture(self, name: str) -> Array | None:
        """The model's own levels, if it has a texture of this name."""
        known = mujoco.mj_name2id(self.model.ptr, mujoco.mjtObj.mjOBJ_TEXTURE, name) >= 0
        return self.model.ptr.texture(name).data if known else None

    def replace_texture(self, which: str | int, levels: Array) -> None:
        texture = self.model.ptr.texture(which)
        texture.data[:] = levels
        self._in_context(mujoco.mjr_uploadTexture, self.model.ptr, self.context.ptr, texture.id)

    def describe(self) -> str:
        driver = self._in_context(GL.glGetString, GL.GL_RENDERER).decode()
        return f"{os.environ['MUJOCO_GL']}: {driver}" + ", traced" * bool(self.tracer and self.tracer.matches)
