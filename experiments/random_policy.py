"""The score of uniformly random actions, on the evaluation episodes of the runs that it is compared with.

Other episodes would not do: on some tasks, where the target starts decides most of the score.

python experiments/random_policy.py SEEDS.csv ...    for each row, from state, which is quicker and scores the same
python experiments/random_policy.py RUN ...          for a run, with all its settings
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
from pixelrl.support.files import read_rows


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
        rows = read_rows(Path(name))
        configs = [resolve({"task": row["task"], "seed": int(row["seed"]), "obs": "state"}) for row in rows]
    for config in configs:
        with closing(make_env(config.environment, "evaluation")) as env:
            result = play_episodes(Random(env.spec, config.seed), [env], config.eval_episodes)
        rate = "" if result.success_rate is None else result.success_rate
        print(f"{config.task},{config.seed},{result.score:.1f},{rate}")
