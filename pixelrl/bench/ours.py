"""pixelrl under the stopwatch, with its time split by part."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, cast
from unittest.mock import patch

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from pixelrl.augment.compose import CATALOGUE, augmentation
from pixelrl.backend.compute import Compute, choose_compute
from pixelrl.backend.kernels import in_use
from pixelrl.backend.process import torch_threads
from pixelrl.build.agent import input_size, make_agent, pytorch_threads
from pixelrl.build.trainer import make_trainer
from pixelrl.core import Batch
from pixelrl.envs.env import Env
from pixelrl.settings.config import Config
from pixelrl.settings.options import ActorDelay
from pixelrl.storage.run_folder import RunFolder
from pixelrl.support.streams import Streams
from pixelrl.training.memory import ring_slots
from pixelrl.training.timing import frames_per_second, train_cycle, wait_for_device

PRODUCT_SIDES = {"cpu": 1024, "cuda": 4096}
FILL_SLOTS = 500


def calls_per_second(work: Callable[[], object], seconds: float) -> float:
    def cycle() -> int:
        work()
        return 1

    cycle()
    return frames_per_second(cycle, seconds)


def timed_into(spent: dict[str, float], part: str, work: Callable[..., Any], *arguments: Any) -> Any:
    start = time.perf_counter()
    result = work(*arguments)
    wait_for_device()
    spent[part] += time.perf_counter() - start
    return result


class Ours:
    def __init__(self, config: Config, fill: bool = True) -> None:
        if fill and config.encoder == "deep":
            # It computes equal images once, so a replay of a few steps would flatter it.
            config = config.changed(warmup_frames=2 * config.batch_size * config.action_repeat)
        self.compute = choose_compute(config)
        self.cleanup = ExitStack()
        self.trainer = trainer = make_trainer(config, self.compute, RunFolder(Path("bench")), self.cleanup)
        self.cycle = partial(train_cycle, trainer)
        self.cycle()
        # A full replay, of repeats of the first steps.
        start = trainer.ring.read(0, trainer.ring.written)
        repeats = -(-FILL_SLOTS // trainer.ring.written)
        chunk = {name: torch.cat([column] * repeats) for name, column in start.items()}
        while fill and trainer.ring.written < ring_slots(config):
            trainer.ring.load(trainer.ring.written, chunk)

    def update_ms(self, seconds: float, sampling: bool = False) -> float:
        """An update's time within a stretch of training, where rendering has had its turn at the cache.

        With `sampling`, that includes making and augmenting its batch.
        """
        agent, feed, spent = self.trainer.agent, self.trainer.feed, defaultdict[str, float](float)
        timed = partial(timed_into, spent, "update")
        update, batches, before = agent.update, feed.batches, agent.updates

        def timed_batches(agent_steps: int) -> Iterator[Any]:
            return iter(partial(timed, next, batches(agent_steps), None), None)

        with (
            patch.object(agent, "update", partial(timed, update)),
            patch.object(feed, "batches", timed_batches if sampling else batches),
            torch_threads(pytorch_threads(agent)),
        ):
            frames_per_second(self.cycle, seconds)
        return 1000 * spent["update"] / (agent.updates - before)

    def profile(self, seconds: float) -> dict[str, float]:
        """Microseconds a frame in each part, and the update's share of this machine's matrix-product rate."""
        trainer, spent = self.trainer, defaultdict[str, float](float)
        sampler = trainer.evaluator.sampler
        batch = sampler.sample(trainer.config.batch_size)
        # Compiled code hides its operations from the counter, so a plain twin does the same updates.
        config, plain = trainer.config, Compute(self.compute.device, self.compute.dtype)
        actor_every = config.part(ActorDelay).actor_every
        twin = make_agent(config, trainer.env.spec, input_size(config), plain, Streams(0))
        with FlopCounterMode(display=False) as counter:
            for _ in range(actor_every):
                twin.update(batch, 0)

        timed, simulator = partial(timed_into, spent), cast(Env, trainer.env).simulator

        def timed_samples(samples: Callable[..., Iterator[Batch]], *sizes: int) -> Iterator[Batch]:
            return iter(partial(timed, "sampling", next, samples(*sizes), None), None)

        for part, owner, method in (
            ("physics", simulator, "hold"),
            ("rendering", simulator, "observe"),
            ("acting", trainer.agent, "act"),
            ("augmentation", *((sampler, "shifted") if hasattr(sampler, "shifted") else (sampler.viewer, "views"))),
            ("update", trainer.agent, "update"),
        ):
            setattr(owner, method, partial(timed, part, getattr(owner, method)))
        sampler.samples = partial(timed_samples, sampler.samples)  # type: ignore[method-assign]
        frames, updates = trainer.progress.frames, trainer.agent.updates
        speed = frames_per_second(self.cycle, seconds)
        frames, updates = trainer.progress.frames - frames, trainer.agent.updates - updates
        spent["sampling"] -= spent["augmentation"]
        spent["other"] = frames / speed - sum(spent.values())

        side = PRODUCT_SIDES.get(self.compute.device.type, PRODUCT_SIDES["cpu"])
        matrix = torch.randn(side, side).to(self.compute.device, self.compute.dtype)
        with torch_threads(self.compute.threads):
            peak = 2 * side**3 * calls_per_second(lambda: matrix @ matrix, 0.3)
        rate = counter.get_total_flops() / actor_every * updates / spent["update"]
        parts = {f"{part}_us": 1e6 * total / frames for part, total in spent.items()}
        return parts | {"product_gflops": peak / 1e9, "update_share_of_product_rate": rate / peak}


def augmentation_costs(config: Config, seconds: float) -> dict[str, float]:
    """Milliseconds for one update's views of obs and next_obs, at each augmentation's default p."""
    shape = (2 * config.views * config.batch_size, config.frame_stack, config.image_size, config.image_size, 3)
    compute, rng = choose_compute(config), np.random.default_rng(0)
    stacks = torch.randint(256, shape, dtype=torch.uint8, device=compute.device)
    with in_use(compute.kernels), torch_threads(1):
        return {name: 1000 / calls_per_second(partial(augmentation(name), stacks, rng), seconds) for name in CATALOGUE}
