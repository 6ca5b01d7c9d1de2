"""Making the updates that fall due, in a thread of their own if there is a core for it.

Updates come in bursts. A burst learns from the steps that were stored as it began, and until the next begins the agent
acts with the weights that it had then. So whether a burst runs beside the simulator or before it changes no result.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import torch

from pixelrl.agents.agent import Agent
from pixelrl.backend.devices import seed_generators
from pixelrl.core import Array
from pixelrl.replay.feeds import Feed, ReplayFeed
from pixelrl.replay.writer import Writer
from pixelrl.spec import Step
from pixelrl.training.guards import LossMeans

UPDATES_IN_A_POINT = 50
"""TensorBoard gets the losses' means over at least this many."""
MOST_UPDATES_UNWAITED = 8
"""In one burst that acting does not wait for. It is short, so that a robot soon has the new weights."""


class Learner:
    def __init__(self, agent: Agent, writer: Writer, feed: Feed, seed: int, simulating_cores: int, waits: bool) -> None:
        """Unless acting `waits` for a burst to end, the run depends on timing."""
        self.agent, self.writer, self.feed, self.seed, self.waits = agent, writer, feed, seed, waits
        compute = agent.compute
        # A GPU works beside the simulator as it is. Where PyTorch has all the threads, it cannot spare one for a while.
        has_a_core = compute.threads > torch.get_num_threads() and compute.device.type == "cpu"
        overlaps = not agent.acting.cannot_lag and (has_a_core or not waits)
        self.thread = ThreadPoolExecutor(1, "learner") if overlaps else None
        self.simulating_cores = min(simulating_cores, compute.threads - 1)
        self.burst: Future[None] | None = None
        self.unwritten: list[tuple[Array | None, Step]] = []
        self.owed = 0
        self.failed = False
        """An update has raised, and may have left the agent half changed."""
        self.updates_begun = 0
        self.losses = LossMeans()
        self.point: dict[str, float] = {}
        """The means that are ready to be logged."""

    @property
    def updates(self) -> int:
        """With those under way, so that the count does not depend on how far a burst has come."""
        return self.updates_begun if self.burst else self.agent.updates

    def store(self, action: Array | None, step: Step) -> None:
        if self.burst:  # which is reading the ring
            self.unwritten.append((action, step))
        else:
            self.writer.write(action, step)

    def learn(self, agent_steps: int, frames: int) -> None:
        """Called after each step. It begins a burst if one is due."""
        self.owed += self.feed.due(agent_steps)
        if self.waits and self.owed:
            self.begin_burst(self.owed, frames)
        elif self.owed and (not self.burst or self.burst.done()):
            self.begin_burst(min(self.owed, MOST_UPDATES_UNWAITED), frames)

    def begin_burst(self, count: int, frames: int) -> None:
        self._join()
        self.owed = max(self.owed - count, 0)
        if self.losses.updates >= UPDATES_IN_A_POINT:
            self.point = self.losses.take()
        self.agent.acting.refresh()
        self.seed_pytorch(frames)
        if self.thread:
            self.updates_begun = self.agent.updates + count
            self._leave_cores(self.simulating_cores)
            self.burst = self.thread.submit(self._update, self.unwritten, count, frames)
            self.unwritten = []
        else:
            self._update([], count, frames)

    def seed_pytorch(self, frames: int) -> None:
        """A user's code may draw from PyTorch, as dropout does. Seeded by the frame, a resume repeats those draws."""
        seed_generators(self.agent.compute.device, self.seed + frames)

    def _update(self, unwritten: list[tuple[Array | None, Step]], count: int, frames: int) -> None:
        agent, feed = self.agent, self.feed
        try:
            for action, step in unwritten:
                self.writer.write(action, step)
            for batch in feed.batches(count, frames):
                before = agent.updates
                self.losses.add(agent.update(batch, frames), agent.updates - before)
                if agent.updater.errors is not None and isinstance(feed, ReplayFeed):
                    feed.reprioritise(agent.updater.errors)
        except Exception:
            self.failed = True
            raise

    def _leave_cores(self, count: int) -> None:
        if self.agent.compute.kernels:
            self.agent.compute.kernels.leave_cores(count)

    def _join(self) -> None:
        if self.burst:
            self._leave_cores(0)
            self.burst.result()
            self.burst = None

    def wait(self) -> None:
        """After this the agent and the ring stand still, and the ring holds every step. It changes no result."""
        self._join()
        for action, step in self.unwritten:
            self.writer.write(action, step)
        self.unwritten.clear()

    def close(self) -> None:
        self._leave_cores(0)
        if self.thread:
            self.thread.shutdown()

    def state(self) -> dict[str, Any]:
        self.wait()
        return {
            "updates": self.agent.updates,
            "owed": self.owed,
            "controls": self.agent.networks.controls(),
            "losses": self.losses.state(),
            "reward_scale": vars(self.writer.reward_scale),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.agent.updates, self.owed, self.losses = state["updates"], state["owed"], LossMeans(**state["losses"])
        vars(self.writer.reward_scale).update(state["reward_scale"])
        self.agent.networks.restore_controls(state["controls"])
