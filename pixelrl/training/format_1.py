"""Reading a checkpoint in format 1, where each network was one flat tensor, and a team's views one column."""

from typing import Any

import torch
from torch import Tensor, nn

from pixelrl.agents.agent import Agent


def _split(flat: Tensor, like: dict[str, Tensor]) -> dict[str, Tensor]:
    pieces = flat.split([each.numel() for each in like.values()]) if like else ()
    return {
        key: piece.as_strided(each.shape, each.stride())
        for (key, each), piece in zip(like.items(), pieces, strict=True)
    }


def _with_a_reward_for_each(flat: Tensor, like: dict[str, Tensor], members: int) -> dict[str, Tensor]:
    """A team's predictor had one output for the reward. Each member's now starts as a copy of that."""
    outputs = [key for key in like if key.startswith("mlp.output.")]
    pieces = _split(flat, like | {key: like[key][..., members - 1 :].contiguous() for key in outputs})
    return pieces | {key: torch.cat([pieces[key][..., :1]] * (members - 1) + [pieces[key]], dim=-1) for key in outputs}


def with_lanes(loop: dict[str, Any]) -> dict[str, Any]:
    """It had one environment, whose episode was part of the run's progress."""
    if "lanes" in loop:
        return loop
    progress = dict(loop["progress"])
    lane = {name: progress.pop(name) for name in ("episode_return", "episode_began")} | {
        "env": loop["env"],
        "starts": 1,
    }
    return loop | {"progress": progress, "lanes": [lane]}


def with_views_apart(chunk: dict[str, Tensor], columns: dict[str, Tensor]) -> dict[str, Tensor]:
    """A chunk of the replay, with the ring's `columns`."""
    names = [name for name in columns if name.startswith("frames")]
    if "frames" in chunk and chunk["frames"].ndim > columns[names[0]].ndim:
        return chunk | dict(zip(names, chunk["frames"].unbind(1), strict=True))
    return chunk


def named_tensors(stored: dict[str, Tensor], agent: Agent) -> dict[str, Tensor]:
    """`stored`, under the names that this agent's tensors have."""
    named = {}
    for name, part in agent.networks.parts().items():
        if not isinstance(part, nn.Module):
            named[name] = stored[name]
            continue
        like: dict[str, Tensor] = dict(part.named_parameters(remove_duplicate=True))
        members = len(agent.spec.member_sizes) if name == "predictor" else 0
        for kind, prefix in (("master", name), ("mean", f"{name}.adam.mean"), ("variance", f"{name}.adam.variance")):
            if (flat := stored.get(f"{name}.{kind}")) is not None:
                pieces = _with_a_reward_for_each(flat, like, members) if members else _split(flat, like)
                named |= {f"{prefix}.{key}": piece for key, piece in pieces.items()}
        # A weight that two layers share has two names, and was stored once.
        first_names = {id(parameter): key for key, parameter in like.items()}
        for key, parameter in part.named_parameters(remove_duplicate=False):
            named[f"{name}.{key}"] = named[f"{name}.{first_names[id(parameter)]}"]
        buffers = [key for key, _ in part.named_buffers() if key in part.state_dict()]
        named |= {f"{name}.{key}": stored[f"{name}.buffer{index}"] for index, key in enumerate(buffers)}
        if name in agent.networks.optimisers:
            named[f"{name}.adam.steps"] = stored[f"{name}.steps"]
    return named
