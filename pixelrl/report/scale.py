"""Putting a study's tasks on one scale, so that a task with large returns cannot outvote the others."""

from collections.abc import Sequence
from typing import NamedTuple

from pixelrl.core import Array
from pixelrl.report.results import Run, untrained_returns

PERCENT = "% of each task's range"
NEGLIGIBLE_SHARE = 0.1
MOST_UNLIKE_RANGES = 4


class Scale(NamedTuple):
    ranges: dict[str, tuple[float, float]]
    """The returns that count as 0 and as 100. Tasks that are not listed keep their returns."""
    margin: float
    """A difference that is no larger counts as none."""

    @property
    def unit(self) -> str:
        return PERCENT if self.ranges else ""

    def applied(self, task: str, returns: Array) -> Array:
        if task not in self.ranges:
            return returns
        low, high = self.ranges[task]
        return 100 * (returns - low) / ((high - low) or 1)


def _range(runs: Sequence[Run]) -> tuple[float, float]:
    """From the worst to the best, of all arms' scores and the untrained return. No arm has a special part in it."""
    returns = [run.scores["none"] for run in runs]
    if untrained := untrained_returns(runs):
        returns.append(float(sum(untrained) / len(untrained)))
    return min(returns), max(returns)


def _suite_maximum(runs: Sequence[Run]) -> int | None:
    maxima = {run.most_return for run in runs}
    return maxima.pop() if len(maxima) == 1 else None


def scales(runs: Sequence[Run]) -> tuple[Scale, Scale]:
    """The scale of an arm's aggregate, and that of a difference between arms. `runs` all have scores.

    Papers aggregate the suite's returns as they are. A difference does so only while the tasks' ranges are alike.
    """
    ranges = {task: _range([run for run in runs if run.task == task]) for task in {run.task for run in runs}}
    widths = [high - low for low, high in ranges.values()] or [0.0]
    relative = Scale(ranges, 100 * NEGLIGIBLE_SHARE)
    maximum = _suite_maximum(runs)
    returns = Scale({}, NEGLIGIBLE_SHARE * (maximum or max(widths)))
    if len(ranges) <= 1:
        return returns, returns
    if maximum is None:
        return relative, relative
    return returns, returns if max(widths) <= MOST_UNLIKE_RANGES * min(widths) else relative
