"""Updates on made-up batches before a run starts. What cannot work then fails at once, and not after the warm-up."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pixelrl.agents.agent import Agent
from pixelrl.backend.cuda_graph import EAGER_CALLS
from pixelrl.core import Batch, RolloutBatch
from pixelrl.settings.options import ActorDelay, Horizons, OffPolicySettings, PPOSettings
from pixelrl.spec import PartSpec
from pixelrl.support.streams import Streams

SMALL_BATCHES = (2, 4, 6)


def made_up_batch(agent: Agent, size: int) -> Batch | RolloutBatch:
    config, spec, side, device = agent.config, agent.spec, agent.policy.input_size, agent.compute.device
    generator = torch.Generator().manual_seed(0)

    def views_of(part: PartSpec) -> Tensor:
        shape = (config.views, size, *part.stacked(spec.frame_stack, side))
        levels = torch.randint(256, shape, generator=generator, dtype=torch.uint8).to(device)
        return levels if part.is_image else levels / 255

    def stacks() -> Any:
        return spec.for_each(views_of)

    def column(*shape: int) -> Tensor:
        return torch.zeros(size, *shape, device=device)

    if config.has(PPOSettings):
        return RolloutBatch(stacks()[0], stacks(), column(spec.action_size), column(), column(), stacks()[0], column())
    heads = config.part(Horizons).discount_heads
    return Batch(
        stacks(),
        column(spec.action_size),
        column(len(spec.member_sizes) or heads),
        column(heads),
        stacks(),
        None if config.strong_view == "none" else stacks(),
        *(column(spec.state_size) if spec.state_size else None for _ in range(2)),
    )


def batch_size(agent: Agent) -> int:
    config = agent.config
    return (
        min(config.batch_size, config.part(PPOSettings).rollout_steps) if config.has(PPOSettings) else config.batch_size
    )


def rehearse(agent: Agent) -> None:
    """Update and act until all is compiled and recorded. Then put the agent's tensors and streams back."""
    tensors, streams = {name: each.clone() for name, each in agent.networks.tensors().items()}, agent.streams
    agent.streams = Streams(0)
    batch, calls = (
        made_up_batch(agent, batch_size(agent)),
        EAGER_CALLS + 1 if agent.compute.device.type == "cuda" else 2,
    )
    agent.update(batch, 0)
    # Which of the actor and the targets are due follows from the count of updates, and each case is recorded apart.
    counts = {0, 1, agent.config.part(ActorDelay).actor_every, agent.config.part(OffPolicySettings).target_every}
    for count in sorted(counts) * calls if agent.replaying else ():
        agent.updates = count
        agent.update(batch, 0)
    for _ in range(calls):
        agent.act(agent.spec.blank(), 0)
    agent.networks.restore(tensors)
    agent.streams, agent.updates = streams, 0


def _bytes_held(agent: Agent, size: int) -> int:
    """The batch, and what the largest backward pass of an update on it needs at once."""
    batch = made_up_batch(agent, size)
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
    return max(passes) + sum(column.nbytes for column in batch if column is not None)


def update_bytes(agent: Agent) -> np.poly1d:
    """The least that an update takes, by batch size: a quadratic, for contrastive losses. It spoils the agent."""
    return np.poly1d(np.polyfit(SMALL_BATCHES, [_bytes_held(agent, size) for size in SMALL_BATCHES], 2))
