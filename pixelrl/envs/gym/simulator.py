"""Any Gymnasium environment: its actions, rewards and ends."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from pixelrl.core import Array
from pixelrl.envs.gym import atari, habits
from pixelrl.envs.gym.observer import GymObserver
from pixelrl.envs.gym.spaces import named_spaces
from pixelrl.envs.simulator import Held, frame_by_frame
from pixelrl.errors import EnvironmentFailedError, InputError, SimulationError, shorten
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.scenes import Scene
from pixelrl.settings.visual_shifts import UNSHIFTED, VisualShift
from pixelrl.spec import UNBOUNDED

GymEnv = gymnasium.Env[Any, Any]


@contextmanager
def failing_as(method: str) -> Iterator[None]:
    try:
        yield
    except (InputError, EnvironmentFailedError, SimulationError):
        raise
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(f"This environment cannot {method}: {error}") from error
    except Exception as error:
        raise EnvironmentFailedError(f"The environment's {method} failed: {error!r}.") from error


def unpacked_step(result: Any) -> tuple[Any, Any, bool, bool, Mapping[str, Any]]:
    """Gymnasium's five values. The old Gym's four can be turned into them, since `info` marks its time limit."""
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


def _action_boxes(space: spaces.Space[Any]) -> list[spaces.Box]:
    """One for each member of a team, or one in all."""
    members = list(space) if isinstance(space, spaces.Tuple) else [space]
    boxes = [box for box in members if isinstance(box, spaces.Box)]
    if len(boxes) < len(members):
        raise InputError(f"The action space is {space}. Wrap it so that it is Discrete or a bounded Box.")
    if not all((np.abs(np.array([box.low, box.high], float)) < UNBOUNDED).all() for box in boxes):
        raise InputError(
            f"The action space is {space}, which sets no real limit. Give it a bounded Box of the actions to explore."
        )
    return boxes


class GymSimulator:
    """A team's environment has a Tuple of Boxes as its action space, and may have a Tuple of images as
    its observation and each member's reward in `info["rewards"]`."""

    def __init__(self, env: GymEnv, setup: EnvSetup, borrowed: bool = False, shift: VisualShift = UNSHIFTED) -> None:
        """A `borrowed` environment is the user's own, and stays open."""
        self.env, self.borrowed = env, borrowed
        self.success: bool | None = None
        self.observation: Any = None
        self.scored = False
        self.intervention: Array | None = None
        # A space of the user's own class might not reach the trainer from a worker, so only the Boxes are kept.
        observed = named_spaces(env.observation_space).items()
        self.observation_space = spaces.Dict([(name, each) for name, each in observed if isinstance(each, spaces.Box)])
        self.space = space = self.env.action_space
        self.discrete = isinstance(space, spaces.Discrete)
        self.member_sizes: tuple[int, ...] = ()
        self.whole_numbers: tuple[bool, ...] = ()
        if isinstance(space, spaces.Discrete):
            self.low, self.high = np.array([space.start]), np.array([space.start + space.n - 1])
        else:
            boxes = _action_boxes(space)
            flat: Any = spaces.flatten_space(space)
            self.low, self.high = flat.low, flat.high
            if isinstance(space, spaces.Tuple):
                self.member_sizes = tuple(box.low.size for box in boxes)
            whole = tuple(box.low.dtype.kind != "f" for box in boxes for _ in box.low.flat)
            if any(whole) and (not setup.trained or setup.trained.whole_numbers):
                self.whole_numbers = whole
        habits.refuse_a_second_frame_skip(env, setup)
        with failing_as("start"):
            self.observer = GymObserver(env, setup, shift)
        self.parts, self.stacked_frames = self.observer.parts, self.observer.stacked_frames

    def _as_it_is_played(self) -> AbstractContextManager[None]:
        return atari.whole_game(self.env) if self.scored else nullcontext()

    def reset(self, seed: int, turn: int, scored: bool) -> None:
        self.scored = scored
        with failing_as("reset"), self._as_it_is_played():
            self.observer.take_context()
            habits.seed_ahead_of_reset(self.env, seed)
            result = self.env.reset(seed=seed)
            self.observer.begin_episode(seed, turn)
        with_info = isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping | None)
        self.observation, self.success = result[0] if with_info else result, None

    def hold(self, action: Array, frames: int) -> Held:
        self.intervention = None
        if self.scored and self.discrete and atari.waits_for_a_serve(self.env):
            action = self.intervention = np.array([atari.FIRE])
        return frame_by_frame(self.step, action, frames)._replace(intervention=self.intervention)

    def _read_intervention(self, action: Any) -> Array:
        members = action if self.member_sizes and isinstance(action, tuple | list) else [action]
        flat = np.concatenate([np.ravel(member) for member in members], dtype=float)
        if flat.shape != self.low.shape or not np.isfinite(flat).all():
            raise EnvironmentFailedError(
                f"The environment reports {shorten(action)} as a person's action. It must be an action of {self.space}."
            )
        return flat

    def step(self, action: Array) -> tuple[float | Array, bool, bool]:
        command = int(action[0]) if self.discrete else spaces.unflatten(self.space, action)
        with failing_as("step"), self._as_it_is_played():
            self.observer.take_context()
            observation, reward, terminated, truncated, info = unpacked_step(self.env.step(command))
            rewards = np.array(info["rewards"] if self.member_sizes and "rewards" in info else reward, dtype=float)
            if reward is None or rewards.size not in (1, len(self.member_sizes)):
                raise EnvironmentFailedError(f"The environment's reward is {shorten(reward)}. It must be one number.")
            if (taken := habits.persons_action(info)) is not None:
                self.intervention = self._read_intervention(taken)
            self.success = habits.success_so_far(info, self.success)
        self.observation = observation
        self.observer.frames += 1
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
        return f"gymnasium, {self.observer.cameras.describe()}" if self.observer.cameras else "gymnasium"

    def declared(self) -> Scene:
        if not habits.is_own_scene(self.env):
            return Scene(0, episode_frames=habits.step_limit(self.env))
        from pixelrl.envs.gym.control import ControlEnv, declared_by  # which loads MuJoCo

        assert isinstance(self.env, ControlEnv)
        cameras = self.observer.cameras
        return declared_by(self.env.env, next(iter(cameras.indices.values())) if cameras else 0)

    def close(self) -> None:
        self.observer.close()
        if not self.borrowed:
            if viewer := self.observer.take_context():
                viewer.con.free()  # left to the garbage collector, it would free another environment's buffers
            self.env.close()
