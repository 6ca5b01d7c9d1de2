"""A study's figures. They have no captions, which a paper sets itself, and each names its pixels on an axis."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pixelrl.report.comparisons import Comparisons
from pixelrl.report.curves import (
    FRAMES,
    MINUTES,
    evaluation_points,
    learning_curves,
    performance_profile,
    training_points,
)
from pixelrl.report.labels import wrapped
from pixelrl.report.panels import CHARACTERS_IN_AN_INCH, COLUMN_INCHES, LINE_INCHES, PAGE_INCHES, arm_style
from pixelrl.report.summary import AREA, Summary
from pixelrl.report.sweeps import sweep_figures
from pixelrl.support.numbers import score_text

ROW_LABEL_CHARACTERS = 25


def axis_label(summary: Summary, name: str, unit: str = "") -> str:
    return wrapped(name + ("" if not unit else f", in {unit}"), 46) + "\n" + wrapped(f"({summary.benchmark})", 46)


def _rows_figure(names: list[str], x_label: str) -> tuple[Figure, Axes, list[float]]:
    """One column wide, with a row as high as each name needs. Also each row's middle, in inches."""
    labels = [wrapped(name, ROW_LABEL_CHARACTERS) for name in names]
    heights = np.array([0.12 + LINE_INCHES * (label.count("\n") + 1) for label in labels])
    middles = heights.cumsum() - heights / 2
    around = 0.7 + LINE_INCHES * (x_label.count("\n") + 1)
    figure = Figure(figsize=(COLUMN_INCHES, heights.sum() + around), layout="constrained")
    figure.supxlabel(x_label)
    axes = figure.add_subplot()
    axes.set_yticks(middles, labels)
    axes.set_ylim(heights.sum(), 0)
    axes.grid(axis="x", alpha=0.25)
    return figure, axes, middles.tolist()


def aggregate(summary: Summary) -> Figure:
    arms = summary.scored_arms
    runs = [sum(map(len, summary.scores(arm, summary.shared_tasks))) for arm in arms]
    names, measure = list(map(summary.label, arms)), "interquartile mean score"
    if len(set(runs)) == 1:
        measure += f" (n={runs[0]})"
    else:
        names = [f"{name} (n={n})" for name, n in zip(names, runs, strict=True)]
    x_label = axis_label(summary, measure, summary.aggregate_scale.unit)
    figure, axes, rows = _rows_figure(names, x_label)
    for row, arm in zip(rows, arms, strict=True):
        value, low, high = summary.aggregates[arm, "none"]
        ink = arm_style(summary, arm)["color"]
        axes.plot([low, high], [row, row], color=ink, linewidth=8, solid_capstyle="butt", alpha=0.5)
        axes.plot(value, row, "k|", markersize=11)
    return figure


def differences(summary: Summary, comparisons: Comparisons) -> Figure:
    """A marker is filled where the difference is shown."""
    x_label = axis_label(summary, f"difference from {summary.label(summary.baseline)}", summary.difference_scale.unit)
    figure, axes, rows = _rows_figure(list(map(summary.label, summary.other_arms)), x_label)
    apart = 0.045 if AREA in comparisons else 0
    styles = {"none": ("final score", "C0", "o", -apart), AREA: (AREA, "C1", "s", apart)}
    handles = []
    for measure in [measure for measure in styles if measure in comparisons]:
        name, ink, marker, offset = styles[measure]
        handles.append(Line2D([], [], color=ink, marker=marker, markersize=4, label=name))
        for row, comparison in zip(rows, comparisons[measure].values(), strict=True):
            value, low, high = comparison.estimate
            face = ink if comparison.verdict == "shown" else "white"
            axes.plot([low, high], [row + offset] * 2, color=ink)
            axes.plot(value, row + offset, marker, color=ink, markerfacecolor=face, markersize=4)
    axes.axvline(0, color="black", linewidth=0.8)
    figure.legend(handles=handles, loc="outside upper center", ncols=2, frameon=False)
    return figure


def shift_map(summary: Summary) -> Figure:
    arms, shifts = summary.scored_arms, summary.shifts
    values = np.array([[summary.aggregates.get((arm, shift), [np.nan])[0] for shift in shifts] for arm in arms])
    names, shift_names = [wrapped(summary.label(arm), 36) for arm in arms], [wrapped(shift, 13) for shift in shifts]
    row_lines, heading_lines = (max(name.count("\n") + 1 for name in each) for each in (names, shift_names))
    widest = max(len(line) for name in names for line in name.split("\n"))
    width = max(COLUMN_INCHES, 0.4 + widest / CHARACTERS_IN_AN_INCH + 0.9 * len(shifts))
    height = 0.7 + LINE_INCHES * heading_lines + (0.08 + LINE_INCHES * row_lines) * len(arms)
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.add_subplot()
    low, high = min(0, np.nanmin(values)), max(0, np.nanmax(values))
    axes.imshow(values, cmap="Blues", aspect="auto", vmin=low, vmax=high)
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            ink = "white" if value > 0.6 * high + 0.4 * low else "black"
            axes.text(column, row, score_text(value, 0), ha="center", va="center", color=ink)
    axes.set_xticks(range(len(shifts)), shift_names)
    axes.set_yticks(range(len(arms)), names)
    figure.supxlabel(axis_label(summary, "interquartile mean by visual shift", summary.aggregate_scale.unit))
    return figure


def all_figures(summary: Summary, comparisons: Comparisons) -> dict[str, Figure]:
    figures = {
        "curves_frames": learning_curves(summary, evaluation_points, FRAMES, PAGE_INCHES),
        "curves_frames_column": learning_curves(summary, evaluation_points, FRAMES, COLUMN_INCHES),
        "curves_minutes": learning_curves(summary, evaluation_points, MINUTES, PAGE_INCHES),
        "curves_training": learning_curves(summary, training_points, FRAMES, PAGE_INCHES),
        **sweep_figures(summary),
    }
    if summary.shared_tasks:
        figures |= {"aggregate": aggregate(summary), "profile": performance_profile(summary)}
    if summary.shared_tasks and len(summary.shifts) > 1:
        figures["shifts"] = shift_map(summary)
    if summary.shared_tasks and comparisons:
        figures["differences"] = differences(summary, comparisons)
    return figures
