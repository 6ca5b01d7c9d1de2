"""One random stream for each source of chance, so that changing one leaves the others alone."""

from typing import Any

import numpy as np

# A stream's place in this list is part of its seed: add new ones at the end.
NAMES = (
    "weights",
    "training",
    "evaluation",
    "warmup",
    "replay",
    "augmentation",
    "strong_augmentation",
    "exploration",
    "update",
    "images",
    "torch",
    "demonstrations",
)


def derive_seed(seed: int, stream: str, index: int = 0) -> int:
    return int(np.random.SeedSequence(seed, spawn_key=(NAMES.index(stream), index)).generate_state(1)[0])


class Streams:
    def __init__(self, seed: int) -> None:
        children = np.random.SeedSequence(seed).spawn(len(NAMES))
        self._generators = dict(zip(NAMES, map(np.random.default_rng, children), strict=True))

    def __getitem__(self, name: str) -> np.random.Generator:
        return self._generators[name]

    def state(self) -> dict[str, Any]:
        return {name: generator.bit_generator.state for name, generator in self._generators.items()}

    def restore(self, state: dict[str, Any]) -> None:
        for name, saved in state.items():
            self[name].bit_generator.state = saved
