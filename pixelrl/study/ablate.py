"""Running a grid: check all of it, do what is left, and report."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pixelrl.errors import InputError
from pixelrl.settings.presets import PRESETS, Preset
from pixelrl.storage.run_folder import RunFolder
from pixelrl.storage.study_file import read_manifest
from pixelrl.study.checks import check_jobs, environment_kept, with_tasks_opened
from pixelrl.study.dry_run import list_runs
from pixelrl.study.executors import EXECUTORS, Resources, local_workers
from pixelrl.study.grid import Grid, read_grid
from pixelrl.study.jobs import Job, plan, write_manifest
from pixelrl.study.more_seeds import next_round, refuse_undecidable, with_added_seeds
from pixelrl.study.watching import Watch
from pixelrl.support.terminal import note, progress_bar

POLL_SECONDS = 1.0


def execute(jobs: Sequence[Job], resources: Resources, out: Path, drop_replay: bool, deadline: float) -> list[Job]:
    """Returns those that failed. At the deadline, on the monotonic clock, the ones that still run are stopped."""
    for job in jobs:
        job.prepare()
    failed = []
    with EXECUTORS[resources.executor](jobs, resources, out) as handles, progress_bar() as bar:
        running, watch = dict(enumerate(jobs)), Watch(jobs, bar)
        while running and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            for index in [index for index in running if handles[index].done()]:
                job, handle = running.pop(index), handles[index]
                count = f"[{len(jobs) - len(running)}/{len(jobs)}]"
                if job.finished:
                    note(f"{count} finished {job}")
                    if drop_replay:
                        job.drop_replay()
                else:
                    failed.append(job)
                    note(f"{count} FAILED {job}: {job.mark_failed(handle.exception() or 'stopped')} See {job.log}")
            watch.show(list(running.values()))
    return failed


@dataclass
class Study:
    grid: Grid
    out: Path
    presets: dict[str, Preset]
    resources: Resources
    drop_replay: bool
    keep_stale: bool
    deadline: float

    def jobs(self, added_seeds: dict[str, int]) -> list[Job]:
        return plan(with_added_seeds(self.grid, added_seeds), self.out, self.keep_stale)

    def run(self, jobs: Sequence[Job], left: Sequence[Job], added_seeds: dict[str, int]) -> list[Job]:
        """Returns the jobs that failed."""
        write_manifest(self.out, jobs, self.presets, added_seeds, self.keep_stale)
        only_scored = sum(job.trained for job in left)
        remark = f" {only_scored} need only be evaluated." if only_scored else ""
        note(f"{len(left)} of {len(jobs)} runs to do.{remark}")
        for job in jobs:
            if self.drop_replay and job.trained:
                job.drop_replay()
        if not self.grid.machines:
            return execute(left, self.resources, self.out, self.drop_replay, self.deadline) if left else []
        for number, job in enumerate(left, 1):
            if time.monotonic() < self.deadline:
                note(f"Run {number} of {len(left)}, alone: {job}")
                if failed := execute([job], self.resources, self.out, self.drop_replay, self.deadline):
                    note("A run on a real machine has failed, so no other is started. Check the machine.")
                    return failed
        return []

    def add_seeds(self, jobs: Sequence[Job], added_seeds: dict[str, int], failed: list[Job]) -> list[Job]:
        """Run rounds of more seeds while a comparison is open and there is time. Returns all the jobs that failed."""
        local = self.resources.executor == "local"
        workers = local_workers(jobs, self.resources) if local else self.resources.workers or 1
        while time.monotonic() < self.deadline:
            if failed and self.grid.machines:
                return failed
            if not (grown := next_round(self.out, added_seeds, workers)):
                note("No comparison is left that more seeds could decide.")
                return failed
            note(f"More seeds for: {', '.join(arm for arm in grown if grown[arm] > added_seeds.get(arm, 0))}.")
            # A run that was planned before keeps its folder, even if the user has edited their code since.
            planned = {(job.arm, job.config.task, job.config.seed): job for job in jobs if not job.kept_although}
            more = [planned.get((job.arm, job.config.task, job.config.seed), job) for job in self.jobs(grown)]
            _say_what_is_stale([job for job in more if job not in jobs])
            left = [job for job in more if job not in failed and not job.finished]
            failed_now = self.run(more, left, grown)
            failed = failed + failed_now
            if not failed_now and not all(job.finished for job in left):
                # The runs that end first are no fair sample, so a round that was cut short does not count at all.
                write_manifest(self.out, jobs, self.presets, added_seeds, self.keep_stale)
                break
            jobs, added_seeds = more, grown
        note("The time is up. The same command goes on from here.")
        return failed


def _say_what_is_stale(jobs: Sequence[Job]) -> None:
    stale = Counter((job.arm, job.replaces_stale) for job in jobs if job.replaces_stale)
    for (arm, reason), count in stale.items():
        note(f"Stale: {count} of the runs of {arm}, as {reason}. They stay on disk, and new runs take their place.")
    if any("has changed" in reason for _, reason in stale):
        note("If you know that the change does not matter, stop this and add --keep-stale.")
    for reason, count in Counter(job.kept_although for job in jobs if job.kept_although).items():
        note(f"{count} of the runs are kept, although {reason}.")


def _say_what_differs_from_the_grid(jobs: Sequence[Job]) -> None:
    _say_what_is_stale(jobs)
    for (arm, reason), count in Counter((job.arm, job.other_logging()) for job in jobs).items():
        if reason:
            note(f"Logged otherwise, and still counted: {count} of the runs of {arm}, as {reason}.")


def _for_one_machine(resources: Resources, task: str) -> Resources:
    """A scheduler would start its runs side by side, and start them again when nobody is watching."""
    if resources.executor != "local" or (resources.workers or 1) > 1:
        raise InputError(
            f"With real-time, {task} is taken for one real machine, and its runs take turns on this computer."
            " Leave out --executor and --workers."
        )
    return resources._replace(workers=1)


def ablate(
    grid_file: Path,
    out: Path,
    resources: Resources,
    dry_run: bool,
    drop_replay: bool,
    hours: float | None = None,
    keep_stale: bool = False,
) -> int:
    """With `hours`, it adds seeds until every comparison is decided or that time is up."""
    deadline = time.monotonic() + 3600 * (hours or math.inf)
    out, local = out.absolute(), resources.executor == "local"
    if RunFolder(out).holds_run():
        raise InputError(f"{out} holds a single run. Choose another --out for the study.")
    stored = read_manifest(out)
    grid, added_seeds = read_grid(grid_file, PRESETS | stored.presets), stored.added_seeds
    if grid.machines:
        resources = _for_one_machine(resources, min(grid.machines))
    if hours:
        refuse_undecidable(grid)
        added_seeds = {cell.arm: 0 for cell in grid.cells} | added_seeds
    used = {cell.config.preset: PRESETS[cell.config.preset] for cell in grid.cells}
    for name, preset in used.items():
        if replace(stored.presets.get(name, preset), opened_tasks={}) != preset:
            note(f"The preset {name} has changed, and this study keeps the values that it began with.")
    kept = used | stored.presets
    if (presets := with_tasks_opened(kept, grid)) != kept:
        grid = read_grid(grid_file, presets)
    study = Study(grid, out, presets, resources, drop_replay, keep_stale, deadline)
    jobs = study.jobs(added_seeds)
    left = [job for job in jobs if not job.finished]
    for job in left:
        if job.folder.policy.exists() and not job.trained and not (job.folder / "checkpoint").exists():
            raise InputError(
                f"The replay of {job} was dropped, so it cannot go further. Restore frames, or use a new --out."
            )
    with environment_kept():
        check_jobs(left, local, grid.machines)
        _say_what_differs_from_the_grid(jobs)
        if dry_run:
            workers = local_workers(left, resources) if left and local else resources.workers
            list_runs(jobs, left, workers or max(len(left), 1), local, grid.machines)
            return 0

    from pixelrl.report.page import report  # a dry run need not wait for matplotlib

    with RunFolder(out).lock():
        failed = study.run(jobs, left, added_seeds)
        if hours:
            failed = study.add_seeds(jobs, added_seeds, failed)
        print(report(out))
    if failed:
        note(f"{len(failed)} of the runs failed. The same command tries them again.")
    return 1 if failed else 0
