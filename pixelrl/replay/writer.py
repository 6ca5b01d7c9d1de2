"""Putting steps into a ring, with their rewards as the agent is to learn from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pixelrl.core import Array
from pixelrl.replay.reward_scale import RewardScale
from pixelrl.replay.ring import Ring
from pixelrl.settings.groups import LearningSettings
from pixelrl.spec import Step


@dataclass
class Writer:
    ring: Ring
    reward_scale: RewardScale
    learning: LearningSettings
    action_repeat: int
    reward_clip: float

    def as_stored(self, reward: float | Array) -> Any:
        reward = reward / self.action_repeat if self.learning.average_reward else reward
        return np.clip(reward, -self.reward_clip, self.reward_clip) if self.reward_clip else reward

    def write(self, action: Array | None, step: Step) -> None:
        """Without an action, the step is an episode's first frame."""
        reward, averaged = self.as_stored(step.reward), self.learning.average_reward
        if self.learning.scale_rewards:
            self.reward_scale.notice(reward if averaged else reward / self.action_repeat)
        self.ring.write(step.frame, step.state, action, reward, step.terminated)
