"""A run's environment, as a Gymnasium environment whose observations its policy can be given."""

import os
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from pixelrl.bundle import leaves
from pixelrl.core import Array
from pixelrl.envs import make
from pixelrl.envs.base import EPISODE_SPACING, Request
from pixelrl.envs.beat import Beat
from pixelrl.envs.env import Env
from pixelrl.errors import InputError, shorten
from pixelrl.imaging.reading import looked_up, to_frame, upright
from pixelrl.settings.conversion import typed
from pixelrl.settings.own_code import refuse_imports
from pixelrl.settings.visual_shifts import parse_shift
from pixelrl.spec import EnvSpec, PartSpec, Step
from pixelrl.storage.policy_file import read_policy
from pixelrl.storage.run_folder import policy_path


def is_passed_on_unread(part: PartSpec) -> bool:
    """A policy itself cuts a vector's stretch, maps levels and applies a fovea. None of that may be done twice."""
    if part.fovea:
        return True
    if not part.declared:
        return part.span is not None
    other_levels = part.declared.whole_numbers and (part.declared.low, part.declared.high) != ((0,), (255,))
    return part.depth or len(part.shape) > 3 or other_levels


def action_space_of(spec: EnvSpec) -> spaces.Space[Any]:
    if spec.actions == "discrete":
        return spaces.Discrete(len(spec.choices), start=int(spec.low[0]))
    whole = spec.whole_numbers and all(spec.whole_numbers)
    return spaces.Box(np.array(spec.low), np.array(spec.high), dtype=np.int64 if whole else np.float64)


class RunEnv(gymnasium.Env[Any, Any]):
    def __init__(self, env: Env) -> None:
        self._env, self._episode, self._is_over = env, -1, True
        self._beat = Beat(env.setup.real_time) if env.setup.real_time else None
        self.render_mode = "rgb_array" if env.spec.images else None
        self.metadata = {"render_modes": ["rgb_array"] if env.spec.images else []}
        self.action_space = action_space_of(env.spec)
        named = {part.name: self._space_of(part) for part in env.spec.parts}
        self.observation_space = spaces.Dict(list(named.items())) if self._is_a_dict else next(iter(named.values()))

    @property
    def _is_a_dict(self) -> bool:
        return len(self._env.spec.parts) > 1 or self._env.spec.private_views > 0

    def _unread(self, part: PartSpec) -> Array:
        simulator: Any = self._env.simulator
        is_gymnasium = self._env.setup.parsed_task.is_gymnasium
        if part.name in (drawn := (simulator.observer if is_gymnasium else simulator).pictures):
            return to_frame(drawn[part.name], part.before_fovea.shape[-2])
        whole = simulator.observation if is_gymnasium else simulator.observations()
        value = looked_up(whole, part.name)
        return np.array(value) if part.is_image else np.array(value, np.float32).ravel()

    def _space_of(self, part: PartSpec) -> spaces.Space[Any]:
        if not part.is_image:
            return spaces.Box(-np.inf, np.inf, self._unread(part).shape if part.span else part.shape)
        observed = self._env.spec.observation_space
        if is_passed_on_unread(part) and observed and part.name in observed.spaces:
            return observed[part.name]
        return spaces.Box(0, 255, part.before_fovea.shape, np.uint8)

    def _observation(self) -> Any:
        # A policy turns an upside-down picture itself, so such a one is turned back.
        named = {
            part.name: self._unread(part) if is_passed_on_unread(part) else upright(frame, part).copy()
            for part, frame in zip(self._env.spec.parts, leaves(self._env.stack[-1]), strict=True)
        }
        return named if self._is_a_dict else next(iter(named.values()))

    def _send(self, request: Request) -> Step:
        self._env.request(request)
        if self._beat:
            self._beat.wait_to_send(request)
        step = self._env.answer()
        self._is_over = step.last
        return step

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """The seed is the number of an evaluation episode. Without one, the next is played."""
        if options:
            raise InputError("This environment's reset takes no options. Leave them out.")
        super().reset(seed=seed)
        self._episode = self._episode + 1 if seed is None else seed
        self._send(self._episode * EPISODE_SPACING)
        return self._observation(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        spec, numbers = self._env.spec, np.ravel(action)
        if self._is_over:
            raise InputError("No episode is under way. Call reset first.")
        fits = numbers.dtype.kind in "fiu" and len(numbers) == len(spec.low) and np.isfinite(numbers).all()
        if not fits or (spec.actions == "discrete" and numbers not in spec.choices):
            raise InputError(f"{shorten(action)} is no action of {self.action_space}.")
        step = self._send(spec.to_agent_units(numbers))
        info: dict[str, Any] = {"diverged": True} if step.diverged else {}
        if self._env.success is not None:
            info["success"] = self._env.success
        if step.intervention is not None:
            info["intervene_action"] = spec.to_env_units(step.intervention)
        reward = float(np.mean(step.reward))
        return self._observation(), reward, step.terminated, step.last and not step.terminated, info

    def render(self) -> Any:
        """Each camera's frame as the network gets it, side by side."""
        return self._env.picture if self.render_mode else None

    def close(self) -> None:
        self._env.close()


def make_env(
    run: str | os.PathLike[str],
    env: make.EnvSource = None,
    *,
    shift: str | None = None,
    backgrounds: str | os.PathLike[str] | None = None,
    gb_data: str | os.PathLike[str] | None = None,
    allow_imports: bool = False,
) -> gymnasium.Env[Any, Any]:
    """The environment that a run or a policy file was trained on, with its cameras, its pixels and its action repeat.

    `env` is for a run that was trained on a function or an object. `shift` replaces the run's `train_shift`.
    """
    stored = read_policy(policy_path(os.fspath(run)))
    config = stored.config
    if not allow_imports:
        refuse_imports(config, "agent", *(["task"] if env is None else []))
    if env is not None and not config.parsed_task.is_gymnasium:
        raise InputError(f"This run is of the suite's {config.task}, which needs no env. Leave it out.")
    if shift is None:
        shift, config = config.train_shift, config.changed(backgrounds=config.train_backgrounds, gb_data="")
    given = {"backgrounds": backgrounds, "gb_data": gb_data}
    config = config.changed(envs=1, **typed({name: value for name, value in given.items() if value is not None}))
    return RunEnv(make.make_env(replace(stored, config=config).environment, "evaluation", parse_shift(shift), env))
