"""Copy what is worth keeping of a study: each seed's scores, and the plots that are named.

python experiments/publish.py STUDY DESTINATION [curves_frames] [differences] [shifts]
"""

import shutil
import sys
from pathlib import Path

from pixelrl.study.report import report
from pixelrl.study.results import read_study
from pixelrl.support.files import csv_text

study, destination = map(Path, sys.argv[1:3])
destination.mkdir(parents=True, exist_ok=True)
report(study)
for path in ("tables/seeds.csv", *(f"figures/{name}.png" for name in sys.argv[3:])):
    shutil.copy(study / path, destination)
rows = []
for run in read_study(study):
    if run.stale:
        continue
    method = (run.task, run.arm, run.seed, run.pixels, run.hardware, run.folder.meta().get("threads"))
    rows += [(*method, int(frames), round(60 * minutes), round(score, 1)) for frames, minutes, score in run.evaluations]
columns = ("task", "arm", "seed", "pixels", "hardware", "threads", "frames", "seconds", "score")
(destination / "evaluations.csv").write_text(csv_text([columns, *rows]))
