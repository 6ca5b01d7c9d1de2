"""Milliseconds of one core for a frame at 84 px, and its mean difference from stock in grey levels.

LP_NUM_THREADS=0 python experiments/time_renderers.py
"""

import time
from contextlib import closing

import numpy as np

from pixelrl.envs.make import make_env
from pixelrl.settings.resolve import resolve
from pixelrl.settings.tasks import SIX_TASKS

STEPS = 20

print("task,render,ms,difference")
for task in SIX_TASKS:
    frames = {}
    for render in ("stock", "coarse", "lean"):
        rng, seconds, frames[render] = np.random.default_rng(0), [], []
        with closing(
            make_env(resolve({"task": task, "preset": "standard", "render": render}).environment, "evaluation")
        ) as env:
            for _ in range(STEPS):
                frames[render].append(env.step(env.spec.random_action(rng)).frame.astype(float))
                start = time.perf_counter()
                env.simulator.observe()
                seconds.append(time.perf_counter() - start)
        difference = np.abs(np.subtract(frames[render], frames["stock"])).mean()
        print(f"{task},{render},{1000 * np.median(seconds):.1f},{difference:.2f}")
