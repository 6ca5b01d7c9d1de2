"""Settings and helpers that the tests share."""

import sys
from pathlib import Path

import numpy as np
import torch
import yaml
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import pixelrl
from pixelrl.backend.compute import Compute
from pixelrl.build.agent import input_size, make_agent
from pixelrl.bundle import with_last_actions
from pixelrl.core import Batch
from pixelrl.settings.resolve import resolve, setting_names
from pixelrl.spec import EnvSpec, PartSpec
from pixelrl.support.files import read_rows
from pixelrl.support.streams import Streams

ROOT = Path(__file__).parents[1]
PIXELRL = [sys.executable, "-m", "pixelrl"]
TINY = {"image_size": 16, "hidden_size": 16, "batch_size": 8, "eval_episodes": 1, "log_images": False, "device": "cpu"}
TINY |= {"threads": 1}  # the tests themselves fill the cores
TINY |= {"lr_decay_frames": 0}  # so that a run which is cut short and extended equals a whole one
CARTPOLE = TINY | {"task": "cartpole-swingup", "frames": 400, "warmup_frames": 200, "max_episode_frames": 120}
CARTPOLE |= {"render": "lean", "render_size": 0}  # or each run would end with an evaluation on slow stock frames
# So that retuning the preset moves no count.
CARTPOLE |= {"action_repeat": 4, "updates_per_step": 0.25, "episode_starts": 1}


def for_agent(agent, **settings):
    """A toy task that suits the agent, and those of the settings that it has."""
    task = {"qr-dqn": "DiscreteSpot-v0", "maddpg": "Team-v0"}.get(agent, "Spot-v0")
    names = setting_names({"agent": agent} | settings)
    return {"agent": agent, "task": f"gym:toys:{task}"} | {k: v for k, v in settings.items() if k in names}


def grid_file(text="", **sections):
    Path("grid.yaml").write_text(text or yaml.safe_dump(sections, sort_keys=False))
    return Path("grid.yaml")


def flags(settings):
    return [text for name, value in settings.items() for text in (f"--{name}", str(value))]


def weights(run):
    return load_file(run / "policy.safetensors")


def same_weights(one, other):
    first, second = weights(one), weights(other)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def events(run):
    return EventAccumulator(str(run / "tb"), size_guidance={"scalars": 0, "images": 0}).Reload()


def history(run):
    """All that a run logged, but for times."""
    tables = {name: read_rows(run / name) for name in ("train.csv", "eval.csv", "eval_episodes.csv")}
    logged = {name: [row | {"seconds": None} for row in rows] for name, rows in tables.items()}
    board = events(run)
    for tag in board.Tags()["scalars"]:
        logged[tag] = [(event.step, None if "speed" in tag else event.value) for event in board.Scalars(tag)]
    return logged


def toy_agent(agent="tqc", actuators=1, dtype=torch.float32, spec=None, compute=None, **settings):
    """In plain PyTorch, unless `compute` says otherwise."""
    views = 1 if settings.get("obs") == "state" or agent == "ppo" else 2  # one would hide a mix-up of views and rows
    config = resolve(TINY | {"agent": agent, "views": views} | settings)
    shape = (3,) if config.obs == "state" else (config.image_size, config.image_size, 3)
    fields = {
        "parts": (PartSpec("observation", shape),),
        "frame_stack": config.frame_stack,
        "low": (-1,) * actuators,
        "high": (1,) * actuators,
        "actions": "grid" if agent == "qr-dqn" else "continuous",
        "state_size": 4 * config.options.get("state_critic", False),
        "member_sizes": (1,) * actuators if agent == "maddpg" else (),
    }
    compute = Compute(torch.device("cpu"), dtype, **compute or {})
    made = make_agent(config, EnvSpec(**fields | (spec or {})), input_size(config), compute, Streams(1))
    made.config = config
    return made


def action_for(agent, obs, frames=0):
    agent.acting.refresh()
    return agent.acting.act([obs], frames, [0])[0]


def frame_shape(policy):
    """Of a policy with one part, or of a team's views together."""
    views = policy._spec.private_views
    return (views,) * bool(views) + policy._spec.parts[0].shape


def flat(network):
    return torch.cat([parameter.detach().flatten() for parameter in network.parameters()])


def toy_batch(agent, size=4, seed=0):
    config, generator = agent.config, torch.Generator().manual_seed(seed)

    heads = config.options.get("discount_heads", 1)

    def views_of(part):
        shape = (config.views, size, *part.stacked(config.frame_stack))
        stacks = torch.randint(256, shape, generator=generator, dtype=torch.uint8)
        return stacks if part.is_image else stacks / 255

    def views():
        seen, shape = agent.spec.for_each(views_of), (config.views, size, config.last_actions, agent.spec.action_size)
        return with_last_actions(seen, torch.rand(shape, generator=generator)) if config.last_actions else seen

    action = torch.rand(size, agent.spec.action_size, generator=generator)
    taken = action.round() if agent.spec.actions == "grid" else action
    states = [torch.rand(size, 4, generator=generator) if agent.spec.state_size else None for _ in range(2)]
    return Batch(
        views(),
        taken,
        torch.ones(size, len(agent.spec.member_sizes) or heads),
        torch.full((size, heads), 0.5),
        views(),
        None if config.options.get("strong_aug", "none") == "none" else views(),
        *states,
        last_action=taken.flip(0),
    )


def answer(network, outputs):
    """Make a head give these outputs, whatever its input."""
    (layer,) = (module.output for module in network.modules() if hasattr(module, "output"))
    layer.weight.data.zero_()
    layer.bias.data.copy_(torch.tensor(outputs, dtype=torch.float32).view_as(layer.bias))


# Five steps an episode: the best score is 5, and a blind policy's is 0.
QUICK = TINY | {
    "hidden_size": 32,
    "batch_size": 32,
    "views": 1,
    "frame_stack": 1,
    "frames": 400,
    "warmup_frames": 100,
    "updates_per_step": 0.5,
    "discount": 0.3,
    "n_step": 1,
    "eval_episodes": 20,
    "precision": "float32",
    "explore_frames": 200,
    "rollout_steps": 100,
    "lr": 3e-3,
}


IMAGE = torch.from_numpy(np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8))
SAME = IMAGE.expand(24, 3, -1, -1, -1).contiguous()


def apply(expression, stacks=SAME, seed=0):
    return pixelrl.augmentation(expression)(stacks, np.random.default_rng(seed))
