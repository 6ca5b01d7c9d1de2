"""Run `pixelrl train` with these flags, and print its resident memory against frames as CSV.

python experiments/memory_over_time.py --frames 1M --replay-capacity 10k
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil

from pixelrl.support.files import read_rows

ROW_EVERY_FRAMES = 50_000

with tempfile.TemporaryDirectory() as out:
    run = psutil.Popen([sys.executable, "-m", "pixelrl", "train", *sys.argv[1:], "--out", out], stdout=sys.stderr)
    print("frames,highest_resident_mb")
    due, highest = ROW_EVERY_FRAMES, 0
    while run.poll() is None:
        highest = max(highest, run.memory_info().rss)
        rows = read_rows(Path(out, "train.csv"))
        if rows and int(rows[-1]["frames"]) >= due:
            print(f"{due},{highest / 1e6:.0f}", flush=True)
            due, highest = due + ROW_EVERY_FRAMES, 0
        time.sleep(0.5)
    sys.exit(run.returncode)
