"""Learning curves and the performance profile. A line is a mean over seeds, and its band a 95% interval."""

from collections.abc import Callable

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from pixelrl.core import Array
from pixelrl.report import statistics
from pixelrl.report.panels import COLUMN_INCHES, arm_legend, arm_style, draw_line, panels, seeds_title
from pixelrl.report.results import Run
from pixelrl.report.summary import Summary

FRAMES, MINUTES, RETURN = 0, 1, 2
TRAINING_POINTS = 25

Points = Callable[[list[Run]], Array]
"""From an arm's runs on a task to [seeds, points, 3], where a point is frames, minutes and return."""


def evaluation_points(runs: list[Run]) -> Array:
    # A finished run may have been evaluated twice at its last frames. The later evaluation counts.
    rows = [{row[FRAMES]: row for row in run.evaluations} for run in runs]
    shared = sorted(set.intersection(*map(set, rows)))
    points = np.array([[each[frames] for frames in shared] for each in rows]).reshape(len(runs), -1, 3)
    if all(max(each) in shared for each in rows):
        return points
    return np.concatenate([points, [[each[max(each)]] for each in rows]], axis=1)  # they ended a few frames apart


def training_points(runs: list[Run]) -> Array:
    """Each seed's training episodes, averaged in equal shares of the run."""
    curves = [run.training for run in runs if len(run.training)]
    points = min([TRAINING_POINTS, *map(len, curves)])
    return np.array([[part.mean(0) for part in np.array_split(curve, points)] for curve in curves])


def learning_curves(summary: Summary, points_of: Points, column: int, inches: float) -> Figure:
    cells = {task: {arm: runs for arm in summary.arms if (runs := summary.cells[arm, task])} for task in summary.tasks}
    titles = [seeds_title(task, list(map(len, by_arm.values()))) for task, by_arm in cells.items()]
    y_label = f"{'training return' if points_of is training_points else 'score'} ({summary.benchmark})"
    figure, all_axes = panels(titles, arm_legend(summary), ("frames", "minutes")[column], y_label, inches)
    for axes, (task, by_arm) in zip(all_axes, cells.items(), strict=True):
        for arm, runs in by_arm.items():
            if (points := points_of(runs)).size:
                estimates = [summary.mean_return(task, seeds) for seeds in points[..., RETURN].T]
                draw_line(axes, points[..., column].mean(0), estimates, arm_style(summary, arm), len(by_arm))
        axes.set_xlim(left=0)
        if column == FRAMES:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    return figure


def profile_of(summary: Summary, arm: str) -> tuple[Array, list[statistics.Estimate]]:
    """Thresholds, and the share of the arm's runs that score above each. Every task counts the same."""
    scores = summary.scaled_scores(arm)
    everyone = np.concatenate([task for each in summary.scored_arms for task in summary.scaled_scores(each)])
    margin = 0.03 * (np.ptp(everyone) or 1)
    start = (
        0
        if everyone.min() > 0 and summary.bounds(summary.shared_tasks, summary.aggregate_scale)[0] == 0
        else everyone.min() - margin
    )
    thresholds = np.array([start, *np.unique(np.concatenate(scores)), everyone.max() + margin])
    above = ([(task > threshold).astype(float) for task in scores] for threshold in thresholds)
    return thresholds, [statistics.mean(each, summary.intervals).within(0, 1) for each in above]


def performance_profile(summary: Summary) -> Figure:
    """The distribution of runs' scores, after Agarwal et al. (2021)."""
    unit = summary.aggregate_scale.unit
    x_label = f"score τ{f', in {unit}' if unit else ''} ({summary.benchmark})"
    runs = [sum(map(len, summary.scaled_scores(arm))) for arm in summary.scored_arms]
    title = seeds_title(summary.shared_tasks_in_words, runs)
    figure, (axes,) = panels([title], arm_legend(summary), x_label, "fraction of runs above τ", COLUMN_INCHES)
    for arm in summary.scored_arms:
        draw_line(axes, *profile_of(summary, arm), arm_style(summary, arm), len(summary.scored_arms), steps=True)
    axes.margins(x=0)
    return figure
