"""How far each arm is from the baseline, with intervals that are all right together in 95% of studies.

The input is the difference between runs that share a seed. Arrays may have leading axes, so that a simulation can
put thousands of studies through the very code that a report uses.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from pixelrl.core import Array

STUDY_ERROR = 0.05
FEWEST_SEEDS = 3
"""Where seeds either learn or fail, two of them agree by luck in one study of eight."""
FEWEST_PAIRS_FOR_NO_DIFFERENCE = 10
"""Fewer would often miss an arm that fails with one seed in four."""
MOST_SEEDS = 40
COST_OF_LOOKING = 8
"""Looking after every seed up to MOST_SEEDS errs no more often than this many independent looks would.
It is a constant boundary, as in Pocock's trials, and experiments/interval_errors.py checks it."""
POWER = 0.8
# Two arms' differences share the baseline's runs, and so correlate at 1/2. Their variances then correlate at 1/4.
CORRELATION_OF_VARIANCES = 0.25


def allowed_error(comparisons: int, looks_as_it_goes: bool) -> float:
    """Each comparison's share of the study's 5%, by Bonferroni's rule."""
    return STUDY_ERROR / comparisons / (COST_OF_LOOKING if looks_as_it_goes else 1)


class Differences(NamedTuple):
    """Each array is [..., arms]."""

    mean: Array
    standard_error: Array
    freedom: Array
    seeds: Array
    """Of the task that has the fewest."""
    pairs: Array

    def reach(self, error: float) -> Array:
        """Half the interval's width."""
        return np.asarray(stdtrit(self.freedom, 1 - error / 2) * self.standard_error)

    def verdicts(self, error: float, margin: float) -> tuple[Array, Array]:
        """Whether a difference is shown, and whether any that is larger than `margin` is ruled out."""
        reach, size, enough = self.reach(error), np.abs(self.mean), self.seeds >= FEWEST_SEEDS
        small = (size + reach <= margin) & (self.pairs >= FEWEST_PAIRS_FOR_NO_DIFFERENCE)
        return enough & (size > reach), enough & small

    def seeds_to_show(self, arm: int, error: float) -> int | None:
        """How many seeds a task would show this difference four times in five, if its size and its spread hold."""
        now = int(self.seeds[arm])
        seeds = np.arange(max(now + 1, FEWEST_SEEDS), MOST_SEEDS + 1)
        freedom = self.freedom[arm] * (seeds - 1) / (now - 1)
        needed = (stdtrit(freedom, 1 - error / 2) + stdtrit(freedom, POWER)) * self.standard_error[arm]
        enough = seeds[needed * np.sqrt(now / seeds) < abs(self.mean[arm])]
        return int(enough[0]) if len(enough) else None


def over_tasks(seeds: Array, means: Array, variances: Array) -> Differences:
    """From each task's paired differences: their number (at least two), mean and variance, all [..., arms, tasks].

    Every task counts the same. The variance is pooled over the arms, which gives it more degrees of freedom.
    An arm that varies more than the pool keeps its own, so that steadier arms cannot vouch for it.
    """
    pooled_freedom = (seeds - 1).sum(-2, keepdims=True)
    pooled = ((seeds - 1) * variances).sum(-2, keepdims=True) / pooled_freedom
    arms_in_pool = pooled_freedom / (seeds - 1)
    freedom = pooled_freedom / (1 + CORRELATION_OF_VARIANCES * (arms_in_pool - 1))

    parts = pooled / seeds + np.finfo(np.float32).tiny  # which keeps 0/0 out where no seed differs from another
    welch_freedom = parts.sum(-1) ** 2 / (parts**2 / freedom).sum(-1)
    variance = np.maximum((pooled / seeds).sum(-1), (variances / seeds).sum(-1))
    return Differences(means.mean(-1), np.sqrt(variance) / seeds.shape[-1], welch_freedom, seeds.min(-1), seeds.sum(-1))
