"""An environment in this process: actions in [-1, 1], repeated, and stacks of frames."""

import zlib
from typing import Any

import numpy as np

from pixelrl.core import Array, EnvSpec, Observed, Part, Step
from pixelrl.envs.base import BaseEnv, Request
from pixelrl.envs.simulator import Simulator
from pixelrl.errors import EnvironmentFailedError, InputError, SimulationError, TrainingError
from pixelrl.parts import leaves, packed
from pixelrl.settings.agents import AGENTS, agent_settings
from pixelrl.settings.config import Config
from pixelrl.settings.fields import Settings
from pixelrl.settings.options import MADDPGSettings, QuantileDQNSettings, StateCritic
from pixelrl.settings.tasks import EPISODE_FRAMES
from pixelrl.support.streams import derive_seed

RESET_TRIES = 10
MAX_GRID_ACTUATORS = 6


def agents_with(group: type[Settings], wanted: bool = True) -> str:
    return ", ".join(name for name, kind in AGENTS.items() if issubclass(kind.settings, group) == wanted)


def action_kind(simulator: Simulator, config: Config) -> str:
    chooses = issubclass(agent_settings(config.agent), QuantileDQNSettings)
    if simulator.discrete and not chooses:
        raise InputError(f"{config.task} has discrete actions. Use --agent {agents_with(QuantileDQNSettings)}.")
    if not chooses or simulator.discrete:
        return "discrete" if simulator.discrete else "continuous"
    if ":" in config.task or len(simulator.low) > MAX_GRID_ACTUATORS:
        raise InputError(
            f"{config.agent} needs discrete actions, or a suite task with at most {MAX_GRID_ACTUATORS} actuators,"
            f" and {config.task} has {len(simulator.low)} continuous ones."
            f" Use one of: {agents_with(QuantileDQNSettings, wanted=False)}."
        )
    return "grid"


def member_sizes(simulator: Simulator, config: Config) -> tuple[int, ...]:
    actuators, own = len(simulator.low), simulator.member_sizes
    if not config.has(MADDPGSettings):
        return ()
    members = config.part(MADDPGSettings).members or len(own) or min(2, actuators)
    if members > actuators or (own and members != len(own)):
        raise InputError(f"{config.task} cannot be shared by {members} members. Use --members {len(own) or actuators}.")
    return own or tuple(map(len, np.array_split(range(actuators), members)))


def private_views(simulator: Simulator, members: int) -> int:
    """A Tuple of images, whose parts are named by number, gives a team's members one each."""
    images = [part for part in simulator.parts if part.is_image]
    if not (members or simulator.member_sizes) or not images or not all(part.name.isdecimal() for part in images):
        return 0
    if len(images) != members or len({part.shape for part in images}) > 1:
        raise InputError(
            f"Private views need --agent {agents_with(MADDPGSettings)}, and one like view for each member."
        )
    return members


def frames_between_resets(config: Config, stream: str) -> int:
    if stream != "training" or config.episode_starts == 1:
        return config.max_episode_frames
    share = min(config.max_episode_frames, EPISODE_FRAMES) // config.episode_starts
    # Whole actions: one that was cut short would seem to earn less.
    return min(max(share // config.action_repeat, 1) * config.action_repeat, config.max_episode_frames)


class Env(BaseEnv):
    def __init__(self, simulator: Simulator, config: Config, stream: str) -> None:
        super().__init__(config.frame_stack)
        self.simulator, self.config, self.stream = simulator, config, stream
        self.state_critic = config.part(StateCritic).state_critic
        self.frame_limit = frames_between_resets(config, stream)
        self.reset(0)
        state_size = len(simulator.state())
        if not state_size and (config.obs == "state" or self.state_critic):
            raise InputError(f"{config.task} observes images, and has no state. Leave out --obs and --state-critic.")
        members = member_sizes(simulator, config)
        self.spec = EnvSpec(
            parts=(Part("state", (state_size,)),) if config.obs == "state" else simulator.parts,
            frame_stack=config.frame_stack,
            low=tuple(simulator.low.tolist()),
            high=tuple(simulator.high.tolist()),
            actions=action_kind(simulator, config),
            state_size=state_size if self.state_critic else 0,
            member_sizes=members,
            private_views=private_views(simulator, len(members)),
        )
        self.renderer = simulator.renderer()

    def _answer(self, request: Request) -> Step:
        step = self._reset(request) if isinstance(request, int) else self._step(request)
        self.success = self.simulator.success
        return step

    def _observe(self) -> tuple[Observed, Array | None]:
        frame = self.simulator.state() if self.config.obs == "state" else packed(self.simulator.observe())
        self.stack.append(frame)
        return frame, self.simulator.state() if self.state_critic else None

    def _reset(self, episode: int) -> Step:
        for self.episode in range(episode, episode + RESET_TRIES):
            try:
                self.simulator.reset(derive_seed(self.config.seed, self.stream, self.episode))
            except SimulationError:
                continue
            self.actions, self.frames, self.failed_resets = [], 0, self.episode - episode
            frame, state = self._observe()
            self.stack.extend([frame] * self.config.frame_stack)
            return Step(frame, state)
        raise TrainingError(
            f"The physics diverged in {RESET_TRIES} resets in a row. Check the task with `pixelrl doctor`."
        )

    def _repeat(self, action: Array) -> tuple[float | Array, bool, bool]:
        self.actions.append(action)
        command = self.spec.to_env_units(action)
        total: float | Array = 0.0
        for _ in range(self.config.action_repeat):
            self.frames += 1
            reward, terminated, truncated = self.simulator.step(command)
            total = total + reward
            if last := terminated or truncated or self.frames >= self.frame_limit:
                break
        return total, terminated, last

    def _step(self, action: Array) -> Step:
        before = self.frames
        try:
            reward, terminated, last = self._repeat(action)
            observed = self._observe()
        except SimulationError:
            return Step(self.stack[-1], None, frames=self.frames - before, last=True, diverged=True)
        except EnvironmentFailedError:
            self.actions.pop()  # a checkpoint is to end at the last step that worked
            raise
        if not np.isfinite(reward).all():
            raise FloatingPointError("the environment's reward")
        if not self.spec.member_sizes and not isinstance(reward, float):
            reward = float(np.mean(reward))
        return Step(*observed, reward, self.frames - before, terminated, last)

    def checksum(self) -> int:
        try:
            state = self.simulator.state().tobytes()
        except EnvironmentFailedError:  # which must not stop the run from saving
            return -1
        return zlib.crc32(state or b"".join(part.tobytes() for frame in self.stack for part in leaves(frame)))

    def play_again(self, position: dict[str, Any]) -> bool:
        self.reset(position["episode"])
        for left, action in zip(range(len(position["actions"]), 0, -1), position["actions"], strict=True):
            try:
                if self._repeat(np.array(action, np.float32))[2]:
                    return False
            except SimulationError:
                return False
            # Drawing can move a Gymnasium task's simulation, as it does Fetch's.
            if left <= self.config.frame_stack or ":" in self.config.task:
                self._observe()
        return bool(self.checksum() == position["checksum"])

    def close(self) -> None:
        self.simulator.close()
