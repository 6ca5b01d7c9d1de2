"""Visual shifts. They edit the scene that is drawn, so they cannot touch the physics. One draw an episode."""

from typing import Any

import cv2
import mujoco
import numpy as np

from pixelrl.core import Array
from pixelrl.envs.camera import Camera, switch_off
from pixelrl.imaging.clips import procedural_clip, read_clips
from pixelrl.settings.visual_shifts import Shift

GROUND = (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD)
FRAMES_PER_PICTURE = 4
PROCEDURAL_LENGTH = 50


def rotation(vector: Array) -> Array:
    return np.asarray(cv2.Rodrigues(vector)[0])


class SceneShift:
    """No shift, and the base of the others."""

    def __init__(self, intensity: float = 0.0) -> None:
        self.intensity = intensity

    def begin(self, rng: np.random.Generator, model: Any) -> None:
        pass

    def edit(self, scene: Any) -> None:
        pass

    def render(self, camera: Camera, frames: int) -> Array:
        return camera.render(self.edit if self.intensity else None)


class ColourShift(SceneShift):
    def begin(self, rng: np.random.Generator, model: Any) -> None:
        self.colours = rng.uniform(0, 1, (model.ngeom + model.nsite + model.ntendon, 3))

    def edit(self, scene: Any) -> None:
        for geom in scene.geoms:
            # Alpha stays: some tasks hide a target with it.
            colour = geom.rgba[:3]
            colour += self.intensity * (self.colours[geom.objid % len(self.colours)] - colour)


class CameraShift(SceneShift):
    """At full intensity: up to 20 degrees of orbit and roll, and 20% of the distance."""

    def begin(self, rng: np.random.Generator, model: Any) -> None:
        self.turn = rotation(np.radians(20) * self.intensity * rng.uniform(-1, 1, 3))
        self.zoom = 1 + 0.2 * self.intensity * rng.uniform(-1, 1)

    def edit(self, scene: Any) -> None:
        bodies = [geom.pos for geom in scene.geoms if geom.category == mujoco.mjtCatBit.mjCAT_DYNAMIC]
        for eye in scene.camera:
            reach = eye.forward * np.dot(np.mean(bodies, axis=0) - eye.pos, eye.forward)
            eye.pos += reach - self.zoom * self.turn @ reach
            eye.forward, eye.up = self.turn @ eye.forward, self.turn @ eye.up


class LightShift(SceneShift):
    """At full intensity: up to 60 degrees, and from a third to three times as bright, with a tint."""

    def begin(self, rng: np.random.Generator, model: Any) -> None:
        self.turn = rotation(np.radians(60) * self.intensity * rng.uniform(-1, 1, 3))
        self.gain = (3 ** rng.uniform(-1, 1) * rng.uniform(0.6, 1.4, 3)) ** self.intensity

    def edit(self, scene: Any) -> None:
        for light in scene.lights[: scene.nlight]:
            light.dir = self.turn @ light.dir
            light.diffuse *= self.gain
            light.ambient *= self.gain


class BackgroundShift(SceneShift):
    def __init__(self, intensity: float, size: int, source: str) -> None:
        super().__init__(intensity)
        self.size = size
        self.clips = read_clips(source, size) if source else []

    def begin(self, rng: np.random.Generator, model: Any) -> None:
        if self.clips:
            self.clip = self.clips[rng.integers(len(self.clips))]
        else:
            self.clip = procedural_clip(rng, self.size, PROCEDURAL_LENGTH)

    def edit(self, scene: Any) -> None:
        """Draw the task's own geoms white on black, without the ground: their share of each pixel."""
        switch_off(scene, ("SKYBOX", "HAZE", "FOG", "SHADOW", "REFLECTION"))
        for geom in scene.geoms:
            geom.matid = geom.texid = -1
            geom.emission = 1
            geom.rgba[:3] = 1
            if geom.type in GROUND:
                geom.type = mujoco.mjtGeom.mjGEOM_NONE

    def render(self, camera: Camera, frames: int) -> Array:
        image = camera.render()
        uncovered = 1 - camera.render(self.edit).max(-1, keepdims=True) / 255
        length = len(self.clip)
        position = frames // FRAMES_PER_PICTURE % (2 * length)
        picture = self.clip[min(position, 2 * length - 1 - position)]  # forwards, then backwards
        return np.asarray(image + self.intensity * uncovered * (picture.astype(float) - image) + 0.5, dtype=np.uint8)


def scene_shift(shift: Shift, size: int, backgrounds: str) -> SceneShift:
    if shift.kind == "background":
        return BackgroundShift(shift.intensity, size, backgrounds)
    kinds = {"colour": ColourShift, "camera": CameraShift, "light": LightShift}
    return kinds[shift.kind](shift.intensity) if shift.kind in kinds else SceneShift()
