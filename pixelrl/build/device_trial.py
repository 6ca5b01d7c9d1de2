"""Holding a card's first updates against the CPU's, before --device auto trusts it with a run."""

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from pixelrl.agents.agent import Agent
from pixelrl.backend.compute import Compute, choose_compute
from pixelrl.backend.transfer import CPU
from pixelrl.build.agent import make_agent
from pixelrl.build.rehearsal import made_up_batch, make_rehearsed_agent
from pixelrl.errors import shorten
from pixelrl.settings.config import Config
from pixelrl.spec import EnvSpec
from pixelrl.support.streams import Streams
from pixelrl.support.terminal import note

UPDATES, BATCH = 3, 32
TOLERANCE = 0.25
"""A share of each quantity's size. It leaves room for bfloat16, and a fault is far outside it."""
SMALL_LOSS = 0.1


def _outcome(agent: Agent, batch: object) -> dict[str, Tensor]:
    """An update's losses, and the size of each network's gradient as its optimiser has noted it."""
    metrics = agent.update(tree_map_only(Tensor, lambda each: each.to(agent.compute.device), batch), 0)
    outcome = {name: value.float().cpu() for name, value in metrics.items() if name.endswith("loss")}
    for name, optimiser in agent.networks.optimisers.items():
        if optimiser.means:
            outcome[f"{name}'s gradient"] = torch.nn.utils.get_total_norm(list(optimiser.means.values())).cpu()
    return outcome


def _difference(config: Config, spec: EnvSpec, size: int, compute: Compute) -> str:
    """Empty if there is none. The card's updates are the compiled and recorded ones, which a run would get."""
    tried = make_rehearsed_agent(config, spec, size, compute, Streams(0))
    plain = make_agent(config, spec, size, Compute(CPU), Streams(0))
    batch = made_up_batch(config, plain, config.batch_size)
    for _ in range(UPDATES):
        tried.restore(plain.tensors())  # so that differences in rounding cannot pile up
        found, random_state = _outcome(tried, batch), torch.get_rng_state()
        expected = _outcome(plain, batch)
        is_random = not torch.equal(random_state, torch.get_rng_state())  # as with dropout, whose draws would differ
        for name, value in expected.items():
            room = TOLERANCE * (value.abs() + SMALL_LOSS * name.endswith("loss"))
            if not found[name].isfinite() or (not is_random and (found[name] - value).abs() > room):
                return f"its {name.replace('_', ' ')} is {found[name]:.3g}, where the CPU's is {value:.3g}"
    return ""


def proven_or_the_cpu(config: Config, spec: EnvSpec, size: int, compute: Compute) -> Compute:
    small = config.changed(
        batch_size=min(config.batch_size, BATCH), rollout_steps=min(config.batch_size, BATCH), epochs=1
    )
    try:
        with torch.random.fork_rng(devices=[]):
            fault = _difference(small, spec, size, compute)
    except Exception as error:  # if the fault is not the card's, the CPU will meet it too, and report it
        fault = shorten(str(error).strip().partition("\n")[0], 200)
    if not fault:
        return compute
    note(f"Going on with the CPU, as an update on {compute.device} went wrong: {fault}. To insist, give --device cuda.")
    return choose_compute(config.changed(device="cpu").machine)
