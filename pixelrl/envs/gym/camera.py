"""Drawing a MuJoCo environment of Gymnasium's at our size, in our look and from our cameras."""

import copy
from typing import Any

from pixelrl.core import Array
from pixelrl.envs.render.looks import LOOKS, chosen_cameras, switch_off


class GymCameras:
    """Swaps its own renderer in, and calls `env.render()`: some environments place a goal's marker there."""

    def __init__(self, env: Any, asked: list[str], look: str, size: int | None) -> None:
        """Without a `size`, the picture has the environment's own."""
        self.env, self.look, self.size = env, LOOKS[look], size
        own = env.unwrapped.mujoco_renderer
        self.indices = chosen_cameras(own.model, asked, own.camera_id)
        self._open()

    def _open(self) -> None:
        self.renderer = renderer = copy.copy(self.env.unwrapped.mujoco_renderer)
        renderer._viewers, renderer.viewer = {}, None
        renderer.width, renderer.height = self.size or renderer.width, self.size or renderer.height
        visual = renderer.model.vis
        changes = [(visual.quality, name, value) for name, value in self.look.quality.items()]
        changes += [(visual.global_, "offwidth", renderer.width), (visual.global_, "offheight", renderer.height)]
        usual = [(group, name, getattr(group, name)) for group, name, _ in changes]
        for change in changes:
            setattr(*change)
        switch_off(renderer._get_viewer("rgb_array").scn, self.look.without)
        for change in usual:  # the new context has read our values, so the model gets its own back
            setattr(*change)

    def render(self) -> dict[str, Array]:
        env = self.env.unwrapped
        if env.mujoco_renderer.model is not self.renderer.model:  # some load a new model at each reset
            self.close()
            self._open()
        own, env.mujoco_renderer = env.mujoco_renderer, self.renderer
        try:
            self.renderer.viewer.make_context_current()
            pictures = {}
            for name, index in self.indices.items():
                self.renderer.camera_id = index
                pictures[name] = self.env.render()
            return pictures
        finally:
            env.mujoco_renderer = own

    def close(self) -> None:
        # MuJoCo frees its buffers in whichever OpenGL context is current, which could be another environment's.
        viewer = self.renderer.viewer
        viewer.make_context_current()
        viewer.con.free()
        viewer.free()
