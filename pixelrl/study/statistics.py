"""Aggregates after Agarwal et al. (2021). Scores come as an array of seeds for each task.

Every interval is a 95% percentile bootstrap that resamples the seeds within each task, and never the tasks.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import trim_mean

from pixelrl.core import Array
from pixelrl.support.numbers import decimals

RESAMPLES = 5000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def text(self, at_least: int = 0) -> str:
        value, low, high = (f"{each:z.{decimals(*self, at_least=at_least)}f}" for each in self)
        return value if math.isnan(self.low) else f"{value} [{low}, {high}]"


def _bootstrap(statistic: Callable[[Sequence[Array]], Array], strata: Sequence[Array]) -> Estimate:
    value = float(statistic(strata))
    if any(len(scores) == 1 for scores in strata):  # one seed says nothing about its task's spread
        return Estimate(value, math.nan, math.nan)
    rng = np.random.default_rng(0)
    low, high = np.percentile(statistic([rng.choice(s, (RESAMPLES, len(s))) for s in strata]), [2.5, 97.5])
    return Estimate(value, float(low), float(high))


def interquartile_mean(scores: Sequence[Array]) -> Estimate:
    return _bootstrap(lambda tasks: trim_mean(np.concatenate(tasks, axis=-1), 0.25, axis=-1), scores)


def mean(scores: Sequence[Array]) -> Estimate:
    """Each task counts the same, however many seeds it has."""
    return _bootstrap(lambda tasks: np.mean([task.mean(-1) for task in tasks], axis=0), scores)


def probability_of_improvement(ours: Sequence[Array], theirs: Sequence[Array]) -> Estimate:
    """The chance that a run of ours beats one of theirs on a random task. A tie counts half."""

    def chance(both: Sequence[Array]) -> Array:
        pairs = zip(both[: len(ours)], both[len(ours) :], strict=True)
        wins = [np.sign(a[..., :, None] - b[..., None, :]).mean((-1, -2)) for a, b in pairs]
        return np.asarray((np.mean(wins, axis=0) + 1) / 2)

    return _bootstrap(chance, [*ours, *theirs])
