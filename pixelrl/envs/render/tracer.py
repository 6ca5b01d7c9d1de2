"""`--render quick`: stock's picture, from the ray tracer in cpp/. Import this only after `gl.choose_backend`.

Software OpenGL spends its time on a shadow map of four million pixels, and on thousands of triangles that are each
smaller than a pixel. A small picture has far fewer rays than that, and each meets only a few shapes or triangles.
MuJoCo still draws the sky, once for each way that the camera faces, and any scene that the tracer does not know.
"""

import ctypes
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import mujoco
import numpy as np

from pixelrl.backend.compiler import CannotCompileError, Program, built
from pixelrl.core import Array
from pixelrl.envs.render.mipmaps import mipmaps, surface_images
from pixelrl.support.terminal import note

MUJOCO_HEADERS = Path(mujoco.__file__).with_name("include")
# The version is named so that another one, whose structures may differ, gets a library of its own.
PROGRAM = Program(
    Path(__file__).with_name("cpp") / "tracer.cpp", (f"-I{MUJOCO_HEADERS}", f"-DFOR={mujoco.__version__}")
)
SKYBOX, SHADOW = mujoco.mjtRndFlag.mjRND_SKYBOX.value, mujoco.mjtRndFlag.mjRND_SHADOW.value
MOST_DIFFERENCE = 2.0
"""In mean levels, between our first picture of the floor and MuJoCo's. Its releases have laid out floors otherwise."""


class Stage(ctypes.Structure):
    _fields_ = (
        ("model", ctypes.c_void_p),
        ("meshes", ctypes.c_void_p),
        ("textures", ctypes.c_void_p),
        ("texels", ctypes.c_void_p),
        ("shadow_clip", ctypes.c_float),
        ("shadow_scale", ctypes.c_float),
        ("side", ctypes.c_int32),
        ("sky", ctypes.c_void_p),
        ("picture", ctypes.c_void_p),
        ("last_scene", ctypes.c_void_p),
    )


@cache
def tracer_library() -> ctypes.CDLL | None:
    try:
        library = built(PROGRAM)
    except CannotCompileError as error:
        note(f"--render quick cannot be compiled ({error}), so it draws as coarse does. Install g++ or clang++.")
        return None
    library.can_draw.argtypes, library.can_draw.restype = [ctypes.c_void_p] * 2, ctypes.c_bool
    library.draw.argtypes, library.draw.restype = [ctypes.c_void_p] * 2, None
    library.open_meshes.argtypes, library.open_meshes.restype = [ctypes.c_void_p], ctypes.c_void_p
    library.take_heights.argtypes = library.close_meshes.argtypes = [ctypes.c_void_p]
    return library


@contextmanager
def first_geoms(scene: Any, count: int) -> Iterator[None]:
    usual, scene.ngeom = scene.ngeom, count
    try:
        yield
    finally:
        scene.ngeom = usual


class Tracer:
    def __init__(self, library: ctypes.CDLL, model: Any, scene: Any, context: Any) -> None:
        self.library, self.model = library, model
        self.eye, self.flags = scene.camera[0], scene.flags
        self.sky, self.no_sky, self.picture = np.zeros((3, context.offWidth, context.offWidth, 3), np.uint8)
        self.memory = np.zeros(library.bytes_to_remember(context.offWidth), np.uint8)
        buffers = (each.ctypes.data for each in (self.sky, self.picture, self.memory))
        meshes = library.open_meshes(model._address)
        weakref.finalize(self, library.close_meshes, meshes)
        self.stage = Stage(
            model._address, meshes, None, None, context.shadowClip, context.shadowScale, context.offWidth, *buffers
        )
        self.addresses = ctypes.addressof(self.stage), self.flags.ctypes.data
        self.sky_address = self.sky.ctypes.data
        self.matches: bool | None = None
        self.images: dict[int, Array] = {}
        self._take_textures()
        self.begin_episode()

    def _take_textures(self) -> None:
        self.images = {index: image.copy() for index, image in surface_images(self.model).items()}
        self.textures = mipmaps(self.model, self.images)
        self.stage.textures, self.stage.texels = (each.ctypes.data for each in self.textures)

    def begin_episode(self) -> None:
        """A reset or a visual shift may have changed the textures or the terrain."""
        images = surface_images(self.model)
        if images.keys() != self.images.keys() or not all(map(np.array_equal, images.values(), self.images.values())):
            self._take_textures()
        self.library.take_heights(self.stage.meshes)
        self.sky_is_for, self.memory[:] = b"", 0

    def draw(self, scene: Any, draw_scene: Callable[[], Array]) -> Array:
        """`draw_scene` is MuJoCo's way."""
        if self.matches is False or not self.library.can_draw(*self.addresses):
            return draw_scene()
        self._take_sky(scene, draw_scene)
        if self.matches is None:
            self.matches = self._floor_matches(scene, draw_scene)
            if not self.matches:
                note(f"--render quick does not match MuJoCo {mujoco.__version__} here, so it draws as coarse does.")
        return self._traced() if self.matches else draw_scene()

    def _take_sky(self, scene: Any, draw_scene: Callable[[], Array]) -> None:
        """The sky moves along with the camera, so only turning changes it."""
        if not self.flags[SKYBOX]:
            self.stage.sky = self.no_sky.ctypes.data
            return
        self.stage.sky = self.sky_address
        if (view := self.eye.forward.tobytes() + self.eye.up.tobytes()) != self.sky_is_for:
            with first_geoms(scene, 0):
                self.sky[:], self.sky_is_for = draw_scene(), view

    def _floor_matches(self, scene: Any, draw_scene: Callable[[], Array]) -> bool:
        """Without shadows, since MuJoCo's floor can cast stripes of them on itself."""
        if not scene.ngeom or scene.geoms[0].type != mujoco.mjtGeom.mjGEOM_PLANE.value:
            return True
        usual, self.flags[SHADOW] = self.flags[SHADOW], False
        with first_geoms(scene, 1):
            difference = cv2.absdiff(self._traced(), draw_scene()).mean()
        self.flags[SHADOW] = usual
        return bool(difference < MOST_DIFFERENCE)

    def _traced(self) -> Array:
        self.library.draw(*self.addresses)
        return np.array(self.picture)
