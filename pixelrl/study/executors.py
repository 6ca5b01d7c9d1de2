"""Where a study's runs happen. Each executor starts them all, and gives a handle for each."""

import logging
import math
import os
import queue
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch

from pixelrl.backend.process import usable_cores
from pixelrl.errors import InputError, TrainingError
from pixelrl.study.jobs import Job
from pixelrl.study.worker import run_here
from pixelrl.support.plugins import require_extra
from pixelrl.training.memory import PROCESS_BYTES, memory_limit, replay_bytes

WORKER_BYTES = 4 * 10**8
BYTES_ON_CARD = 3 * 10**9  # for CUDA itself, and an update at 84 px
RAY_RETRIES = 5
SLURM_REQUEUES = 100


class Resources(NamedTuple):
    executor: str = "local"
    workers: int | None = None
    gpus: float = 0
    address: str = "auto"
    partition: str | None = None
    minutes: int = 240
    memory_gb: int | None = None


class Handle(Protocol):
    def done(self) -> bool: ...

    def exception(self) -> BaseException | None: ...


def threads(jobs: Sequence[Job]) -> int:
    return max(1, *(max(job.config.threads, job.config.envs) for job in jobs))


def memory(jobs: Sequence[Job]) -> int:
    workers = max(job.config.envs * (job.config.envs > 1) for job in jobs)
    return PROCESS_BYTES + workers * WORKER_BYTES + max(replay_bytes(job.config) for job in jobs)


def local_gpus(jobs: Sequence[Job]) -> int:
    return torch.cuda.device_count() if all(job.config.device in ("auto", "cuda") for job in jobs) else 0


def local_workers(jobs: Sequence[Job], resources: Resources) -> int:
    fit = min(usable_cores() // threads(jobs), memory_limit() // memory(jobs))
    if gpus := local_gpus(jobs):  # one simulator cannot keep a card busy, so runs share it
        smallest = min(torch.cuda.get_device_properties(index).total_memory for index in range(gpus))
        fit = min(fit, gpus * max(smallest // (memory(jobs) + BYTES_ON_CARD), 1))
    return min(resources.workers or max(fit, 1), len(jobs))


@contextmanager
def local(jobs: Sequence[Job], resources: Resources, out: Path) -> Iterator[Sequence[Handle]]:
    workers, gpus = local_workers(jobs, resources), local_gpus(jobs)
    seats: queue.SimpleQueue[int] = queue.SimpleQueue()
    for seat in range(workers):
        seats.put(seat)
    processes: list[subprocess.Popen[bytes]] = []

    def run(job: Job) -> None:
        seat = seats.get()
        own_threads = job.config.threads or max(usable_cores() // workers, 1)
        device = f"cuda:{seat % gpus}" if gpus > 1 else job.config.device
        try:
            with job.log.open("ab") as log:
                command = [sys.executable, "-m", "pixelrl.study.worker", str(job.folder.path), str(own_threads), device]
                with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log) as process:
                    processes.append(process)
                    if status := process.wait():
                        raise TrainingError(f"exit status {status}")
        finally:
            seats.put(seat)

    pool = ThreadPoolExecutor(workers)
    try:
        yield [pool.submit(run, job) for job in jobs]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for process in processes:
            process.terminate()  # each writes a checkpoint first
        pool.shutdown()


class Requeued:
    """submitit asks `checkpoint` what to requeue. By then the loop has saved, so it is the same call."""

    def __call__(self, folder: Path) -> None:
        run_here(folder)

    def checkpoint(self, folder: Path) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, folder)


@contextmanager
def slurm(jobs: Sequence[Job], resources: Resources, out: Path) -> Iterator[Sequence[Handle]]:
    require_extra("slurm", "submitit")
    import submitit

    try:
        # A new folder each time: submitit unpickles the results that it finds there.
        executor = submitit.SlurmExecutor(out / "slurm" / str(time.time_ns()), max_num_timeout=SLURM_REQUEUES)
    except RuntimeError:
        raise InputError("Slurm's commands are not on this machine. Use a login node, or --executor local.") from None
    executor.update_parameters(
        job_name="pixelrl",
        partition=resources.partition,
        time=resources.minutes,
        mem=f"{resources.memory_gb or math.ceil(memory(jobs) / 1e9) + 1}G",
        cpus_per_task=threads(jobs),
        gpus_per_node=math.ceil(resources.gpus) or None,
        array_parallelism=resources.workers or len(jobs),
    )
    try:
        handles = executor.map_array(Requeued(), [job.folder.path for job in jobs])
    except submitit.core.utils.FailedJobError as error:
        raise InputError(f"Slurm refused the jobs. Check --partition, --minutes and --memory-gb. {error}") from None
    try:
        yield handles
    finally:
        for handle in handles:
            if not handle.done():
                handle.cancel(check=False)


def _run_from(directory: str, folder: Path, device: str) -> None:
    os.chdir(directory)  # where the grid's relative paths and the user's modules are
    run_here(folder, device=device)


def ray_device(job: Job, resources: Resources) -> str:
    """Ray shows a task all of a node's GPUs, even if it has asked for none."""
    return "cpu" if job.config.device == "auto" and not resources.gpus else job.config.device


@contextmanager
def ray(jobs: Sequence[Job], resources: Resources, out: Path) -> Iterator[Sequence[Handle]]:
    require_extra("ray", "ray")
    import ray

    try:
        ray.init(resources.address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError):
        raise InputError(
            f"No Ray cluster answers at {resources.address}. Run `ray start --head`, or give --address."
        ) from None
    # A fresh worker for each run; one that dies is replaced, and resumes.
    task: Any = ray.remote(max_calls=1, max_retries=RAY_RETRIES, num_cpus=threads(jobs), num_gpus=resources.gpus)
    run = task(_run_from)
    references: list[Any] = []

    def submit(job: Job) -> None:
        references.append(reference := run.remote(os.getcwd(), job.folder.path, ray_device(job, resources)))
        ray.get(reference)

    pool = ThreadPoolExecutor(resources.workers or len(jobs))
    try:
        yield [pool.submit(submit, job) for job in jobs]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for reference in references:
            ray.cancel(reference)
        pool.shutdown()
        ray.shutdown()


Executor = Callable[[Sequence[Job], Resources, Path], AbstractContextManager[Sequence[Handle]]]
EXECUTORS: dict[str, Executor] = {"local": local, "slurm": slurm, "ray": ray}
