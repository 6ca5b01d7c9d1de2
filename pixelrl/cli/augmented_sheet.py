"""Pictures of a task's frames, plain and augmented."""

from contextlib import closing

import numpy as np
import torch
from torch import Tensor

from pixelrl.augment.compose import augmentation, output_size
from pixelrl.core import Array
from pixelrl.envs.make import make_env
from pixelrl.imaging.sheets import contact_sheet
from pixelrl.settings.config import Config
from pixelrl.settings.options import OffPolicySettings

STEPS_INTO_EPISODE = 5


def sample_stacks(
    config: Config,
    count: int,
) -> Tensor:
    """A stack from each of `count` episodes of random play."""
    rng, stacks = np.random.default_rng(config.seed), []
    with closing(make_env(config, "evaluation")) as env:
        for episode in range(count):
            env.reset(episode)
            for _ in range(STEPS_INTO_EPISODE):
                if env.step(env.spec.random_action(rng)).last:
                    break
            stacks.append(env.obs)
    return torch.from_numpy(np.stack(stacks))


def augmented_sheet(config: Config, rows: int = 4, draws: int = 8) -> Array:
    """A row for each scene: its newest frame as rendered, then `draws` augmented ones."""
    augment, rng = (
        augmentation(f"{config.aug}+{config.part(OffPolicySettings).strong_aug}"),
        np.random.default_rng(config.seed),
    )
    output_size(augment, config.image_size)
    stacks = sample_stacks(config, rows)
    columns = [stacks, *(augment(stacks, rng) for _ in range(draws))]
    return contact_sheet([[column[row, -1].numpy() for column in columns] for row in range(rows)])
