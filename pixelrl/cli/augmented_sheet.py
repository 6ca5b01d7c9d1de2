"""Pictures of a task's frames, plain and augmented."""

from contextlib import closing
from itertools import product
from typing import Any

import numpy as np
import torch

from pixelrl.augment.compose import augmentation, augmentation_of_parts, output_size
from pixelrl.bundle import each, leaves
from pixelrl.core import Array
from pixelrl.envs.env import Env
from pixelrl.envs.make import make_env
from pixelrl.imaging.sheets import labelled_sheet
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


def augmented_sheet(config: Config, scenes: int = 3, draws: int = 8) -> Array:
    """A row for each frame of each scene's stacks, oldest first: the frame as rendered, then under `draws` draws."""
    expression, rng = f"{config.aug}+{config.strong_view}", np.random.default_rng(config.seed)
    output_size(augmentation(expression), config.image_size)
    with closing(make_env(config.environment, "evaluation")) as env:
        augment, stacks = augmentation_of_parts(expression, env.spec), sample_stacks(env, scenes)
    columns = [leaves(whole) for whole in (stacks, *(augment(stacks, rng) for _ in range(draws)))]
    images, rows, names = env.spec.images, [], []
    for scene, (camera, part) in product(range(scenes), enumerate(images)):
        for frame in range(columns[0][camera].shape[1]):
            rows.append([column[camera][scene, frame].numpy() for column in columns])
            names.append(f"scene {scene + 1}\n" + f"{part.name}\n" * (len(images) > 1) + f"frame {frame + 1}")
    return labelled_sheet(rows, names, ["plain", *(f"draw {draw + 1}" for draw in range(draws))])
