"""Time whole runs of this checkout beside another's. Run it on an idle machine.

    git worktree add ../before COMMIT
    python experiments/compare_runs.py ../before CORES TASK... [FLAGS]

The two runs take turns of a few seconds, so that a machine whose speed drifts slows both alike. A run's time is the
sum of its turns, from the start of its process to its end. It has only one evaluation, of one episode.
"""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from pixelrl.support.files import read_rows

TURN_SECONDS = 5
HERE = Path(__file__).parents[1]


def started(checkout: Path, task: str, out: Path, flags: list[str]) -> subprocess.Popen:
    command = [sys.executable, "-P", "-m", "pixelrl", "train", "--task", task, "--out", str(out), *flags]
    process = subprocess.Popen(
        [*command, "--eval-every", "0", "--eval-episodes", "1"],
        env=os.environ | {"PYTHONPATH": str(checkout.resolve())},
        stdout=subprocess.DEVNULL,
        process_group=0,
    )
    os.killpg(process.pid, signal.SIGSTOP)
    return process


def turn(process: subprocess.Popen) -> float:
    began = time.perf_counter()
    os.killpg(process.pid, signal.SIGCONT)
    with suppress(subprocess.TimeoutExpired):
        process.wait(TURN_SECONDS)
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGSTOP)
    return time.perf_counter() - began


def compare(other: Path, cores: int, task: str, flags: list[str]) -> None:
    os.sched_setaffinity(0, range(cores))
    outs = [Path("runs/compare") / f"{task}-{cores}-{name}-{os.getpid()}" for name in ("before", "now")]
    runs = [started(checkout, task, out, flags) for checkout, out in zip((other, HERE), outs, strict=True)]
    seconds = [0.0, 0.0]
    while unfinished := [index for index, run in enumerate(runs) if run.returncode is None]:
        # The one that has done fewer frames goes next, so both meet the machine's slow spells at the same stage.
        behind = min(unfinished, key=lambda index: len(read_rows(outs[index] / "train.csv")))
        seconds[behind] += turn(runs[behind])
    if any(run.returncode for run in runs):
        sys.exit("A run failed.")
    (frames,) = {read_rows(out / "eval.csv")[-1]["frames"] for out in outs}
    print(f"{task},{cores},{frames},{seconds[0]:.1f},{seconds[1]:.1f},{seconds[0] / seconds[1]:.3f}", flush=True)


def main(other: str, cores: str, *rest: str) -> None:
    tasks = list(takewhile(lambda word: not word.startswith("--"), rest))
    print("task,cores,frames,seconds_before,seconds_now,ratio", flush=True)
    for task in tasks:
        compare(Path(other), int(cores), task, list(rest[len(tasks) :]))


if __name__ == "__main__":
    main(*sys.argv[1:])
