"""Visual shifts. Each is sampled once an episode, and edits the drawn scene or a texture, never the physics."""

from typing import Any

import cv2
import mujoco
import numpy as np

from pixelrl.core import Array
from pixelrl.envs.render.camera import Camera
from pixelrl.envs.render.looks import switch_off
from pixelrl.errors import InputError
from pixelrl.imaging.clips import procedural_clip, read_clips
from pixelrl.settings.visual_shifts import PALETTES, WITH_PICTURES, Change, VisualShift

GROUND = (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD)
FRAMES_PER_PICTURE = 4
PROCEDURAL_LENGTH = 50
# The suite's own colours that DMControl-GB changes: the floor's two, the body's and the sky's.
USUAL_PALETTE = np.array([[0.1, 0.2, 0.3], [0.2, 0.3, 0.4], [0.7, 0.5, 0.3], [0.4, 0.6, 0.8]])
PALETTE_REACH = {"color_easy": 0.2, "color_hard": 0.5}


def rotation(vector: Array) -> Array:
    return np.asarray(cv2.Rodrigues(vector)[0])


class SceneEdit:
    def __init__(self, intensity: float) -> None:
        self.intensity = intensity

    def begin(self, rng: np.random.Generator, camera: Camera) -> None:
        raise NotImplementedError

    def edit(self, scene: Any) -> None:
        raise NotImplementedError


class ColourShift(SceneEdit):
    def begin(self, rng: np.random.Generator, camera: Camera) -> None:
        model = camera.model
        self.colours = rng.uniform(0, 1, (model.ngeom + model.nsite + model.ntendon, 3))

    def edit(self, scene: Any) -> None:
        for geom in scene.geoms:
            # Alpha stays: some tasks hide a target with it.
            colour = geom.rgba[:3]
            colour += self.intensity * (self.colours[geom.objid % len(self.colours)] - colour)


class CameraShift(SceneEdit):
    """At full intensity: up to 20 degrees of orbit and roll, and 20% of the distance."""

    def begin(self, rng: np.random.Generator, camera: Camera) -> None:
        self.turn = rotation(np.radians(20) * self.intensity * rng.uniform(-1, 1, 3))
        self.zoom = 1 + 0.2 * self.intensity * rng.uniform(-1, 1)

    def edit(self, scene: Any) -> None:
        bodies = [geom.pos for geom in scene.geoms if geom.category == mujoco.mjtCatBit.mjCAT_DYNAMIC]
        for eye in scene.camera:
            reach = eye.forward * np.dot(np.mean(bodies, axis=0) - eye.pos, eye.forward)
            eye.pos += reach - self.zoom * self.turn @ reach
            eye.forward, eye.up = self.turn @ eye.forward, self.turn @ eye.up


class LightShift(SceneEdit):
    """At full intensity: up to 60 degrees, and from a third to three times as bright, with a tint."""

    def begin(self, rng: np.random.Generator, camera: Camera) -> None:
        self.turn = rotation(np.radians(60) * self.intensity * rng.uniform(-1, 1, 3))
        self.gain = (3 ** rng.uniform(-1, 1) * rng.uniform(0.6, 1.4, 3)) ** self.intensity

    def edit(self, scene: Any) -> None:
        for light in scene.lights[: scene.nlight]:
            light.dir = self.turn @ light.dir
            light.diffuse *= self.gain
            light.ambient *= self.gain


