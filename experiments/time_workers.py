"""Frames a second of training on stock frames, with one environment and with two workers. They take turns.

python experiments/time_workers.py
"""

from statistics import median

from pixelrl.bench.ours import Ours
from pixelrl.settings.resolve import resolve
from pixelrl.training.timing import frames_per_second

ROUNDS, SECONDS = 3, 3
STOCK = {"task": "walker-walk", "render": "stock"}
OFTEN = STOCK | {"warmup_frames": 0, "updates_per_step": 4 / 6}
CASES = {
    "tqc": OFTEN,
    "tqc at 84 px": OFTEN | {"image_size": 84},
    "ppo": STOCK | {"agent": "ppo", "rollout_steps": 64},
    "tqc on lean frames": OFTEN | {"render": "lean"},
}

print("case,one,two,ratio,lowest_ratio,highest_ratio")
for name, settings in CASES.items():
    pair = [Ours(resolve(settings | {"envs": envs}), fill=False) for envs in (1, 2)]
    rounds = [[frames_per_second(each.cycle, SECONDS, each.finish) for each in pair] for _ in range(ROUNDS)]
    ratios = [two / one for one, two in rounds]
    one, two = map(median, zip(*rounds, strict=True))
    print(f"{name},{one:.0f},{two:.0f},{median(ratios):.2f},{min(ratios):.2f},{max(ratios):.2f}", flush=True)
    for each in reversed(pair):
        each.cleanup.close()
