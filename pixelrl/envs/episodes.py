"""Playing episodes without exploration. Each evaluation starts from the same scenes."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor, nn

from pixelrl.backend.process import torch_threads
from pixelrl.backend.transfer import batch_of_one
from pixelrl.core import Array
from pixelrl.envs.base import BaseEnv
from pixelrl.envs.beat import Beat
from pixelrl.spec import Step

# Evaluation plays the episodes 0, 100, 200 and so on. A reset that diverges takes the next number, which is thus free.
EPISODE_SPACING = 100


def action_of(policy: nn.Module, env: BaseEnv) -> Array:
    device = next(policy.parameters()).device
    with torch.inference_mode():
        action: Tensor = policy(batch_of_one(env.obs, device))
    return action[0].float().cpu().numpy()


def play(policy: nn.Module, envs: Sequence[BaseEnv], episodes: int) -> Iterator[tuple[BaseEnv, int, Step]]:
    """Each step, with its environment and its episode. Which environment plays an episode does not change it."""
    waiting, playing = deque(range(episodes)), deque[tuple[BaseEnv, int]]()

    def begin(env: BaseEnv) -> None:
        if waiting:
            playing.append((env, episode := waiting.popleft()))
            env.request(episode * EPISODE_SPACING)

    for env in envs:
        begin(env)
    beat = Beat(rate) if (rate := envs[0].setup.real_time) else None
    while playing:
        env, episode = playing.popleft()
        if beat:  # a policy must be scored at the pace that it learnt at
            beat.wait_to_send(env.requested)
        yield env, episode, (step := env.answer())
        if step.last:
            begin(env)
        else:
            playing.append((env, episode))
            env.request(action_of(policy, env))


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
    policy: nn.Module, envs: Sequence[BaseEnv], episodes: int, watch: Callable[[BaseEnv, int], None] | None = None
) -> Evaluation:
    """`watch` is called at each step, with the episode's number."""
    returns = [0.0] * episodes
    successes: list[bool | None] = [None] * episodes
    # One image at a time gains nothing from more threads, and their waiting slows other runs.
    with torch_threads(1):
        for env, episode, step in play(policy, envs, episodes):
            returns[episode] += team_reward(step)
            successes[episode] = env.success
            if watch:
                watch(env, episode)
    reported = any(success is not None for success in successes)
    return Evaluation(returns, fmean(map(bool, successes)) if reported else None)
