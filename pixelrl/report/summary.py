"""A study's runs, sorted by arm and task, and each arm's aggregates."""

import math
from collections import defaultdict
from functools import cached_property

import numpy as np

from pixelrl.core import Array
from pixelrl.errors import unknown
from pixelrl.report import statistics
from pixelrl.report.results import Run
from pixelrl.report.scale import Scale, scales
from pixelrl.report.statistics import Estimate

AREA = "area under the curve"
"""A measure is this, or the name of the visual shift under which the last policy was scored."""


def _evaluations(run: Run) -> tuple[Array, Array]:
    """The shares of the run at which it was scored, and the scores. Of two at the same frames the later counts."""
    frames, scores = np.array(list({frames: score for frames, _, score in run.evaluations}.items())).T
    return frames / frames[-1], scores


class Summary:
    def __init__(
        self, runs: list[Run], baseline: str | None, intervals: str = "t", looks_as_it_goes: bool = False
    ) -> None:
        self.runs, self.intervals, self.looks_as_it_goes = runs, intervals, looks_as_it_goes
        self.pixels = {run.arm: run.pixels for run in runs}
        self.arms = list(self.pixels)
        self.tasks = list(dict.fromkeys(run.task for run in runs))
        self.shifts = list(dict.fromkeys(shift for run in runs for shift in run.scores))
        if baseline is not None and baseline not in self.arms:
            raise unknown("arm", baseline, self.arms)
        self.baseline = baseline or self.arms[0]
        self.other_arms = [arm for arm in self.arms if arm != self.baseline]
        self.cells: defaultdict[tuple[str, str], list[Run]] = defaultdict(list)
        for run in runs:
            if run.scores:
                self.cells[run.arm, run.task].append(run)
        self.scored_arms = [arm for arm in self.arms if any(self.cells[arm, task] for task in self.tasks)]
        # Aggregates can be compared only if they are all over the same tasks.
        self.shared_tasks = [
            t for t in self.tasks if self.scored_arms and all(self.cells[a, t] for a in self.scored_arms)
        ]
        counted = [run for run in runs if run.scores and run.task in self.shared_tasks]
        self.aggregate_scale, self.difference_scale = scales(counted)

    @property
    def benchmark(self) -> str:
        return "; ".join(dict.fromkeys(self.pixels.values()))

    @property
    def shared_tasks_in_words(self) -> str:
        return self.shared_tasks[0] if len(self.shared_tasks) == 1 else f"{len(self.shared_tasks)} tasks"

    def label(self, arm: str) -> str:
        return arm if len(set(self.pixels.values())) == 1 else f"{arm} ({self.pixels[arm]})"

    @cached_property
    def _points_of_curves(self) -> dict[str, Array]:
        """For each task, where the run with the fewest evaluations has them. All its curves are read there."""
        points = defaultdict(list)
        for run in self.runs:
            if run.scores:
                points[run.task].append(_evaluations(run)[0])
        return {task: min(each, key=len) for task, each in points.items()}

    @property
    def has_curves(self) -> bool:
        """With one evaluation a run, the area would only repeat the score."""
        return any(len(self._points_of_curves[task]) > 1 for task in self.shared_tasks)

    def measured(self, run: Run, measure: str) -> float:
        """The area is a mean score: each evaluation stands for the frames since the one before."""
        if measure != AREA:
            return run.scores[measure]
        points = self._points_of_curves[run.task]
        return float(np.interp(points, *_evaluations(run)) @ np.diff(points, prepend=0))

    def scores(self, arm: str, tasks: list[str], measure: str = "none") -> list[Array]:
        """An array of seeds for each task. Empty unless every finished seed has this measure."""
        cells = [self.cells[arm, task] for task in tasks]
        if not all(cell and all(measure in (AREA, *run.scores) for run in cell) for cell in cells):
            return []
        return [np.array([self.measured(run, measure) for run in cell]) for cell in cells]

    def scaled_scores(self, arm: str, measure: str = "none") -> list[Array]:
        """Those of the shared tasks, on the aggregates' scale."""
        return list(map(self.aggregate_scale.applied, self.shared_tasks, self.scores(arm, self.shared_tasks, measure)))

    @cached_property
    def _most_returns(self) -> dict[str, float]:
        most: dict[str, float] = {}
        for run in self.runs:
            if run.scores:
                most[run.task] = max(most.get(run.task, 0), run.most_return or math.inf)
        return most

    def bounds(self, tasks: list[str], scale: Scale | None = None) -> tuple[float, float]:
        """The least and the most that an episode of these tasks can earn. They are infinite where it is not known."""
        most = max(self._most_returns[task] for task in tasks)
        return (-math.inf, math.inf) if most == math.inf or (scale and scale.unit) else (0, most)

    def mean_return(self, task: str, seeds: Array) -> Estimate:
        return statistics.mean([seeds], self.intervals).within(*self.bounds([task]))

    @cached_property
    def aggregates(self) -> dict[tuple[str, str], Estimate]:
        """The interquartile mean, by arm and measure."""
        aggregates = {}
        for arm in self.arms:
            for measure in [*self.shifts, AREA]:
                if scores := self.scaled_scores(arm, measure):
                    estimate = statistics.interquartile_mean(scores, self.intervals)
                    aggregates[arm, measure] = estimate.within(*self.bounds(self.shared_tasks, self.aggregate_scale))
        return aggregates

    @cached_property
    def _settings(self) -> dict[tuple[str, str], dict[str, object]]:
        return {(run.arm, run.task): run.settings for run in self.runs if run.settings}

    def differing_settings(self, arm: str) -> dict[str, dict[str, tuple[object, object]]]:
        """For each setting that both have and differ in, by task, the arm's value and the baseline's."""
        differing: defaultdict[str, dict[str, tuple[object, object]]] = defaultdict(dict)
        for task in self.tasks:
            ours, theirs = (self._settings.get((each, task), {}) for each in (arm, self.baseline))
            for name, value in ours.items():
                if name != "seed" and theirs.get(name, value) != value:
                    differing[name][task] = (value, theirs[name])
        return dict(differing)
