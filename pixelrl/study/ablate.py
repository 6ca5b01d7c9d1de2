"""Running a grid: check all of it, do what is left, and report."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pixelrl.errors import InputError
from pixelrl.settings.presets import PRESETS
from pixelrl.storage import sources
from pixelrl.storage.run_folder import RunFolder
from pixelrl.study.checks import check_jobs, environment_kept
from pixelrl.study.dry_run import list_runs
from pixelrl.study.executors import EXECUTORS, Resources, local_workers
from pixelrl.study.grid import read_grid
from pixelrl.study.jobs import Job, plan
from pixelrl.study.manifest import read_manifest, write_manifest
from pixelrl.study.watching import Watch
from pixelrl.support.terminal import note, progress_bar

POLL_SECONDS = 1.0


def execute(jobs: Sequence[Job], resources: Resources, out: Path, drop_replay: bool) -> int:
    """Returns how many failed."""
    for job in jobs:
        job.prepare()
    failures = 0
    with EXECUTORS[resources.executor](jobs, resources, out) as handles, progress_bar() as bar:
        running, watch = dict(enumerate(jobs)), Watch(jobs, bar)
        while running:
            time.sleep(POLL_SECONDS)
            for index in [index for index in running if handles[index].done()]:
                job, handle = running.pop(index), handles[index]
                count = f"[{len(jobs) - len(running)}/{len(jobs)}]"
                if job.finished:
                    note(f"{count} finished {job}")
                    if drop_replay:
                        job.drop_replay()
                else:
                    failures += 1
                    note(f"{count} FAILED {job}: {job.mark_failed(handle.exception() or 'stopped')} See {job.log}")
            watch.show(list(running.values()))
    return failures


def find_stale(jobs: Sequence[Job]) -> list[str]:
    """Each job's reason, which is empty for most."""
    checksums = cache(sources.checksums)
    reasons = [
        job.stale(checksums(sources.source_names(job.config))) if job.folder.policy.exists() else "" for job in jobs
    ]
    for (arm, reason), count in Counter(
        (job.arm, reason) for job, reason in zip(jobs, reasons, strict=True) if reason
    ).items():
        note(f"Stale: {count} of the runs of {arm}, as {reason}. To train one again, delete its folder.")
    return reasons


def ablate(grid_file: Path, out: Path, resources: Resources, dry_run: bool, drop_replay: bool) -> int:
    out, local = out.absolute(), resources.executor == "local"
    if RunFolder(out).holds_run():
        raise InputError(f"{out} holds a single run. Choose another --out for the study.")
    stored = read_manifest(out)["presets"]
    jobs = plan(read_grid(grid_file, PRESETS | stored), out)
    used = {job.config.preset: PRESETS[job.config.preset] for job in jobs}
    for name in (name for name, preset in used.items() if stored.get(name, preset) != preset):
        note(f"The preset {name} has changed, and this study keeps the values that it began with.")
    left = [job for job in jobs if not job.finished]
    for job in left:
        if job.folder.policy.exists() and not job.trained and not (job.folder / "checkpoint").exists():
            raise InputError(
                f"The replay of {job} was dropped, so it cannot go further. Restore frames, or use a new --out."
            )
    with environment_kept():
        check_jobs(left, local)
        stale = find_stale(jobs)
        if dry_run:
            workers = local_workers(left, resources) if left and local else resources.workers
            list_runs(jobs, left, workers or max(len(left), 1), local)
            return 0

    from pixelrl.study.report import report  # a dry run need not wait for matplotlib

    with RunFolder(out).lock():
        write_manifest(out, jobs, stale, used | stored)
        only_scored = sum(job.trained for job in left)
        note(f"{len(left)} of {len(jobs)} runs to do." + f" {only_scored} need only be evaluated." * bool(only_scored))
        for job in jobs:
            if drop_replay and job.trained:
                job.drop_replay()
        failures = execute(left, resources, out, drop_replay) if left else 0
        print(report(out))
    if failures:
        note(f"{failures} of {len(jobs)} runs failed. The same command tries them again.")
    return 1 if failures else 0
