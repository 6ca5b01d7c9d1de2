"""pixelrl under the stopwatch, with its time split by part."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, cast
from unittest.mock import patch

import torch

from pixelrl.backend.compute import choose_compute
from pixelrl.backend.process import torch_threads
from pixelrl.build.agent import pytorch_threads
from pixelrl.build.memory import ring_slots
from pixelrl.build.trainer import make_unwatched_trainer
from pixelrl.envs.env import Env
from pixelrl.settings.config import Config
from pixelrl.training.timing import frames_per_second, train_cycle, wait_for_device

FILL_SLOTS = 500


def timed_into(spent: dict[str, float], part: str, work: Callable[..., Any], *arguments: Any) -> Any:
    start = time.perf_counter()
    result = work(*arguments)
    wait_for_device()
    spent[part] += time.perf_counter() - start
    return result


class Ours:
    def __init__(self, config: Config, fill: bool = True) -> None:
        if fill and config.encoder == "deep":
            # That encoder computes equal images once, so a replay of only a few steps would flatter it.
            config = config.changed(warmup_frames=2 * config.batch_size * config.action_repeat)
        self.config, self.compute, self.cleanup = config, choose_compute(config.machine), ExitStack()
        self.trainer = make_unwatched_trainer(config, self.compute, self.cleanup)
        self.cycle, self.finish = partial(train_cycle, self.trainer), self.trainer.learner.wait
        self.cycle()
        self.finish()
        # A full replay, of repeats of the first steps.
        ring = self.trainer.learner.feed.ring
        repeats = -(-FILL_SLOTS // ring.written)
        chunk = {name: torch.cat([column] * repeats) for name, column in ring.read(0, ring.written).items()}
        while fill and ring.written < ring_slots(config):
            ring.load(ring.written, chunk)

    @contextmanager
    def _timing(self, *parts: tuple[str, Any, str]) -> Iterator[dict[str, float]]:
        """The seconds in each part, given as its name, an object and a method. Meanwhile the parts take turns."""
        spent, feed = defaultdict[str, float](float), self.trainer.learner.feed
        batches = feed.batches

        def timed_batches(count: int, frames: int) -> Iterator[Any]:
            return iter(partial(timed_into, spent, "sampling", next, batches(count, frames), None), None)

        self.finish()
        with ExitStack() as patches, torch_threads(pytorch_threads(self.trainer.agent)):
            patches.enter_context(patch.object(self.trainer.learner, "thread", None))
            patches.enter_context(patch.object(feed, "batches", timed_batches))
            for part, owner, method in (("update", self.trainer.agent, "update"), *parts):
                timed = partial(timed_into, spent, part, getattr(owner, method))
                patches.enter_context(patch.object(owner, method, timed))
            yield spent

    def update_ms(self, seconds: float, sampling: bool = False) -> float:
        """An update's milliseconds during real training, in which drawing evicts its data from the cache.

        With `sampling`, that includes making and augmenting its batch.
        """
        before = self.trainer.updates
        with self._timing() as spent:
            frames_per_second(self.cycle, seconds)
        return 1000 * (spent["update"] + sampling * spent["sampling"]) / (self.trainer.updates - before)

    def profile(self, seconds: float) -> dict[str, float]:
        """Microseconds a frame in each part."""
        trainer, agent = self.trainer, self.trainer.agent
        simulator, before = cast(Env, trainer.collector.envs[0]).simulator, trainer.frames
        with self._timing(
            ("physics", simulator, "hold"),
            ("rendering", simulator, "observe"),
            ("acting", agent.acting, "act"),
            ("augmentation", trainer.learner.feed.sampler.viewer, "views"),
        ) as spent:
            speed = frames_per_second(self.cycle, seconds)
        frames = trainer.frames - before
        spent["sampling"] -= spent["augmentation"]
        spent["other"] = frames / speed - sum(spent.values())
        return {f"{part}_us": 1e6 * total / frames for part, total in spent.items()}
