"""The two probes: of a task's frames, and of a run's encoder."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from pixelrl.augment.compose import augmentation_of_parts
from pixelrl.backend.compute import choose_compute
from pixelrl.backend.kernels import in_use
from pixelrl.backend.process import torch_threads
from pixelrl.backend.transfer import batch_of_one
from pixelrl.build.agent import input_size, make_encoder
from pixelrl.build.memory import PROCESS_BYTES, memory_limit
from pixelrl.core import Array
from pixelrl.envs.env import Env
from pixelrl.envs.gym.simulator import GymSimulator
from pixelrl.envs.make import make_env
from pixelrl.errors import InputError
from pixelrl.imaging.resizing import fit
from pixelrl.probe.regression import in_batches, make_reader, regress
from pixelrl.probe.samples import FEWEST_SAMPLES, play
from pixelrl.runs.policy import open_policy
from pixelrl.settings.config import Config
from pixelrl.settings.environment import EnvSetup

Shares = dict[str, Array]
"""For each named part of the state, the share of variance explained of each of its numbers."""


def state_sizes(env: Env) -> dict[str, int]:
    """The parts of `simulator.state()`, in its order."""
    if isinstance(env.simulator, GymSimulator):
        return {name: spaces.flatdim(space) for name, space in env.simulator.observer.state_spaces.items()}
    return {name: np.size(value) for name, value in env.simulator.observations().items()}  # type: ignore[attr-defined]


def by_part(shares: Array, env: Env) -> Shares:
    sizes = state_sizes(env)
    return dict(zip(sizes, np.split(shares, np.cumsum(list(sizes.values()))[:-1]), strict=True))


def check_samples(count: int, bytes_each: int) -> None:
    if count < FEWEST_SAMPLES:
        raise InputError(f"--samples {count} is too few to hold some episodes out. Give at least {FEWEST_SAMPLES}.")
    if count * bytes_each > memory_limit() - PROCESS_BYTES:
        raise InputError(f"{count:,} samples would take {count * bytes_each / 1e9:.1f} GB. Lower --samples.")


@contextmanager
def opened(config: Config, setup: EnvSetup, seed: int) -> Iterator[Env]:
    """The environment of a task that can be probed. Meanwhile torch is seeded, and has the C++ operations."""
    if config.parsed_task.kind == "function":
        raise InputError("This run's environment is a Python function or object. Only a registered task can be probed.")
    if config.real_time:
        raise InputError(
            f"This run drives {config.task} by the clock, and the probe would send it thousands of random actions."
            " Probe a run on a simulator."
        )
    if config.obs == "state":
        raise InputError("This run learnt from the state, and has no encoder to probe. Name a run from pixels.")
    with closing(make_env(setup, "evaluation")) as env:
        if not len(env.simulator.state()):
            raise InputError(
                f"{config.task} observes only images, so there is no state to compare them with."
                " Add the state to its observation, in a Dict."
            )
        compute = choose_compute(config.changed(device="cpu", precision="float32", compile="auto"))
        with torch.random.fork_rng(devices=[]), torch_threads(1), in_use(compute.kernels):
            torch.default_generator.manual_seed(seed)
            yield env


def probe_frames(config: Config, count: int, updates: int) -> Shares:
    """A new encoder is taught the state itself, from random play, under the config's augmentation."""
    rng, size = np.random.default_rng(config.seed), input_size(config)
    with opened(config, config.environment, config.seed) as env:
        check_samples(count, sum(part.nbytes for part in env.spec.parts))
        augment, encoder = augmentation_of_parts(config.aug, env.spec), make_encoder(config, env.spec, size)
        features = encoder(fit(batch_of_one(env.spec.blank()), size)).shape[1]
        samples = play(env, None, count, rng)
        network = nn.Sequential(encoder, make_reader(features, config.trunk_size, samples.states.shape[1]))

        def seen(rows: Array) -> Tensor:
            stacks = samples.stacks(rows)
            return augment(stacks, rng) if network.training else fit(stacks, size)

        return by_part(regress(network, seen, samples, updates, rng), env)


def probe_run(
    run: Path, task: str | None, seed: int, count: int, updates: int, allow_imports: bool
) -> dict[str, Shares]:
    """The run's encoder stays as it is, and only a reader is taught. There is a result for each way of playing."""
    stored, policy = open_policy(run, allow_imports, "task")

    def encoded(stacks: Tensor) -> Tensor:
        return policy.seeing(fit(stacks, stored.input_size))

    config, rng, results = stored.config, np.random.default_rng(seed), {}
    if task not in (None, config.task):
        raise InputError(f"This run is of {config.task}, not {task}. Leave out --task.")
    # The environment keeps the run's seed, from which some tasks draw their dynamics.
    with opened(config, stored.environment, seed) as env:
        one = encoded(batch_of_one(env.spec.blank()))
        check_samples(count, one.nbytes + sum(part.nbytes for part in env.spec.parts))
        features = torch.empty(count, one.shape[1])
        for name, player in (("own play", policy), ("random actions", None)):
            samples = play(env, player, count, rng)
            for rows in in_batches(np.arange(count)):
                features[rows] = encoded(samples.stacks(rows))
            reader = make_reader(features.shape[1], config.trunk_size, samples.states.shape[1])
            results[name] = by_part(regress(reader, features.__getitem__, samples, updates, rng), env)
    return results
