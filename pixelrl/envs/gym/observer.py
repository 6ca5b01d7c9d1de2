"""From what a Gymnasium environment observes and draws to the parts that the agent sees."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from pixelrl.core import Array
from pixelrl.envs.gym import habits
from pixelrl.envs.gym.spaces import image_names, image_parts, is_image, named_spaces, state_spaces
from pixelrl.envs.vectors import vector_parts
from pixelrl.errors import EnvironmentFailedError, InputError, SimulationError
from pixelrl.imaging.reading import looked_up, read_part, to_frame, upright
from pixelrl.settings.env_args import parse_env_args
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.observed import ALL, DEFAULT_CAMERA, OWN_PICTURE, RENDER
from pixelrl.settings.visual_shifts import UNSHIFTED, VisualShift
from pixelrl.spec import PartSpec

if TYPE_CHECKING:
    from pixelrl.envs.gym.camera import GymCameras


def is_mujoco(env: Any) -> bool:
    return hasattr(env.unwrapped, "mujoco_renderer")


def _trained_on_all_of(space: spaces.Space[Any], setup: EnvSetup) -> bool:
    """Whether the run's state has room for the whole observation, images included."""
    if not setup.trained:
        return False
    size = setup.trained.parts[0].shape[0] if setup.obs == "state" else setup.trained.state_size
    return size == sum(map(spaces.flatdim, state_spaces(space, None).values()))


