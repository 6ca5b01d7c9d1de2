"""Your own Gymnasium environment: python own_environment.py [FRAMES]"""

import sys
from typing import Any

import gymnasium
import numpy as np

import pixelrl


class Homing(gymnasium.Env):
    """Steer a square to the middle of the picture."""

    observation_space = gymnasium.spaces.Box(0, 255, (32, 32, 3), np.uint8)
    action_space = gymnasium.spaces.Box(-2, 2, (2,))

    def picture(self) -> np.ndarray:
        image = np.zeros((32, 32, 3), np.uint8)
        row, column = self.position.round().astype(int)
        image[row : row + 4, column : column + 4] = 255
        return image

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)  # drawing from self.np_random is what makes a resume exact
        self.position, self.steps = self.np_random.uniform(0, 28, 2), 0
        return self.picture(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.position, self.steps = (self.position + action).clip(0, 28), self.steps + 1
        return self.picture(), 1 - np.abs(self.position - 14).max() / 14, False, self.steps == 30, {}


if __name__ == "__main__":
    result = pixelrl.train(Homing, frames=sys.argv[1] if sys.argv[1:] else "6k", warmup_frames=300)
    policy = pixelrl.load(result.out)
    image, _ = Homing().reset(seed=0)
    print(f"score {result.score:.1f} of 30; first action {policy.act(image)}")
