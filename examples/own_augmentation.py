"""Your own augmentation. From this folder: pixelrl train --aug 'shift+own_augmentation:Posterise(p=0.5)'"""

import numpy as np
import torch


class Posterise:
    def __init__(self, most_bits: int = 5) -> None:
        self.most_bits = most_bits

    def __call__(self, stacks: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
        # stacks is uint8 [batch, frames, height, width, 3]. Draw from rng alone, so that runs repeat and resume.
        bits = torch.from_numpy(rng.integers(1, self.most_bits + 1, len(stacks), dtype=np.uint8))
        bits = bits.to(stacks.device).view(-1, 1, 1, 1, 1)
        return stacks >> bits << bits
