"""Playing episodes without exploration. Each evaluation starts from the same scenes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import nn

from pixelrl.backend.process import torch_threads
from pixelrl.core import Step
from pixelrl.envs.env import Env
from pixelrl.parts import each

# Room between evaluation episodes' numbers for resets that diverge.
EPISODE_SPACING = 100


def play(policy: nn.Module, env: Env, episode: int) -> Iterator[Step]:
    device = next(policy.parameters()).device
    yield (step := env.reset(episode * EPISODE_SPACING))
    while not step.last:
        with torch.inference_mode():
            action = (
                policy(each(lambda part: torch.from_numpy(part[None]).to(device), env.obs))[0].float().cpu().numpy()
            )
        yield (step := env.step(action))


def team_reward(step: Step) -> float:
    """A team's score is its members' mean."""
    return step.reward if isinstance(step.reward, float) else float(step.reward.mean())


@dataclass(frozen=True)
class Evaluation:
    returns: list[float]
    success_rate: float | None
    """None unless the environment reports success."""

    @property
    def score(self) -> float:
        return fmean(self.returns)


def play_episodes(
    policy: nn.Module, env: Env, episodes: int, watch: Callable[[int], None] = lambda episode: None
) -> Evaluation:
    """`watch` is called at each step, with the episode's number."""
    returns, successes = [], []
    # One image at a time gains nothing from more threads, and their waiting slows other runs.
    with torch_threads(1):
        for episode in range(episodes):
            returns.append(0.0)
            for step in play(policy, env, episode):
                returns[-1] += team_reward(step)
                watch(episode)
            successes.append(env.simulator.success)
    reported = any(success is not None for success in successes)
    return Evaluation(returns, fmean(map(bool, successes)) if reported else None)
