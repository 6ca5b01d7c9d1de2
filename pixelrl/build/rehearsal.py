"""Updates on made-up batches before a run starts. What cannot work then fails at once, and not after the warm-up."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pixelrl.agents.agent import Agent
from pixelrl.backend.compute import Compute
from pixelrl.backend.cuda_graph import EAGER_CALLS
from pixelrl.backend.recording import CALLS_TO_SETTLE
from pixelrl.backend.transfer import CPU
from pixelrl.build.agent import make_agent, own_classes
from pixelrl.build.memory import batch_size
from pixelrl.build.replay import make_feed, make_ring
from pixelrl.errors import InputError, shorten
from pixelrl.replay.feeds import ReplayFeed
from pixelrl.settings.config import Config
from pixelrl.spec import EnvSpec
from pixelrl.support.plugins import blaming
from pixelrl.support.streams import Streams
from pixelrl.support.terminal import note

MADE_UP_STEPS = 8


def made_up_batch(config: Config, agent: Agent, size: int) -> Any:
    """From a ring of noise, by the very way that the run's batches will take."""
    spec, rng, steps = agent.spec, np.random.default_rng(0), MADE_UP_STEPS if agent.replays else size
    device = agent.compute.device if agent.compute.device.type == "cuda" else CPU
    ring = make_ring(spec, steps + 1, device=device, last_actions=config.last_actions)
    for step in range(steps + 1):
        frame = spec.for_each(lambda part: (rng.random(part.shape) * (255 if part.is_image else 1)).astype(part.dtype))
        ring.write(frame, np.zeros(spec.state_size), spec.random_action(rng) if step else None, 0.0, False)
    feed = make_feed(config, agent, ring, Streams(0))
    feed = replace(feed, batch_size=size) if isinstance(feed, ReplayFeed) else replace(feed, steps=size)
    return next(feed.batches(1))


def calls_until_played(compute: Compute) -> int:
    return CALLS_TO_SETTLE + (EAGER_CALLS if compute.device.type == "cuda" else 0)


def _rehearse(config: Config, agent: Agent) -> bool:
    """Act and update until all is compiled and recorded, and say whether updates are. Then undo all that."""
    tensors, streams = {name: tensor.clone() for name, tensor in agent.tensors().items()}, agent.streams.state()
    batch, calls = made_up_batch(config, agent, batch_size(config)), calls_until_played(agent.compute)
    updater = agent.updater
    for _ in range(2):
        agent.updates = 0
        agent.update(batch, 0)
    # Which of the actor and the targets are due follows from the count of updates, and each case is recorded apart.
    counts = {0, 1, updater.actor_every, updater.target_every} if updater.recordings.playing else set()
    for count in sorted(counts) * calls:
        agent.updates = count
        agent.update(batch, 0)
    for _ in range(calls):
        agent.acting.act([agent.spec.blank()] * config.envs, 0, [0])
    agent.restore(tensors)
    agent.streams.restore(streams)
    agent.updates = 0
    return updater.recordings.playing


def make_rehearsed_agent(config: Config, spec: EnvSpec, size: int, compute: Compute, streams: Streams) -> Agent:
    """An agent that has shown that it can update. If it cannot when compiled or recorded, it runs as plain Python."""
    own, start = own_classes(config), streams.state()
    agent = make_agent(config, spec, size, compute, streams)
    try:
        with blaming(own):
            recorded = _rehearse(config, agent)
    except (torch.OutOfMemoryError, MemoryError):
        raise InputError(f"An update ran out of memory. Lower --batch-size from {config.batch_size}.") from None
    except Exception as error:
        if not compute.compiles and not compute.records:
            raise
        streams.restore(start)
        agent = make_rehearsed_agent(config, spec, size, replace(compute, compiles=False, records=False), streams)
        cause = shorten(str(error.__cause__ or error).partition("\n")[0], 200)
        note(f"Updates are neither compiled nor recorded, which is slower: {cause}.")
        return agent
    if own:  # a user's class may hold state that is no tensor, and the rehearsal would have moved that on
        rehearsed, agent = agent, make_agent(config, spec, size, compute, streams)
        agent.updater.recordings.explained = rehearsed.updater.recordings.explained
        agent.acting.recordings.explained = rehearsed.acting.recordings.explained
    agent.updater.recorded = recorded
    return agent
