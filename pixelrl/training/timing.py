"""Timing a stretch of training, for benchmarks and estimates."""

import time
from collections.abc import Callable

import torch

from pixelrl.training.loop import Trainer


def wait_for_device() -> None:
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()


def frames_per_second(cycle: Callable[[], int], seconds: float, finish: Callable[[], None] = lambda: None) -> float:
    """Repeat `cycle`, which returns its frames, for at least this long. `finish` waits for work under way."""
    frames, start = 0, time.perf_counter()
    while not frames or time.perf_counter() - start < seconds:
        frames += cycle()
    finish()
    wait_for_device()
    return frames / (time.perf_counter() - start)


def train_cycle(trainer: Trainer) -> int:
    """Step until the actor's next turn to update, so that a stretch holds whole cycles. Nothing is written."""
    frames, target = trainer.frames, trainer.updates + trainer.learner.agent.updater.actor_every
    while trainer.updates < target:
        trainer.step()
    return trainer.frames - frames
