"""Following jobs on Slurm. It asks `squeue`, since not every cluster has the accounting that submitit relies on."""

import getpass
import math
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from pixelrl.errors import TrainingError
from pixelrl.study.worker import run_here
from pixelrl.support.terminal import note

JOB_NAME = "pixelrl"
SECONDS_BETWEEN_LOOKS = 20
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

    def _ended(self) -> bool:
        return bool(self.job.paths.result_pickle.exists() or self.queue.last_state(self.job.job_id))

    def done(self) -> bool:
        self.queue.look_if_due()
        return self._ended()

    def exception(self) -> BaseException | None:
        if self.job.paths.result_pickle.exists():
            error: BaseException | None = self.job.exception()
            return error
        state = self.queue.last_state(self.job.job_id) or GONE
        if state == GONE and shutil.which("sacct"):
            state = self.job.get_info(mode="force").get("State") or GONE
        return TrainingError(f"Slurm's job {self.job.job_id} ended: {state}.{ADVICE.get(state, '')}")

    def cancel(self) -> None:
        if not self._ended():
            self.job.cancel(check=False)
