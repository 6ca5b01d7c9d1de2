"""Submitting jobs to Slurm, and following them.

It asks `squeue`, since not every cluster has the accounting that submitit relies on.
"""

import getpass
import math
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pixelrl.errors import InputError, TrainingError
from pixelrl.study.worker import run_here
from pixelrl.support.terminal import note

JOB_NAME = "pixelrl"
SECONDS_BETWEEN_LOOKS = 20
USUAL_ARRAY_LIMIT = 1001
GONE = "gone from the queue"
# In any other state, such as SUSPENDED or REQUEUE_HOLD, the job may still go on.
ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT", GONE),
}
ADVICE = {"OUT_OF_MEMORY": " Give more --memory-gb.", "TIMEOUT": " Give more --minutes."}


class Requeued:
    """submitit asks `checkpoint` what to requeue. By then the loop has saved, so it is the same call."""

    def __call__(self, folder: Path, threads: int) -> None:
        run_here(folder, threads=str(threads))

    def checkpoint(self, folder: Path, threads: int) -> Any:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, folder, threads)


def largest_array() -> int:
    """A cluster without arrays gives its limit as 0, and submitit sends an array of one as a plain job."""
    config = ""
    if shutil.which("scontrol"):
        config = subprocess.run(["scontrol", "show", "config"], capture_output=True, text=True, check=False).stdout
    limits = re.findall(r"(?:MaxArraySize|max_array_tasks)\s*=\s*(\d+)", config)
    return max(min(map(int, limits), default=USUAL_ARRAY_LIMIT), 1)


def submit_in_arrays(executor: Any, calls: Sequence[tuple[Path, int]], workers: int) -> Iterator[Any]:
    """Gives submitit's job for each call.

    Slurm can limit only the running jobs of one array. So as many arrays run side by side as it takes to occupy the
    workers, and each later one waits for one of those.
    """
    from submitit.core.utils import FailedJobError

    size = largest_array()
    side_by_side = math.ceil(workers / size)
    array_ids: list[str] = []
    for start in range(0, len(calls), size):
        executor.update_parameters(
            array_parallelism=size if workers >= len(calls) else workers // side_by_side,
            dependency=f"afterany:{array_ids[-side_by_side]}" if len(array_ids) >= side_by_side else None,
        )
        try:
            submitted = executor.map_array(Requeued(), *zip(*calls[start : start + size], strict=True))
        except FailedJobError as error:
            advice = "Check --partition, --minutes, --memory-gb and the grid's threads."
            if start:
                advice = (
                    f"It took only the first {start:,}, which are now cancelled. Run fewer seeds or arms at a time."
                )
            raise InputError(f"Slurm refused the jobs. {advice} {error}") from None
        array_ids.append(submitted[0].job_id.partition("_")[0])
        yield from submitted


class Queue:
    """The states of this user's jobs, at the last two looks."""

    def __init__(self) -> None:
        self.looks: list[dict[str, str]] = []
        self.looked_at = -math.inf
        self.answers = True

    def look_if_due(self) -> None:
        if time.monotonic() - self.looked_at < SECONDS_BETWEEN_LOOKS:
            return
        ours = [f"--user={getpass.getuser()}", f"--name={JOB_NAME}"]
        command = ["squeue", "--noheader", "--array", "--all", "--states=all", "--format=%i %T", *ours]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode == 0:
            lines = (line.strip().partition(" ") for line in result.stdout.splitlines())
            # Slurm forgets a job some minutes after it has ended.
            ended = {job_id: state for look in self.looks[-1:] for job_id, state in look.items() if state in ENDED}
            self.looks = [*self.looks[-1:], ended | {job_id: state for job_id, _, state in lines}]
        elif self.answers:
            note(f"squeue fails, so a job that Slurm kills goes unnoticed until it answers: {result.stderr.strip()}")
        self.looked_at, self.answers = time.monotonic(), result.returncode == 0

    def last_state(self, job_id: str) -> str | None:
        """The state in which a job has ended. One that is being requeued passes through such a state, so look twice."""
        states = [look.get(job_id, GONE) for look in self.looks]
        return states[-1] if len(states) == 2 and ENDED.issuperset(states) else None


class SlurmHandle:
    def __init__(self, job: Any, queue: Queue) -> None:
        """`job` is submitit's."""
        self.job, self.queue = job, queue

    def ended(self) -> bool:
        return bool(self.job.paths.result_pickle.exists() or self.queue.last_state(self.job.job_id))

    def done(self) -> bool:
        self.queue.look_if_due()
        return self.ended()

    def exception(self) -> BaseException | None:
        if self.job.paths.result_pickle.exists():
            error: BaseException | None = self.job.exception()
            return error
        state = self.queue.last_state(self.job.job_id) or GONE
        if state == GONE and shutil.which("sacct"):
            state = self.job.get_info(mode="force").get("State") or GONE
        return TrainingError(f"Slurm's job {self.job.job_id} ended: {state}.{ADVICE.get(state, '')}")


def cancel(handles: Sequence[SlurmHandle]) -> None:
    """The last first, or the end of one array would start the next."""
    if job_ids := [handle.job.job_id for handle in reversed(handles) if not handle.ended()]:
        subprocess.run(["scancel", *job_ids], capture_output=True, check=False)
