"""Playing episodes without exploration. Each evaluation starts from the same scenes."""

from collections.abc import Callable, Iterator

import torch
from torch import nn

from pixelrl.core import Step
from pixelrl.envs.env import Env

# Room between evaluation episodes' numbers for resets that diverge.
EPISODE_SPACING = 100


def play(policy: nn.Module, env: Env, episode: int) -> Iterator[Step]:
    device = next(policy.parameters()).device
    yield (step := env.reset(episode * EPISODE_SPACING))
    while not step.last:
        with torch.inference_mode():
            action = policy(torch.from_numpy(env.obs[None]).to(device))[0].float().cpu().numpy()
        yield (step := env.step(action))


def team_reward(step: Step) -> float:
    """A team's score is its members' mean."""
    return step.reward if isinstance(step.reward, float) else float(step.reward.mean())


def episode_returns(
    policy: nn.Module, env: Env, episodes: int, watch: Callable[[int], None] = lambda episode: None
) -> list[float]:
    """`watch` is called at each step, with the episode's number."""
    returns = []
    for episode in range(episodes):
        returns.append(0.0)
        for step in play(policy, env, episode):
            returns[-1] += team_reward(step)
            watch(episode)
    return returns
