"""Updates on made-up batches before a run starts. What cannot work then fails at once, and not after the warm-up."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from pixelrl.agents.agent import Agent
from pixelrl.backend.compute import Compute
from pixelrl.backend.cuda_graph import EAGER_CALLS
from pixelrl.backend.recording import CALLS_TO_SETTLE
from pixelrl.backend.transfer import CPU
from pixelrl.build.agent import make_agent, own_classes
from pixelrl.build.memory import PROCESS_BYTES, memory_limit, refuse_oversized_batch, replay_bytes
from pixelrl.build.replay import make_feed, make_ring
from pixelrl.errors import InputError, shorten
from pixelrl.replay.feeds import ReplayFeed
from pixelrl.settings.config import Config
from pixelrl.spec import EnvSpec
from pixelrl.support.plugins import blaming
from pixelrl.support.streams import Streams
from pixelrl.support.terminal import note

MADE_UP_STEPS = 8
SMALL_BATCHES = (2, 4, 6)
SURELY_FITTING_BATCH = 512


def batch_size(config: Config) -> int:
    return int(min(config.batch_size, config.options.get("rollout_steps", config.batch_size)))


def made_up_batch(config: Config, agent: Agent, size: int) -> Any:
    """From a ring of noise, by the very way that the run's batches will take."""
    spec, rng, steps = agent.spec, np.random.default_rng(0), MADE_UP_STEPS if agent.off_policy else size
    ring = make_ring(spec, steps + 1, device=agent.compute.device if agent.compute.device.type == "cuda" else CPU)
    for step in range(steps + 1):
        frame = spec.for_each(lambda part: (rng.random(part.shape) * (255 if part.is_image else 1)).astype(part.dtype))
        ring.write(frame, np.zeros(spec.state_size), spec.random_action(rng) if step else None, 0.0, False)
    feed = make_feed(config, agent, ring, Streams(0))
    feed = replace(feed, batch_size=size) if isinstance(feed, ReplayFeed) else replace(feed, steps=size)
    return next(feed.batches(1))


def _rehearse(config: Config, agent: Agent) -> None:
    """Update and act until all is compiled and recorded. Then put the agent's tensors and streams back."""
    tensors = {name: tensor.clone() for name, tensor in agent.networks.tensors().items()}
    streams, batch = agent.streams, made_up_batch(config, agent, batch_size(config))
    agent.streams = agent.acting.streams = Streams(0)
    calls = CALLS_TO_SETTLE + (EAGER_CALLS if agent.compute.device.type == "cuda" else 0)
    agent.update(batch, 0)
    # Which of the actor and the targets are due follows from the count of updates, and each case is recorded apart.
    counts = {0, 1, agent.actor_every, config.options.get("target_every", 1)} if agent.recorded else set()
    for count in sorted(counts) * calls:
        agent.updates = count
        agent.update(batch, 0)
    for _ in range(calls):
        agent.acting.act([agent.spec.blank()] * config.envs, 0, [0])
    agent.networks.restore(tensors)
    agent.streams = agent.acting.streams = streams
    agent.updates = 0


def _check_playback(config: Config, agent: Agent) -> None:
    """A user's layers may use calls of PyTorch's that a tape cannot repeat. This spoils the agent."""
    batch, live = made_up_batch(config, agent, batch_size(config)), agent.networks.tensors()
    start, outcomes = {name: tensor.clone() for name, tensor in live.items()}, []
    for records in (True, False):
        agent.compute = agent.compute if records else replace(agent.compute, records=False)
        agent.networks.restore(start)
        agent.streams, agent.updates = Streams(0), 0
        with torch.random.fork_rng(devices=[]):
            agent.update(batch, 0)
        outcomes.append([tensor.clone() for tensor in live.values()])
    if not all(torch.allclose(a, b, rtol=0, atol=0, equal_nan=True) for a, b in zip(*outcomes, strict=True)):
        raise RuntimeError("a recording of it gives other weights")


def make_rehearsed_agent(config: Config, spec: EnvSpec, size: int, compute: Compute, streams: Streams) -> Agent:
    """An agent that has shown that it can update. If it cannot when compiled or recorded, it runs as plain Python."""
    own = own_classes(config)
    agent = make_agent(config, spec, size, compute, streams)
    try:
        with blaming(own):
            _rehearse(config, agent)
        if not agent.recorded:
            agent.compute = compute = replace(compute, records=False)
        elif own and compute.device.type == "cpu":
            _check_playback(config, agent)
    except (torch.OutOfMemoryError, MemoryError):
        raise InputError(f"An update ran out of memory. Lower --batch-size from {config.batch_size}.") from None
    except Exception as error:
        if not compute.compiles and not compute.records:
            raise
        agent = make_rehearsed_agent(config, spec, size, replace(compute, compiles=False, records=False), streams)
        cause = shorten(str(error.__cause__ or error).partition("\n")[0], 200)
        note(f"Updates are neither compiled nor recorded, which is slower: {cause}.")
        return agent
    # A user's class may hold state that is no tensor, and the rehearsal would have moved that on.
    return make_agent(config, spec, size, compute, streams) if own else agent


def _bytes_held(config: Config, agent: Agent, size: int) -> int:
    """The batch, and what the largest backward pass of an update on it needs at once."""
    batch = made_up_batch(config, agent, size)
    held: dict[int, int] = {}
    passes = [0]

    def keep(tensor: Tensor) -> Tensor:
        held[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    def use(tensor: Tensor) -> Tensor:
        passes.append(sum(held.values()))
        held.clear()
        return tensor

    agent.updates = 0
    with torch.autograd.graph.saved_tensors_hooks(keep, use):
        agent.update(batch, 0)
    return max(passes) + sum(column.nbytes for column in tree_leaves(batch) if column is not None)


def check_batch(config: Config, spec: EnvSpec, size: int, device: torch.device) -> None:
    """Refuse a batch that cannot fit. Its need is a quadratic through three small ones, as contrastive losses' is."""
    if config.batch_size <= SURELY_FITTING_BATCH:
        return
    plain = make_agent(config, spec, size, Compute(CPU), Streams(0))
    with blaming(own_classes(config)):
        needs = [_bytes_held(config, plain, small) for small in SMALL_BATCHES]
    on_host = memory_limit() - PROCESS_BYTES - replay_bytes(config, spec)
    room = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else on_host
    refuse_oversized_batch(batch_size(config), np.poly1d(np.polyfit(SMALL_BATCHES, needs, 2)), room)
