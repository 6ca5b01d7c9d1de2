"""A study's numbers for programs: a row for each measurement, and nothing but a number in its cell."""

from collections import defaultdict
from collections.abc import Sequence

from pixelrl.report.results import Run
from pixelrl.report.tables import Table
from pixelrl.support.numbers import rounded

NAMING = ("task", "arm", "seed", "pixels")
SCORE_COLUMNS = (*NAMING, "frames", "shift", "score", "success_rate")


def _varying(runs: Sequence[Run]) -> list[str]:
    """The grid's axes, and then the other settings in which any two of the runs differ."""
    values = defaultdict(set)
    for run in runs:
        for name, value in run.settings.items():
            values[name].add(repr(value))
    names = [*(name for run in runs for name in run.point), *(name for name, each in values.items() if len(each) > 1)]
    return [name for name in dict.fromkeys(names) if name not in SCORE_COLUMNS]


def tidy_tables(runs: Sequence[Run]) -> dict[str, Table]:
    scores, curves = [], []
    varying = _varying([run for run in runs if run.scores])
    for run in runs:
        if run.status == "stale":
            continue
        settings = list(map((run.settings | run.point).get, varying))
        name = [getattr(run, column) for column in NAMING]
        scores += [
            [*name, run.budget, shift, rounded(score), run.success_rate, *settings]
            for shift, score in run.scores.items()
        ]
        for kind, curve in (("training", run.training), ("evaluation", run.evaluations)):
            curves += [
                [*name, kind, int(frames), round(60 * minutes, 2), value] for frames, minutes, value in curve.tolist()
            ]
    return {
        "scores": Table("Scores", [*SCORE_COLUMNS, *varying], scores, ""),
        "curves": Table("Curves", [*NAMING, "kind", "frames", "seconds", "return"], curves, ""),
    }
