"""pixelrl and Stable-Baselines3 from state, at the same settings and budget, as CSV.

    python experiments/compare_with_sb3.py [AGENT ...]
    python experiments/compare_with_sb3.py discrete-ppo > experiments/discrete_ppo/from_state.csv

The first is on Pendulum, and the second on CartPole. Both libraries are scored on the same evaluation episodes.
"""

import sys
import tempfile
from contextlib import closing

import gymnasium
import numpy as np
import torch
from sb3_contrib import TQC
from stable_baselines3 import PPO, SAC, TD3
from stable_baselines3.common.noise import NormalActionNoise

import pixelrl
from pixelrl.envs.base import EPISODE_SPACING
from pixelrl.envs.make import make_env
from pixelrl.storage.run_folder import RunFolder

SEEDS = (1, 2, 3)
HIDDEN = 64
SHARED = {"task": "gym:Pendulum-v1", "obs": "state", "preset": "standard", "hidden_size": HIDDEN, "lr": 1e-3}
SHARED |= {"precision": "float32", "device": "cpu", "threads": 1, "eval_every": 0, "scale_rewards": False}
OFF_POLICY = {"frames": 4500, "warmup_frames": 500, "batch_size": 128, "discount": 0.95, "tau": 0.02}
OFF_POLICY |= {"orthogonal_init": False}
SOFT = OFF_POLICY | {"temperature": 1, "actor_every": 1}
OURS = {
    "sac": SOFT,
    "tqc": SOFT,
    "td3": OFF_POLICY,
    "ppo": {"frames": 30_720, "rollout_steps": 1024, "discount": 0.9, "entropy_weight": 0, "value_clip": 1e9},
}
ON_CARTPOLE = {"discrete-ppo": OURS["ppo"] | {"agent": "ppo", "task": "gym:CartPole-v1", "discount": 0.98}}


def theirs(agent: str, seed: int) -> PPO | SAC | TD3 | TQC:
    env = gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), np.float32(-1), np.float32(1))
    env = gymnasium.make("CartPole-v1") if agent in ON_CARTPOLE else env
    policy = {"net_arch": [HIDDEN, HIDDEN], "activation_fn": torch.nn.ReLU}
    shared = {"policy": "MlpPolicy", "env": env, "learning_rate": 1e-3, "policy_kwargs": policy, "seed": seed}
    if agent.endswith("ppo"):
        return PPO(**shared, n_steps=1024, gamma=(OURS | ON_CARTPOLE)[agent]["discount"], device="cpu")
    shared |= {"learning_starts": 500, "batch_size": 128, "gamma": 0.95, "tau": 0.02, "device": "cpu"}
    if agent == "td3":
        return TD3(**shared, action_noise=NormalActionNoise(np.zeros(1), np.full(1, 0.1)))
    return {"sac": SAC, "tqc": TQC}[agent](**shared)


def their_score(agent: str, run: pixelrl.Result) -> float:
    config = RunFolder(run.out).config()
    model, total = theirs(agent, config.seed).learn(config.frames), 0.0
    with closing(make_env(config.environment, "evaluation")) as env:
        for episode in range(config.eval_episodes):
            step = env.reset(episode * EPISODE_SPACING)
            while not step.last:
                step = env.step(np.ravel(model.predict(step.frame, deterministic=True)[0]))
                total += float(step.reward)
    return total / config.eval_episodes


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("agent,seed,frames,pixelrl,stable_baselines3")
    for agent in sys.argv[1:] or OURS:
        for seed in (*SEEDS, 4, 5, 6) if agent in ON_CARTPOLE else SEEDS:
            with tempfile.TemporaryDirectory() as out:
                run = pixelrl.train(**SHARED | {"agent": agent} | (OURS | ON_CARTPOLE)[agent], seed=seed, out=out)
                print(f"{agent},{seed},{run.frames},{run.score:.0f},{their_score(agent, run):.0f}", flush=True)
