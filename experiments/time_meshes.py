"""Milliseconds of one core for a step in a scene of meshes, and for the drawing in it. Needs Meta-World.

The difference is in mean levels, from a stock frame of 84 px that is shrunk to 32.

LP_NUM_THREADS=0 python experiments/time_meshes.py
"""

import time
from contextlib import closing

import numpy as np

from pixelrl.envs.make import make_env
from pixelrl.settings.resolve import resolve

META_WORLD = {"task": "gym:metaworld:Meta-World/MT1", "camera": "corner2", "action_repeat": 2}
SCENES = {
    **{name: META_WORLD | {"env_args": f"env_name={name}-v3"} for name in ("sweep-into", "soccer")},
    **{name: {"task": name, "action_repeat": 4} for name in ("dog-stand", "reach_duplo")},
}
WAYS = [("stock", 84), ("lean", 32), ("quick", 32), ("quick", 84)]
STEPS = 60

print("task,render,drawn,step_ms,drawing_ms,difference")
for name, scene in SCENES.items():
    stock = None
    for render, drawn in WAYS:
        settings = scene | {"render": render, "render_size": drawn, "image_size": 32}
        rng, clocks, frames, states = np.random.default_rng(0), [], [], []
        with closing(make_env(resolve(settings).environment, "evaluation")) as env:
            for _ in range(STEPS):
                action, start = env.spec.to_env_units(env.spec.random_action(rng)), time.process_time()
                env.simulator.hold(action, env.setup.action_repeat)
                moved = time.process_time()
                frames += env.simulator.observe().values()
                clocks.append(time.process_time() - np.array([start, moved]))
                states.append(env.simulator.state().tobytes())
        stock_frames, stock_states = stock = stock or (frames, states)
        assert states == stock_states, "drawing has changed the physics"
        step, drawing = 1000 * np.median(clocks, axis=0)
        difference = np.abs(np.subtract(frames, stock_frames, dtype=float)).mean()
        print(f"{name},{render},{drawn},{step:.2f},{drawing:.2f},{difference:.2f}")
