"""Visual shifts. Each is sampled once an episode, and edits the drawn scene or a texture, never the physics."""

from typing import Any

import cv2
import mujoco
import numpy as np

from pixelrl.core import Array
from pixelrl.envs.render.backdrop import Backdrop
from pixelrl.envs.render.drawing import Drawing
from pixelrl.envs.render.green_screen import is_green, paint_green, show_sky, skies_and_floor
from pixelrl.errors import InputError
from pixelrl.imaging.palettes import USUAL_PALETTE, Draw, palette_draw
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.visual_shifts import GB_VIDEOS, PALETTES, WITH_PICTURES, VisualShift


def rotation(vector: Array) -> Array:
    return np.asarray(cv2.Rodrigues(vector)[0])


class SceneEdit:
    def __init__(self, intensity: float) -> None:
        self.intensity = intensity

    def begin(self, rng: np.random.Generator, camera: Drawing) -> None:
        raise NotImplementedError

    def edit(self, scene: Any) -> None:
        raise NotImplementedError


class ColourShift(SceneEdit):
    def begin(self, rng: np.random.Generator, camera: Drawing) -> None:
        model = camera.model
        self.colours = rng.uniform(0, 1, (model.ngeom + model.nsite + model.ntendon, 3))

    def edit(self, scene: Any) -> None:
        for geom in scene.geoms[: scene.ngeom]:
            # Alpha stays: some tasks hide a target with it.
            colour = geom.rgba[:3]
            colour += self.intensity * (self.colours[geom.objid % len(self.colours)] - colour)


class CameraShift(SceneEdit):
    """At full intensity: up to 20 degrees of orbit and roll, and 20% of the distance."""

    def begin(self, rng: np.random.Generator, camera: Drawing) -> None:
        self.turn = rotation(np.radians(20) * self.intensity * rng.uniform(-1, 1, 3))
        self.zoom = 1 + 0.2 * self.intensity * rng.uniform(-1, 1)

    def edit(self, scene: Any) -> None:
        bodies = [geom.pos for geom in scene.geoms if geom.category == mujoco.mjtCatBit.mjCAT_DYNAMIC]
        bodies = bodies or [geom.pos for geom in scene.geoms[: scene.ngeom]]
        for eye in scene.camera:
            reach = eye.forward * np.dot(np.mean(bodies, axis=0) - eye.pos, eye.forward)
            eye.pos += reach - self.zoom * self.turn @ reach
            eye.forward, eye.up = self.turn @ eye.forward, self.turn @ eye.up


class LightShift(SceneEdit):
    """At full intensity: up to 60 degrees, and from a third to three times as bright, with a tint."""

    def begin(self, rng: np.random.Generator, camera: Drawing) -> None:
        self.turn = rotation(np.radians(60) * self.intensity * rng.uniform(-1, 1, 3))
        self.gain = (3 ** rng.uniform(-1, 1) * rng.uniform(0.6, 1.4, 3)) ** self.intensity

    def edit(self, scene: Any) -> None:
        for light in scene.lights[: scene.nlight]:
            light.dir = self.turn @ light.dir
            light.diffuse *= self.gain
            light.ambient *= self.gain


class PaletteShift(SceneEdit):
    def __init__(self, draw: Draw) -> None:
        self.draw = draw
        self.usual: dict[str, Array] = {}

    def begin(self, rng: np.random.Generator, camera: Drawing) -> None:
        dark, light, self.body, sky = self.draw(rng).clip(0, 1)
        self.material = mujoco.mj_name2id(camera.model, mujoco.mjtObj.mjOBJ_MATERIAL, "self")
        if (grid := self._usual(camera, "grid")) is not None:
            floor = grid.copy()
            floor[1:-1, 1:-1] = 255 * np.where(grid[1:-1, 1:-1, :1] < grid[..., 0].max(), dark, light)  # not its edge
            camera.replace_texture("grid", floor)
        if not camera.lean and (box := self._usual(camera, "skybox")) is not None:
            stars = box[..., :1] == 255
            camera.replace_texture("skybox", np.where(stars, box, box[..., 2:] * np.float32(sky / USUAL_PALETTE[3, 2])))

    def _usual(self, camera: Drawing, name: str) -> Array | None:
        if name not in self.usual and (texture := camera.texture(name)) is not None:
            self.usual[name] = texture.copy()
        return self.usual.get(name)

    def edit(self, scene: Any) -> None:
        for geom in scene.geoms[: scene.ngeom]:
            if geom.matid == self.material >= 0:
                geom.rgba[:3] = self.body


