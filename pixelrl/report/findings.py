"""What a study shows, in words."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from pixelrl.errors import InputError
from pixelrl.report.comparisons import Comparison, Comparisons
from pixelrl.report.differences import FEWEST_SEEDS, MOST_SEEDS
from pixelrl.report.results import Run
from pixelrl.report.summary import AREA, Summary
from pixelrl.storage.sources import shared_pictures
from pixelrl.support.numbers import decimals


def _rounded_up(bound: float) -> str:
    places = decimals(bound)
    return f"{math.ceil(bound * 10**places) / 10**places:.{places}f}"


def _advice(comparison: Comparison) -> str:
    if comparison.seeds < FEWEST_SEEDS:
        return f"A verdict needs {FEWEST_SEEDS} seeds or more."
    if comparison.seeds_needed is None:
        return f"Even {MOST_SEEDS} seeds would hardly show one so small."
    return f"If that is its size, about {comparison.seeds_needed - comparison.seeds} more seeds would show it."


def _mostly_flat(runs: Sequence[Run]) -> str:
    """Empty unless more than half of them are."""
    flat = sum(run.status == "flat" for run in runs)
    return f"{flat} of the {len(runs)} runs hardly learnt" if 2 * flat > len(runs) else ""


def _verdict(summary: Summary, arm: str, measure: str, comparison: Comparison) -> str:
    ours, theirs, estimate = summary.label(arm), summary.label(summary.baseline), comparison.estimate
    when = " over the learning curve" if measure == AREA else ""
    if comparison.verdict == "refused":
        return f"Not compared: {ours} and {theirs}{when}, as {comparison.obstacle}."
    unit = f", in {summary.difference_scale.unit}" if summary.difference_scale.unit else ""
    size = estimate.text() + unit
    if comparison.verdict == "open":
        return f"Not shown: a difference between {ours} and {theirs}{when}. It is {size}."
    if comparison.verdict == "negligible":
        bound = _rounded_up(max(-estimate.low, estimate.high))
        return f"No difference larger than {bound} between {ours} and {theirs}{when}. It is {size}."

    direction = "more" if estimate.value > 0 else "less"
    sentences = [f"Shown: {ours} scores {direction} than {theirs}{when}.", f"The difference is {size}."]
    if comparison.contrary_tasks:
        sentences.append(f"On {', '.join(comparison.contrary_tasks)} the means go the other way.")
    if len(settings := summary.differing_settings(arm)) > 1:
        sentences.append(f"They differ in {len(settings)} settings, and any may be the cause: {', '.join(settings)}.")
    return " ".join(sentences)


def finding(summary: Summary, arm: str, measure: str, comparison: Comparison) -> str:
    sentences = _verdict(summary, arm, measure, comparison)
    runs = [
        run for each in (arm, summary.baseline) for task in summary.shared_tasks for run in summary.cells[each, task]
    ]
    if comparison.verdict != "refused" and (flat := _mostly_flat(runs)):
        return f"{sentences} But {flat}, so this says little about runs that do. Train for more frames."
    return f"{sentences} {_advice(comparison)}" if comparison.verdict == "open" else sentences


def findings(summary: Summary, comparisons: Comparisons) -> dict[str, list[str]]:
    """For each measure, a sentence or two about each arm."""
    return {
        measure: [finding(summary, arm, measure, comparison) for arm, comparison in by_arm.items()]
        for measure, by_arm in comparisons.items()
    }


def _tests_on_training_pictures(summary: Summary) -> Iterator[str]:
    tests = {(run.arm, run.source_names, *test): None for run in summary.runs for test in run.tested_on.items()}
    for arm, names, shift, backgrounds in tests:
        with suppress(InputError):  # the pictures may not be on the machine that makes the report
            if shared_pictures(names, backgrounds):
                yield f"Warning: {arm} trained on pictures that {shift} shows, so that is no test of generalisation."


def cautions(summary: Summary) -> list[str]:
    """What a reader must know before any finding."""
    lines = []
    if unscored := Counter(run.status for run in summary.runs if not run.scores):
        counts = ", ".join(f"{count} {status}" for status, count in unscored.items())
        lines.append(f"Warning: {unscored.total()} of {len(summary.runs)} runs have no score ({counts}).")
    for reason, count in Counter(run.stale for run in summary.runs if run.status == "stale").items():
        lines.append(f"Stale, and not counted: {count} of the runs, as {reason}. To count them, add --keep-stale.")
    for reason, count in Counter(run.stale for run in summary.runs if run.stale and run.scores).items():
        lines.append(f"Warning: {count} of the runs are stale and still counted, although {reason}.")
    for task in summary.tasks:
        if flat := _mostly_flat([run for run in summary.runs if run.task == task and run.scores]):
            lines.append(f"Warning: on {task}, {flat}.")
    if summary.shared_tasks and (left_out := [task for task in summary.tasks if task not in summary.shared_tasks]):
        lines.append(f"Aggregates and differences leave out {', '.join(left_out)}, where some arm has no score.")
    return [*lines, *dict.fromkeys(_tests_on_training_pictures(summary))]
