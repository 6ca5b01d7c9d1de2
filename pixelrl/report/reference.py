"""Published scores, set beside a study's own."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from pixelrl.errors import InputError, shorten
from pixelrl.report.contents import mean_and_deviation, plus_minus
from pixelrl.report.published import Published, read_published
from pixelrl.report.summary import Summary
from pixelrl.report.tables import Table
from pixelrl.settings.tasks import BUILT_IN_TASKS, GYM_PREFIX, parse_task

NOT_STATED = "not stated"
SAME_FRAMES = 0.05
"""Seeds are seldom scored at the very same frame. Those within this share of each other are taken together."""
MOST_NAMED = 8


def _spelling(task: str) -> str:
    """The same for ball_in_cup-catch, dmc_cup_catch and "Ball in cup, catch", and for gym:Pong-v4 and Pong-v4."""
    name = parse_task(task).name if task.startswith(GYM_PREFIX) else task
    return re.sub(r"^(dmcontrol|dmc)?(ballin(?=cup))?|(vision|pixels)$", "", re.sub(r"[\W_]", "", name.lower()))


def _listed(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    rest = len(distinct) - MOST_NAMED
    return ", ".join(distinct[:MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")


def _nearest(rows: list[Published], frames: int) -> list[Published]:
    distances = [abs(math.log(each.frames / frames)) if each.frames else math.inf for each in rows]
    nearest = rows[distances.index(min(distances))]
    return [each for each in rows if each.frames == nearest.frames]


def _refuse_repeats(rows: list[Published]) -> None:
    if len({(each.score, each.deviation) for each in rows}) > 1:
        first, *_, last = rows
        raise InputError(
            f"{first.where} and {last.where} give {shorten(first.method)} different scores on {first.task}."
            " Tell them apart by a column seed, frames, shift or source, or by the method's name."
        )


def _over_seeds(rows: list[Published], budget: int) -> Published:
    """One method's mean score on a task, at the frames that are nearest to the budget."""
    first, *_ = nearest = _nearest(rows, budget)
    if not first.seed:
        _refuse_repeats(nearest)
        return first
    by_seed = defaultdict(list)
    for each in rows:
        if math.isclose(each.frames or 0, first.frames or 0, rel_tol=SAME_FRAMES):
            by_seed[each.seed].append(each)
    if first.frames is None:  # several rows of a seed may then be the points of a curve
        for own in by_seed.values():
            _refuse_repeats(own)
    scores = [np.mean([each.score for each in _nearest(own, first.frames or budget)]) for own in by_seed.values()]
    deviation = float(np.std(scores, ddof=1)) if len(scores) > 1 else None
    return first._replace(score=float(np.mean(scores)), deviation=deviation, seeds=len(scores))


def _results(published: list[Published]) -> Iterator[list[Published]]:
    """The rows of each method. Two sources give two results, unless each has other seeds of it."""
    by_method: dict[tuple[str, str], dict[str, list[Published]]] = defaultdict(lambda: defaultdict(list))
    for each in published:
        by_method[each.method, each.pixels][each.source].append(each)
    for by_source in by_method.values():
        seeds = [seed for rows in by_source.values() for seed in {each.seed for each in rows}]
        if all(seeds) and len(set(seeds)) == len(seeds):
            yield list(chain(*by_source.values()))
        else:
            yield from by_source.values()


def _their_rows(published: list[Published], budget: int) -> Iterator[list[object]]:
    for each in sorted((_over_seeds(rows, budget) for rows in _results(published)), key=lambda each: -each.score):
        frames = NOT_STATED if each.frames is None else f"{each.frames:,}"
        score = plus_minus(each.score, each.deviation)
        yield [each.method, frames, each.pixels or NOT_STATED, score, each.seeds or "", each.source]


def _our_rows(summary: Summary, task: str, shift: str) -> Iterator[list[object]]:
    for arm in summary.arms:
        for scores in summary.scores(arm, [task], shift):
            run = summary.cells[arm, task][0]
            yield [arm, f"{run.budget:,}", run.pixels, mean_and_deviation(scores), len(scores), "this study"]


def reference_table(summary: Summary, path: Path) -> tuple[Table, list[str]]:
    """Also what it leaves out, in words."""
    published, files_without_scores = read_published(path)
    by_task = defaultdict(list)
    for each in published:
        by_task[each.task].append(each)
    # A score's label may have the backgrounds that it was scored on, in brackets.
    shifts = {label: label.partition(" (")[0] for label in summary.shifts}
    rows: list[list[object]] = []
    other_shifts = []
    for task in summary.tasks:
        budget = max(run.budget for run in summary.runs if run.task == task)
        of_task = [each for name, own in by_task.items() if _spelling(name) == _spelling(task) for each in own]
        other_shifts += [each.shift for each in of_task if each.shift not in shifts.values()]
        for label, shift in shifts.items():
            if theirs := [each for each in of_task if each.shift == shift]:
                rows += [[task, label, *row] for row in _our_rows(summary, task, label)]
                rows += [[task, shift, *row] for row in _their_rows(theirs, budget)]

    known = {_spelling(task) for task in (*BUILT_IN_TASKS, *summary.tasks)}
    gaps = {
        "has no score to show for": [task for task in summary.tasks if all(row[0] != task for row in rows)],
        "has tasks that pixelrl does not know, which are left out:": [t for t in by_task if _spelling(t) not in known],
        "has scores under shifts that this study lacks, which are left out:": other_shifts,
        "has files without a column of scores, which are left out:": files_without_scores,
    }
    remarks = [f"{path} {what} {_listed(names)}." for what, names in gaps.items() if names]
    if not rows:
        raise InputError(" ".join([*remarks, "Give it scores for this study's tasks and shifts, spelt as here."]))
    columns = ["task", "shift", "method", "frames", "pixels", "score", "seeds", "source"]
    return Table("Published scores beside this study's", columns, rows, "pixels as listed", names=3), remarks
