"""Each arm against the baseline: on the final score, on the area under the curve, and under each visual shift."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pixelrl.core import Array
from pixelrl.report.differences import allowed_error, over_tasks
from pixelrl.report.results import Run
from pixelrl.report.statistics import Estimate
from pixelrl.report.summary import AREA, Summary

NO_ESTIMATE = Estimate(math.nan, math.nan, math.nan)


@dataclass
class Comparison:
    verdict: Literal["shown", "negligible", "open", "refused"]
    estimate: Estimate = NO_ESTIMATE
    obstacle: str = ""
    """Why it is refused."""
    seeds: int = 0
    pairs: int = 0
    seeds_needed: int | None = None
    contrary_tasks: tuple[str, ...] = ()
    """Those whose own mean difference has the other sign."""


Comparisons = dict[str, dict[str, Comparison]]
"""By measure, and then by arm."""


def _lost_runs(summary: Summary, arm: str) -> str:
    """Runs are not lost at random: the seeds that crash may be the ones that would have scored worst."""
    runs = [run for run in summary.runs if run.arm == arm]
    statuses = [run.status for run in runs if not run.scores]
    if not statuses:
        return ""
    counts = ", ".join(f"{statuses.count(status)} {status}" for status in dict.fromkeys(statuses))
    return f"{arm} has no score for {len(statuses)} of its {len(runs)} runs ({counts})"


def _pairs(summary: Summary, arm: str, task: str) -> list[tuple[Run, Run]]:
    theirs = {run.seed: run for run in summary.cells[summary.baseline, task]}
    return [(run, theirs[run.seed]) for run in summary.cells[arm, task] if run.seed in theirs]


def obstacle(summary: Summary, arm: str, measure: str) -> str:
    """Why these runs cannot say how the arm differs from the baseline. Empty if they can."""
    both = (arm, summary.baseline)
    if lost := " and ".join(filter(None, (_lost_runs(summary, each) for each in both))):
        return lost
    if not all(summary.scores(each, summary.shared_tasks, measure) for each in both):
        return "scores are missing"
    for task in summary.shared_tasks:
        ours, theirs = (summary.cells[each, task][0] for each in both)
        if (ours.pixels, ours.budget) != (theirs.pixels, theirs.budget):
            return "they have other pixels or another budget"
        if not _pairs(summary, arm, task):
            return f"they have no seed in common on {task}"
    return ""


def _differences(summary: Summary, arm: str, task: str, measure: str) -> Array:
    scores = np.array([[summary.measured(run, measure) for run in pair] for pair in _pairs(summary, arm, task)])
    ours, theirs = summary.difference_scale.applied(task, scores).T
    return np.asarray(ours - theirs)


def _compare(summary: Summary, measure: str, error: float) -> dict[str, Comparison]:
    comparisons, tested = {}, {}
    for arm in summary.other_arms:
        if reason := obstacle(summary, arm, measure):
            comparisons[arm] = Comparison("refused", obstacle=reason)
            continue
        by_task = [_differences(summary, arm, task, measure) for task in summary.shared_tasks]
        mean = float(np.mean([each.mean() for each in by_task]))
        signs = zip(summary.shared_tasks, by_task, strict=True)
        comparisons[arm] = Comparison(
            "open",
            NO_ESTIMATE._replace(value=mean),
            seeds=min(map(len, by_task)),
            pairs=sum(map(len, by_task)),
            contrary_tasks=tuple(task for task, each in signs if each.mean() * mean < 0),
        )
        if comparisons[arm].seeds > 1:
            tested[arm] = [(len(each), each.mean(), each.var(ddof=1)) for each in by_task]
    if not tested:
        return comparisons

    differences = over_tasks(*np.moveaxis(np.array(list(tested.values())), -1, 0))
    reach, (shown, negligible) = differences.reach(error), differences.verdicts(error, summary.difference_scale.margin)
    least, most = summary.bounds(summary.shared_tasks, summary.difference_scale)
    for index, arm in enumerate(tested):
        comparison = comparisons[arm]
        mean = comparison.estimate.value
        comparison.estimate = Estimate(mean, mean - reach[index], mean + reach[index]).within(
            least - most, most - least
        )
        comparison.verdict = "shown" if shown[index] else "negligible" if negligible[index] else "open"
        comparison.seeds_needed = differences.seeds_to_show(index, error)
    return comparisons


def compare(summary: Summary) -> Comparisons:
    """The score, the area and the visual shifts get equal parts of the study's error. The shifts share theirs."""
    if not summary.other_arms:
        return {}
    shifts = [shift for shift in summary.shifts if shift != "none"]
    questions = [measures for measures in (["none"], [AREA] if summary.has_curves else [], shifts) if measures]
    comparisons: Comparisons = {}
    for measures in questions:
        error = allowed_error(len(questions) * len(measures) * len(summary.other_arms), summary.looks_as_it_goes)
        comparisons |= {measure: _compare(summary, measure, error) for measure in measures}
    return comparisons
