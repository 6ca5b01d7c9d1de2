"""A study's numbers, as the tables that its report shows."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from pixelrl.core import Array
from pixelrl.errors import unknown
from pixelrl.study import statistics
from pixelrl.study.results import Run
from pixelrl.study.statistics import Estimate
from pixelrl.study.tables import Table
from pixelrl.support.numbers import decimals, rounded


def mean_and_deviation(scores: Array) -> str:
    deviation = float(scores.std(ddof=1)) if len(scores) > 1 else 0.0
    places = decimals(scores.mean(), deviation)
    return f"{scores.mean():z.{places}f}" + f" ± {deviation:.{places}f}" * (len(scores) > 1)


class Summary:
    def __init__(self, runs: list[Run], baseline: str | None, intervals: str = "t") -> None:
        self.runs, self.intervals = runs, intervals
        self.pixels = {run.arm: run.pixels for run in runs}
        self.arms = list(self.pixels)
        self.tasks = list(dict.fromkeys(run.task for run in runs))
        self.shifts = list(dict.fromkeys(shift for run in runs for shift in run.scores))
        if baseline is not None and baseline not in self.arms:
            raise unknown("arm", baseline, self.arms)
        self.baseline = baseline or self.arms[0]
        self.cells: defaultdict[tuple[str, str], list[Run]] = defaultdict(list)
        for run in runs:
            if run.scores:
                self.cells[run.arm, run.task].append(run)
        self.scored_arms = [arm for arm in self.arms if any(self.cells[arm, task] for task in self.tasks)]
        # An aggregate over other tasks would be another measure.
        self.shared_tasks = [
            t for t in self.tasks if self.scored_arms and all(self.cells[a, t] for a in self.scored_arms)
        ]

    @property
    def benchmark(self) -> str:
        return "; ".join(dict.fromkeys(self.pixels.values()))

    def label(self, arm: str) -> str:
        return arm if len(set(self.pixels.values())) == 1 else f"{arm} ({self.pixels[arm]})"

    def scores(self, arm: str, tasks: list[str], shift: str = "none") -> list[Array]:
        """Empty unless every finished seed was evaluated under this shift."""
        cells = [self.cells[arm, task] for task in tasks]
        if not all(cell and all(shift in run.scores for run in cell) for cell in cells):
            return []
        return [np.array([run.scores[shift] for run in cell]) for cell in cells]

    @cached_property
    def aggregates(self) -> dict[tuple[str, str], Estimate]:
        """The interquartile mean of each arm under each shift."""
        scores = {
            (arm, shift): self.scores(arm, self.shared_tasks, shift) for arm in self.arms for shift in self.shifts
        }
        return {key: statistics.interquartile_mean(each, self.intervals) for key, each in scores.items() if each}

    def by_task(self) -> Table:
        def cell(arm: str, task: str) -> str:
            scores = self.scores(arm, [task])
            return f"{statistics.mean(scores, self.intervals).text()}, n={len(scores[0])}" if scores else "n=0"

        budgets = {task: sorted({run.budget for run in self.runs if run.task == task}) for task in self.tasks}
        rows = [
            [task, ", ".join(f"{budget:,}" for budget in budgets[task]), *(cell(arm, task) for arm in self.arms)]
            for task in self.tasks
        ]
        return Table("Mean score by task", ["task", "frames", *map(self.label, self.arms)], rows, self.benchmark)

    def success(self) -> Table:
        """It has no rows unless an environment reports success."""

        def cell(arm: str, task: str) -> str:
            rates = [run.success_rate for run in self.cells[arm, task] if run.success_rate is not None]
            return mean_and_deviation(np.array(rates)) if rates else ""

        rows = [[task, *cells] for task in self.tasks if any(cells := [cell(arm, task) for arm in self.arms])]
        return Table("Success rate by task", ["task", *map(self.label, self.arms)], rows, self.benchmark)

    def by_shift(self) -> Table:
        rows = [
            [self.label(arm), *(e.text() if (e := self.aggregates.get((arm, shift))) else "" for shift in self.shifts)]
            for arm in self.scored_arms
        ]
        return Table("Interquartile mean under each visual shift", ["arm", *self.shifts], rows, self.benchmark)

    def by_task_and_shift(self) -> Table:
        def cell(arm: str, task: str, shift: str) -> str:
            scores = self.scores(arm, [task], shift)
            return mean_and_deviation(scores[0]) if scores else ""

        rows = [
            [shift, task, *(cell(arm, task, shift) for arm in self.arms)]
            for shift in self.shifts
            for task in self.tasks
        ]
        columns = ["shift", "task", *map(self.label, self.arms)]
        return Table("Mean ± standard deviation over seeds", columns, rows, self.benchmark, names=2)

    def differences(self, arm: str, shift: str = "none") -> list[Array] | str:
        """From the baseline, between equal seeds, for each task. Or else why there are none."""
        pairs = [(self.cells[arm, task], self.cells[self.baseline, task]) for task in self.shared_tasks]
        if not all(self.scores(each, self.shared_tasks, shift) for each in (arm, self.baseline)):
            return "not compared: scores are missing"
        if any((ours[0].pixels, ours[0].budget) != (theirs[0].pixels, theirs[0].budget) for ours, theirs in pairs):
            return "not compared: other pixels or budget"
        differences = [
            np.array([a.scores[shift] - b.scores[shift] for a in ours for b in theirs if a.seed == b.seed])
            for ours, theirs in pairs
        ]
        return differences if all(map(len, differences)) else "no common seeds"

    def _against_baseline(self, arm: str) -> list[str]:
        if arm == self.baseline or self.baseline not in self.scored_arms:
            return ["", "", ""]
        differences = self.differences(arm)
        if isinstance(differences, str) and differences.startswith("not compared"):
            return [differences, "", ""]
        ours, theirs = (self.scores(each, self.shared_tasks) for each in (arm, self.baseline))
        chance = statistics.probability_of_improvement(ours, theirs, self.intervals).text(2)
        if isinstance(differences, str):
            return [differences, "0", chance]
        return [statistics.mean(differences, self.intervals).text(), str(sum(map(len, differences))), chance]

    def overall(self) -> Table:
        columns = [
            "arm",
            "n",
            "interquartile mean",
            f"paired difference from {self.baseline}",
            "pairs",
            "P(improvement)",
        ]
        rows = [
            [
                self.label(arm),
                str(sum(map(len, scores))),
                self.aggregates[arm, "none"].text(),
                *self._against_baseline(arm),
            ]
            for arm in self.arms
            if (scores := self.scores(arm, self.shared_tasks))
        ]
        return Table(
            f"Over {', '.join(self.shared_tasks) or 'no task that all arms finished'}", columns, rows, self.benchmark
        )

    def seeds(self) -> Table:
        columns = ["task", "arm", "seed", "status", "pixels", "frames", "seconds", *self.shifts]
        rows = [
            [
                *(run.task, run.arm, run.seed, run.status, run.pixels, run.budget),
                round(60 * run.evaluations[-1, 1]) if run.scores else "",
                *(rounded(run.scores[shift], 1) if shift in run.scores else "" for shift in self.shifts),
            ]
            for run in self.runs
        ]
        return Table("Every seed", columns, rows, self.benchmark, names=2)
