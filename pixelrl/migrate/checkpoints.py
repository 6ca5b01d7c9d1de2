"""A checkpoint, from any format to today's."""

from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from pixelrl.migrate.environments import migrated_position
from pixelrl.migrate.settings import migrated

if TYPE_CHECKING:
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


def _with_lanes(loop: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one environment, whose episode was part of the run's progress."""
    progress = dict(loop["progress"])
    lane = {name: progress.pop(name) for name in ("episode_return", "episode_began")}
    return loop | {"progress": progress, "lanes": [lane | {"env": loop["env"], "starts": 1}]}


def _by_job(loop: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Format 2 did not keep the collector's state apart from the learner's, and counted no episode's frames."""
    progress, episodes = dict(loop["progress"]), []
    for lane in loop["lanes"]:
        frames = lane.get("earlier_frames", 0)
        episode = {"total_reward": lane["episode_return"], "starts": lane["starts"], "began": lane["episode_began"]}
        episodes.append(episode | {"frames": frames})
        if not isinstance(lane["env"].get("requested"), int):
            episodes[-1]["frames"] += settings["action_repeat"] * len(lane["env"]["actions"])
        elif lane["starts"] >= settings["episode_starts"]:  # it had just ended
            episodes[-1] = {}
    learner = {"updates": loop["updates"], "owed": 0, "losses": {}, "reward_scale": loop.get("reward_scale", {})}
    return {
        "seconds": progress.pop("seconds"),
        "log_sizes": progress.pop("log_sizes"),
        "progress": progress,
        "learner": learner,
        "collector": {"episodes": episodes, "positions": [lane["env"] for lane in loop["lanes"]]},
        "streams": loop["streams"],
    }


def manifest(stored: dict[str, Any], version: int) -> dict[str, Any]:
    settings, loop = migrated(stored["settings"], version), stored["loop"]
    if version <= 1:
        loop = _with_lanes(loop)
    if version <= 2:
        loop = _by_job(loop, settings)
    if version <= 3:  # nothing could be frozen, or be given another rate, along the way
        loop = loop | {"learner": loop["learner"] | {"controls": {"frozen": {}, "rates": {}, "rates_in_force": {}}}}
        positions = list(map(migrated_position, loop["collector"]["positions"]))
        loop = loop | {"collector": loop["collector"] | {"positions": positions}}
    return stored | {"settings": settings, "loop": loop}


def replay_chunk(chunk: dict[str, Tensor], columns: dict[str, Tensor]) -> dict[str, Tensor]:
    """Format 1 kept a team's views in one column, and a chunk of it may be part of any later checkpoint."""
    names = [name for name in columns if name.startswith("frames")]
    if "frames" in chunk and chunk["frames"].ndim > columns[names[0]].ndim:
        return chunk | dict(zip(names, chunk["frames"].unbind(1), strict=True))
    return chunk


def _by_name(stored: dict[str, Tensor], agent: "Agent") -> dict[str, Tensor]:
    """In format 1 each network was one flat tensor."""
    named = {}
    for name, part in agent.networks.parts().items():
        if not any(key.partition(".")[0] == name for key in stored):
            continue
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
        if f"{name}.steps" in stored:
            named[f"{name}.adam.steps"] = stored[f"{name}.steps"]
    return named


def agent_tensors(stored: dict[str, Tensor], version: int, agent: "Agent") -> dict[str, Tensor]:
    return _by_name(stored, agent) if version <= 1 else stored
