"""What a study shows, in words."""

import math

from pixelrl.study import statistics
from pixelrl.study.summary import Summary


def finding(summary: Summary, arm: str, shift: str) -> str:
    ours, theirs = summary.label(arm), summary.label(summary.baseline)
    if isinstance(differences := summary.differences(arm, shift), str):
        return f"{ours} and {theirs}: {differences}."
    estimate = statistics.mean(differences, summary.intervals)
    if math.isnan(estimate.low):
        return f"Not shown: {ours} differs from {theirs} by {estimate.text()}, but on one seed. Run three or more."
    if estimate.low > 0 or estimate.high < 0:
        direction = "more" if estimate.value > 0 else "less"
        return f"Shown: {ours} scores {direction} than {theirs}. The difference is {estimate.text()}."
    needed = statistics.seeds_to_settle(differences)
    advice = (
        f"If that is its size, about {needed - min(map(len, differences))} more seeds of each task would show it."
        if needed
        else f"Even {statistics.MOST_SEEDS} seeds would hardly show one so small."
    )
    return f"Not shown: a difference between {ours} and {theirs}. It is {estimate.text()}. {advice}"


def findings(summary: Summary) -> dict[str, list[str]]:
    """For each shift, each arm against the baseline."""
    others = [arm for arm in summary.scored_arms if arm != summary.baseline]
    return {shift: [finding(summary, arm, shift) for arm in others] for shift in summary.shifts if others}
