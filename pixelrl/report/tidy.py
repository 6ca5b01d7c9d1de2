"""A study's numbers for programs: a row for each measurement, and nothing but a number in its cell."""

from collections.abc import Sequence

from pixelrl.report.results import Run
from pixelrl.report.tables import Table
from pixelrl.support.numbers import rounded

NAMING = ("task", "arm", "seed", "pixels")


def tidy_tables(runs: Sequence[Run]) -> dict[str, Table]:
    scores, curves = [], []
    for run in runs:
        if run.status == "stale":
            continue
        name = [getattr(run, column) for column in NAMING]
        scores += [[*name, run.budget, shift, rounded(score), run.success_rate] for shift, score in run.scores.items()]
        for kind, curve in (("training", run.training), ("evaluation", run.evaluations)):
            curves += [
                [*name, kind, int(frames), round(60 * minutes, 2), value] for frames, minutes, value in curve.tolist()
            ]
    return {
        "scores": Table("Scores", [*NAMING, "frames", "shift", "score", "success_rate"], scores, ""),
        "curves": Table("Curves", [*NAMING, "kind", "frames", "seconds", "return"], curves, ""),
    }
