"""Playing short episodes, and keeping what the agent sees beside what the simulator knows."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pixelrl.bundle import each
from pixelrl.envs.base import EPISODE_SPACING
from pixelrl.envs.env import Env
from pixelrl.errors import TrainingError
from pixelrl.imaging.reading import stack_of
from pixelrl.networks.lanes import Lanes
from pixelrl.networks.policy import Actor
from pixelrl.spec import Observed

EPISODE_STEPS = 50  # short, since a goal that is drawn at each reset can only be learnt from many episodes
HOLD_FRAMES = 16  # a random action that changed at each step would only make the body tremble
RANDOM_SHARE_OF_OWN_PLAY = 0.2
HELD_OUT_EVERY = 5
FEWEST_SAMPLES = HELD_OUT_EVERY * EPISODE_STEPS


@dataclass(frozen=True)
class Samples:
    frames: list[deque[Observed]]
    """Those of each sample's stack. Neighbouring samples share them."""
    states: Tensor
    held_out: Tensor
    """True in the episodes that nothing learns from. Single steps would not do: their neighbours look the same."""

    def stacks(self, rows: Iterable[int]) -> Any:
        return each(lambda *parts: torch.from_numpy(np.stack(parts)), *(stack_of(self.frames[row]) for row in rows))


def play(env: Env, policy: Actor | None, count: int, rng: np.random.Generator) -> Samples:
    """Without a policy every action is random, and with one some are."""
    hold_steps = max(HOLD_FRAMES // env.setup.action_repeat, 1)
    frames: list[deque[Observed]] = []
    states, held_out, episode = [], [], 0
    while len(frames) < count:
        if episode > count:
            raise TrainingError("The physics diverges in most episodes. Check the task with `pixelrl doctor`.")
        env.reset(episode * EPISODE_SPACING)
        acting = Lanes(policy) if policy else None
        for number in range(min(EPISODE_STEPS, count - len(frames))):
            if number % hold_steps == 0:
                action = random_action = env.spec.random_action(rng)
            if acting and rng.random() >= RANDOM_SHARE_OF_OWN_PLAY:
                action = acting.act([env.obs])[0]
            elif acting:
                acting.took_unasked(action := random_action)
            step = env.step(action)
            if step.diverged:
                break
            frames.append(env.stack.copy())
            states.append(env.simulator.state())
            held_out.append(episode % HELD_OUT_EVERY == 0)
            if step.last:
                break
        episode += 1
    return Samples(frames, torch.from_numpy(np.stack(states)), torch.tensor(held_out))
