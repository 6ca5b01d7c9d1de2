"""Add rounds of plain PyTorch DrQ-v2's time to a table. Run it before and after the runs that are timed.

python experiments/time_baseline.py experiments/dmc100k/baseline.csv
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from pixelrl.support.files import csv_text, read_rows

COLUMNS = ("pause", "round", "plain_drqv2_seconds_for_100k")

with tempfile.TemporaryDirectory() as folder:
    bench = Path(folder, "bench.json")
    subprocess.run([sys.executable, "-m", "pixelrl", "bench", "--only", "baseline", "--out", bench], check=True)
    rounds = json.loads(bench.read_text())["T_seconds"]

table = Path(sys.argv[1])
earlier = [list(row.values()) for row in read_rows(table)] if table.exists() else []
pause = int(earlier[-1][0]) + 1 if earlier else 1
added = [(pause, number, round(seconds)) for number, seconds in enumerate(rounds, 1)]
table.write_text(csv_text([COLUMNS, *earlier, *added]))
