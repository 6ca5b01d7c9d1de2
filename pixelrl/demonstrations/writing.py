"""Writing the steps of one of pixelrl's own environments, with their frames as the agent sees them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from gymnasium import spaces

from pixelrl.bundle import leaves
from pixelrl.demonstrations.data_set import STATE, Facts, Row, conversion, look_of
from pixelrl.demonstrations.minari_format import MinariWriter
from pixelrl.envs.env import Env
from pixelrl.envs.gym.simulator import GymSimulator
from pixelrl.envs.gym.spaces import Space
from pixelrl.envs.simulator import Simulator
from pixelrl.settings.environment import EnvSetup
from pixelrl.spec import PartSpec, Step


def space_of(part: PartSpec) -> Space:
    return spaces.Box(0, 255, part.shape, np.uint8) if part.is_image else spaces.Box(-np.inf, np.inf, part.shape)


def action_space_of(simulator: Simulator) -> Space:
    """Discrete, or one flat Box, also for a team."""
    if simulator.discrete:
        return spaces.Discrete(int(simulator.high[0] - simulator.low[0]) + 1, start=int(simulator.low[0]))
    return spaces.Box(simulator.low.astype(np.float32), simulator.high.astype(np.float32))


def look_if_drawn(simulator: Simulator, setup: EnvSetup) -> str | None:
    """None where the environment makes its own pictures, or where there are none."""
    own_pictures = isinstance(simulator, GymSimulator) and not simulator.observer.cameras
    return None if own_pictures or setup.obs == "state" else look_of(setup)


def write_steps(path: Path, env: Env, steps: Iterable[Step]) -> list[float]:
    """Returns each episode's return. `steps` must be lazy: `env` is asked for the action and state of each in turn."""
    parts = env.spec.parts if env.spec.images else ()
    observations = {part.name: space_of(part) for part in parts}
    if state_size := len(env.simulator.state()):
        observations[STATE] = space_of(PartSpec(STATE, (state_size,)))
    facts = Facts(
        frames_per_second=env.setup.real_time * env.setup.action_repeat or None,
        action_repeat=env.setup.action_repeat,
        look=look_if_drawn(env.simulator, env.setup),
        resized=[part.name for part in env.spec.images],
        converted={part.name: conversion(part) for part in parts if conversion(part)},
        state=[STATE] if state_size else [],
    )
    writer = MinariWriter(path, observations, action_space_of(env.simulator), facts)
    rows: list[Row] = []
    returns = []
    for step in steps:
        if not step.diverged:
            observation = {part.name: leaves(step.frame)[index] for index, part in enumerate(parts)}
            observation[STATE] = env.simulator.state()
            action = None
            if rows:
                action = env.spec.to_env_units(env.actions[-1] if step.intervention is None else step.intervention)
            rows.append(Row(observation, action, step.reward, step.terminated, step.frames))
        if step.last:
            returns.append(sum(float(np.mean(row.reward)) for row in rows))
            writer.take(rows)
    return returns
