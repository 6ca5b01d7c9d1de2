"""What dm_control's tasks share. Import this only after `gl.choose_backend`."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from dm_control.rl.control import PhysicsError

from pixelrl.core import Array
from pixelrl.envs.render.camera import Camera
from pixelrl.envs.render.looks import chosen_cameras
from pixelrl.envs.render.scene_edits import ShiftedScene
from pixelrl.envs.vectors import vector_parts
from pixelrl.errors import SimulationError
from pixelrl.imaging.reading import read_part, shrunk
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.scenes import SCENES, Scene
from pixelrl.spec import UNBOUNDED, PartSpec

LQR_REACH = 8.0
"""lqr's actions alone have no bounds. From its worst start, its optimal controller needs up to 6.2."""

# dm_control logs a deprecation when it loads cheetah, and logs each diverged simulation, which we report ourselves.
logging.getLogger("absl").setLevel(logging.ERROR)


@contextmanager
def stable() -> Iterator[None]:
    try:
        yield
    except PhysicsError as error:
        raise SimulationError(str(error)) from error


class ControlSimulator(ABC):
    discrete = False
    success: bool | None = None
    member_sizes: tuple[int, ...] = ()

    def __init__(self, env: Any, setup: EnvSetup, shift: ShiftedScene, default_camera: int) -> None:
        self.env, self.setup, self.shift = env, setup, shift
        self.frames = 0
        self.cameras: dict[str, Camera] = {}
        self.pictures: dict[str, Array] = {}
        """The newest, as they were drawn."""
        bounds = env.action_spec()
        reach = setup.trained.high if setup.trained else LQR_REACH
        self.low = np.where(bounds.minimum < -UNBOUNDED, np.negative(reach), bounds.minimum)
        self.high = np.where(bounds.maximum > UNBOUNDED, reach, bounds.maximum)
        self.indices = chosen_cameras(env.physics.model.ptr, setup.cameras, default_camera)
        sizes = {name: int(np.prod(each.shape)) for name, each in env.observation_spec().items()}
        self.vectors = vector_parts(setup.vectors, sizes)
        shape = (setup.image_size, setup.image_size, 3)
        self.images = [PartSpec(name, shape, fovea=setup.image_fovea) for name in self.indices]
        self.parts = (*self.images, *self.vectors)

    def open_cameras(self, physics: Any) -> None:
        size, look = self.setup.drawn_size, self.setup.look
        self.cameras = {name: Camera(physics, index, size, look) for name, index in self.indices.items()}
        self.camera = next(iter(self.cameras.values()))
        """The first. All share one OpenGL context, so a texture that is replaced through it changes for all."""

    @abstractmethod
    def observations(self) -> Mapping[str, Array]: ...

    def observe(self) -> dict[str, Array]:
        self.pictures = {name: self.shift.render(camera, self.frames) for name, camera in self.cameras.items()}
        seen = {part.name: shrunk(self.pictures[part.name], part) for part in self.images}
        values = self.observations() if self.vectors else {}
        return seen | {part.name: read_part(values[part.name], part) for part in self.vectors}

    def state(self) -> Array:
        return np.concatenate([np.ravel(part) for part in self.observations().values()], dtype=np.float32)

    def renderer(self) -> str:
        return self.camera.describe()

    def declared(self) -> Scene:
        return SCENES.get(self.setup.task) or Scene(0, episode_frames=0)  # a manipulation task's has no use

    def close(self) -> None:
        if self.cameras:
            self.camera.make_current()
        self.cameras = {}
        self.env.physics.free()
