"""`pixelrl ablate` and `pixelrl report`."""

import math
from argparse import Namespace
from pathlib import Path

from pixelrl.cli.flags import AddCommand, path, positive
from pixelrl.errors import InputError
from pixelrl.settings.conversion import flag

ONLY_FOR = {
    "gpus": ("slurm", "ray"),
    "memory_gb": ("slurm", "ray"),
    "partition": ("slurm",),
    "minutes": ("slurm",),
    "address": ("ray",),
}


def ablate(options: Namespace) -> int:
    """Run a grid of settings, and report on it."""
    from pixelrl.study.ablate import ablate
    from pixelrl.study.executors import Resources

    if not 0 <= options.gpus <= 64:
        raise InputError(f"--gpus cannot be {options.gpus}: it should be from 0 to 64.")
    if options.until_decided != (options.hours is not None):
        raise InputError("--until-decided and --hours go together. Give both, such as --until-decided --hours 10.")
    if options.until_decided and not 0 < options.hours < math.inf:
        raise InputError(f"--hours cannot be {options.hours}: it should be more than 0.")
    resources = Resources(*(getattr(options, name) for name in Resources._fields))
    for name, executors in ONLY_FOR.items():
        if options.executor not in executors and getattr(options, name) != Resources._field_defaults[name]:
            raise InputError(f"{flag(name)} is for --executor {' or '.join(executors)}. Add that, or leave it out.")
    out = options.out or Path("runs") / options.grid.stem
    return ablate(options.grid, out, resources, options.dry_run, options.drop_replay, options.hours, options.keep_stale)


def report(options: Namespace) -> None:
    """Build a study's page, figures and tables."""
    from pixelrl.report.page import report

    print(report(options.study, options.baseline, options.intervals, options.reference, options.keep_stale))


def add_commands(command: AddCommand) -> None:
    grid = command("ablate", ablate)
    grid.add_argument("grid", type=path, metavar="GRID", help="The grid's YAML file.")
    grid.add_argument("--out", type=path, metavar="DIR", help="By default runs/ and the grid's name.")
    grid.add_argument("--dry-run", action="store_true", help="Check the grid, and list its runs with time and disk.")
    grid.add_argument("--drop-replay", action="store_true", help="Delete the checkpoint of each finished run.")
    grid.add_argument("--keep-stale", action="store_true", help="Keep runs whose code or files have changed since.")
    grid.add_argument("--until-decided", action="store_true", help="Add seeds to the comparisons that are still open.")
    grid.add_argument("--hours", type=float, metavar="H", help="With --until-decided: when to stop at the latest.")
    grid.add_argument("--executor", choices=("local", "slurm", "ray"), default="local")
    grid.add_argument("--workers", type=positive, metavar="N", help="Runs at once; by default what fits.")
    grid.add_argument("--gpus", type=float, default=0, metavar="N", help="Slurm and Ray: GPUs for each run.")
    grid.add_argument("--address", default="auto", help="Ray: the cluster's head.")
    grid.add_argument("--partition", help="Slurm: the partition.")
    grid.add_argument("--minutes", type=positive, default=240, metavar="N", help="Slurm: time until a requeue.")
    grid.add_argument("--memory-gb", type=positive, metavar="N", help="Slurm and Ray: by default what a run needs.")

    page = command("report", report)
    page.add_argument("study", type=path, metavar="DIR", help="A study, or any folder of runs.")
    page.add_argument("--keep-stale", action="store_true", help="Count runs that were made from other code or files.")
    page.add_argument("--baseline", metavar="ARM", help="The arm to compare with; by default the first.")
    page.add_argument(
        "--reference", type=path, metavar="PATH", help="Published scores to show too: a CSV file, or a folder of them."
    )
    page.add_argument(
        "--intervals",
        choices=("t", "bootstrap"),
        default="t",
        help="Of each arm's own scores: Student's, or rliable's, which needs many seeds.",
    )
