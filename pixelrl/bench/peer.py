"""sb3-contrib's TQC with a CNN policy, at the baseline's sizes."""

from typing import Any

import gymnasium
import numpy as np
import torch
from sb3_contrib import TQC
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from pixelrl.bench import baseline
from pixelrl.core import Array


class StockGym(gymnasium.Env[Array, Array]):
    def __init__(self, task: str) -> None:
        self.env = baseline.StockEnv(task)
        self.observation_space = gymnasium.spaces.Box(
            0, 255, (3 * baseline.STACK, baseline.SIZE, baseline.SIZE), np.uint8
        )
        self.action_space = gymnasium.spaces.Box(-1, 1, (self.env.action_size,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        return self.env.reset(), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        obs, reward, last = self.env.step(action)
        return obs, reward, False, last, {}


class Extractor(BaseFeaturesExtractor):
    def __init__(self, space: gymnasium.Space[Any]) -> None:
        super().__init__(space, baseline.FEATURES)
        self.layers = nn.Sequential(baseline.convolutions(), baseline.trunk())

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.layers(images)
        return features


class Peer:
    def __init__(self, task: str, device: torch.device) -> None:
        # Sharing the encoder between the actor and the critic is the quicker of its two ways.
        policy = {
            "features_extractor_class": Extractor,
            "share_features_extractor": True,
            "net_arch": [baseline.HIDDEN] * 2,
        }
        self.model = TQC(
            "CnnPolicy",
            StockGym(task),
            buffer_size=baseline.CAPACITY,
            learning_starts=0,
            batch_size=baseline.BATCH,
            train_freq=baseline.STEPS_PER_UPDATE,
            policy_kwargs=policy,
            device=device,
        )
        self.model.set_logger(Logger(None, []))

    def cycle(self) -> int:
        self.model.learn(baseline.STEPS_PER_UPDATE, reset_num_timesteps=False)
        return baseline.STEPS_PER_UPDATE * baseline.REPEAT
