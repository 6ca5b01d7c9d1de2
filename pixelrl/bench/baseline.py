"""DrQ-v2 at its published sizes, as one would first write it in PyTorch. It shares no code with pixelrl's agents.

Its replay is in memory, which is quicker than the original's files.
"""

import copy
from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pixelrl.core import Array
from pixelrl.envs.render.gl import choose_backend

SIZE, STACK, REPEAT, PAD = 84, 3, 2, 4
BATCH, FEATURES, HIDDEN, MAPS = 256, 50, 1024, 32 * 35 * 35
N_STEP, GAMMA, TAU, LR, STD, CLIP = 3, 0.99, 0.01, 1e-4, 0.5, 0.3
STEPS_PER_UPDATE = 2
CAPACITY = 2000


class StockEnv:
    """A suite task through `physics.render`, as stacks `[9, 84, 84]`."""

    def __init__(self, task: str) -> None:
        choose_backend()
        from dm_control import suite

        self.env = suite.load(*task.split("-"), task_kwargs={"random": 1})
        self.action_size = self.env.action_spec().shape[0]
        self.frames: deque[Array] = deque(maxlen=STACK)

    def see(self, times: int) -> Array:
        self.frames.extend([self.env.physics.render(SIZE, SIZE, camera_id=0).transpose(2, 0, 1).copy()] * times)
        return np.concatenate(self.frames)

    def reset(self) -> Array:
        self.env.reset()
        return self.see(STACK)

    def step(self, action: Array) -> tuple[Array, float, bool]:
        steps = [self.env.step(action) for _ in range(REPEAT)]
        return self.see(1), sum(step.reward for step in steps), steps[-1].last()


def convolutions() -> nn.Sequential:
    later = (layer for _ in range(3) for layer in (nn.Conv2d(32, 32, 3), nn.ReLU()))
    return nn.Sequential(nn.Conv2d(3 * STACK, 32, 3, stride=2), nn.ReLU(), *later, nn.Flatten())


def trunk() -> nn.Sequential:
    return nn.Sequential(nn.Linear(MAPS, FEATURES), nn.LayerNorm(FEATURES), nn.Tanh())


def mlp(inputs: int, outputs: int) -> nn.Sequential:
    hidden = (nn.Linear(inputs, HIDDEN), nn.ReLU(inplace=True), nn.Linear(HIDDEN, HIDDEN), nn.ReLU(inplace=True))
    return nn.Sequential(*hidden, nn.Linear(HIDDEN, outputs))


class TwinCritic(nn.Module):
    def __init__(self, action_size: int) -> None:
        super().__init__()
        self.trunk = trunk()
        self.heads = nn.ModuleList(mlp(FEATURES + action_size, 1) for _ in range(2))

    def forward(self, maps: Tensor, action: Tensor) -> Tensor:
        inputs = torch.cat([self.trunk(maps), action], dim=1)
        return torch.cat([head(inputs) for head in self.heads], dim=1)


def random_shift(images: Tensor) -> Tensor:
    """By bilinear sampling of a padded image, which is DrQ-v2's way."""
    padded = F.pad(images, (PAD,) * 4, mode="replicate")
    side = SIZE + 2 * PAD
    centres = (2 * torch.arange(SIZE, device=images.device) + 1) / side - 1
    grid = torch.stack(torch.meshgrid(centres, centres, indexing="xy"), dim=-1)
    offsets = torch.randint(2 * PAD + 1, (len(images), 1, 1, 2), device=images.device) * 2 / side
    return F.grid_sample(padded, grid + offsets, align_corners=False)


class Baseline:
    def __init__(self, task: str, device: torch.device) -> None:
        self.env, self.device = StockEnv(task), device
        self.encoder = convolutions().to(device)
        self.actor = nn.Sequential(trunk(), mlp(FEATURES, self.env.action_size), nn.Tanh()).to(device)
        self.critic = TwinCritic(self.env.action_size).to(device)
        self.target = copy.deepcopy(self.critic)
        self.critic_adam = torch.optim.Adam([*self.encoder.parameters(), *self.critic.parameters()], LR)
        self.actor_adam = torch.optim.Adam(self.actor.parameters(), LR)
        self.obs = self.env.reset()
        self.recent: deque[tuple[Array, Array, float]] = deque(maxlen=N_STEP)
        self.replay: deque[tuple[Any, ...]] = deque(maxlen=CAPACITY)
        for _ in range(N_STEP):
            self.step()

    def noisy_action(self, maps: Tensor, clip: float) -> Tensor:
        action: Tensor = self.actor(maps)
        action = action + (STD * torch.randn_like(action)).clamp(-clip, clip)
        return action + (action.clamp(-1, 1) - action).detach()

    @torch.no_grad()
    def step(self) -> None:
        maps = self.encoder(torch.from_numpy(self.obs[None]).to(self.device) / 255 - 0.5)
        action = self.noisy_action(maps, np.inf)[0].cpu().numpy()
        next_obs, reward, last = self.env.step(action)
        self.recent.append((self.obs, action, reward))
        if len(self.recent) == N_STEP:
            total = sum(GAMMA**k * step[2] for k, step in enumerate(self.recent))
            self.replay.append((*self.recent[0][:2], np.float32(total), next_obs))
        if last:
            self.recent.clear()
        self.obs = self.env.reset() if last else next_obs

    def update(self) -> None:
        rows = [self.replay[index] for index in np.random.randint(len(self.replay), size=BATCH)]
        obs, action, reward, next_obs = (torch.from_numpy(np.stack(c)).to(self.device) for c in zip(*rows, strict=True))
        maps = self.encoder(random_shift(obs.float()) / 255 - 0.5)
        with torch.no_grad():
            next_maps = self.encoder(random_shift(next_obs.float()) / 255 - 0.5)
            target = reward + GAMMA**N_STEP * self.target(next_maps, self.noisy_action(next_maps, CLIP)).amin(1)
        self.critic_adam.zero_grad()
        (self.critic(maps, action) - target[:, None]).square().mean(0).sum().backward()
        self.critic_adam.step()

        maps = maps.detach()
        self.actor_adam.zero_grad()
        (-self.critic(maps, self.noisy_action(maps, CLIP)).amin(1).mean()).backward()
        self.actor_adam.step()
        for slow, quick in zip(self.target.parameters(), self.critic.parameters(), strict=True):
            slow.data.lerp_(quick.data, TAU)

    def cycle(self) -> int:
        for _ in range(STEPS_PER_UPDATE):
            self.step()
        self.update()
        return STEPS_PER_UPDATE * REPEAT
