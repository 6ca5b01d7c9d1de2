"""Copy what is worth keeping of a study: each seed's scores, and the plots that are named.

python experiments/publish.py STUDY DESTINATION [curves_frames] [differences] [shifts] [--add]
"""

import argparse
import shutil
from pathlib import Path

from pixelrl.report.page import report
from pixelrl.report.results import read_study
from pixelrl.support.files import csv_text, read_rows

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("study", type=Path)
parser.add_argument("destination", type=Path)
parser.add_argument("figures", nargs="*")
parser.add_argument("--add", action="store_true", help="Keep the published runs that this study has not finished.")
asked = parser.parse_args()


def named(row):
    return row["task"], row["arm"], str(row["seed"])


def write(name, rows):
    path = asked.destination / name
    if asked.add:
        kept = [row for row in read_rows(path) if named(row) not in finished]
        rows = kept + [row for row in rows if named(row) in finished]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    path.write_text(csv_text([columns, *([row.get(column, "") for column in columns] for row in rows)]))


def evaluations(run):
    method = {"task": run.task, "arm": run.arm, "seed": run.seed, "pixels": run.pixels, "hardware": run.hardware}
    method["threads"] = run.folder.meta().get("threads")
    for frames, minutes, score in run.evaluations:
        yield method | {"frames": int(frames), "seconds": round(60 * minutes), "score": round(score, 1)}


asked.destination.mkdir(parents=True, exist_ok=True)
report(asked.study)
for name in asked.figures:
    shutil.copy(asked.study / f"figures/{name}.png", asked.destination)
# A shift's column names the folder of its data, which means nothing on another machine.
seeds = [{key.partition(" (/")[0]: row[key] for key in row} for row in read_rows(asked.study / "tables/seeds.csv")]
finished = {named(row) for row in seeds if row.get("none")}
write("seeds.csv", seeds)
write("evaluations.csv", [row for run in read_study(asked.study) if not run.stale for row in evaluations(run)])
