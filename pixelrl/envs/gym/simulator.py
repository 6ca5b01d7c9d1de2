"""Any Gymnasium environment: making it, and its actions, rewards and ends."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from pixelrl.core import Array
from pixelrl.envs.gym.observer import GymObserver
from pixelrl.envs.gym.spaces import image_names
from pixelrl.envs.simulator import Held, frame_by_frame
from pixelrl.errors import EnvironmentFailedError, InputError, shorten
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.observed import RENDER
from pixelrl.support.plugins import import_module

GymEnv = gymnasium.Env[Any, Any]


def registered(name: str, images: str | None) -> Callable[..., GymEnv]:
    """`images` is that setting, or None if no picture is needed."""
    module, _, identifier = name.rpartition(":")
    if module:
        import_module(module)

    def make(**arguments: Any) -> GymEnv:
        env = gymnasium.make(identifier, disable_env_checker=True, **arguments)
        renders = images and RENDER in image_names(env.observation_space, images)
        if renders and "rgb_array" in env.metadata["render_modes"] and "render_mode" not in arguments:
            env.close()
            env = gymnasium.make(identifier, disable_env_checker=True, render_mode="rgb_array", **arguments)
        return env

    return make


def made(make: Callable[[], GymEnv]) -> GymEnv:
    try:
        env = make()
    except (gymnasium.error.Error, TypeError, ImportError) as error:
        raise InputError(f"Gymnasium cannot make this environment: {error}") from error
    except AssertionError as error:
        raise InputError(
            f"This environment failed an assertion as it was made: {error!r}. Does it need another version of MuJoCo?"
        ) from error
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"The task's function must return a gymnasium.Env, not {type(env).__name__}.")
    return env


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

    def __init__(self, env: GymEnv, setup: EnvSetup, borrowed: bool = False) -> None:
        """A `borrowed` environment is the user's own, and stays open."""
        self.env, self.borrowed = env, borrowed
        self.success: bool | None = None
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
        with failing_as("start"):
            self.observer = GymObserver(env, setup)
        self.parts = self.observer.parts

    def reset(self, seed: int) -> None:
        with failing_as("reset"):
            self.observer.take_context()
            result = self.env.reset(seed=seed)
        with_info = isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping | None)
        self.observation, self.success = result[0] if with_info else result, None

    def hold(self, action: Array, frames: int) -> Held:
        return frame_by_frame(self.step, action, frames)

    def step(self, action: Array) -> tuple[float | Array, bool, bool]:
        command = int(action[0]) if self.discrete else spaces.unflatten(self.space, action)
        with failing_as("step"):
            self.observer.take_context()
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

    def observe(self) -> dict[str, Array]:
        with failing_as("render" if self.observer.drawn else "observation"):
            return self.observer.observe(self.observation)

    def large_picture(self, size: int) -> Array:
        with failing_as("render"):
            return self.observer.large_picture(self.observation, size)

    def state(self) -> Array:
        with failing_as("observation"):
            return self.observer.state(self.observation)

    def renderer(self) -> str:
        return f"gymnasium, {self.observer.setup.look}" if self.observer.cameras else "gymnasium"

    def close(self) -> None:
        self.observer.close()
        if not self.borrowed:
            if viewer := self.observer.take_context():
                viewer.con.free()  # later it would free another environment's buffers
            self.env.close()
