"""A user's own augmentation, which is held to its contract before it sees any real frames."""

import numpy as np
import torch
from torch import Tensor

from pixelrl.augment.base import beside
from pixelrl.core import Augment
from pixelrl.errors import InputError

TRIALS = 8
"""Of two samples each. One that is often left as it is must not pass by luck."""
ROUNDING = 1
"""The levels by which two results may differ, and still count as equal."""


def _differ(first: Tensor, second: Tensor) -> bool:
    return bool((first.int() - second.int()).abs().max() > ROUNDING)


class Own:
    def __init__(self, name: str, augment: Augment) -> None:
        self.name, self.augment, self.is_checked = name, augment, False
        self.changes_colours = getattr(augment, "changes_colours", False)
        self.default_p = getattr(augment, "default_p", 1.0)

    def __call__(self, stacks: Tensor, rng: np.random.Generator, /) -> Tensor:
        if not self.is_checked:
            for seed in range(TRIALS):
                self._check(stacks, np.random.default_rng(seed))
            self.is_checked = True
        return self.augment(stacks, rng)

    def _check(self, like: Tensor, rng: np.random.Generator) -> None:
        pictures = beside(like, rng.integers(256, size=(2, 1, *like.shape[2:]), dtype=np.uint8))
        still = pictures.expand(-1, *like.shape[1:])
        start, results = rng.bit_generator.state, []
        for _ in range(2):
            rng.bit_generator.state = start
            result = self.augment(given := still.clone(memory_format=torch.contiguous_format), rng)
            if not isinstance(result, Tensor) or result.dtype != torch.uint8 or result.shape[:2] != still.shape[:2]:
                found = f"{result.dtype} {list(result.shape)}" if hasattr(result, "shape") else type(result).__name__
                raise InputError(f"{self.name} returned {found}. It must return a uint8 tensor of as many stacks.")
            if not torch.equal(given, still):
                raise InputError(f"{self.name} changes the stacks that it is given. Work on stacks.clone().")
            results.append(result.clone())
        first, second = results
        if first.shape != second.shape or _differ(first, second):
            raise InputError(
                f"{self.name} gave two results for one state of rng, so its runs could not be repeated or resumed."
                " Draw every random number from rng itself. For a class of kornia's, write kornia:NAME(...) instead."
            )
        if _differ(first[:, :1], first) and not getattr(self.augment, "varies_over_time", False):
            raise InputError(
                f"{self.name} made the equal frames of a stack differ, which an agent takes for motion. Draw once for"
                " each stack, and use that for all its frames. If it is meant, give the class varies_over_time = True."
            )
