"""Pictures of a task's frames, plain and augmented."""

from contextlib import closing
from typing import Any

import numpy as np
import torch

from pixelrl.augment.compose import augmentation, augmentation_of_parts, output_size
from pixelrl.bundle import each, leaves
from pixelrl.core import Array
from pixelrl.envs.env import Env
from pixelrl.envs.make import make_env
from pixelrl.imaging.sheets import contact_sheet
from pixelrl.settings.config import Config

STEPS_INTO_EPISODE = 5


def sample_stacks(env: Env, count: int) -> Any:
    """A stack from each of `count` episodes of random play."""
    rng, stacks = np.random.default_rng(env.setup.seed), []
    for episode in range(count):
        env.reset(episode)
        for _ in range(STEPS_INTO_EPISODE):
            if env.step(env.spec.random_action(rng)).last:
                break
        stacks.append(env.obs)
    return each(lambda *parts: torch.from_numpy(np.stack(parts)), *stacks)


def augmented_sheet(config: Config, rows: int = 4, draws: int = 8) -> Array:
    """A row for each scene and camera: its newest frame as rendered, then `draws` augmented ones."""
    expression, rng = f"{config.aug}+{config.strong_view}", np.random.default_rng(config.seed)
    output_size(augmentation(expression), config.image_size)
    with closing(make_env(config.environment, "evaluation")) as env:
        augment, stacks = augmentation_of_parts(expression, env.spec), sample_stacks(env, rows)
    columns = [leaves(whole) for whole in (stacks, *(augment(stacks, rng) for _ in range(draws)))]
    cameras = range(len(env.spec.images))
    return contact_sheet(
        [[column[camera][row, -1].numpy() for column in columns] for row in range(rows) for camera in cameras]
    )
