"""Small environments, settings and helpers that the tests share."""

import sys
from pathlib import Path

import gymnasium
import numpy as np
import torch
import yaml
from gymnasium import spaces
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


class Spot(gymnasium.Env):
    """A dot is on the left or on the right, among clutter. An action towards it earns up to 1."""

    def __init__(self, steps=5, discrete=False, clutter=0, low=-1.0, high=1.0):
        self.observation_space = spaces.Box(0, 255, (16, 16, 3), np.uint8)
        self.action_space = spaces.Discrete(2, start=3) if discrete else spaces.Box(low, high, (1,))
        self.steps, self.discrete, self.clutter = steps, discrete, clutter
        self.image = np.zeros((16, 16, 3), np.uint8)  # reused on purpose
        self.count = 0

    def draw(self):
        self.side = self.np_random.choice([-1, 1])
        self.image[:] = 0
        self.image[..., 1:] = self.np_random.integers(0, self.clutter + 1, (16, 16, 2))
        self.image[6:9, 7 + 4 * self.side : 10 + 4 * self.side, 0] = 255 - self.clutter // 2
        return self.image

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.draw(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        space = self.action_space
        move = 2 * (action - 3) - 1 if self.discrete else (2 * (action - space.low) / (space.high - space.low) - 1)[0]
        reward = float(move * self.side)
        self.count += 1
        return self.draw(), reward, False, self.count >= self.steps, {}


class Team(gymnasium.Env):
    """Two members, each with a dot that only it sees. The second is paid for moving away from its own."""

    def __init__(self):
        self.members = [Spot(), Spot()]
        self.observation_space = spaces.Tuple([member.observation_space for member in self.members])
        self.action_space = spaces.Tuple([member.action_space for member in self.members])

    def reset(self, seed=None, options=None):
        return tuple(member.reset(seed=seed + i)[0] for i, member in enumerate(self.members)), {}

    def step(self, action):
        first, second = (member.step(own) for member, own in zip(self.members, action, strict=True))
        return (first[0], second[0]), 0.0, False, first[3], {"rewards": [first[1], -second[1]]}


class Robot(gymnasium.Env):
    """The goal is the sum of three signs: one in front, one in the wrist's depth, and one in the joints.

    An action earns 1 if it equals a third of that. With any one part unseen, the best is 0.67 a step.
    """

    def __init__(self, discrete=False, reward_scale=1.0):
        self.observation_space = spaces.Dict(
            front=spaces.Box(0, 255, (16, 16, 3), np.uint8),
            wrist=spaces.Box(0, 5, (24, 24)),
            joints=spaces.Box(-np.inf, np.inf, (2,)),
        )
        self.action_space = spaces.Discrete(3, start=-1) if discrete else spaces.Box(-1, 1, (1,))
        self.reward_scale = reward_scale

    def draw(self):
        self.signs = first, second, third = self.np_random.choice([-1, 1], 3)
        front, wrist = np.zeros((16, 16, 3), np.uint8), np.full((24, 24), 4.5, np.float32)
        front[6:9, 7 + 4 * first : 10 + 4 * first, 0] = 255
        wrist[10 + 6 * second : 14 + 6 * second, 10:14] = 0.5
        return {"front": front, "wrist": wrist, "joints": np.float32([1000 + third / 100, 7])}

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.draw(), {}

    def step(self, action):
        reward = self.reward_scale * (1 - abs(np.sum(action) - self.signs.mean()))
        self.count += 1
        return self.draw(), reward, False, self.count >= 5, {}


gymnasium.register("Robot-v0", Robot)
gymnasium.register("Spot-v0", Spot)
gymnasium.register("DiscreteSpot-v0", Spot, kwargs={"discrete": True})
gymnasium.register("Team-v0", Team)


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
