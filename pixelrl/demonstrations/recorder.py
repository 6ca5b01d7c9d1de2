"""Recording what a person or a script does in a Gymnasium environment."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from pixelrl.demonstrations.data_set import Facts, Row
from pixelrl.demonstrations.minari_format import MinariWriter
from pixelrl.demonstrations.writing import action_space_of, look_if_drawn, space_of
from pixelrl.envs.gym.habits import persons_action, seed_ahead_of_reset
from pixelrl.envs.gym.simulator import GymEnv, GymSimulator, unpacked_step
from pixelrl.envs.gym.spaces import named_spaces
from pixelrl.envs.make import make_simulator
from pixelrl.errors import InputError, shorten, unknown
from pixelrl.imaging.reading import looked_up
from pixelrl.settings.resolve import resolve
from pixelrl.settings.tasks import FUNCTION_PREFIX
from pixelrl.settings.visual_shifts import UNSHIFTED

PICTURE_SETTINGS = ("preset", "obs", "images", "image_range", "image_size", "camera", "render")


class Recorder(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Wraps an environment, and adds each episode to the data set at `path` as soon as it ends.

    The whole observation is stored. If it has no images, pictures are drawn as `pixelrl.train` would draw them with
    the same `settings`, such as `camera` or `preset`.
    """

    def __init__(
        self, env: GymEnv, path: str | os.PathLike[str], *, frames_per_second: float | None = None, **settings: Any
    ) -> None:
        super().__init__(env)
        if frames_per_second is not None and not frames_per_second > 0:
            raise InputError(f"frames_per_second must be above 0, not {frames_per_second}.")
        for name in settings:
            if name not in PICTURE_SETTINGS:
                raise unknown("setting of Recorder", name, PICTURE_SETTINGS)
        setup = resolve(settings | {"task": FUNCTION_PREFIX + type(env).__name__}).environment
        setup = setup.changed(action_repeat=1, frame_stack=1)  # each step is stored as it comes
        simulator = make_simulator(setup, UNSHIFTED, env, None, renders=setup.obs == "pixels")
        assert isinstance(simulator, GymSimulator)
        self._simulator, self._observer = simulator, simulator.observer
        named = named_spaces(env.observation_space)
        self._observed = {name: space for name, space in named.items() if space.shape is not None}
        drawn = {part.name: space_of(part) for part in self._observer.drawn}
        facts = Facts(frames_per_second=frames_per_second, look=look_if_drawn(simulator, setup), resized=list(drawn))
        self._writer = MinariWriter(Path(path).expanduser(), self._observed | drawn, action_space_of(simulator), facts)
        self._rows: list[Row] = []
        self._under_way = False

    def _copied(self, observation: Any) -> dict[str, Any]:
        """Environments often reuse their arrays."""
        copies = {name: np.array(looked_up(observation, name), space.dtype) for name, space in self._observed.items()}
        for name, space in self._observed.items():
            if copies[name].shape != space.shape:
                raise InputError(f"{name} has shape {copies[name].shape}, and its space has {space.shape}. Change one.")
        if self._observer.drawn:
            seen = self._observer.observe(observation)
            copies |= {part.name: seen[part.name] for part in self._observer.drawn}
        return copies

    def _flat(self, action: Any) -> Any:
        """The action as a flat array within the bounds, since no agent can give one beyond them."""
        low, high = self._simulator.low, self._simulator.high
        members = action if self._simulator.member_sizes else [action]
        flat = np.concatenate([np.ravel(member) for member in members])
        if flat.shape != low.shape or not np.isfinite(flat).all():
            raise InputError(f"The action {shorten(action)} is not in {self.action_space}.")
        return flat.clip(low, high).astype(low.dtype)

    def _save(self) -> None:
        self._under_way = False
        try:
            self._writer.take(self._rows)
        except OSError as error:
            if self._rows:
                error.add_note(
                    f"The episode could not be saved in {self._writer.path}, and is still in memory."
                    " Once that is put right, reset() or close() saves it. discard() drops it."
                )
            raise

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """An episode that is under way is saved as truncated."""
        self._save()
        self._observer.take_context()
        if seed is not None:
            seed_ahead_of_reset(self.env, seed)
        observation, info = self.env.reset(seed=seed, options=options)
        self._rows, self._under_way = [Row(self._copied(observation))], True
        return observation, info

    def step(self, action: Any) -> Any:
        if not self._under_way:
            raise InputError("No episode is under way. Call reset first.")
        flat = self._flat(action)
        command = int(flat[0]) if self._simulator.discrete else spaces.unflatten(self.action_space, flat.copy())
        self._observer.take_context()
        observation, reward, terminated, truncated, info = result = unpacked_step(self.env.step(command))
        if (taken := persons_action(info)) is not None:
            flat = self._flat(taken)
        rewards = np.array(info.get("rewards", reward) if self._simulator.member_sizes else reward, float).squeeze()
        self._rows.append(Row(self._copied(observation), flat, rewards, terminated))
        if terminated or truncated:
            self._save()
        return result

    def discard(self) -> None:
        """Forget the episode that is under way."""
        self._rows, self._under_way = [], False

    def close(self) -> None:
        """An episode that is under way is saved as truncated. The environment is closed even if that fails."""
        with ExitStack() as closing:
            closing.callback(self.env.close)
            closing.callback(self._observer.close)
            self._save()