EDITS = {"colour": ColourShift, "camera": CameraShift, "light": LightShift}


class ShiftedScene:
    def __init__(self, shift: VisualShift, setup: EnvSetup) -> None:
        self.edits: list[SceneEdit] = []
        self.shift, self.backdrop = shift, None
        for change in shift.changes:
            if change.kind in WITH_PICTURES:
                self.backdrop = Backdrop(change, setup)
            elif change.kind in PALETTES:
                self.edits.append(PaletteShift(palette_draw(change.kind, setup.gb_data)))
            elif change.intensity:
                self.edits.append(EDITS[change.kind](change.intensity))

    @property
    def changes_anything(self) -> bool:
        return bool(self.edits or self.backdrop)

    def refuse_what_would_not_show(self, model: Any) -> None:
        """Some shifts repaint textures and materials that the Control Suite's scenes have, and another may lack."""
        kinds, (skies, floor) = mujoco.mjtObj, skies_and_floor(model)
        painted = (kinds.mjOBJ_TEXTURE, "grid"), (kinds.mjOBJ_MATERIAL, "self")
        for kind, _ in self.shift.changes:
            if kind in PALETTES and any(mujoco.mj_name2id(model, *each) < 0 for each in painted):
                raise InputError(
                    f"{kind} repaints the Control Suite's texture grid and its material self,"
                    " and this scene lacks them. Use colour in its place."
                )
            if kind in GB_VIDEOS and (not skies or (kind == "video_hard" and not floor)):
                raise InputError(
                    f"{kind} needs a {'textured floor' if skies else 'skybox'} to paint green, and this scene has none."
                    f" Use {kind.replace('video', 'clips')} in its place."
                )

    def begin(self, rng: np.random.Generator, turn: int, camera: Drawing) -> None:
        for each in self.edits:
            each.begin(rng, camera)
        if self.backdrop:
            self.backdrop.begin(rng, turn)
            if self.backdrop.kind in GB_VIDEOS:
                paint_green(camera, floor_too=self.backdrop.kind == "video_hard")

    def render(self, camera: Drawing, frames: int) -> Array:
        edits = [each.edit for each in self.edits]
        if not self.backdrop:
            return camera.render(edits)
        picture = self.backdrop.picture(frames)
        if picture.shape != camera.pixels.shape:  # a film is larger, and an environment may have a size of its own
            picture = cv2.resize(picture, camera.pixels.shape[1::-1])
        picture = np.rot90(picture, 2) if camera.upside_down else picture
        if self.backdrop.kind in GB_VIDEOS:
            return self._keyed(camera, picture)
        image = camera.render(edits)
        uncovered = 1 - camera.render([*edits, self.backdrop.whiten]).max(-1, keepdims=True) / 255
        change = self.backdrop.share * uncovered * (picture.astype(float) - image)
        return np.asarray(image + change + 0.5, dtype=np.uint8)

    def _keyed(self, camera: Drawing, picture: Array) -> Array:
        """The green is found in the usual colours and light, since another shift may spoil it, or make a body green."""
        image = plain = camera.render([show_sky, *(each.edit for each in self.edits)])
        if len(moves := [each.edit for each in self.edits if isinstance(each, CameraShift)]) < len(self.edits):
            plain = camera.render([show_sky, *moves])
        return np.where(is_green(plain), picture, image)
