"""Drawing a MuJoCo environment of Gymnasium's at our size, in our look and from our cameras."""

import copy
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np

from pixelrl.core import Array
from pixelrl.envs.gym import habits
from pixelrl.envs.render.drawing import Drawing
from pixelrl.envs.render.looks import LOOKS, chosen_cameras
from pixelrl.envs.render.scene_edits import ShiftedScene
from pixelrl.errors import InputError

FREE_CAMERA = -1
OPEN_VIEWERS: set[Any] = set()
"""Keeps them from the garbage collector, which would free another environment's buffers and turn its frames black."""


class GymDrawing(Drawing):
    def __init__(self, viewer: Any, index: int, look: str, upside_down: bool) -> None:
        super().__init__(viewer.model, viewer.scn, viewer.con, look)
        self.viewer, self.index, self.upside_down = viewer, index, upside_down

    def _update(self) -> None:
        viewer, kinds = self.viewer, mujoco.mjtCamera
        viewer.cam.type = kinds.mjCAMERA_FREE if self.index == FREE_CAMERA else kinds.mjCAMERA_FIXED
        viewer.cam.fixedcamid = self.index
        for eye in self.scene.camera:  # or an endless floor would lie under where the last frame's camera was
            eye.pos = 0, 0, 0
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(self.model, viewer.data, viewer.vopt, viewer.pert, viewer.cam, everything, self.scene)
        for marker in viewer._markers:
            viewer._add_marker_to_scene(marker)

    def _in_context(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self.viewer.make_context_current()
        return function(*arguments)


class GymCameras:
    """Swaps its own renderer in, and calls `env.render()`: some environments place a goal's marker there."""

    def __init__(self, env: Any, asked: list[str], look: str, size: int | None, shift: ShiftedScene) -> None:
        """Without a `size`, the picture has the environment's own."""
        self.env, self.look, self.size, self.shift = env, look, size, shift
        self.is_own_scene = habits.is_own_scene(env)
        own = env.unwrapped.mujoco_renderer
        self.indices = chosen_cameras(own.model, asked, own.camera_id)
        self._open()

    def _open(self) -> None:
        self.renderer = renderer = copy.copy(self.env.unwrapped.mujoco_renderer)
        renderer._viewers, renderer.viewer = {}, None
        renderer.width, renderer.height = self.size or renderer.width, self.size or renderer.height
        model, visual = renderer.model, renderer.model.vis
        changes = [(visual.quality, name, value) for name, value in LOOKS[self.look].quality.items()]
        changes += [(visual.global_, "offwidth", renderer.width), (visual.global_, "offheight", renderer.height)]
        usual = [(group, name, getattr(group, name)) for group, name, _ in changes]
        for change in changes:
            setattr(*change)
        viewer = renderer._get_viewer("rgb_array")
        OPEN_VIEWERS.add(viewer)
        for change in usual:  # the new context has read our values, so the model gets its own back
            setattr(*change)
        self.drawings = {
            name: GymDrawing(viewer, index, self.look, habits.is_upside_down(self.env, index))
            for name, index in self.indices.items()
        }
        self.uploaded = [model.tex_data.copy(), model.hfield_data.copy()] if self.is_own_scene else []

    def _take_any_new_model(self) -> None:
        if self.env.unwrapped.mujoco_renderer.model is not self.renderer.model:  # some load one at each reset
            self.close()
            self._open()

    def _upload_changes(self) -> None:
        """A task of dm_control's uploads a new terrain or texture to dm_control's own context, and not to ours."""
        model, viewer = self.renderer.model, self.renderer.viewer
        viewer.make_context_current()
        kinds = (
            (model.tex_data, model.ntex, mujoco.mjr_uploadTexture),
            (model.hfield_data, model.nhfield, mujoco.mjr_uploadHField),
        )
        for before, (now, count, upload) in zip(self.uploaded, kinds, strict=True):
            if not np.array_equal(before, now):
                before[:] = now
                for index in range(count):
                    upload(model, viewer.con, index)

    def begin_episode(self, seed: int, turn: int) -> None:
        self._take_any_new_model()
        self.shift.begin(np.random.default_rng(seed), turn, next(iter(self.drawings.values())))
        if self.is_own_scene:
            self._upload_changes()
        for drawing in self.drawings.values():
            drawing.begin_episode()

    def render(self, frames: int = 0) -> dict[str, Array]:
        """`frames` counts those of the episode so far."""
        self._take_any_new_model()
        env = self.env.unwrapped
        own, env.mujoco_renderer = env.mujoco_renderer, self.renderer
        try:
            self.renderer.viewer.make_context_current()
            return {name: self._picture(drawing, frames) for name, drawing in self.drawings.items()}
        finally:
            env.mujoco_renderer = own

    def _picture(self, drawing: GymDrawing, frames: int) -> Array:
        renderer = self.renderer
        renderer.camera_id = drawing.index
        if not (drawing.tracer or self.shift.changes_anything or self.is_own_scene):
            return self.env.render()

        pictures = []

        def draw(render_mode: str) -> Any:
            if render_mode != "rgb_array":
                return type(renderer).render(renderer, render_mode)
            pictures.append(self.shift.render(drawing, frames))
            renderer.viewer._markers.clear()
            return pictures[-1]

        renderer.render = draw
        try:
            picture = self.env.render()
        finally:
            del renderer.render
        if not pictures:
            raise InputError(
                "Its render() does not call mujoco_renderer.render, so no visual shift or --render quick can reach it."
            )
        return picture

    def describe(self) -> str:
        return self.look + ", traced" * any(drawing.is_traced for drawing in self.drawings.values())

    def close(self) -> None:
        # MuJoCo frees its buffers in whichever OpenGL context is current, which could be another environment's.
        viewer = self.renderer.viewer
        viewer.make_context_current()
        viewer.con.free()
        viewer.free()
        OPEN_VIEWERS.discard(viewer)
