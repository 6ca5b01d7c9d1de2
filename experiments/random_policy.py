"""The score of uniformly random actions, on the evaluation episodes of seeds 1 to 3.

python experiments/random_policy.py TASK ...
"""

import sys
from contextlib import closing

import numpy as np

from pixelrl.envs.episodes import EPISODE_SPACING
from pixelrl.envs.make import make_env
from pixelrl.settings.resolve import resolve

print("task,seed,score")
for task in sys.argv[1:]:
    for seed in (1, 2, 3):
        config, rng, total = resolve({"task": task, "seed": seed, "obs": "state"}), np.random.default_rng(seed), 0.0
        with closing(make_env(config, "evaluation")) as env:
            for episode in range(config.eval_episodes):
                step = env.reset(episode * EPISODE_SPACING)
                while not step.last:
                    step = env.step(env.spec.random_action(rng))
                    total += float(step.reward)
        print(f"{task},{seed},{total / config.eval_episodes:.0f}")
