"""Which seeds --until-decided adds to a grid."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pixelrl.errors import InputError
from pixelrl.report.comparisons import compare
from pixelrl.report.differences import MOST_SEEDS
from pixelrl.report.results import read_study
from pixelrl.report.summary import Summary
from pixelrl.study.grid import Grid


def with_added_seeds(grid: Grid, added_seeds: Mapping[str, int]) -> Grid:
    """Each arm's added seeds follow the grid's highest, on each of that arm's tasks."""
    first = max(cell.config.seed for cell in grid.cells) + 1
    patterns = {(cell.arm, cell.config.task): cell for cell in grid.cells}.values()
    added = [
        replace(cell, config=cell.config.changed(seed=first + number))
        for number in range(max(added_seeds.values(), default=0))
        for cell in patterns
        if number < added_seeds.get(cell.arm, 0)
    ]
    return replace(grid, cells=grid.cells + added)


def refuse_undecidable(grid: Grid) -> None:
    if len({cell.arm for cell in grid.cells}) < 2:
        raise InputError("--until-decided compares arms with the first, and this grid has one arm. Add another.")


def next_round(study: Path, added_seeds: Mapping[str, int], workers: int) -> dict[str, int] | None:
    """The added seeds after one more round, or None if more seeds can decide nothing.

    A comparison is open until its final score is decided, unshifted and under each shift that the grid asks for.
    A round has one seed for each open arm, or as many as keep the workers busy. The baseline keeps up with them all.
    """
    summary = Summary(read_study(study), None, looks_as_it_goes=True)
    asked = {label for run in summary.runs for label in run.asked}
    room = {
        arm: MOST_SEEDS - comparison.seeds
        for measure, by_arm in compare(summary).items()
        for arm, comparison in by_arm.items()
        if measure in asked and comparison.verdict == "open" and comparison.seeds < MOST_SEEDS
    }
    if not room:
        return None
    seeds = max(workers // ((len(room) + 1) * len(summary.tasks)), 1)
    grown = dict(added_seeds) | {arm: added_seeds.get(arm, 0) + min(seeds, left) for arm, left in room.items()}
    return grown | {summary.baseline: max(grown.values())}
