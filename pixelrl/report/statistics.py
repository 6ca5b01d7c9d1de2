"""Aggregates of one arm's scores, which come as an array of seeds for each task, and their 95% intervals.

Only seeds count as drawn by chance, and never the tasks. Student's t keeps its promise with a few seeds. The percentile
bootstrap of Agarwal et al. (2021) does not, and is here for papers that ask for it.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit
from scipy.stats import trim_mean

from pixelrl.core import Array
from pixelrl.support.numbers import decimals

RESAMPLES = 5000
TRIMMED = 0.25


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def within(self, least: float, most: float) -> "Estimate":
        """Leaving out what is impossible makes an interval no less likely to be right."""
        low, high = np.clip([self.low, self.high], min(least, self.value), max(most, self.value))
        return Estimate(self.value, float(low), float(high))

    def text(self, at_least: int = 0) -> str:
        value, low, high = (f"{each:z.{decimals(*self, at_least=at_least)}f}" for each in self)
        return value if math.isnan(self.low) else f"{value} [{low}, {high}]"


def _bootstrap(statistic: Callable[[Sequence[Array]], Array], strata: Sequence[Array]) -> Estimate:
    rng = np.random.default_rng(0)
    low, high = np.percentile(statistic([rng.choice(s, (RESAMPLES, len(s))) for s in strata]), [2.5, 97.5])
    return Estimate(float(statistic(strata)), float(low), float(high))


def _student(value: float, variances: Array, seeds: Array, most_freedom: float = math.inf) -> Estimate:
    """The tasks' `variances` sum to that of `value`. The degrees of freedom are Welch and Satterthwaite's."""
    if not (total := variances.sum()):
        return Estimate(value, value, value)
    freedom = min(total**2 / (variances**2 / (seeds - 1)).sum(), most_freedom)
    reach = float(stdtrit(freedom, 0.975)) * math.sqrt(total)
    return Estimate(value, value - reach, value + reach)


def _spreads(scores: Sequence[Array]) -> tuple[Array, Array]:
    """Each task's variance, and its number of seeds."""
    return np.array([task.var(ddof=1) for task in scores]), np.array(list(map(len, scores)))


def _has_spread(scores: Sequence[Array]) -> bool:
    return all(len(task) > 1 for task in scores)  # one seed cannot show how much a task's scores vary


def interquartile_mean(scores: Sequence[Array], intervals: str = "t") -> Estimate:
    def statistic(tasks: Sequence[Array]) -> Array:
        return np.asarray(trim_mean(np.concatenate(tasks, axis=-1), TRIMMED, axis=-1))

    if not _has_spread(scores):
        return Estimate(float(statistic(scores)), math.nan, math.nan)
    if intervals == "bootstrap":
        return _bootstrap(statistic, scores)
    # After Tukey and McLaughlin: a trimmed mean varies as the scores do once they are clipped to those that it keeps.
    pooled = np.sort(np.concatenate(scores))
    kept = pooled[(cut := int(TRIMMED * len(pooled))) : len(pooled) - cut]
    variances, seeds = _spreads([task.clip(kept[0], kept[-1]) for task in scores])
    inflation = (len(pooled) - 1) / (len(pooled) * len(kept) * (len(kept) - 1))
    return _student(float(kept.mean()), seeds * variances * inflation, seeds, len(kept) - 1)


def mean(scores: Sequence[Array], intervals: str = "t") -> Estimate:
    """Each task counts the same, however many seeds it has."""

    def statistic(tasks: Sequence[Array]) -> Array:
        return np.asarray(np.mean([task.mean(-1) for task in tasks], axis=0))

    if not _has_spread(scores):
        return Estimate(float(statistic(scores)), math.nan, math.nan)
    if intervals == "bootstrap":
        return _bootstrap(statistic, scores)
    variances, seeds = _spreads(scores)
    return _student(float(statistic(scores)), variances / seeds / len(scores) ** 2, seeds)


def probability_of_improvement(ours: Sequence[Array], theirs: Sequence[Array], intervals: str = "t") -> Estimate:
    """The chance that a run of ours beats one of theirs on a random task. A tie counts half.

    Only the bootstrap gives it an interval.
    """

    def chance(both: Sequence[Array]) -> Array:
        pairs = zip(both[: len(ours)], both[len(ours) :], strict=True)
        wins = [np.sign(a[..., :, None] - b[..., None, :]).mean((-1, -2)) for a, b in pairs]
        return np.asarray((np.mean(wins, axis=0) + 1) / 2)

    if intervals == "bootstrap" and _has_spread([*ours, *theirs]):
        return _bootstrap(chance, [*ours, *theirs])
    return Estimate(float(chance([*ours, *theirs])), math.nan, math.nan)
