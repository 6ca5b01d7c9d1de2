"""Copy what is worth keeping of a study: its per-seed figures, with --curves its learning curves too,
and with --figures all its plots and tables.

python experiments/publish.py STUDY DESTINATION [--curves | --figures]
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
wanted = ("tables/*.csv", "figures/*.png") if "--figures" in sys.argv else ("tables/seeds.csv",)
wanted += ("figures/curves_frames.png",) * ("--curves" in sys.argv)
for path in (path for pattern in wanted for path in study.glob(pattern)):
    shutil.copy(path, destination)
rows = []
for run in read_study(study):
    method = (run.task, run.arm, run.seed, run.pixels, run.hardware, run.folder.meta().get("threads"))
    rows += [(*method, int(frames), round(60 * minutes), round(score, 1)) for frames, minutes, score in run.evaluations]
columns = ("task", "arm", "seed", "pixels", "hardware", "threads", "frames", "seconds", "score")
(destination / "evaluations.csv").write_text(csv_text([columns, *rows]))
