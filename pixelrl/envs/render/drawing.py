"""One camera's view of a MuJoCo scene, whoever owns the scene. Import this only after `gl.choose_backend`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import mujoco
import numpy as np

from pixelrl.core import Array
from pixelrl.envs.render import tracer
from pixelrl.envs.render.looks import LOOKS, switch_off


class Drawing(ABC):
    upside_down = False

    def __init__(self, model: Any, scene: Any, context: Any, look: str) -> None:
        """The first three are MuJoCo's own structures. The picture has the size of the context's buffer."""
        self.model, self.scene, self.context, self.lean = model, scene, context, look == "lean"
        switch_off(scene, LOOKS[look].without)
        width, height = context.offWidth, context.offHeight
        self.viewport, self.pixels = mujoco.MjrRect(0, 0, width, height), np.empty((height, width, 3), np.uint8)
        library = tracer.tracer_library() if look == "quick" and width == height else None
        self.tracer = tracer.Tracer(library, model, scene, context) if library else None

    @abstractmethod
    def _update(self) -> None:
        """Build the scene anew from the physics."""

    @abstractmethod
    def _in_context(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call this with the scene's OpenGL context current."""

    @property
    def is_traced(self) -> bool:
        return bool(self.tracer and self.tracer.matches)

    def begin_episode(self) -> None:
        """Call this after each reset."""
        if self.tracer:
            self.tracer.begin_episode()

    def render(self, edits: Sequence[Callable[[Any], None]] = ()) -> Array:
        """`edits` change the scene as drawn, which is rebuilt for each frame: the model never sees it."""
        self._update()
        usual_flags = self.scene.flags.copy()
        for edit in edits:
            edit(self.scene)
        if self.tracer:
            image = self.tracer.draw(self.scene, lambda: self._in_context(self._draw))
        else:
            image = self._in_context(self._by_mujoco, bool(edits))
        self.scene.flags[:] = usual_flags
        return image

    def _by_mujoco(self, is_edited: bool) -> Array:
        return self._draw()

    def _draw(self) -> Array:
        mujoco.mjr_render(self.viewport, self.scene, self.context)
        mujoco.mjr_readPixels(self.pixels, None, self.viewport, self.context)
        return self.pixels[::-1].copy()  # OpenGL gives the bottom row first

    def texture(self, name: str) -> Array | None:
        """The model's own levels, if it has a texture of this name."""
        known = mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_TEXTURE, name) >= 0
        return self.model.texture(name).data[..., :3] if known else None

    def replace_texture(self, which: str | int, levels: Array) -> None:
        texture = self.model.texture(which)
        texture.data[..., :3] = levels
        self._in_context(mujoco.mjr_uploadTexture, self.model, self.context, texture.id)
