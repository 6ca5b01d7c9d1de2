"""The time of each task of a grid on an idle machine, extrapolated from its start and its first frames of learning.

python experiments/time_tasks.py experiments/dmc100k/grid.yaml > experiments/dmc100k/minutes.csv
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from pixelrl.settings.resolve import resolve
from pixelrl.support.files import csv_text, read_rows

GRID = yaml.safe_load(Path(sys.argv[1]).read_text())
PRESET = GRID["base"].get("preset", "fast")
WARM_FRAMES, STRETCH_FRAMES = 3_000, 5_000
BRIEFLY = ("--preset", PRESET, "--frames", STRETCH_FRAMES, "--eval-episodes", 1, "--log-images", "false")
BRIEFLY += ("--eval-every", 0, "--warmup-frames", resolve({"preset": PRESET}).options["warmup_frames"])


def pixelrl(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "pixelrl", *map(str, arguments)], check=True, capture_output=True)


with tempfile.TemporaryDirectory() as folder:
    pixelrl("bench", "--only", "baseline", "--out", bench := Path(folder, "bench.json"))
    figures = json.loads(bench.read_text())
    baseline_minutes = statistics.median(figures["T_seconds"]) / 60
    print("task,hardware,frames,frames_per_second,minutes,plain_drqv2_minutes_for_100k")
    for task in GRID["grid"]["task"]:
        pixelrl("train", "--task", task, *BRIEFLY, "--out", out := Path(folder, task))
        curve = [(int(row["frames"]), float(row["seconds"])) for row in read_rows(out / "train.csv")]
        (first, began), *_, (last, ended) = (point for point in curve if point[0] > WARM_FRAMES - 100)
        speed, budget = (last - first) / (ended - began), resolve({"preset": PRESET, "task": task}).frames
        minutes = (ended + (budget - last) / speed) / 60
        row = (task, figures["hardware"], budget, f"{speed:.0f}", f"{minutes:.2f}", f"{baseline_minutes:.0f}")
        print(csv_text([row]), end="", flush=True)
