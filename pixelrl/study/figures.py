"""A study's figures."""

import math
from textwrap import fill, shorten

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from pixelrl.core import Array
from pixelrl.study.results import Run
from pixelrl.study.summary import Summary
from pixelrl.support.numbers import score_text

FRAMES, MINUTES, RETURN = 0, 1, 2
CURVE_POINTS = 25
PANELS_ACROSS = 3


def colour(summary: Summary, arm: str) -> str:
    return to_hex(colormaps["tab10" if len(summary.arms) <= 10 else "tab20"](summary.arms.index(arm) % 20))


def short_label(summary: Summary, arm: str) -> str:
    label = summary.label(arm)
    return label if len(label) <= 60 else label[:59] + "…"


def binned(curves: list[Array]) -> Array:
    """[seeds, points, 3]: each seed's training episodes, averaged in equal shares of the run."""
    points = min(CURVE_POINTS, *map(len, curves))
    return np.array([[part.mean(0) for part in np.array_split(curve, points)] for curve in curves])


def draw_arm(axes: Axes, runs: list[Run], column: int, ink: str) -> None:
    if curves := [run.training for run in runs if len(run.training)]:
        episodes = binned(curves).mean(0)
        axes.plot(episodes[:, column], episodes[:, RETURN], ":", color=ink, linewidth=1, alpha=0.7)
    shared = set.intersection(*(set(run.evaluations[:, FRAMES]) for run in runs))
    # By frames, as a finished run may have been evaluated twice.
    rows = [{row[FRAMES]: row for row in run.evaluations} for run in runs]
    points = np.array([[each[frames] for frames in sorted(shared) or [max(each)]] for each in rows])
    x, scores = points[..., column].mean(0), points[..., RETURN]
    axes.plot(x, scores.mean(0), "o-", color=ink, markersize=3)
    axes.fill_between(x, scores.min(0), scores.max(0), color=ink, alpha=0.15, linewidth=0)


def learning_curves(summary: Summary, column: int) -> Figure:
    across = min(len(summary.tasks), PANELS_ACROSS)
    down = math.ceil(len(summary.tasks) / across)
    height = 2.8 * down + 0.8 + 0.06 * len(summary.arms)
    figure = Figure(figsize=(max(3.6 * across, 6.5), height), layout="constrained")
    for number, task in enumerate(summary.tasks, 1):
        axes = figure.add_subplot(down, across, number)
        cells = {arm: runs for arm in summary.arms if (runs := summary.cells[arm, task])}
        for arm, runs in cells.items():
            draw_arm(axes, runs, column, colour(summary, arm))
        counts = "/".join(map(str, sorted({len(runs) for runs in cells.values()} or {0})))
        axes.set(title=f"{task} (n={counts})", xlabel=("frames", "minutes")[column], ylabel="return")
        axes.set_xlim(left=0)
        if column == FRAMES:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.25)
    handles = [Line2D([], [], color=colour(summary, arm)) for arm in summary.arms]
    labels = [short_label(summary, arm) for arm in summary.arms]
    figure.legend(handles, labels, loc="outside lower center", ncols=2 * across, frameon=False)
    caption = "Lines: scores, with the seeds' range. Dotted: training episodes."
    figure.suptitle(f"{shorten(summary.benchmark, 60)}. {caption}", fontsize=9)
    return figure


def aggregate(summary: Summary) -> Figure:
    figure = Figure(figsize=(6.5, 1.2 + 0.35 * len(summary.scored_arms)), layout="constrained")
    axes = figure.add_subplot()
    labels = []
    for row, arm in enumerate(summary.scored_arms):
        value, low, high = summary.aggregates[arm, "none"]
        axes.plot([low, high], [row, row], color=colour(summary, arm), linewidth=10, solid_capstyle="butt", alpha=0.7)
        axes.plot(value, row, "k|", markersize=14)
        labels.append(f"{short_label(summary, arm)} (n={sum(map(len, summary.scores(arm, summary.shared_tasks)))})")
    axes.set_yticks(range(len(labels)), labels)
    axes.set(ylim=(len(labels) - 0.5, -0.5), xlabel="interquartile mean score, with 95% interval over seeds")
    axes.set_title(summary.benchmark, fontsize=9)
    axes.grid(axis="x", alpha=0.25)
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
    axes.set_xlabel("visual shift")
    axes.set_title(f"Interquartile mean score, {summary.benchmark}", fontsize=9)
    return figure


def all_figures(summary: Summary) -> dict[str, Figure]:
    figures = {"aggregate": aggregate(summary), "shifts": shift_map(summary)} if summary.shared_tasks else {}
    return figures | {
        "curves_frames": learning_curves(summary, FRAMES),
        "curves_minutes": learning_curves(summary, MINUTES),
    }
