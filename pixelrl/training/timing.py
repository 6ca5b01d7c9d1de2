"""Timing a stretch of training, for benchmarks and estimates."""

import time
from collections.abc import Callable

import torch

from pixelrl.settings.options import ActorDelay
from pixelrl.training.loop import Trainer


def wait_for_device() -> None:
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()


def frames_per_second(cycle: Callable[[], int], seconds: float) -> float:
    """Repeat `cycle`, which returns the frames that it took, for at least this long."""
    frames, start = 0, time.perf_counter()
    while not frames or time.perf_counter() - start < seconds:
        frames += cycle()
    wait_for_device()
    return frames / (time.perf_counter() - start)


def train_cycle(trainer: Trainer) -> int:
    """Step until the actor's next turn to update, so that a stretch holds whole cycles. Nothing is written."""
    frames, target = trainer.progress.frames, trainer.agent.updates + trainer.config.part(ActorDelay).actor_every
    if not trainer.ring.written:
        trainer.begin()
    while trainer.agent.updates < target:
        trainer.step()
    return trainer.progress.frames - frames
