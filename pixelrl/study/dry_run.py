"""Listing a study's runs, with estimates of their time and disk."""

import math
import operator
import time
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from pixelrl.backend.compute import choose_compute
from pixelrl.build.memory import replay_bytes
from pixelrl.build.trainer import make_unwatched_trainer
from pixelrl.settings.agents import FIELDS
from pixelrl.settings.config import Config
from pixelrl.study.jobs import Job
from pixelrl.support.terminal import print_table
from pixelrl.training.timing import frames_per_second, train_cycle

ESTIMATE_SECONDS = 0.3
ALL_ESTIMATES_SECONDS = 5
START_SECONDS = 5
EVERY_AUGMENTATION = {"strong_after": 0, "aug_until": 0}
"""The slowest part of a run is timed, so that the estimate errs on the long side."""
# The settings that can change a run's speed: whole numbers and choices, and of the fractions only one.
SET_THE_SPEED = ["updates_per_step"] + [
    name
    for name, field in FIELDS.items()
    if field.annotation is not float and name not in ("seed", *EVERY_AUGMENTATION) and not name.endswith("frames")
]


class Cost(NamedTuple):
    frames_per_second: float
    agent_bytes: int
    timed: bool = True


def _work(config: Config) -> tuple[Any, ...]:
    return tuple(map((vars(config) | config.options).get, SET_THE_SPEED))


def _timed(job: Job, local: bool) -> Cost:
    config = job.config.changed(warmup_frames=0, replay_capacity=1000, device=job.config.device if local else "cpu")
    config = config.changed(**EVERY_AUGMENTATION)
    with ExitStack() as cleanup:
        compute = replace(choose_compute(config.machine), compiles=False)  # torch.compile would take a minute
        trainer = make_unwatched_trainer(config, compute, cleanup, job.folder)
        speed = frames_per_second(partial(train_cycle, trainer), ESTIMATE_SECONDS, trainer.learner.wait)
        return Cost(speed, sum(tensor.nbytes for tensor in trainer.agent.networks.tensors().values()))


def _by_the_clock(config: Config) -> Cost:
    """A real machine is not tried. An arm that sets it no pace is given no time."""
    return Cost(config.real_time * config.action_repeat or math.inf, agent_bytes=0)


def _costs(jobs: Sequence[Job], local: bool) -> dict[tuple[Any, ...], Cost]:
    """For a few seconds, it times whichever is least like those already timed. The rest borrow from the most alike."""
    distinct = {_work(job.config): job for job in jobs}
    costs: dict[tuple[Any, ...], Cost] = {}
    likeness = dict.fromkeys(distinct, -1)
    deadline = time.monotonic() + ALL_ESTIMATES_SECONDS
    while likeness and (not costs or time.monotonic() < deadline):
        del likeness[chosen := min(likeness, key=likeness.__getitem__)]
        costs[chosen] = _timed(distinct[chosen], local)
        for work, best in likeness.items():
            if (shared := sum(map(operator.eq, work, chosen))) > best:
                likeness[work], costs[work] = shared, costs[chosen]._replace(timed=False)
    return costs


def list_runs(jobs: Sequence[Job], left: Sequence[Job], workers: int, local: bool, machines: Collection[str]) -> None:
    to_train = {job.folder for job in left if not job.trained}
    costs = _costs([job for job in left if job.folder in to_train and job.config.task not in machines], local)
    unfinished = {job.folder for job in left}
    rows, minutes, gigabytes = [], 0.0, 0.0
    for job in jobs:
        config, estimate = job.config, ["evaluate" if job.folder in unfinished else "finished", "", ""]
        if job.folder in to_train:
            cost, done = _by_the_clock(config) if config.task in machines else costs[_work(config)], job.frames_done()
            duration = (START_SECONDS + (config.frames - done) / cost.frames_per_second) / 60
            disk = (replay_bytes(config) + 2 * cost.agent_bytes) / 1e9
            minutes, gigabytes = minutes + duration, gigabytes + disk
            estimate = ["resume" if done else "new", f"{'~' * (not cost.timed)}{duration:.1f}", f"{disk:.2f}"]
        rows.append([config.task, job.arm, config.seed, config.pixels, f"{config.frames:,}", *estimate])
    print_table(("task", "arm", "seed", "pixels", "frames", "status", "minutes", "GB"), rows)
    if not all(cost.timed for cost in costs.values()):
        print("A run marked ~ was not timed, and is given the speed of the most similar one that was.")
    if machines:
        print(f"{', '.join(sorted(machines))} was not opened. Its minutes follow from real-time, and leave out resets.")
    print(
        f"{len(left)} of {len(jobs)} runs to do: about {minutes / workers:.0f} minutes, {workers} at a time at this"
        f" machine's speed and without evaluation, and {gigabytes:.1f} GB without --drop-replay."
    )
