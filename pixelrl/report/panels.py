"""Figures with a line and a band for each arm, in one panel or several."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pixelrl.core import Array
from pixelrl.report.labels import wrapped
from pixelrl.report.statistics import Estimate
from pixelrl.report.summary import Summary

COLUMN_INCHES, PAGE_INCHES = 3.25, 6.75
"""The widths of a two-column paper."""
PANELS_ACROSS = 3
CHARACTERS_IN_AN_INCH = 14
LEGEND_CHARACTERS = 42
LINE_INCHES = 0.135
COLOURS = [colormaps["tab10"](index) for index in (0, 1, 2, 3, 4, 5, 6, 8, 9)]  # without its grey
DASHES = ("-", "--", ":", "-.")
MARKERS = "osD^vP<>"
MOST_MARKERS = 8

Style = dict[str, Any]


def nth_style(index: int) -> Style:
    """Markers tell lines apart in a print without colour, and dashes once the colours have run out."""
    round_, colour = divmod(index, len(COLOURS))
    return {
        "color": COLOURS[colour],
        "linestyle": DASHES[round_ % len(DASHES)],
        "marker": MARKERS[index % len(MARKERS)],
        "markersize": 3,
        "linewidth": 1.2,
    }


def arm_style(summary: Summary, arm: str) -> Style:
    if arm == summary.baseline:
        return nth_style(0) | {"color": "black", "marker": "x", "zorder": 3}
    return nth_style(summary.other_arms.index(arm))


def arm_legend(summary: Summary) -> dict[str, Style]:
    return {summary.label(arm): arm_style(summary, arm) for arm in summary.scored_arms or summary.arms}


def draw_line(
    axes: Axes, x: Array, estimates: Sequence[Estimate], style: Style, lines: int, steps: bool = False
) -> None:
    """`lines` is how many the panel has. The more there are, the fainter each band."""
    value, low, high = np.array(estimates).T
    every = math.ceil(len(x) / MOST_MARKERS)
    axes.plot(x, value, **style, markevery=every, drawstyle="steps-post" if steps else "default")
    if len(x) == 1:
        axes.vlines(x, low, high, color=style["color"], linewidth=1)
    opacity = min(0.16, 0.6 / lines)
    axes.fill_between(x, low, high, step="post" if steps else None, color=style["color"], alpha=opacity, linewidth=0)


def seeds_title(name: str, counts: Sequence[int]) -> str:
    fewest, most = min(counts, default=0), max(counts, default=0)
    return f"{name} (n={fewest})" if fewest == most else f"{name} (n={fewest}\N{EN DASH}{most})"


def _add_legend(figure: Figure, styles: dict[str, Style]) -> float:
    """In as many columns as fit below the panels. Returns its height in inches."""
    labels = [wrapped(label, LEGEND_CHARACTERS) for label in styles]
    handles = [Line2D([], [], **style) for style in styles.values()]
    for columns in range(min(len(labels), int(figure.get_figwidth())), 0, -1):
        legend = figure.legend(
            handles, labels, loc="outside lower center", ncols=columns, frameon=False, columnspacing=1
        )
        box = legend.get_window_extent()
        if columns == 1 or box.width <= figure.bbox.width:
            break
        legend.remove()
    return float(box.height / figure.dpi)


def panels(
    titles: Sequence[str], legend: dict[str, Style], x_label: str, y_label: str, inches: float
) -> tuple[Figure, list[Axes]]:
    """The figure grows to hold its legend, so the panels keep their size."""
    narrow = inches < PAGE_INCHES
    most_across = (1 if len(titles) <= 4 else 2) if narrow else 2 if len(titles) == 4 else PANELS_ACROSS
    across = min(len(titles), most_across)
    down = math.ceil(len(titles) / across)
    panels_height = 0.4 + down * (1.9 if down == 1 or not narrow else 1.4)
    figure = Figure(figsize=(inches, panels_height), layout="constrained")
    if legend:
        figure.set_figheight(panels_height + _add_legend(figure, legend))
    all_axes = []
    for index, title in enumerate(titles):
        all_axes.append(axes := figure.add_subplot(down, across, index + 1))
        characters = int(CHARACTERS_IN_AN_INCH * (inches / across - 0.3))
        axes.set_title(wrapped(title, characters))
        if index >= len(titles) - across:
            axes.set_xlabel(wrapped(x_label, characters))
        if index % across == 0:
            axes.set_ylabel(wrapped(y_label, int(CHARACTERS_IN_AN_INCH * panels_height / down) - 2))
        axes.grid(alpha=0.25)
    return figure, all_axes
