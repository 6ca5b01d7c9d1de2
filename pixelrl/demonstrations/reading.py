"""From a data set's rows to the steps that a live environment would have given."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice, starmap
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from pixelrl.core import Array
from pixelrl.demonstrations.data_set import DataSet, Facts, Row, look_of
from pixelrl.demonstrations.lerobot_format import INFO, open_lerobot
from pixelrl.demonstrations.minari_format import METADATA, open_minari
from pixelrl.demonstrations.observing import DataObserver
from pixelrl.errors import InputError
from pixelrl.settings.environment import EnvSetup
from pixelrl.spec import UNBOUNDED, EnvSpec, Step
from pixelrl.support.terminal import note

Episode = Iterator[tuple[Array | None, Step]]
TOLERANCE = 0.01
"""The share by which rates may differ, and by which an action may overshoot its bounds."""


@contextmanager
def _reading(path: str, episode: int | None = None) -> Iterator[None]:
    """Names the data set in each refusal. Its libraries raise errors of many kinds at a damaged file."""
    what = path if episode is None else f"episode {episode} of {path}"
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot use the demonstrations in {what}. {error}") from None
    except MemoryError:
        raise
    except Exception as error:
        raise InputError(
            f"The data in {what} is damaged or incomplete: {error!r}. Copy or download it again."
        ) from error


def _opened(root: Path, assume_success: bool) -> DataSet:
    if (root / INFO).exists():
        return open_lerobot(root, assume_success)
    for folder in (root / "data", root):
        if (folder / METADATA).exists():
            return open_minari(folder)
    if not root.exists():
        raise InputError("There is no such folder. Check the path.")
    raise InputError(f"No episodes are there. Give the folder that has Minari's data/{METADATA} or LeRobot's {INFO}.")


def _check_action_space(space: Any, spec: EnvSpec) -> None:
    if isinstance(space, spaces.Discrete):
        low, high = np.array([space.start]), np.array([space.start + space.n - 1])
    elif isinstance(space, spaces.Box | spaces.Tuple):
        flat: Any = spaces.flatten_space(space)
        low, high = flat.low, flat.high
    else:
        raise InputError(f"Its action space is {space}. Record it with one that is Discrete or a Box.")
    fix = "Record it in this environment, or wrap the environment to take such actions."
    if len(low) != len(spec.low):
        raise InputError(f"Its actions have {len(low)} numbers, and the environment's have {len(spec.low)}. {fix}")
    if (np.abs([low, high]) < UNBOUNDED).all() and not np.allclose([low, high], [spec.low, spec.high]):
        raise InputError(f"Its actions are from {low} to {high}, not from {spec.low} to {spec.high}. {fix}")


def _matching_flags(facts: Facts, frames_per_second: float | None) -> str:
    """The advice that makes the agent act exactly as often as the data does."""
    flags = f"--action-repeat {facts.action_repeat}"
    if facts.frames_per_second and frames_per_second:
        flags += f" --real-time {facts.frames_per_second / facts.action_repeat:g}"
    return f"Use {flags}."


def _check_rate(facts: Facts, setup: EnvSetup, frames_per_second: float | None) -> None:
    recorded, fix = facts.frames_per_second, _matching_flags(facts, frames_per_second)
    if recorded and frames_per_second and not math.isclose(recorded, frames_per_second, rel_tol=TOLERANCE):
        raise InputError(f"It has {recorded:g} frames a second, and this run has {frames_per_second:g}. {fix}")
    if setup.action_repeat % facts.action_repeat:
        raise InputError(
            f"It holds each action for {facts.action_repeat} frames, and the agent for {setup.action_repeat}. {fix}"
        )
    if recorded and not frames_per_second:
        note(f"The demonstrations have {recorded:g} frames a second. Without --real-time, that is not checked.")


def _in_agent_units(recorded: Any, spec: EnvSpec) -> Array:
    values = np.ravel(recorded).astype(float)
    if np.isfinite(values).all():
        action = spec.to_agent_units(values)
        if (np.abs(spec.to_env_units(action) - values) <= TOLERANCE * spec.reach).all():
            return action
    raise InputError(
        f"It has the action {values}, which this agent cannot give: its own are {spec.actions},"
        f" from {spec.low} to {spec.high}. Record such actions, or wrap the environment to take the data's."
    )


def _steps(rows: Iterator[Row], observer: DataObserver, setup: EnvSetup, frames_per_row: int, fix: str) -> Episode:
    """Rows are joined into steps of `action_repeat` frames, if one action was held throughout each."""
    spec, rows_per_step = observer.spec, setup.action_repeat // frames_per_row
    yield None, Step(*observer.observe(next(rows).observation))
    held = list(islice(rows, rows_per_step))
    while held:
        following = list(islice(rows, rows_per_step))
        action, *others = (_in_agent_units(row.action, spec) for row in held)
        if not all(np.array_equal(action, other) for other in others):
            raise InputError(
                f"Its action changes within the {setup.action_repeat} frames for which the agent holds one. {fix}"
            )
        reward = np.array([row.reward for row in held], float).sum(axis=0)
        if not np.isfinite(reward).all():
            raise InputError("A reward is NaN or infinite. Remove that episode.")
        yield (
            action,
            Step(
                *observer.observe(held[-1].observation),
                reward=reward if reward.ndim and spec.member_sizes else float(reward.mean()),
                frames=sum(row.frames or frames_per_row for row in held),
                terminated=bool(held[-1].terminated and not following),
                last=not following,
            ),
        )
        held = following


def read_episodes(
    path: str,
    setup: EnvSetup,
    spec: EnvSpec,
    frames_per_second: float | None,
    wanted: int = 0,
    assume_success: bool = False,
) -> Iterator[Episode]:
    """Each episode gives `(None, its first step)`, and then each action with the step that it led to.

    What the data set declares is checked at once. Its values are checked as they are read, so read each episode to
    its end before the next. `frames_per_second` is the environment's, if it is known. Only the first `wanted`
    episodes are read and checked, or all if that is 0.
    """
    with _reading(path):
        data = _opened(Path(path).expanduser(), assume_success)
        _check_action_space(data.actions, spec)
        observer = DataObserver(data, setup, spec)
        _check_rate(data.facts, setup, frames_per_second)
        numbered = data.episodes(observer.names, wanted)
        if 0 < len(numbered) < wanted:
            raise InputError(f"It has {len(numbered)} episodes. Lower --demonstration-episodes from {wanted}.")
    if spec.images and data.facts.look not in (None, look_of(setup)):
        note(f"The demonstrations were drawn at {data.facts.look}, and this run draws at {look_of(setup)}.")
    fix = _matching_flags(data.facts, frames_per_second)
    has_steps = has_rewards = False

    def episode(number: int, rows: Iterator[Row]) -> Episode:
        nonlocal has_steps, has_rewards
        with _reading(path, number):
            for action, step in _steps(rows, observer, setup, data.facts.action_repeat, fix):
                has_steps |= action is not None
                has_rewards |= bool(np.any(step.reward))
                yield action, step

    def episodes() -> Iterator[Episode]:
        yield from starmap(episode, numbered.items())
        with _reading(path):
            if not has_steps:
                raise InputError("It has no episodes. Record some first.")
            if not has_rewards and wanted:
                raise InputError(
                    f"All rewards in its first {wanted} episodes are 0."
                    " Raise --demonstration-episodes, or record episodes that succeed."
                )
            if not has_rewards:
                raise InputError("All its rewards are 0. Record episodes that succeed, with the reward for that.")

    return episodes()
