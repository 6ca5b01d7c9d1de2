"""Kill a run at random moments, resume each, and compare with a run that was never stopped.

    python experiments/kill_and_resume.py [KILLS [ENVS]]

Checkpoints are so frequent here that many kills land inside one.
"""

import multiprocessing
import os
import random
import signal
import sys
import tempfile
import time
from contextlib import redirect_stderr
from pathlib import Path

from safetensors.numpy import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pixelrl.cli.main import main
from pixelrl.support.files import read_rows

# Reacher changes its model at each reset, and this ring wraps several times.
FLAGS = (
    "train --task reacher-easy --frames 700 --warmup-frames 100 --max-episode-frames 150 --replay-capacity 40"
    " --checkpoint-every 28 --eval-every 250 --eval-episodes 1 --batch-size 8 --hidden-size 32 --device cpu --resume"
)
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def train(out: Path, envs: str) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with open(os.devnull, "w") as sys.stdout, open(f"{out}.log", "a") as log, redirect_stderr(log):
        sys.exit(main([*FLAGS.split(), "--envs", envs, "--out", str(out)]))


def run(out: Path, stop_after: float | None = None, number: int = 0) -> tuple[int | None, float]:
    """The exit status, and the seconds since the run's folder appeared."""
    process = multiprocessing.Process(target=train, args=(out, sys.argv[2] if sys.argv[2:] else "1"))
    process.start()
    while not out.exists() and process.is_alive():
        time.sleep(0.002)
    began = time.perf_counter()
    process.join(stop_after)
    if process.is_alive() and process.pid:
        os.kill(process.pid, number)
        process.join()
    return process.exitcode, time.perf_counter() - began


def outcome(out: Path) -> object:
    weights = {name: array.tobytes() for name, array in load_file(out / "policy.safetensors").items()}
    tables = [[row | {"seconds": ""} for row in read_rows(path)] for path in sorted(out.glob("*.csv"))]
    board = EventAccumulator(str(out / "tb"), size_guidance={"scalars": 0, "images": 0}).Reload()
    scalars = {t: [(e.step, "speed" in t or e.value) for e in board.Scalars(t)] for t in board.Tags()["scalars"]}
    images = {t: [(e.step, e.encoded_image_string) for e in board.Images(t)] for t in board.Tags()["images"]}
    return weights, tables, scalars, images


def check(kills: int, root: Path) -> int:
    status, duration = run(root / "whole")
    if status:
        sys.exit((root / "whole.log").read_text())
    expected, rng, identical = outcome(root / "whole"), random.Random(0), 0
    for kill in range(kills):
        status = 0
        while status == 0:  # it finished before the signal came
            out = root / f"cut-{rng.getrandbits(32)}"
            moment, number = rng.uniform(0, duration), rng.choice(SIGNALS)
            status, _ = run(out, moment, number)
        same = run(out)[0] == 0 and outcome(out) == expected
        identical += same
        print(f"{kill + 1:3} {number.name} after {moment:.2f} s: {'identical' if same else 'DIFFERENT'}", flush=True)
    print(f"{identical} of {kills} killed runs ended identical")
    return int(identical != kills)


if __name__ == "__main__":
    multiprocessing.set_start_method("forkserver")
    multiprocessing.set_forkserver_preload(["pixelrl.build.trainer", "pixelrl.launch"])  # torch is imported only once
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(check(int(sys.argv[1]) if sys.argv[1:] else 50, Path(folder)))
