"""Milliseconds of one core for a frame, and its mean difference in levels from a stock frame of 84 px, shrunk alike.

LP_NUM_THREADS=0 python experiments/time_renderers.py
"""

import time
from contextlib import closing

import numpy as np

from pixelrl.envs.make import make_env
from pixelrl.imaging.reading import resized
from pixelrl.settings.resolve import resolve

# The twenty tasks have these ten scenes between them.
TASKS = (
    "acrobot-swingup ball_in_cup-catch cartpole-swingup cheetah-run finger-turn_hard hopper-hop pendulum-swingup"
    " quadruped-run reacher-hard walker-walk"
)
WAYS = [
    ("stock", 84, 84),
    ("coarse", 84, 84),
    ("quick", 84, 84),
    ("quick", 84, 32),
    ("quick", 32, 32),
    ("lean", 32, 32),
]
STEPS = 40

print("task,render,drawn,stored,ms,difference")
for task in TASKS.split():
    stock = []
    for render, drawn, stored in WAYS:
        settings = {"task": task, "render": render, "render_size": drawn, "image_size": stored}
        rng, seconds, frames = np.random.default_rng(0), [], []
        with closing(make_env(resolve(settings).environment, "evaluation")) as env:
            for _ in range(STEPS):  # the scene moves between frames, since what stands still may not be drawn again
                env.simulator.hold(env.spec.to_env_units(env.spec.random_action(rng)), env.setup.action_repeat)
                start = time.process_time()
                frames += env.simulator.observe().values()
                seconds.append(time.process_time() - start)
        stock = stock or frames
        difference = np.abs(np.subtract(frames, [resized(frame, stored) for frame in stock], dtype=float)).mean()
        print(f"{task},{render},{drawn},{stored},{1000 * np.median(seconds):.3f},{difference:.2f}")
