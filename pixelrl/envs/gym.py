"""Any Gymnasium environment. Its images are its observations if they are images, and otherwise its renders."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from pixelrl.core import Array
from pixelrl.errors import InputError
from pixelrl.imaging.resizing import to_frame
from pixelrl.support.plugins import import_module

GymEnv = gymnasium.Env[Any, Any]
SMALLEST_IMAGE = 8


def is_image(space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Tuple):
        return all(map(is_image, space))
    shape = space.shape if isinstance(space, spaces.Box) else ()
    return len(shape) in (2, 3) and sorted(shape)[-2] >= SMALLEST_IMAGE


def registered(name: str, needs_pixels: bool) -> Callable[[], GymEnv]:
    module, _, identifier = name.rpartition(":")
    if module:
        import_module(module)

    def make() -> GymEnv:
        env = gymnasium.make(identifier, disable_env_checker=True)
        if needs_pixels and not is_image(env.observation_space) and "rgb_array" in env.metadata["render_modes"]:
            env.close()
            env = gymnasium.make(identifier, disable_env_checker=True, render_mode="rgb_array")
        return env

    return make


class GymSimulator:
    """A team's environment has a Tuple of Boxes as its action space, and may have a Tuple of images as
    its observation and each member's reward in `info["rewards"]`."""

    def __init__(self, make: Callable[[], GymEnv], size: int) -> None:
        try:
            self.env = make()
        except gymnasium.error.Error as error:
            raise InputError(f"Gymnasium cannot make this environment: {error}") from error
        if not isinstance(self.env, gymnasium.Env):
            raise InputError(f"The task's function must return a gymnasium.Env, not {type(self.env).__name__}.")
        self.size = size
        self.sees_images = is_image(self.env.observation_space)
        self.observation: Any = None
        self.space = space = self.env.action_space
        self.discrete = isinstance(space, spaces.Discrete)
        self.member_sizes = tuple(map(spaces.flatdim, space)) if isinstance(space, spaces.Tuple) else ()
        boxes = list(space) if isinstance(space, spaces.Tuple) else [space]
        if isinstance(space, spaces.Discrete):
            self.low, self.high = np.array([space.start]), np.array([space.start + space.n - 1])
        elif all(isinstance(box, spaces.Box) and box.is_bounded() for box in boxes):
            flat: Any = spaces.flatten_space(space)
            self.low, self.high = flat.low, flat.high
        else:
            raise InputError(f"The action space is {space}. Wrap it so that it is Discrete or a bounded Box.")

    def reset(self, seed: int) -> None:
        self.observation, _ = self.env.reset(seed=seed)

    def step(self, action: Array) -> tuple[float | Array, bool, bool]:
        command = int(action[0]) if self.discrete else spaces.unflatten(self.space, action)
        self.observation, reward, terminated, truncated, info = self.env.step(command)
        if self.member_sizes and "rewards" in info:
            return np.array(info["rewards"], dtype=float), bool(terminated), bool(truncated)
        return float(reward), bool(terminated), bool(truncated)

    def pixels(self) -> Array:
        if self.sees_images and isinstance(self.observation, tuple):
            return np.stack([to_frame(view, self.size) for view in self.observation])
        if self.sees_images:
            return to_frame(self.observation, self.size)
        if self.env.render_mode != "rgb_array":
            raise InputError('This environment has no images. Give it render_mode="rgb_array", or use --obs state.')
        try:
            return to_frame(np.asarray(self.env.render()), self.size)
        except gymnasium.error.DependencyNotInstalled as error:
            raise InputError(f"This environment cannot render: {error}") from error

    def state(self) -> Array:
        if self.sees_images:
            return np.zeros(0, np.float32)
        return np.array(spaces.flatten(self.env.observation_space, self.observation), dtype=np.float32)

    def renderer(self) -> str:
        return "gymnasium"

    def close(self) -> None:
        self.env.close()
