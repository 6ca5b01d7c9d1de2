"""Rendering a scene of dm_control's."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import mujoco
from dm_control.mujoco import Camera as SuiteCamera

from pixelrl.core import Array
from pixelrl.envs.render.gl import cannot_render
from pixelrl.envs.render.looks import LOOKS, switch_off


def drop_shadow_stencil(context: Any) -> None:
    """MuJoCo's shadow map has a stencil that it never uses. To keep it, Mesa's software renderer clears the map pixel
    by pixel. The depths have 24 bits either way, so no frame changes."""
    from OpenGL import GL

    if not context.shadowTex or b"llvmpipe" not in GL.glGetString(GL.GL_RENDERER):
        return
    flat, size = GL.GL_TEXTURE_2D, context.shadowSize
    before = GL.glGetIntegerv(GL.GL_TEXTURE_BINDING_2D)
    GL.glBindTexture(flat, context.shadowTex)
    if GL.glGetTexLevelParameteriv(flat, 0, GL.GL_TEXTURE_INTERNAL_FORMAT) == GL.GL_DEPTH24_STENCIL8:
        GL.glTexImage2D(flat, 0, GL.GL_DEPTH_COMPONENT24, size, size, 0, GL.GL_DEPTH_COMPONENT, GL.GL_FLOAT, None)
    GL.glBindTexture(flat, before)


class Camera:
    def __init__(self, physics: Any, index: int, size: int, look: str) -> None:
        lean = look == "lean"
        # These fields are read once, when the context is made.
        visual = physics.model.vis
        visual.global_.offwidth = visual.global_.offheight = size
        for name, value in LOOKS[look].quality.items():
            setattr(visual.quality, name, value)
        if lean:  # the sky is never drawn, and uploading its texture is a third of an environment's start
            sky = physics.model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX
            physics.model.tex_width[sky] = physics.model.tex_height[sky] = 1
        self.index = index
        self.physics, self.model, self.lean = physics, physics.model, lean
        self.edits: Sequence[Callable[[Any], None]] = ()
        try:
            self.gl = physics.contexts.gl
        except Exception as error:
            raise cannot_render(error) from error
        with self.gl.make_current() as context:
            context.call(drop_shadow_stencil, physics.contexts.mujoco.ptr)
        self.camera = SuiteCamera(physics, size, size, index, scene_callback=self._on_scene)
        switch_off(self.camera.scene, LOOKS[look].without)

    def _on_scene(self, physics: Any, scene: Any) -> None:
        for edit in self.edits:
            edit(scene)

    def render(self, edits: Sequence[Callable[[Any], None]] = ()) -> Array:
        """`edits` change the scene as drawn, which is rebuilt for each frame: the model never sees it."""
        self.edits = edits
        flags = self.camera.scene.flags
        usual = flags.copy()
        image: Array = self.camera.render().copy()  # the camera reuses its buffer
        flags[:] = usual
        return image

    def texture(self, name: str) -> Array | None:
        """The model's own levels, if it has a texture of this name."""
        known = mujoco.mj_name2id(self.model.ptr, mujoco.mjtObj.mjOBJ_TEXTURE, name) >= 0
        return self.model.ptr.texture(name).data if known else None

    def replace_texture(self, name: str, levels: Array) -> None:
        texture = self.model.ptr.texture(name)
        texture.data[:] = levels
        with self.gl.make_current() as context:
            context.call(mujoco.mjr_uploadTexture, self.model.ptr, self.physics.contexts.mujoco.ptr, texture.id)

    def describe(self) -> str:
        from OpenGL import GL

        with self.gl.make_current() as context:
            return f"{os.environ['MUJOCO_GL']}: {context.call(GL.glGetString, GL.GL_RENDERER).decode()}"
