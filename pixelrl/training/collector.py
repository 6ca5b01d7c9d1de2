"""Acting in the training environments, and keeping count of their episodes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pixelrl.agents.agent import Agent
from pixelrl.core import Array
from pixelrl.envs.base import BaseEnv
from pixelrl.envs.beat import Beat
from pixelrl.envs.episodes import team_reward
from pixelrl.spec import Step
from pixelrl.support.terminal import note
from pixelrl.training.progress import Clock, Progress

LANE_SPACING = 10**9
"""Between the numbers of the environments' first episodes."""


@dataclass
class Episode:
    """A training episode so far. It may hold several resets, with --episode-starts."""

    total_reward: float = 0.0
    frames: int = 0
    starts: int = 0
    began: float = 0.0


class Turn(NamedTuple):
    action: Array | None
    """None for a reset."""
    step: Step
    ended: Episode | None


class Collector:
    """The environments, called lanes, answer in a fixed order. So it does not matter which worker is the quicker."""

    def __init__(
        self, envs: list[BaseEnv], agent: Agent, episode_starts: int, clock: Clock, beat: Beat | None = None
    ) -> None:
        self.envs, self.agent, self.episode_starts, self.clock, self.beat = envs, agent, episode_starts, clock, beat
        self.episodes = [Episode() for _ in envs]
        self.lane = 0
        """The one whose turn is next."""
        self.stored_positions: list[dict[str, Any]] = []
        """From a checkpoint. The environments are left alone until there is a step to take."""
        self.repeats_episodes = True
        self.begun = False

    def _begin(self) -> None:
        for lane, env in enumerate(self.envs):
            if not self.stored_positions:
                env.request(lane * LANE_SPACING)
            elif not self.repeats_episodes:
                env.request(self.stored_positions[lane]["episode"] + 1)
                self.episodes[lane] = Episode()
            elif not env.restore(self.stored_positions[lane]):
                note("The open episode cannot be played again, so a new one starts. This run is no longer exact.")
                self.episodes[lane] = Episode()
        self.stored_positions, self.begun = [], True

    def _request_actions(self, frames: int, at_random: bool) -> None:
        """For all the environments that wait for one, as one batch."""
        waiting = [lane for lane, env in enumerate(self.envs) if env.requested is None]
        if at_random:
            for lane in waiting:
                self.envs[lane].request(action := self.agent.spec.random_action(self.agent.streams["warmup"]))
                self.agent.acting.lanes.took_unasked(action, lane)
            return
        # The batch has a row for every environment, so that its shape never changes. A busy one's is a filler.
        observations = [self.envs[lane if lane in waiting else self.lane].obs for lane in range(len(self.envs))]
        actions = self.agent.acting.act(observations, frames, waiting)
        for lane in waiting:
            self.envs[lane].request(actions[lane])

    def take_turn(self, progress: Progress, at_random: bool) -> Turn:
        """One environment's reset or step."""
        if not self.begun:
            self._begin()
        lane, env = self.lane, self.envs[self.lane]
        if env.requested is None:
            self._request_actions(progress.frames, at_random)
        action = env.requested if isinstance(env.requested, np.ndarray) else None
        if self.beat:
            self.beat.wait_to_send(env.requested)
        step, episode = env.answer(), self.episodes[lane]

        progress.frames += step.frames
        episode.frames += step.frames
        if step.diverged:  # nothing is stored, so the same environment has the next turn too
            progress.physics_errors += 1
        else:
            self.lane = (lane + 1) % len(self.envs)
        if action is None:
            progress.physics_errors += env.failed_resets
            episode.began = episode.began if episode.starts else self.clock.seconds
            episode.starts += 1
            self.agent.acting.begin_episode(lane)
        elif not step.diverged:
            progress.agent_steps += 1
            episode.total_reward += team_reward(step)
        if step.intervention is not None:
            self.agent.acting.lanes.took_instead(step.intervention, lane)
        if step.last:
            env.request(env.episode + 1)
        if ended := step.last and (step.terminated or episode.starts >= self.episode_starts):
            self.episodes[lane] = Episode()
        return Turn(action if step.intervention is None else step.intervention, step, episode if ended else None)

    def state(self) -> dict[str, Any]:
        positions = [env.position() for env in self.envs] if self.begun else self.stored_positions
        return {"episodes": list(map(vars, self.episodes)), "positions": positions}

    def restore(self, state: dict[str, Any], slots_written: int) -> None:
        self.episodes = [Episode(**episode) for episode in state["episodes"]]
        self.stored_positions, self.lane = state["positions"], slots_written % len(self.envs)
