"""A study's figures. They have no captions, which a paper sets itself, and each names its pixels on an axis."""

import math
from textwrap import fill

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from pixelrl.core import Array
from pixelrl.report.comparisons import Comparisons
from pixelrl.report.results import Run
from pixelrl.report.summary import AREA, Summary
from pixelrl.support.numbers import score_text

FRAMES, MINUTES, RETURN = 0, 1, 2
CURVE_POINTS = 25
PANELS_ACROSS = 3
COLUMN_INCHES, PAGE_INCHES = 3.25, 6.75
"""The widths of a two-column paper."""


def colour(summary: Summary, arm: str) -> str:
    return to_hex(colormaps["tab10" if len(summary.arms) <= 10 else "tab20"](summary.arms.index(arm) % 20))


def short_label(summary: Summary, arm: str, width: int = 30) -> str:
    return fill(summary.label(arm), width, max_lines=3, placeholder="…")


def axis_label(summary: Summary, name: str, unit: str = "") -> str:
    return fill(name + ("" if not unit else f", in {unit}"), 36) + "\n" + fill(f"({summary.benchmark})", 36)


def _rows_figure(labels: list[str]) -> tuple[Figure, Axes]:
    """One column wide, with a row for each label."""
    lines = max(label.count("\n") + 1 for label in labels)
    figure = Figure(figsize=(COLUMN_INCHES, 1.1 + (0.1 + 0.13 * lines) * len(labels)), layout="constrained")
    axes = figure.add_subplot()
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(axis="x", alpha=0.25)
    return figure, axes


def binned(curves: list[Array]) -> Array:
    """[seeds, points, 3]: each seed's training episodes, averaged in equal shares of the run."""
    points = min(CURVE_POINTS, *map(len, curves))
    return np.array([[part.mean(0) for part in np.array_split(curve, points)] for curve in curves])


def draw_arm(axes: Axes, runs: list[Run], column: int, ink: str) -> None:
    if curves := [run.training for run in runs if len(run.training)]:
        episodes = binned(curves).mean(0)
        axes.plot(episodes[:, column], episodes[:, RETURN], ":", color=ink, linewidth=1, alpha=0.7)
    shared = set.intersection(*(set(run.evaluations[:, FRAMES]) for run in runs))
    # A finished run may have been evaluated twice at its last frames. The later evaluation counts.
    rows = [{row[FRAMES]: row for row in run.evaluations} for run in runs]
    points = np.array([[each[frames] for frames in sorted(shared) or [max(each)]] for each in rows])
    x, scores = points[..., column].mean(0), points[..., RETURN]
    axes.plot(x, scores.mean(0), "o-", color=ink, markersize=3)
    axes.fill_between(x, scores.min(0), scores.max(0), color=ink, alpha=0.15, linewidth=0)


def learning_curves(summary: Summary, column: int, inches: float) -> Figure:
    narrow = inches < PAGE_INCHES
    across = min(len(summary.tasks), 1 if narrow and len(summary.tasks) <= 4 else 2 if narrow else PANELS_ACROSS)
    down = math.ceil(len(summary.tasks) / across)
    labels = [short_label(summary, arm) for arm in summary.arms]
    widest = max(len(line) for label in labels for line in label.splitlines() or [""])
    legend_columns = max(int(inches / (0.55 + 0.065 * widest)), 1)
    legend_lines = math.ceil(len(labels) / legend_columns) * max(label.count("\n") + 1 for label in labels)
    height = (1.5 if narrow else 2.1) * down + 0.4 + 0.17 * legend_lines
    figure = Figure(figsize=(inches, height), layout="constrained")
    for number, task in enumerate(summary.tasks, 1):
        axes = figure.add_subplot(down, across, number)
        cells = {arm: runs for arm in summary.arms if (runs := summary.cells[arm, task])}
        for arm, runs in cells.items():
            draw_arm(axes, runs, column, colour(summary, arm))
        counts = [len(runs) for runs in cells.values()] or [0]
        seeds = str(min(counts)) if min(counts) == max(counts) else f"{min(counts)} to {max(counts)}"
        axes.set_title(fill(f"{task} (n={seeds})", int(13 * inches / across)))
        if number > len(summary.tasks) - across:
            axes.set_xlabel(("frames", "minutes")[column])
        axes.set_xlim(left=0)
        if column == FRAMES:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.25)
    figure.supylabel(fill(f"return ({summary.benchmark})", int(14 * height)))
    handles = [Line2D([], [], color=colour(summary, arm)) for arm in summary.arms]
    figure.legend(handles, labels, loc="outside lower center", ncols=legend_columns, frameon=False, columnspacing=1)
    return figure


