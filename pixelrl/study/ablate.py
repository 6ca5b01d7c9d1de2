"""Running a grid: check all of it, do what is left, and report."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from pixelrl.build import make_trainer
from pixelrl.errors import InputError, shorten
from pixelrl.settings.config import Config
from pixelrl.storage.run_folder import RunFolder
from pixelrl.study.executors import EXECUTORS, Resources, local_workers
from pixelrl.study.grid import read_grid
from pixelrl.study.jobs import Job, plan
from pixelrl.study.report import report
from pixelrl.study.results import write_manifest
from pixelrl.support.terminal import note, print_table, progress_bar
from pixelrl.training import hardware
from pixelrl.training.memory import replay_bytes
from pixelrl.training.timing import frames_per_second, train_cycle

POLL_SECONDS = 1.0
ESTIMATE_SECONDS = 0.3
START_SECONDS = 5


def try_out(job: Job, resources: Resources, timed: bool) -> tuple[float, int]:
    """Build the run, which finds whatever would stop it. Returns its frames a second and its agent's bytes."""
    changes: dict[str, object] = {"warmup_frames": 0}
    if resources.executor != "local":  # this machine is not the one that must have the GPU or the memory
        changes |= {"device": "cpu", "replay_capacity": 1000}
    config = job.config.model_copy(update=changes)
    with ExitStack() as cleanup:
        hardware.use_threads(config.threads)
        try:
            compute = replace(hardware.choose_compute(config), compile=False)  # torch.compile would take a minute
            trainer = make_trainer(config, compute, job.folder, cleanup)
        except InputError as error:
            raise InputError(f"In the arm {shorten(job.arm)} on {config.task}: {error}") from None
        if not timed:
            return 0.0, 0
        train_cycle(trainer)
        speed = frames_per_second(partial(train_cycle, trainer), ESTIMATE_SECONDS)
        return speed, sum(tensor.nbytes for tensor in trainer.agent.tensors().values())


def _without_seed(job: Job) -> Config:
    return job.config.model_copy(update={"seed": 0})


def list_runs(jobs: Sequence[Job], left: Sequence[Job], costs: dict[Config, tuple[float, int]], workers: int) -> None:
    rows, minutes, gigabytes = [], 0.0, 0.0
    for job in jobs:
        config, estimate = job.config, ["finished", "", ""]
        if job in left:
            speed, agent_bytes = costs[_without_seed(job)]
            done = job.frames_done()
            duration = (START_SECONDS + (config.frames - done) / speed) / 60
            disk = (replay_bytes(config) + 2 * agent_bytes) / 1e9
            minutes, gigabytes = minutes + duration, gigabytes + disk
            estimate = ["resume" if done else "new", f"{duration:.1f}", f"{disk:.2f}"]
        rows.append([config.task, job.arm, config.seed, config.pixels, f"{config.frames:,}", *estimate])
    print_table(("task", "arm", "seed", "pixels", "frames", "status", "minutes", "GB"), rows)
    print(
        f"{len(left)} of {len(jobs)} runs to do: about {minutes / workers:.0f} minutes, {workers} at a time at this"
        f" machine's speed and without evaluation, and {gigabytes:.1f} GB without --drop-replay."
    )


def execute(jobs: Sequence[Job], resources: Resources, out: Path, drop_replay: bool) -> int:
    """Returns how many failed."""
    for job in jobs:
        job.prepare()
    failures = frames_ended = 0
    with EXECUTORS[resources.executor](jobs, resources, out) as handles, progress_bar() as bar:
        running = list(zip(jobs, handles, strict=True))
        task = bar.add_task("", total=sum(job.config.frames for job in jobs))
        while running:
            time.sleep(POLL_SECONDS)
            for job, handle in [pair for pair in running if pair[1].done()]:
                running.remove((job, handle))
                frames_ended += job.config.frames
                count = f"[{len(jobs) - len(running)}/{len(jobs)}]"
                if job.finished:
                    note(f"{count} finished {job}")
                    if drop_replay:
                        job.drop_replay()
                else:
                    failures += 1
                    note(f"{count} FAILED {job}: {job.mark_failed(handle.exception() or 'stopped')} See {job.log}")
            frames = frames_ended + sum(job.frames_done() for job, _ in running)
            bar.update(task, completed=frames, description=f"{len(running)} runs to go, frames")
    return failures


def ablate(grid_file: Path, out: Path, resources: Resources, dry_run: bool, drop_replay: bool) -> int:
    out = out.absolute()
    if RunFolder(out).holds_run():
        raise InputError(f"{out} holds a single run. Choose another --out for the study.")
    jobs = plan(read_grid(grid_file), out)
    left = [job for job in jobs if not job.finished]
    for job in left:
        if job.folder.policy.exists() and not (job.folder / "checkpoint").exists():
            raise InputError(
                f"The replay of {job} was dropped, so it cannot go further. Restore frames, or use a new --out."
            )
    distinct = {_without_seed(job): job for job in left}
    costs = {config: try_out(job, resources, timed=dry_run) for config, job in distinct.items()}
    if dry_run:
        workers = local_workers(left, resources) if left and resources.executor == "local" else resources.workers
        list_runs(jobs, left, costs, workers or max(len(left), 1))
        return 0

    with RunFolder(out).lock():
        write_manifest(out, jobs)
        note(f"{len(left)} of {len(jobs)} runs to do.")
        for job in jobs:
            if drop_replay and job.finished:
                job.drop_replay()
        failures = execute(left, resources, out, drop_replay) if left else 0
        print(report(out))
    if failures:
        note(f"{failures} of {len(jobs)} runs failed. The same command tries them again.")
    return 1 if failures else 0
