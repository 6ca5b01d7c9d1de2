"""Where a study's runs happen. Each executor starts them all, and gives a handle for each."""

import math
import os
import queue
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

import torch

from pixelrl.backend.process import usable_cores
from pixelrl.build.memory import PROCESS_BYTES, memory_limit, replay_bytes
from pixelrl.errors import InputError, TrainingError
from pixelrl.study.jobs import Job
from pixelrl.study.slurm import JOB_NAME, Queue, SlurmHandle, cancel, submit_in_arrays
from pixelrl.support.plugins import require_extra

WORKER_BYTES = 4 * 10**8
BYTES_ON_CARD = 3 * 10**9  # for CUDA itself, and an update at 84 px
THREADS_ON_A_CLUSTER = 4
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
    # Closing our end stops every worker, even one that is only about to start.
    workers_end, our_end = os.pipe()

    def run(job: Job) -> None:
        seat = seats.get()
        own_threads = job.config.threads or max(usable_cores() // workers, 1)
        device = f"cuda:{seat % gpus}" if gpus > 1 else job.config.device
        try:
            with job.log.open("ab") as log:
                command = [sys.executable, "-m", "pixelrl.study.worker", str(job.folder.path), str(own_threads), device]
                if status := subprocess.call(command, stdin=workers_end, stdout=log, stderr=log):
                    raise TrainingError(f"exit status {status}")
        finally:
            seats.put(seat)

    pool = ThreadPoolExecutor(workers)
    try:
        yield [pool.submit(run, job) for job in jobs]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        os.close(our_end)
        pool.shutdown()  # each writes a checkpoint first
        os.close(workers_end)


def cluster_threads(job: Job, cores_of_a_node: int = THREADS_ON_A_CLUSTER) -> int:
    """`threads: 0` means all that a run may use. A run shares its node, so it must ask for a number and keep to it."""
    return job.config.threads or min(THREADS_ON_A_CLUSTER, cores_of_a_node)


def cluster_gigabytes(jobs: Sequence[Job], resources: Resources) -> int:
    return resources.memory_gb or math.ceil(memory(jobs) / 1e9) + 1


@contextmanager
def slurm(jobs: Sequence[Job], resources: Resources, out: Path) -> Iterator[Sequence[Handle]]:
    require_extra("slurm", "submitit")
    import submitit

    if not all(map(shutil.which, ("srun", "sbatch", "squeue", "scancel"))):
        raise InputError("Slurm's commands are not on this machine. Use a login node, or --executor local.")
    # A new folder each time: submitit unpickles the results that it finds there.
    executor = submitit.SlurmExecutor(out / "slurm" / str(time.time_ns()), max_num_timeout=SLURM_REQUEUES)
    own_threads = [cluster_threads(job) for job in jobs]
    executor.update_parameters(
        job_name=JOB_NAME,
        partition=resources.partition,
        time=resources.minutes,
        mem=f"{cluster_gigabytes(jobs, resources)}G",
        cpus_per_task=max(threads(jobs), *own_threads),
        gpus_per_node=math.ceil(resources.gpus) or None,
    )
    handles: list[SlurmHandle] = []
    try:
        slurm_queue, calls = Queue(), [(job.folder.path, each) for job, each in zip(jobs, own_threads, strict=True)]
        for submitted in submit_in_arrays(executor, calls, resources.workers or len(jobs)):
            handles.append(SlurmHandle(submitted, slurm_queue))
        yield handles
    finally:
        cancel(handles)


def ray_device(job: Job, resources: Resources) -> str:
    """Ray shows a task all of a node's GPUs, even if it has asked for none."""
    return "cpu" if job.config.device == "auto" and not resources.gpus else job.config.device


def ray_needs(job: Job, resources: Resources, nodes: Sequence[Mapping[str, float]]) -> tuple[int, dict[str, float]]:
    """The run's threads, and what to reserve for it, under Ray's names. `nodes` has what each node offers."""
    most_cores = int(max(node.get("CPU", 0) for node in nodes))
    own_threads = cluster_threads(job, most_cores or THREADS_ON_A_CLUSTER)
    gigabytes = cluster_gigabytes([job], resources)
    # Ray shares out parts of one GPU, down to a ten-thousandth, but gives more than one only whole.
    gpus = math.ceil(resources.gpus) if resources.gpus > 1 else resources.gpus and max(resources.gpus, 1e-4)
    return own_threads, {"CPU": max(own_threads, job.config.envs), "GPU": gpus, "memory": gigabytes * 10**9}


@contextmanager
def ray(jobs: Sequence[Job], resources: Resources, out: Path) -> Iterator[Sequence[Handle]]:
    require_extra("ray", "ray")
    import ray

    from pixelrl.study.ray_tasks import RayHandle, Task, Tasks, connect, live_nodes

    connect(resources.address)
    with ExitStack() as cleanup:
        cleanup.callback(ray.shutdown)
        nodes = [node["Resources"] for node in live_nodes()]
        each = [Task(job, ray_device(job, resources), *ray_needs(job, resources, nodes)) for job in jobs]
        tasks = Tasks(each, resources.workers or len(jobs))
        cleanup.callback(tasks.cancel)
        yield [RayHandle(task, tasks) for task in each]


Executor = Callable[[Sequence[Job], Resources, Path], AbstractContextManager[Sequence[Handle]]]
EXECUTORS: dict[str, Executor] = {"local": local, "slurm": slurm, "ray": ray}
