"""An environment in this process: actions in [-1, 1], repeated, and stacks of frames."""

import copy
import math
from contextlib import ExitStack
from typing import Self

import numpy as np

from pixelrl.bundle import leaves, packed
from pixelrl.core import Array
from pixelrl.envs.base import EPISODE_SPACING, BaseEnv, Request, checksum_of
from pixelrl.envs.simulator import Simulator
from pixelrl.errors import EnvironmentFailedError, InputError, SimulationError, TrainingError
from pixelrl.settings.agents import agents_that_take
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.scenes import Scene
from pixelrl.spec import EnvSpec, Observed, PartSpec, Step
from pixelrl.support.streams import derive_seed

RESET_TRIES = 10
MAX_GRID_ACTUATORS = 6


def action_kind(simulator: Simulator, setup: EnvSetup) -> str:
    """The environment's own if the agent takes that kind, and otherwise a grid of its continuous actions."""
    if (own := "discrete" if simulator.discrete else "continuous") in setup.agent_actions:
        return own
    if simulator.discrete:
        raise InputError(f"{setup.task} has discrete actions. Use --agent {' or '.join(agents_that_take(own))}.")
    if setup.parsed_task.is_gymnasium or len(simulator.low) > MAX_GRID_ACTUATORS:
        raise InputError(
            f"{setup.agent} needs discrete actions, or a suite task with at most {MAX_GRID_ACTUATORS} actuators,"
            f" and {setup.task} has {len(simulator.low)} continuous ones."
            f" Use one of: {', '.join(agents_that_take(own))}."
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
    """A team's members get one image each if the observation is a Tuple of images, whose names are numbers."""
    images = [part for part in simulator.parts if part.is_image]
    if not (members or simulator.member_sizes) or not images or not all(part.name.isdecimal() for part in images):
        return 0
    if len(images) != members or len({part.shape for part in images}) > 1:
        raise InputError("Private views need --agent maddpg, and one like view for each member.")
    return members


def refuse_a_stack_of_stacks(simulator: Simulator, setup: EnvSetup) -> None:
    stacked = getattr(simulator, "stacked_frames", 0)  # only Gymnasium's can stack
    if stacked > 1 and setup.frame_stack > 1:
        setup.refuse_in_a_new_run(
            f"This environment stacks {stacked} frames itself, and --frame-stack {setup.frame_stack} would stack"
            " those again. Add --frame-stack 1."
        )


def refuse_a_misfit(trained: EnvSpec, given: EnvSpec) -> None:
    def shapes(spec: EnvSpec) -> tuple[object, ...]:
        return [part.shape for part in spec.parts], spec.actions, len(spec.low)

    if shapes(trained) != shapes(given):
        raise InputError(
            f"The policy sees {trained.describe()} and drives {len(trained.low)} actuators. This environment shows"
            f" {given.describe()} and has {len(given.low)}. Give one with the spaces that it was trained on."
        )


def frames_between_resets(setup: EnvSetup, stream: str, scene: Scene) -> int:
    if stream != "training" or setup.episode_starts == 1:
        return setup.max_episode_frames
    if not scene.episode_frames:
        raise InputError(
            f"--episode-starts divides an episode, and {setup.task} does not say how long one is."
            " Leave it out, or give the environment a time limit."
        )
    share = min(setup.max_episode_frames, scene.episode_frames) // setup.episode_starts
    # Rounded to whole actions, since one that was cut short would seem to earn less.
    return min(max(share // setup.action_repeat, 1) * setup.action_repeat, setup.max_episode_frames)


class Env(BaseEnv):
    def __init__(
        self, simulator: Simulator, setup: EnvSetup, stream: str, is_only_one: bool, cleanup: ExitStack
    ) -> None:
        """`cleanup` closes the simulator, and lets go of what was held for it."""
        super().__init__(setup)
        self.simulator, self.stream, self.is_only_one, self.cleanup = simulator, stream, is_only_one, cleanup
        self.scene = simulator.declared()
        self.frame_limit = frames_between_resets(setup, stream, self.scene)
        self.takes_checksums = setup.parsed_task.is_gymnasium and not is_only_one
        actions, members = action_kind(simulator, setup), member_sizes(simulator, setup)
        views = private_views(simulator, len(members))
        refuse_a_stack_of_stacks(simulator, setup)
        self.reset(0)
        state_size = len(simulator.state())
        if not state_size and (setup.obs == "state" or setup.state_critic):
            raise InputError(f"{setup.task} observes images, and has no state. Leave out --obs and --state-critic.")
        self.spec = EnvSpec(
            parts=(PartSpec("state", (state_size,)),) if setup.obs == "state" else simulator.parts,
            frame_stack=setup.frame_stack,
            low=tuple(map(float, simulator.low)),
            high=tuple(map(float, simulator.high)),
            actions=actions,
            state_size=state_size if setup.state_critic else 0,
            member_sizes=members,
            private_views=views,
            whole_numbers=getattr(simulator, "whole_numbers", ()),  # only Gymnasium's can have any
            observation_space=getattr(simulator, "observation_space", None),
        )
        if setup.trained:
            refuse_a_misfit(setup.trained, self.spec)
        self.renderer = simulator.renderer()

    def for_stream(self, stream: str) -> Self:
        """The same simulator, for other episodes. The two must take turns, and only the first is to be closed."""
        other = copy.copy(self)
        other.stream, other.frame_limit = stream, frames_between_resets(self.setup, stream, self.scene)
        other._begin_episode(self.stack[-1])
        return other

    def _answer(self, request: Request) -> Step:
        step = self._reset(request) if isinstance(request, int) else self._step(request)
        self.success = self.simulator.success
        if self.takes_checksums:
            self.checksum = checksum_of([*leaves(step.frame), self.simulator.state(), np.asarray(step.reward)])
        return step

    def _finite_state(self) -> Array:
        state = self.simulator.state()
        if not np.isfinite(state).all():
            raise EnvironmentFailedError("The environment's state holds NaN or infinity.")
        return state

    def _observe(self) -> tuple[Observed, Array | None]:
        frame = self._finite_state() if self.setup.obs == "state" else packed(self.simulator.observe())
        return frame, self._finite_state() if self.setup.state_critic else None

    def _reset(self, episode: int) -> Step:
        scored = self.stream == "evaluation"
        for self.episode in range(episode, episode + RESET_TRIES):
            turn = self.episode // EPISODE_SPACING if scored else self.episode
            try:
                self.simulator.reset(derive_seed(self.setup.seed, self.stream, self.episode), turn, scored)
            except SimulationError:
                continue
            self.frames, self.failed_resets = 0, self.episode - episode
            return Step(*self._observe())
        raise TrainingError(
            f"The physics diverged in {RESET_TRIES} resets in a row. Check the task with `pixelrl doctor`."
        )

    def _step(self, action: Array) -> Step:
        asked = min(self.setup.action_repeat, self.frame_limit - self.frames)
        try:
            held = self.simulator.hold(self.spec.to_env_units(action), asked)
            frame, state = self._observe()
        except SimulationError:
            self.frames += asked
            return Step(self.stack[-1], None, frames=asked, last=True, diverged=True)
        reward = held.reward
        if not math.isfinite(reward if isinstance(reward, float) else reward.sum()):
            raise EnvironmentFailedError(f"The environment's reward is {reward}. It must be a finite number.")
        if not isinstance(reward, float) and not self.spec.member_sizes:
            reward = float(np.mean(reward))
        self.frames += held.frames
        last = held.terminated or held.truncated or self.frames >= self.frame_limit
        intervention = None if held.intervention is None else self.spec.to_agent_units(held.intervention)
        return Step(frame, state, reward, held.frames, held.terminated, last, intervention=intervention)

    def close(self) -> None:
        self.cleanup.close()