class PaletteShift(SceneEdit):
    """Each level of the four colours moves by up to `intensity`."""

    def __init__(self, intensity: float) -> None:
        super().__init__(intensity)
        self.usual: dict[str, Array] = {}

    def begin(self, rng: np.random.Generator, camera: Camera) -> None:
        dark, light, self.body, sky = (USUAL_PALETTE + self.intensity * rng.uniform(-1, 1, (4, 3))).clip(0, 1)
        self.material = mujoco.mj_name2id(camera.model.ptr, mujoco.mjtObj.mjOBJ_MATERIAL, "self")
        if (grid := self._usual(camera, "grid")) is not None:
            floor = grid.copy()
            floor[1:-1, 1:-1] = 255 * np.where(grid[1:-1, 1:-1, :1] < grid[..., 0].max(), dark, light)  # not its edge
            camera.replace_texture("grid", floor)
        if not camera.lean and (box := self._usual(camera, "skybox")) is not None:
            stars = box[..., :1] == 255
            camera.replace_texture("skybox", np.where(stars, box, box[..., 2:] * np.float32(sky / USUAL_PALETTE[3, 2])))

    def _usual(self, camera: Camera, name: str) -> Array | None:
        if name not in self.usual and (texture := camera.texture(name)) is not None:
            self.usual[name] = texture.copy()
        return self.usual.get(name)

    def edit(self, scene: Any) -> None:
        for geom in scene.geoms:
            if geom.matid == self.material >= 0:
                geom.rgba[:3] = self.body


class Backdrop:
    """A picture behind the scene: `background`, or one of DMControl-GB's videos, which advance with each action."""

    def __init__(self, change: Change, size: int, source: str, action_repeat: int) -> None:
        self.kind, self.size, self.action_repeat = change.kind, size, action_repeat
        self.share = change.intensity if self.kind == "background" else 1.0
        if not source and self.kind != "background":
            raise InputError(
                f"{self.kind} shows videos. Give DMControl-GB's folder src/env/data/{self.kind}, or your own, as"
                " --backgrounds (--train-backgrounds in training)."
            )
        self.clips = read_clips(source, size) if source else []

    def begin(self, rng: np.random.Generator) -> None:
        if self.clips:
            self.clip = self.clips[rng.integers(len(self.clips))]
        else:
            self.clip = procedural_clip(rng, self.size, PROCEDURAL_LENGTH)

    def whiten(self, scene: Any) -> None:
        """Make the foreground white and all else black. A pixel's level then says how much of it is covered."""
        switch_off(scene, ("SKYBOX", "HAZE", "FOG", "SHADOW", "REFLECTION"))
        for geom in scene.geoms:
            geom.matid = geom.texid = -1
            geom.emission = 1
            geom.rgba[:3] = 1
            if geom.type in GROUND and self.kind != "video_easy":
                geom.type = mujoco.mjtGeom.mjGEOM_NONE

    def picture(self, frames: int) -> Array:
        length = len(self.clip)
        if self.kind != "background":
            return np.asarray(self.clip[frames // self.action_repeat % length])
        position = frames // FRAMES_PER_PICTURE % (2 * length)
        return np.asarray(self.clip[min(position, 2 * length - 1 - position)])  # forwards, then backwards


EDITS = {"colour": ColourShift, "camera": CameraShift, "light": LightShift} | dict.fromkeys(PALETTES, PaletteShift)


class ShiftedScene:
    def __init__(self, shift: VisualShift, size: int, backgrounds: str, action_repeat: int) -> None:
        self.edits: list[SceneEdit] = []
        self.backdrop = None
        for change in shift.changes:
            if change.kind in WITH_PICTURES:
                self.backdrop = Backdrop(change, size, backgrounds, action_repeat)
            elif change.intensity:
                self.edits.append(EDITS[change.kind](PALETTE_REACH.get(change.kind, change.intensity)))

    def begin(self, rng: np.random.Generator, camera: Camera) -> None:
        for each in self.edits:
            each.begin(rng, camera)
        if self.backdrop:
            self.backdrop.begin(rng)

    def render(self, camera: Camera, frames: int) -> Array:
        edits = [each.edit for each in self.edits]
        image = camera.render(edits)
        if not self.backdrop:
            return image
        uncovered = 1 - camera.render([*edits, self.backdrop.whiten]).max(-1, keepdims=True) / 255
        change = self.backdrop.share * uncovered * (self.backdrop.picture(frames).astype(float) - image)
        return np.asarray(image + change + 0.5, dtype=np.uint8)
