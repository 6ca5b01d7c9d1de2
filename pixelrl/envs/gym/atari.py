"""Scoring an Atari game as the papers do: a whole game, in its own points."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import gymnasium
from gymnasium import wrappers

from pixelrl.envs.gym.habits import is_from, layers

BALL_HEIGHT = 101
"""This byte of Breakout's memory is 0 while no ball is in play."""
FIRE = 1


def _is_for_training_alone(layer: Any) -> bool:
    """Stable-Baselines3's wrapper is known by its name, since CleanRL and others have copies of it."""
    changes_rewards = isinstance(layer, gymnasium.RewardWrapper | wrappers.NormalizeReward)
    return changes_rewards or type(layer).__name__ == "EpisodicLifeEnv"


@contextmanager
def whole_game(env: Any) -> Iterator[None]:
    """Inside this, wrappers neither change an Atari game's rewards nor end an episode at a lost life."""
    with ExitStack() as undo:
        for layer in reversed(list(layers(env))) if is_from(env, "ale_py") else ():
            if _is_for_training_alone(layer):
                for method in ("step", "reset"):
                    setattr(layer, method, getattr(layer.env, method))
                    undo.callback(delattr, layer, method)
            elif isinstance(layer, wrappers.AtariPreprocessing) and layer.terminal_on_life_loss:
                layer.terminal_on_life_loss = False
                undo.callback(setattr, layer, "terminal_on_life_loss", True)
        yield


def waits_for_a_serve(env: Any) -> bool:
    """Breakout waits for FIRE before each ball. Exploration presses it by chance, and a greedy policy may never."""
    game = env.unwrapped
    if not is_from(env, "ale_py") or game._game != "breakout" or env.action_space != game.action_space:
        return False
    return not game.ale.getRAM()[BALL_HEIGHT]
