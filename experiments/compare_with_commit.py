"""Time updates beside those of another checkout, such as the last release, in turns and on walker-walk.

    git worktree add ../before COMMIT
    python experiments/compare_with_commit.py ../before [THREADS [ROUNDS [VARIANT ...]]]

Each variant is set against the other checkout's `tqc`, and `drqv2` against its `drqv2`. Use an idle machine.
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from pixelrl.bench.variants import VARIANTS

# It uses only what every commit's benchmark has. Each line that it reads starts a stretch of training.
WORKER = """
import json, sys, time
from pixelrl.bench import compare
from pixelrl.settings.resolve import resolve
compare._enter("ours", resolve(json.loads(sys.argv[1])))
run, spent = compare._contestant, []
agent = run.trainer.agent
def timed(*arguments, update=agent.update):
    start = time.perf_counter()
    metrics = update(*arguments)
    spent.append(time.perf_counter() - start)
    return metrics
agent.update = timed
for _ in sys.stdin:
    spent.clear()
    before = agent.updates
    compare._measure(0.8)
    print(1000 * sum(spent) / (agent.updates - before), flush=True)
"""
DRQV2 = {"preset": "drqv2", "batch_size": 256}


def start(checkout, settings):
    settings = {"task": "walker-walk", "warmup_frames": 0, "replay_capacity": 2000, "threads": threads} | settings
    return subprocess.Popen(
        [sys.executable, "-c", WORKER, json.dumps(settings)],
        cwd=checkout,
        env={k: v for k, v in os.environ.items() if k != "OMP_WAIT_POLICY"} | {"PYTHONPATH": str(checkout)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def stretch(worker):
    print(file=worker.stdin, flush=True)
    return float(worker.stdout.readline())


other, here = Path(sys.argv[1]).resolve(), Path(__file__).resolve().parents[1]
threads, rounds = map(int, [*sys.argv[2:4], *("2", "7")[len(sys.argv[2:4]) :]])
variants = {name: each for name, each in VARIANTS.items() if name != "ppo"} | {"drqv2": DRQV2}
print("variant,threads,ms before,ms now,ratio,lowest ratio,highest ratio")
with start(other, {}) as their_tqc, start(other, DRQV2) as their_drqv2:
    stretch(their_tqc), stretch(their_drqv2)
    for name in sys.argv[4:] or variants:
        with start(here, variants[name]) as ours:
            stretch(ours)
            pairs = [(stretch(their_drqv2 if name == "drqv2" else their_tqc), stretch(ours)) for _ in range(rounds)]
        ratios = [now / before for before, now in pairs]
        figures = (*map(statistics.median, (*zip(*pairs, strict=True), ratios)), min(ratios), max(ratios))
        print(name, threads, *(f"{figure:.2f}" for figure in figures), sep=",", flush=True)
