"""What is kept of an evaluation's episodes, for the logs: every reward, and the observations of some steps."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pixelrl.bundle import each, with_last_actions
from pixelrl.core import Array
from pixelrl.envs.base import BaseEnv
from pixelrl.spec import Observed, Step

MOMENTS_OF_EACH_EPISODE = (64, *[16] * 9)
"""The first episode is shown, so more of it is kept. Of those beyond the tenth, nothing is."""


class Moment(NamedTuple):
    steps: int
    """How many the episode had taken."""
    obs: Observed
    picture: Array | None


@dataclass
class Trace:
    most_moments: int
    stride: int = 1
    moments: list[Moment] = field(default_factory=list)
    """Evenly spaced, and then the episode's last."""
    actions: list[Array] = field(default_factory=list)
    rewards: list[float | Array] = field(default_factory=list)
    terminated: bool = False

    def add(self, env: BaseEnv, step: Step) -> None:
        if env.actions:
            self.actions.append(env.actions[-1] if step.intervention is None else step.intervention)
            self.rewards.append(step.reward)
        self.terminated, steps = step.terminated, len(self.actions)
        if steps == self.stride * self.most_moments:  # an episode's length is not known beforehand
            self.stride, self.moments = 2 * self.stride, self.moments[::2]
        if step.last or not steps % self.stride:
            self.moments.append(Moment(steps, env.obs, env.picture if env.spec.images else None))

    @property
    def steps(self) -> list[int]:
        return [moment.steps for moment in self.moments]

    @property
    def pictures(self) -> list[Array]:
        return [moment.picture for moment in self.moments if moment.picture is not None]

    def observations(self, last_actions: int, numbered_from: int) -> Any:
        """The moments as a batch of arrays, with that many last actions."""
        seen = each(lambda *parts: np.array(parts), *(moment.obs for moment in self.moments))
        if not last_actions:
            return seen
        padded = np.pad(np.array(self.actions, np.float32) + numbered_from, ((last_actions, 0), (0, 0)))
        return with_last_actions(seen, padded[np.add.outer(self.steps, range(last_actions))])


class Traces(dict[int, Trace]):
    """By the episode's number."""

    def add(self, env: BaseEnv, episode: int, step: Step) -> None:
        if episode < len(MOMENTS_OF_EACH_EPISODE):
            if not env.actions:  # also where an episode has diverged, and starts again
                self[episode] = Trace(MOMENTS_OF_EACH_EPISODE[episode])
            self[episode].add(env, step)
