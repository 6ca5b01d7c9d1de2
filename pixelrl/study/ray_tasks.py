"""Starting a study's runs on Ray, and following them and the cluster's nodes."""

import logging
import math
import os
import socket
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray

from pixelrl.errors import InputError, TrainingError
from pixelrl.study.jobs import SETTINGS, Job
from pixelrl.study.worker import run_here
from pixelrl.support.terminal import note

RETRIES = 5
SECONDS_BETWEEN_LOOKS = 0.5
SECONDS_TO_ANSWER = 10
SECONDS_TO_SAVE = 60


def connect(address: str) -> None:
    host, _, port = address.removeprefix("ray://").rpartition(":")
    try:
        if host:  # Ray itself would go on trying for many minutes
            socket.create_connection((host.strip("[]"), int(port)), SECONDS_TO_ANSWER).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(
            f"Cannot join a Ray cluster at {address} ({' '.join(str(error).split())})."
            " Run `ray start --head`, or run this on a node of a cluster and give its head's --address."
        ) from None


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]


def _run_from(directory: Path, folder: Path, device: str, threads: int) -> None:
    for needed in (directory, folder / SETTINGS):
        if not needed.exists():
            raise InputError(f"The node {socket.gethostname()} has no {needed}. Work in a folder that all nodes share.")
    os.chdir(directory)  # where the grid's relative paths and the user's modules are
    run_here(folder, device=device, threads=str(threads))


@dataclass
class Task:
    job: Job
    device: str
    threads: int
    needs: Mapping[str, float]
    """What to reserve for it, under Ray's names."""
    reference: Any = None
    ended: bool = False

    def start(self) -> None:
        # A fresh worker for each run. One that dies is replaced, and resumes.
        options = {"num_cpus": self.needs["CPU"], "num_gpus": self.needs["GPU"], "memory": self.needs["memory"]}
        self.reference = _REMOTE.options(**options).remote(Path.cwd(), self.job.folder.path, self.device, self.threads)

    def fits(self, node: Mapping[str, Any]) -> bool:
        return all(node["Resources"].get(name, 0) >= amount for name, amount in self.needs.items())


_REMOTE: Any = ray.remote(max_calls=1, max_retries=RETRIES)(_run_from)


class Tasks:
    """It keeps up to `workers` of them on the cluster."""

    def __init__(self, tasks: Sequence[Task], workers: int) -> None:
        self.waiting, self.workers = deque(tasks), workers
        self.started: list[Task] = []
        self.nodes: dict[str, str] = {}
        self.unmet_needs: set[str] = set()
        self.looked_at = -math.inf

    def look_if_due(self) -> None:
        if time.monotonic() - self.looked_at < SECONDS_BETWEEN_LOOKS:
            return
        self._wait(0)
        while self.waiting and len(self.started) < self.workers:
            self.started.append(task := self.waiting.popleft())
            task.start()
        self._tell_of(live_nodes())
        self.looked_at = time.monotonic()

    def _wait(self, seconds: float) -> None:
        if references := [task.reference for task in self.started]:
            ended = set(ray.wait(references, num_returns=len(references), timeout=seconds)[0])
            for task in self.started:
                task.ended = task.reference in ended
            self.started = [task for task in self.started if not task.ended]

    def _tell_of(self, nodes: Sequence[Mapping[str, Any]]) -> None:
        addresses = {node["NodeID"]: node["NodeManagerAddress"] for node in nodes}
        for lost in self.nodes.keys() - addresses.keys():
            note(f"Ray has lost the node {self.nodes[lost]}. In some minutes its runs resume from their checkpoints.")
        unmet = {
            f"{task.needs['CPU']} CPUs, {task.needs['GPU']:g} GPUs and {task.needs['memory'] / 1e9:g} GB"
            for task in self.started
            if not any(map(task.fits, nodes))
        }
        for needs in unmet - self.unmet_needs:
            note(f"Runs wait until a node with {needs} joins. Or lower the grid's threads, --gpus or --memory-gb.")
        self.nodes, self.unmet_needs = addresses, unmet

    def cancel(self) -> None:
        """Each run saves first. Ray would kill its worker as soon as this process left the cluster."""
        for task in self.started:
            ray.cancel(task.reference)
        self._wait(SECONDS_TO_SAVE)


@dataclass
class RayHandle:
    task: Task
    tasks: Tasks

    def done(self) -> bool:
        self.tasks.look_if_due()
        return self.task.ended

    def exception(self) -> BaseException | None:
        try:
            ray.get(self.task.reference)
        except ray.exceptions.RayTaskError as error:
            return TrainingError(str(error.cause) or repr(error.cause))
        except ray.exceptions.RayError as error:
            return error
        return None
