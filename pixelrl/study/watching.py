"""Showing how a study's runs are doing: as bars in a terminal, and otherwise as a line now and then."""

import time
from collections.abc import Sequence

from rich.progress import Progress, TaskID

from pixelrl.study.jobs import Job
from pixelrl.support.numbers import score_text
from pixelrl.support.terminal import note

SECONDS_BETWEEN_LINES = 60
MOST_SHOWN = 16


def _status(job: Job) -> str:
    score = job.folder.latest("eval.csv", "return_mean")
    return f"{job}: " + ("no score yet" if score is None else f"score {score_text(score)}")


class Watch:
    def __init__(self, jobs: Sequence[Job], bar: Progress) -> None:
        self.bar = bar
        self.at_start = {job.folder: job.frames_done() for job in jobs}
        self.total = sum(job.config.frames - self.at_start[job.folder] for job in jobs)
        self.whole = bar.add_task("the study, frames", total=self.total)
        self.rows: list[TaskID] = []
        self.started = self.last_line = time.monotonic()

    def show(self, unfinished: Sequence[Job]) -> None:
        frames = {job.folder: job.frames_done() for job in unfinished if job.begun}
        left = sum(job.config.frames - frames.get(job.folder, self.at_start[job.folder]) for job in unfinished)
        running = [job for job in unfinished if job.folder in frames]
        self.bar.update(self.whole, completed=self.total - left, description=f"{len(unfinished)} runs to go, frames")
        for row in self.rows:
            self.bar.remove_task(row)
        self.rows = [
            self.bar.add_task(_status(job), total=job.config.frames, completed=frames[job.folder], start=False)
            for job in running[:MOST_SHOWN]
        ]
        if self.bar.disable and unfinished and (now := time.monotonic()) - self.last_line >= SECONDS_BETWEEN_LINES:
            self.last_line, done = now, self.total - left
            estimate = f", in about {(now - self.started) * left / done / 60:.0f} minutes" if done > 0 else ""
            note(f"{len(unfinished)} runs to go{estimate}.")
            for job in running[:MOST_SHOWN]:
                note(f"  {_status(job)}, at {frames[job.folder]:,} of {job.config.frames:,} frames")
