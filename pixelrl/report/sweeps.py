"""Score against the value of a setting, for each of a grid's axes that has numbers."""

import re
from collections import defaultdict

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from pixelrl.report.panels import COLUMN_INCHES, PAGE_INCHES, draw_line, nth_style, panels, seeds_title
from pixelrl.report.summary import Summary
from pixelrl.settings.labels import arm_label

MOST_TICKS = 8
MOST_LEVEL_CHARACTERS = 24
RATIO_FOR_LOGARITHMS = 10

Lines = dict[str, dict[float, str]]
"""For each combination of the other settings, the arm that has each value."""


def numeric_axes(summary: Summary) -> dict[str, Lines]:
    axes: defaultdict[str, Lines] = defaultdict(lambda: defaultdict(dict))
    for run in summary.runs:
        for name, value in run.point.items():
            if run.scores and isinstance(value, int | float) and not isinstance(value, bool):
                others = {other: each for other, each in run.point.items() if other != name}
                axes[name][arm_label(others, run.section)][value] = run.arm
    return {name: lines for name, lines in axes.items() if any(len(line) > 1 for line in lines.values())}


def _lay_out_values(axes: Axes, values: list[float]) -> None:
    """Values that grow by factors get a logarithmic axis, with a place at its start for zero."""
    positive = [value for value in values if value > 0]
    evenly_spaced = np.allclose(np.diff(positive, 2), 0, atol=1e-6 * max(positive, default=1))
    if values[0] >= 0 and not evenly_spaced and positive[-1] >= RATIO_FOR_LOGARITHMS * positive[0]:
        if values[0] == 0:
            axes.set_xscale("symlog", linthresh=positive[0], linscale=0.5)
        else:
            axes.set_xscale("log")
    if len(values) <= MOST_TICKS:
        axes.set_xticks(values, labels := [f"{value:g}" for value in values])
        axes.xaxis.set_minor_locator(NullLocator())
        if len(labels) * max(map(len, labels)) > MOST_LEVEL_CHARACTERS:
            axes.tick_params(axis="x", labelrotation=45)


def sweep(summary: Summary, name: str, lines: Lines) -> Figure:
    """A panel for each task, and one for the interquartile mean over them."""
    arms = [arm for line in lines.values() for arm in line.values()]
    estimates = {}
    for task in summary.tasks:
        scores = {arm: seeds for arm in arms for seeds in summary.scores(arm, [task])}
        title = seeds_title(task, list(map(len, scores.values())))
        estimates[title] = {arm: summary.mean_return(task, seeds) for arm, seeds in scores.items()}
    if len(summary.shared_tasks) > 1:
        unit = summary.aggregate_scale.unit
        title = f"interquartile mean of {summary.shared_tasks_in_words}{f', in {unit}' if unit else ''}"
        estimates[title] = {arm: summary.aggregates[arm, "none"] for arm in arms}

    styles = {label: nth_style(index) for index, label in enumerate(lines)}
    inches = COLUMN_INCHES if len(estimates) == 1 else PAGE_INCHES
    legend = styles if len(lines) > 1 else {}
    figure, all_axes = panels(list(estimates), legend, name, f"score ({summary.benchmark})", inches)
    for axes, by_arm in zip(all_axes, estimates.values(), strict=True):
        _lay_out_values(axes, sorted({value for line in lines.values() for value in line}))
        for label, line in lines.items():
            if values := sorted(value for value, arm in line.items() if arm in by_arm):
                draw_line(axes, np.array(values), [by_arm[line[value]] for value in values], styles[label], len(lines))
    return figure


def sweep_figures(summary: Summary) -> dict[str, Figure]:
    return {
        "sweep_" + re.sub(r"[^\w.-]", "_", name): sweep(summary, name, lines)
        for name, lines in numeric_axes(summary).items()
    }
