"""Which augmentation each observation of a batch gets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pixelrl.backend.kernels import Kernels, in_use
from pixelrl.bundle import each
from pixelrl.core import Augment
from pixelrl.imaging.resizing import fit


def halves(stacks: Any) -> tuple[Any, Any]:
    return stacks[: len(stacks) // 2], stacks[len(stacks) // 2 :]


@dataclass
class Viewer:
    count: int
    augment: Augment
    rng: np.random.Generator
    next_obs: str = "independent"
    strong: tuple[Augment, np.random.Generator] | None = None
    kernels: Kernels | None = None

    def weak(self, stacks: Tensor) -> Tensor:
        with in_use(self.kernels):
            return self.augment(stacks, self.rng)

    def views(self, stacks: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """From all `obs` followed by all `next_obs`: their weak views, and the strong view of `obs`."""
        if self.next_obs == "independent":
            obs, next_obs = halves(self.weak(stacks))
        elif self.next_obs == "same":
            # A stack's frames share a draw, so one long stack gives both the same.
            long = self.weak(each(lambda part: torch.cat(halves(part), dim=1), stacks))
            obs = each(lambda part: part.chunk(2, dim=1)[0], long)
            next_obs = each(lambda part: part.chunk(2, dim=1)[1], long)
        else:
            obs, next_obs = halves(stacks)
            obs = self.weak(obs)
            next_obs = fit(next_obs, obs.shape[-2])
        return self.with_strong(obs, next_obs)

    def with_strong(self, obs: Tensor, next_obs: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        if self.strong is None:
            return obs, next_obs, None
        strong, rng = self.strong
        with in_use(self.kernels):
            return obs, next_obs, strong(each(Tensor.contiguous, obs), rng)
