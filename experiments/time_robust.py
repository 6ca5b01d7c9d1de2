"""How long a run of the robust preset takes, beside a default one. They take turns on an idle machine.

python experiments/time_robust.py > experiments/robust/minutes.csv
"""

from statistics import median

from pixelrl.bench.ours import Ours
from pixelrl.settings.resolve import resolve
from pixelrl.training.timing import frames_per_second

ROUNDS, SECONDS = 5, 2

print("task,fast_minutes,robust_minutes,ratio,lowest_ratio,highest_ratio")
for task in ("cartpole-swingup", "ball_in_cup-catch", "walker-walk"):
    configs = [resolve({"task": task, "preset": preset, "warmup_frames": 0}) for preset in ("fast", "robust")]
    pair = [Ours(config, fill=False) for config in configs]
    rounds = [
        [
            config.frames / frames_per_second(run.cycle, SECONDS, run.finish) / 60
            for config, run in zip(configs, pair, strict=True)
        ]
        for _ in range(ROUNDS)
    ]
    ratios = [robust / fast for fast, robust in rounds]
    fast, robust = map(median, zip(*rounds, strict=True))
    print(f"{task},{fast:.1f},{robust:.1f},{median(ratios):.2f},{min(ratios):.2f},{max(ratios):.2f}", flush=True)
    for run in reversed(pair):
        run.cleanup.close()
