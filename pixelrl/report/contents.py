"""The tables that a report shows."""

from collections import Counter, defaultdict

import numpy as np

from pixelrl.core import Array
from pixelrl.report import statistics
from pixelrl.report.comparisons import Comparisons
from pixelrl.report.summary import AREA, Summary
from pixelrl.report.tables import Best, Table
from pixelrl.support.numbers import decimals, rounded

MEANS = "Mean ± standard deviation over seeds, with the highest mean in bold"


def plus_minus(mean: float, deviation: float | None) -> str:
    places = decimals(mean, deviation or 0)
    return f"{mean:z.{places}f}" if deviation is None else f"{mean:z.{places}f} ± {deviation:.{places}f}"


def mean_and_deviation(scores: Array) -> str:
    return plus_minus(scores.mean(), scores.std(ddof=1) if len(scores) > 1 else None)


def with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def _arm_columns(summary: Summary) -> list[str]:
    return [summary.label(arm) for arm in summary.arms]


def by_task(summary: Summary) -> Table:
    def cell(arm: str, task: str) -> str:
        scores = summary.scores(arm, [task])
        return f"{summary.mean_return(task, scores[0]).text()}, n={len(scores[0])}" if scores else "n=0"

    rows = []
    for task in summary.tasks:
        budgets = ", ".join(f"{each:,}" for each in sorted({run.budget for run in summary.runs if run.task == task}))
        rows.append([task, budgets, *(cell(arm, task) for arm in summary.arms)])
    return Table("Mean score by task", ["task", "frames", *_arm_columns(summary)], rows, summary.benchmark)


def success(summary: Summary) -> Table:
    """It has no rows unless an environment reports success."""

    def cell(arm: str, task: str) -> str:
        rates = [run.success_rate for run in summary.cells[arm, task] if run.success_rate is not None]
        return mean_and_deviation(np.array(rates)) if rates else ""

    rows = [[task, *cells] for task in summary.tasks if any(cells := [cell(arm, task) for arm in summary.arms])]
    return Table("Success rate by task", ["task", *_arm_columns(summary)], rows, summary.benchmark)


def by_shift(summary: Summary) -> Table:
    def cell(arm: str, shift: str) -> str:
        return summary.aggregates[arm, shift].text() if (arm, shift) in summary.aggregates else ""

    rows = [[summary.label(arm), *(cell(arm, shift) for shift in summary.shifts)] for arm in summary.scored_arms]
    title = with_unit("Interquartile mean under each visual shift", summary.aggregate_scale.unit)
    return Table(title, ["arm", *summary.shifts], rows, summary.benchmark)


def _best_in_bold(summary: Summary, task: str, shift: str) -> list[str]:
    """A cell for each arm. An arm that has lost runs says how many it has left, and is never the best."""
    runs = [run for run in summary.runs if run.task == task]
    planned = Counter(run.arm for run in runs)
    cells, means = dict.fromkeys(summary.arms, ""), {}
    for arm in summary.arms:
        for scores in summary.scores(arm, [task], shift):
            cells[arm] = mean_and_deviation(scores)
            if len(scores) < planned[arm]:
                cells[arm] += f", n={len(scores)}"
            else:
                means[arm] = scores.mean()
    comparable = len({(run.pixels, run.budget) for run in runs}) == 1
    best = max(means.values()) if comparable and len(means) > 1 else np.nan
    return [Best(cell) if means.get(arm) == best else cell for arm, cell in cells.items()]


def compact(summary: Summary) -> Table:
    """For a paper. Of the arms and the tasks, the fewer go across."""
    lines = [
        ["task", *_arm_columns(summary)],
        *([task, *_best_in_bold(summary, task, "none")] for task in summary.tasks),
    ]
    if len(summary.arms) > len(summary.tasks):
        lines = [list(column) for column in zip(*lines, strict=True)]
        lines[0][0] = "arm"
    return Table(MEANS, lines[0], lines[1:], summary.benchmark, compact=True)


def by_task_and_shift(summary: Summary) -> Table:
    rows = [[shift, task, *_best_in_bold(summary, task, shift)] for shift in summary.shifts for task in summary.tasks]
    return Table(MEANS, ["shift", "task", *_arm_columns(summary)], rows, summary.benchmark, names=2, compact=True)


def overall(summary: Summary, comparisons: Comparisons, measure: str) -> Table:
    def against_baseline(arm: str) -> list[str]:
        if arm == summary.baseline:
            return ["", "", ""]
        comparison = comparisons[measure][arm]
        if comparison.verdict == "refused":
            return [f"not compared: {comparison.obstacle}", "", ""]
        ours, theirs = (summary.scores(each, summary.shared_tasks, measure) for each in (arm, summary.baseline))
        chance = statistics.probability_of_improvement(ours, theirs, summary.intervals)
        return [comparison.estimate.text(), str(comparison.pairs), chance.text(2)]

    rows = []
    for arm in summary.arms:
        if scores := summary.scores(arm, summary.shared_tasks, measure):
            aggregate = summary.aggregates[arm, measure].text()
            rows.append([summary.label(arm), str(sum(map(len, scores))), aggregate, *against_baseline(arm)])
    columns = [
        *("arm", "n", with_unit("interquartile mean", summary.aggregate_scale.unit)),
        with_unit(f"paired difference from {summary.baseline}", summary.difference_scale.unit),
        *("pairs", "P(improvement)"),
    ]
    what = "Area under the learning curve" if measure == AREA else "Final score"
    tasks = ", ".join(summary.shared_tasks) or "no task that all arms finished"
    return Table(f"{what} over {tasks}", columns, rows, summary.benchmark)


def settings(summary: Summary) -> Table:
    rows = []
    for arm in summary.other_arms:
        for name, values_by_task in summary.differing_settings(arm).items():
            tasks = defaultdict(list)
            for task, values in values_by_task.items():
                tasks[values].append(task)
            for (ours, theirs), each in tasks.items():
                rows.append([arm, name, ours, theirs, "all" if each == summary.tasks else ", ".join(each)])
    columns = ["arm", "setting", "its value", "the baseline's", "tasks"]
    return Table(f"Every setting in which an arm differs from {summary.baseline}", columns, rows, summary.benchmark, 2)


def seeds(summary: Summary) -> Table:
    columns = ["task", "arm", "seed", "status", "pixels", "frames", "seconds", *summary.shifts, "area"]
    rows = [
        [
            *(run.task, run.arm, run.seed, run.status, run.pixels, run.budget),
            round(60 * run.evaluations[-1, 1]) if run.scores else "",
            *(rounded(run.scores[shift], 1) if shift in run.scores else "" for shift in summary.shifts),
            rounded(summary.measured(run, AREA), 1) if run.scores else "",
        ]
        for run in summary.runs
    ]
    return Table("Every seed", columns, rows, summary.benchmark, names=2)


def all_tables(summary: Summary, comparisons: Comparisons) -> dict[str, Table]:
    tables = {
        "overall": overall(summary, comparisons, "none"),
        "compact": compact(summary),
        "tasks": by_task(summary),
        "shifts": by_shift(summary),
        "shifts_by_task": by_task_and_shift(summary),
        "seeds": seeds(summary),
    }
    if summary.has_curves:
        tables["area"] = overall(summary, comparisons, AREA)
    optional = {"success": success(summary), "settings": settings(summary)}
    return tables | {name: table for name, table in optional.items() if table.rows}