class GymObserver:
    def __init__(self, env: Any, setup: EnvSetup, shift: VisualShift) -> None:
        self.env, self.setup, self.shift, space = env, setup, shift, env.observation_space
        self.frames = 0
        self.asked_cameras = self._cameras_to_draw()
        if setup.render == OWN_PICTURE and habits.is_own_scene(env):
            raise InputError("--render own is for Gymnasium tasks. For this scene's own pixels, give --render stock.")
        if shift != UNSHIFTED:
            self._refuse_a_shift_that_would_not_show()
        codes = habits.observes_cell_codes(env)
        self.state_spaces = state_spaces(space, None if codes or _trained_on_all_of(space, setup) else setup.images)
        self.cameras: GymCameras | None = None
        self.filming: GymCameras | None = None
        self.observed: list[PartSpec] = []
        self.drawn: list[PartSpec] = []
        self.pictures: dict[str, Any] = {}
        """The newest of those, as they were drawn."""
        self.parts: tuple[PartSpec, ...] = ()
        self.stacked_frames = 0
        if setup.obs == "state":
            return
        if codes and setup.images == ALL:
            setup.refuse_in_a_new_run(
                "MiniGrid's image holds the codes of cells, and no pixels. Add --images render to see the whole maze,"
                " with --env-args agent_pov=true to see only what the agent does; or --obs state for the codes."
            )
        renders = RENDER in image_names(space, setup)
        if renders and env.render_mode != "rgb_array":
            raise InputError(
                'This environment has no images. Make it with render_mode="rgb_array", as --env-args'
                " render_mode=rgb_array does, or use --obs state."
            )
        stacked = habits.stacked_frames(env)
        images = image_parts(space, setup, stacked)
        self.stacked_frames = stacked if images else 0
        sizes = {
            name: math.prod(each.shape)
            for name, each in named_spaces(space).items()
            if each.shape is not None and not is_image(each)
        }
        vectors = vector_parts(setup.vectors, sizes)
        if setup.render != OWN_PICTURE:
            self._choose_cameras(renders)
        if renders:
            self.drawn = self._drawn_parts(self.cameras, setup.image_size)
        images, self.drawn = ([replace(part, fovea=setup.image_fovea) for part in own] for own in (images, self.drawn))
        self.observed, self.parts = images + vectors, (*images, *self.drawn, *vectors)
        if len({part.name for part in self.parts}) < len(self.parts):
            raise InputError("One name is chosen twice, in --images, --camera and --vectors. Keep one.")

    def _cameras_to_draw(self) -> list[str]:
        """Gymnasium passes over a scene's only camera for a free one, which a runner soon leaves behind."""
        setup, own = self.setup, getattr(self.env.unwrapped, "mujoco_renderer", None)
        if setup.camera != -1 or own is None or own.camera_id != -1 or own.model.ncam != 1:
            return setup.cameras
        if setup.trained and setup.trained.images:  # it goes on with the camera that it has learnt from
            from pixelrl.envs.render.looks import chosen_cameras

            is_free = chosen_cameras(own.model, ["0"], -1).keys().isdisjoint(part.name for part in setup.trained.images)
        else:
            is_free = "camera_id" in parse_env_args(setup.env_args)
        return setup.cameras if is_free else ["0"]

    def _refuse_a_shift_that_would_not_show(self) -> None:
        setup, problem = self.setup, f"The visual shift {self.shift} changes a MuJoCo scene as pixelrl draws it"
        if not is_mujoco(self.env):
            raise InputError(f"{problem}, and {setup.task} has none. Leave out --train-shift and any other shift.")
        if setup.obs == "state" or setup.render == OWN_PICTURE:
            raise InputError(f"{problem}. Leave out it, or --obs state and --render own.")
        if image_names(self.env.observation_space, setup) != [RENDER]:
            raise InputError(f"{problem}, and cannot reach the images in the observation. Add --images {RENDER}.")

    def _drawn_parts(self, cameras: "GymCameras | None", size: int) -> list[PartSpec]:
        """One for each camera. The picture from the environment's own camera is named `render`."""
        if cameras is None:
            return [PartSpec(RENDER, (size, size, 3))]
        stored = self.setup.trained.images if self.setup.trained else []
        turns = not stored or any(part.upside_down for part in stored)
        return [
            PartSpec(
                RENDER if self.asked_cameras == [DEFAULT_CAMERA] else name,
                (size, size, 3),
                upside_down=turns and habits.is_upside_down(self.env, index),
            )
            for name, index in cameras.indices.items()
        ]

    def _choose_cameras(self, renders: bool) -> None:
        setup = self.setup
        if renders and is_mujoco(self.env):
            sized = {"width", "height"} & parse_env_args(setup.env_args).keys() and not habits.is_own_scene(self.env)
            if sized and setup.render_size:
                raise InputError("--render-size and a width or a height in --env-args each give the size. Keep one.")
            self.cameras = self._opened(self.asked_cameras, setup.look, None if sized else setup.drawn_size)
        elif setup.camera != -1 or setup.render not in ("stock", "auto") or setup.render_size:
            asked = f"--render-size {setup.render_size}" if setup.render_size else f"--render {setup.render}"
            asked = f"--camera {setup.camera}" if setup.camera != -1 else asked
            if is_mujoco(self.env):
                raise InputError(f"{asked} cannot reach the images in the observation. Add --images {RENDER}.")
            raise InputError(f"{asked} needs one of Gymnasium's MuJoCo environments, and this is none. Leave it out.")

    def _opened(self, asked: list[str], look: str, size: int | None) -> "GymCameras":
        from pixelrl.envs.gym.camera import GymCameras
        from pixelrl.envs.render.scene_edits import ShiftedScene

        # A free camera looks at where things are when it opens, which must be the same for training and evaluation.
        with suppress(SimulationError):
            self.env.reset(seed=0)
        shift = self.cameras.shift if self.cameras else ShiftedScene(self.shift, self.setup)
        shift.refuse_what_would_not_show(self.env.unwrapped.mujoco_renderer.model)
        return GymCameras(self.env, asked, look, size, shift)

    def begin_episode(self, seed: int, turn: int) -> None:
        self.frames = 0
        for cameras in filter(None, (self.cameras, self.filming)):
            cameras.begin_episode(seed, turn)

    def take_context(self) -> Any:
        """Make this environment's OpenGL context current, since Gymnasium draws in whichever is. Returns its viewer."""
        if viewer := is_mujoco(self.env) and getattr(self.env.unwrapped.mujoco_renderer, "viewer", None):
            viewer.make_context_current()
        return viewer

    def _pictures(self) -> list[Any]:
        if self.cameras:
            return list(self.cameras.render(self.frames).values())
        return [self.env.render() for _ in self.drawn]

    def observe(self, observation: Any) -> dict[str, Array]:
        try:
            seen = {part.name: read_part(looked_up(observation, part.name), part) for part in self.observed}
            for part, picture in zip(self.drawn, self._pictures(), strict=True):
                self.pictures[part.name] = picture
                seen[part.name] = read_part(upright(picture, part), part)
        except InputError as error:
            raise EnvironmentFailedError(f"The environment's observation cannot be read. {error}") from None
        for part in self.observed:
            if not part.is_image and not np.isfinite(seen[part.name]).all():
                raise EnvironmentFailedError(f"The environment's {part.name} holds NaN or infinity.")
        return {part.name: seen[part.name] for part in self.parts}

    def state(self, observation: Any) -> Array:
        values = [spaces.flatten(space, looked_up(observation, name)) for name, space in self.state_spaces.items()]
        return np.concatenate([np.zeros(0), *values], dtype=np.float32)  # type: ignore[list-item]

    def begin_filming(self, size: int) -> None:
        """Call this before the episode begins, since it may reset the environment."""
        if self.setup.obs == "state" and self.env.render_mode != "rgb_array":
            raise InputError('This environment cannot be filmed. Give it render_mode="rgb_array".')
        if is_mujoco(self.env) and self.env.render_mode == "rgb_array":
            self.filming = self._opened(self.asked_cameras[:1], "stock", size)

    def large_picture(self, observation: Any, size: int) -> Array:
        if self.filming:
            (picture,) = self.filming.render(self.frames).values()
            return to_frame(upright(picture, self._drawn_parts(self.filming, size)[0]), size)
        if not self.observed or not self.observed[0].is_image:
            return to_frame(np.asarray(self.env.render()), size)
        part = self.observed[0]
        large = replace(part, shape=(*part.shape[:-3], size, size, 3), fovea=None)
        return np.asarray(read_part(looked_up(observation, part.name), large).reshape(-1, size, size, 3)[-1])

    def close(self) -> None:
        for cameras in filter(None, (self.cameras, self.filming)):
            cameras.close()
