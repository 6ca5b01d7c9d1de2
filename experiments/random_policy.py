"""The score of uniformly random actions, on the evaluation episodes of seeds 1 to 3.

python experiments/random_policy.py TASK ...     from state, which is quicker and scores the same
python experiments/random_policy.py RUN ...      on a run's own evaluation episodes
"""

import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import torch

from pixelrl.envs.episodes import play_episodes
from pixelrl.envs.make import make_env
from pixelrl.settings.resolve import resolve
from pixelrl.storage.run_folder import RunFolder


class Random(torch.nn.Linear):
    state_size = 0

    def __init__(self, spec, seed):
        super().__init__(1, 1)  # a policy's weights say which device it is on
        self.spec, self.rng = spec, np.random.default_rng(seed)

    def forward(self, obs, state, noise):
        return torch.from_numpy(self.spec.random_action(self.rng)[None]), state


print("task,seed,score,success_rate")
for name in sys.argv[1:]:
    if Path(name).is_dir():
        configs = [RunFolder(Path(name)).config()]
    else:
        configs = [resolve({"task": name, "seed": seed, "obs": "state"}) for seed in (1, 2, 3)]
    for config in configs:
        with closing(make_env(config.environment, "evaluation")) as env:
            result = play_episodes(Random(env.spec, config.seed), [env], config.eval_episodes)
        rate = "" if result.success_rate is None else result.success_rate
        print(f"{config.task},{config.seed},{result.score:.1f},{rate}")
