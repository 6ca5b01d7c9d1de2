"""Playing episodes without exploration. Each evaluation starts from the same scenes."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from pixelrl.backend.process import torch_threads
from pixelrl.envs.base import EPISODE_SPACING, BaseEnv
from pixelrl.envs.beat import Beat
from pixelrl.errors import TrainingError
from pixelrl.networks.lanes import Lanes
from pixelrl.networks.policy import Actor
from pixelrl.spec import Step
from pixelrl.support.terminal import note

MOST_TRIES = 8


def play(
    policy: Actor, envs: Sequence[BaseEnv], episodes: int, replacing: bool = False
) -> Iterator[tuple[BaseEnv, int, Step]]:
    """Each step, with its environment and its episode. Which environment plays an episode does not change it.

    While `replacing`, an episode whose physics diverges starts again from another scene.
    """
    waiting, playing = deque(range(episodes)), deque[tuple[BaseEnv, int, Lanes]]()
    tries = Counter[int]()

    def begin(env: BaseEnv, episode: int, number: int) -> None:
        playing.append((env, episode, Lanes(policy)))
        env.request(number)

    def begin_the_next(env: BaseEnv) -> None:
        if waiting:
            begin(env, episode := waiting.popleft(), episode * EPISODE_SPACING)

    for env in envs:
        begin_the_next(env)
    beat = Beat(rate) if (rate := envs[0].setup.real_time) else None
    while playing:
        env, episode, acting = playing.popleft()
        if beat:  # a policy must be scored at the pace that it learnt at
            beat.wait_to_send(env.requested)
        yield env, episode, (step := env.answer())
        if step.diverged and replacing:
            tries[episode] += 1
            if tries[episode] == MOST_TRIES:
                raise TrainingError(
                    f"The physics diverged in {MOST_TRIES} tries of one evaluation episode, so there is no score."
                    " Check the task with `pixelrl doctor`, or lower --action-repeat."
                )
            begin(env, episode, env.episode + 1)
        elif step.last:
            begin_the_next(env)
        else:
            if step.intervention is not None:
                acting.took_instead(step.intervention)
            playing.append((env, episode, acting))
            env.request(acting.act([env.obs])[0])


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
    policy: Actor, envs: Sequence[BaseEnv], episodes: int, watch: Callable[[BaseEnv, int, Step], None] | None = None
) -> Evaluation:
    """`watch` is called at each step, with the episode's number."""
    returns = [0.0] * episodes
    successes: list[bool | None] = [None] * episodes
    # One image at a time gains nothing from more threads, and their waiting slows other runs.
    with torch_threads(1):
        for env, episode, step in play(policy, envs, episodes, replacing=True):
            returns[episode] += team_reward(step)
            if step.diverged:
                note(f"The physics diverged in evaluation episode {episode + 1}, so another is played in its place.")
                returns[episode] = 0.0
            successes[episode] = env.success
            if watch:
                watch(env, episode, step)
    reported = any(success is not None for success in successes)
    return Evaluation(returns, fmean(map(bool, successes)) if reported else None)
