"""An environment in this process: actions in [-1, 1], repeated, and stacks of frames."""

import zlib
from typing import Any

import numpy as np

from pixelrl.bundle import leaves, packed
from pixelrl.core import Array
from pixelrl.envs.base import BaseEnv, Request
from pixelrl.envs.simulator import Simulator
from pixelrl.errors import EnvironmentFailedError, InputError, SimulationError, TrainingError
from pixelrl.settings.agents import AGENTS
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.fields import Settings
from pixelrl.settings.options import MADDPGSettings, QuantileDQNSettings
from pixelrl.settings.tasks import EPISODE_FRAMES
from pixelrl.spec import EnvSpec, Observed, PartSpec, Step
from pixelrl.support.streams import derive_seed

RESET_TRIES = 10
MAX_GRID_ACTUATORS = 6


def agents_with(group: type[Settings], wanted: bool = True) -> str:
    return ", ".join(name for name, kind in AGENTS.items() if issubclass(kind.settings, group) == wanted)


def action_kind(simulator: Simulator, setup: EnvSetup) -> str:
    chooses = setup.agent_is_discrete
    if simulator.discrete and not chooses:
        raise InputError(f"{setup.task} has discrete actions. Use --agent {agents_with(QuantileDQNSettings)}.")
    if not chooses or simulator.discrete:
        return "discrete" if simulator.discrete else "continuous"
    if setup.parsed_task.is_gymnasium or len(simulator.low) > MAX_GRID_ACTUATORS:
        raise InputError(
            f"{setup.agent} needs discrete actions, or a suite task with at most {MAX_GRID_ACTUATORS} actuators,"
            f" and {setup.task} has {len(simulator.low)} continuous ones."
            f" Use one of: {agents_with(QuantileDQNSettings, wanted=False)}."
        )
    return "grid"


def member_sizes(simulator: Simulator, setup: EnvSetup) -> tuple[int, ...]:
    actuators, own = len(simulator.low), simulator.member_sizes
    if setup.members is None:
        return ()
    members = setup.members or len(own) or min(2, actuators)
    if members > actuators or (own and members != len(own)):
        raise InputError(f"{setup.task} cannot be shared by {members} members. Use --members {len(own) or actuators}.")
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


def frames_between_resets(setup: EnvSetup, stream: str) -> int:
    if stream != "training" or setup.episode_starts == 1:
        return setup.max_episode_frames
    share = min(setup.max_episode_frames, EPISODE_FRAMES) // setup.episode_starts
    # Whole actions: one that was cut short would seem to earn less.
    return min(max(share // setup.action_repeat, 1) * setup.action_repeat, setup.max_episode_frames)


class Env(BaseEnv):
    def __init__(self, simulator: Simulator, setup: EnvSetup, stream: str) -> None:
        super().__init__(setup.frame_stack)
        self.simulator, self.setup, self.stream = simulator, setup, stream
        self.state_critic = setup.state_critic
        self.frame_limit = frames_between_resets(setup, stream)
        self.reset(0)
        state_size = len(simulator.state())
        if not state_size and (setup.obs == "state" or self.state_critic):
            raise InputError(f"{setup.task} observes images, and has no state. Leave out --obs and --state-critic.")
        members = member_sizes(simulator, setup)
        self.spec = EnvSpec(
            parts=(PartSpec("state", (state_size,)),) if setup.obs == "state" else simulator.parts,
            frame_stack=setup.frame_stack,
            low=tuple(simulator.low.tolist()),
            high=tuple(simulator.high.tolist()),
            actions=action_kind(simulator, setup),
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
        frame = self.simulator.state() if self.setup.obs == "state" else packed(self.simulator.observe())
        self.stack.append(frame)
        return frame, self.simulator.state() if self.state_critic else None

    def _reset(self, episode: int) -> Step:
        for self.episode in range(episode, episode + RESET_TRIES):
            try:
                self.simulator.reset(derive_seed(self.setup.seed, self.stream, self.episode))
            except SimulationError:
                continue
            self.actions, self.frames, self.failed_resets = [], 0, self.episode - episode
            frame, state = self._observe()
            self.stack.extend([frame] * self.setup.frame_stack)
            return Step(frame, state)
        raise TrainingError(
            f"The physics diverged in {RESET_TRIES} resets in a row. Check the task with `pixelrl doctor`."
        )

    def _repeat(self, action: Array) -> tuple[float | Array, bool, bool]:
        self.actions.append(action)
        asked = min(self.setup.action_repeat, self.frame_limit - self.frames)
        try:
            held = self.simulator.hold(self.spec.to_env_units(action), asked)
        except SimulationError:
            self.frames += asked
            raise
        self.frames += held.frames
        return held.reward, held.terminated, held.terminated or held.truncated or self.frames >= self.frame_limit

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
            if left <= self.setup.frame_stack or self.setup.parsed_task.is_gymnasium:
                self._observe()
        return bool(self.checksum() == position["checksum"])

    def close(self) -> None:
        self.simulator.close()
