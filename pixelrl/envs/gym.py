"""Any Gymnasium environment. Its images are its observations if they are images, and otherwise its renders."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from pixelrl.core import Array
from pixelrl.errors import EnvironmentFailedError, InputError, shorten
from pixelrl.imaging.resizing import to_frame
from pixelrl.support.plugins import import_module

GymEnv = gymnasium.Env[Any, Any]
SMALLEST_IMAGE = 8


def is_image(space: spaces.Space[Any]) -> bool:
    if isinstance(space, spaces.Tuple):
        return all(map(is_image, space))
    shape = space.shape if isinstance(space, spaces.Box) else ()
    return len(shape) in (2, 3) and sorted(shape)[-2] >= SMALLEST_IMAGE


def registered(name: str, needs_pixels: bool) -> Callable[..., GymEnv]:
    module, _, identifier = name.rpartition(":")
    if module:
        import_module(module)

    def make(**arguments: Any) -> GymEnv:
        env = gymnasium.make(identifier, disable_env_checker=True, **arguments)
        if needs_pixels and not is_image(env.observation_space) and "rgb_array" in env.metadata["render_modes"]:
            env.close()
            arguments.setdefault("render_mode", "rgb_array")
            env = gymnasium.make(identifier, disable_env_checker=True, **arguments)
        return env

    return make


@contextmanager
def failing_as(method: str) -> Iterator[None]:
    try:
        yield
    except (InputError, EnvironmentFailedError):
        raise
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(f"This environment cannot {method}: {error}") from error
    except Exception as error:
        raise EnvironmentFailedError(f"The environment's {method} failed: {error!r}.") from error


def unpacked_step(result: Any) -> tuple[Any, Any, bool, bool, Mapping[str, Any]]:
    """Gymnasium's five values. The old Gym's four are as clear, since its time limit is marked in `info`."""
    if not isinstance(result, tuple | list) or len(result) not in (4, 5):
        raise EnvironmentFailedError(
            f"The environment's step returned {shorten(result)}."
            " It must return (observation, reward, terminated, truncated, info)."
        )
    observation, reward, *ends, info = result
    info = info or {}
    if len(ends) == 1:
        cut = info.get("TimeLimit.truncated", False)
        ends = [ends[0] and not cut, ends[0] and cut]
    return observation, reward, bool(ends[0]), bool(ends[1]), info


class GymSimulator:
    """A team's environment has a Tuple of Boxes as its action space, and may have a Tuple of images as
    its observation and each member's reward in `info["rewards"]`."""

    def __init__(self, make: Callable[[], GymEnv], size: int, borrowed: bool = False) -> None:
        """A `borrowed` environment is the user's own, and stays open."""
        try:
            self.env = make()
        except (gymnasium.error.Error, TypeError, ImportError) as error:
            raise InputError(f"Gymnasium cannot make this environment: {error}") from error
        if not isinstance(self.env, gymnasium.Env):
            raise InputError(f"The task's function must return a gymnasium.Env, not {type(self.env).__name__}.")
        self.size, self.borrowed = size, borrowed
        self.success: bool | None = None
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
        with failing_as("reset"):
            result = self.env.reset(seed=seed)
        with_info = isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping | None)
        self.observation, self.success = result[0] if with_info else result, None

    def step(self, action: Array) -> tuple[float | Array, bool, bool]:
        command = int(action[0]) if self.discrete else spaces.unflatten(self.space, action)
        with failing_as("step"):
            observation, reward, terminated, truncated, info = unpacked_step(self.env.step(command))
            rewards = np.array(info["rewards"] if self.member_sizes and "rewards" in info else reward, dtype=float)
            if reward is None or rewards.size not in (1, len(self.member_sizes)):
                raise EnvironmentFailedError(f"The environment's reward is {shorten(reward)}. It must be one number.")
            # Each by its field's custom: Meta-World counts a success at any step, and the Fetch tasks only at the last.
            if "is_success" in info:
                self.success = bool(info["is_success"])
            elif "success" in info:
                self.success = bool(self.success or info["success"])
        self.observation = observation
        return rewards.item() if rewards.size == 1 else rewards, terminated, truncated

    def pixels(self, size: int = 0) -> Array:
        size = size or self.size
        with failing_as("observation" if self.sees_images else "render"):
            if self.sees_images and isinstance(self.env.observation_space, spaces.Tuple):
                return np.stack([to_frame(np.asarray(view), size) for view in self.observation])
            if self.sees_images:
                return to_frame(np.asarray(self.observation), size)
            if self.env.render_mode != "rgb_array":
                raise InputError('This environment has no images. Give it render_mode="rgb_array", or use --obs state.')
            return to_frame(np.asarray(self.env.render()), size)

    def state(self) -> Array:
        if self.sees_images:
            return np.zeros(0, np.float32)
        with failing_as("observation"):
            return np.array(spaces.flatten(self.env.observation_space, self.observation), dtype=np.float32)

    def renderer(self) -> str:
        return "gymnasium"

    def close(self) -> None:
        if not self.borrowed:
            self.env.close()