def aggregate(summary: Summary) -> Figure:
    arms = summary.scored_arms
    runs = [sum(map(len, summary.scores(arm, summary.shared_tasks))) for arm in arms]
    figure, axes = _rows_figure([f"{short_label(summary, arm, 16)} (n={n})" for arm, n in zip(arms, runs, strict=True)])
    for row, arm in enumerate(arms):
        value, low, high = summary.aggregates[arm, "none"]
        axes.plot([low, high], [row, row], color=colour(summary, arm), linewidth=8, solid_capstyle="butt", alpha=0.7)
        axes.plot(value, row, "k|", markersize=11)
    figure.supxlabel(axis_label(summary, "interquartile mean score", summary.aggregate_scale.unit))
    return figure


def differences(summary: Summary, comparisons: Comparisons) -> Figure:
    """A marker is filled where the difference is shown."""
    figure, axes = _rows_figure([short_label(summary, arm, 20) for arm in summary.other_arms])
    styles = {"none": ("final score", "C0", "o", -0.17), AREA: (AREA, "C1", "s", 0.17)}
    handles = []
    for measure in [measure for measure in styles if measure in comparisons]:
        name, ink, marker, offset = styles[measure]
        handles.append(Line2D([], [], color=ink, marker=marker, markersize=4, label=name))
        for row, comparison in enumerate(comparisons[measure].values()):
            value, low, high = comparison.estimate
            face = ink if comparison.verdict == "shown" else "white"
            axes.plot([low, high], [row + offset] * 2, color=ink)
            axes.plot(value, row + offset, marker, color=ink, markerfacecolor=face, markersize=4)
    axes.axvline(0, color="black", linewidth=0.8)
    figure.legend(handles=handles, loc="outside upper center", ncols=2, frameon=False)
    name = f"difference from {short_label(summary, summary.baseline)}"
    figure.supxlabel(axis_label(summary, name, summary.difference_scale.unit))
    return figure


def shift_map(summary: Summary) -> Figure:
    arms, shifts = summary.scored_arms, summary.shifts
    values = np.array([[summary.aggregates.get((arm, shift), [np.nan])[0] for shift in shifts] for arm in arms])
    figure = Figure(figsize=(3.5 + 0.9 * len(shifts), 1.2 + 0.4 * len(arms)), layout="constrained")
    axes = figure.add_subplot()
    low, high = min(0, np.nanmin(values)), max(0, np.nanmax(values))
    axes.imshow(values, cmap="Blues", aspect="auto", vmin=low, vmax=high)
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            ink = "white" if value > 0.6 * high + 0.4 * low else "black"
            axes.text(column, row, score_text(value, 0), ha="center", va="center", color=ink)
    axes.set_xticks(range(len(shifts)), [fill(shift.replace("+", "+ "), 13) for shift in shifts])
    axes.set_yticks(range(len(arms)), [short_label(summary, arm) for arm in arms])
    axes.set_xlabel(axis_label(summary, "interquartile mean by visual shift", summary.aggregate_scale.unit))
    return figure


def all_figures(summary: Summary, comparisons: Comparisons) -> dict[str, Figure]:
    figures = {
        "curves_frames": learning_curves(summary, FRAMES, PAGE_INCHES),
        "curves_frames_column": learning_curves(summary, FRAMES, COLUMN_INCHES),
        "curves_minutes": learning_curves(summary, MINUTES, PAGE_INCHES),
    }
    if summary.shared_tasks:
        figures |= {"aggregate": aggregate(summary), "shifts": shift_map(summary)}
    if summary.shared_tasks and comparisons:
        figures["differences"] = differences(summary, comparisons)
    return figures
