"""Judges a change against the default, by the area under its curves on a fixed panel of tasks and seeds.

    python experiments/panel/judge.py larger-batch batch-size=128 updates-per-step=1

README.md, beside this file, says how to read the result.
"""

import argparse
import csv
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import yaml

from pixelrl.support.terminal import print_table

GRID = Path(__file__).with_name("grid.yaml")
DEFAULT = "default"
KINDS = ("training", "evaluation")
# The six tasks where the recipe is weakest count twice. The other two are there to show what a change breaks.
WEIGHTS = dict.fromkeys(
    ("acrobot-swingup", "cheetah-run", "hopper-hop", "quadruped-run", "quadruped-walk", "walker-run"), 2
)


def setting(text):
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write a setting as NAME=VALUE, not {text}")
    return name.replace("_", "-"), value


def run_study(folder, shared, change, workers):
    """`pixelrl ablate` does only the runs that are left, so the default's are trained once for all changes."""
    grid = yaml.safe_load(GRID.read_text())
    grid["base"] |= dict(shared)
    grid["arms"] = {folder.name: dict(change)}
    grid_file = folder.with_name(f"{folder.name}.yaml")
    if grid_file.exists() and folder.exists() and yaml.safe_load(grid_file.read_text()) != grid:
        sys.exit(f"{folder} was run with other settings, which {grid_file} has. Choose another name or --out.")
    grid_file.parent.mkdir(parents=True, exist_ok=True)
    grid_file.write_text(yaml.safe_dump(grid))
    command = [sys.executable, "-m", "pixelrl", "ablate", grid_file, "--out", folder, "--drop-replay"]
    if workers:
        command += ["--workers", workers]
    if status := subprocess.run(command).returncode:
        sys.exit(status)


def read_curves(folder):
    """For each task, seed and kind of curve: rows of frames, return and seconds."""
    curves = defaultdict(list)
    with open(folder / "data/curves.csv", newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            point = [float(row[column]) for column in ("frames", "return", "seconds")]
            curves[row["task"], int(row["seed"]), row["kind"]].append(point)
    return {key: np.array(points) for key, points in curves.items()}


def areas(*curves):
    """Each curve's mean height, over the frames that all of them cover."""
    first, last = max(curve[0, 0] for curve in curves), min(curve[-1, 0] for curve in curves)
    if first > last:
        sys.exit("Two curves have no frames in common. Give both studies one budget, with --both frames=N.")
    frames = np.linspace(first, last, 10_000)
    return [np.interp(frames, curve[:, 0], curve[:, 1]).mean() for curve in curves]


def weighted_gain(gains, weights):
    """The weighted mean of `gains[task, seed]`, and its standard error from the spread between each task's seeds."""
    shares = np.divide(weights, sum(weights))
    variances = gains.var(axis=1, ddof=1) / gains.shape[1]
    return shares @ gains.mean(axis=1), np.sqrt(shares**2 @ variances)


def judge(default, changed):
    panel = yaml.safe_load(GRID.read_text())["grid"]
    tasks, seeds = panel["task"], panel["seed"]
    weights = [WEIGHTS.get(task, 1) for task in tasks]
    for kind in KINDS:
        # [task, seed, study]
        both = np.array([[areas(default[task, s, kind], changed[task, s, kind]) for s in seeds] for task in tasks])
        gains = both[..., 1] - both[..., 0]
        rows = [
            (task, weight, *(f"{area:.0f}" for area in pairs.mean(axis=0)), *(f"{gain:+.0f}" for gain in by_seed))
            for task, weight, pairs, by_seed in zip(tasks, weights, both, gains, strict=True)
        ]
        print_table(("task", "weight", "default", "changed", *(f"gain, seed {seed}" for seed in seeds)), rows)
        gain, error = weighted_gain(gains, weights)
        print(f"Area under the {kind} curves: a weighted gain of {gain:+.0f}, with a standard error of {error:.0f}.")
    before, after = (
        sum(study[task, seed, "evaluation"][-1, 2] for task in tasks for seed in seeds) for study in (default, changed)
    )
    print(f"The runs took {after / 60:.1f} minutes in all, and the default's {before / 60:.1f}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", help=f"The change's folder in --out. `{DEFAULT}` runs only the default.")
    parser.add_argument("change", nargs="*", type=setting, metavar="NAME=VALUE", help="None for a change of code.")
    parser.add_argument(
        "--both", nargs="+", type=setting, default=[], metavar="NAME=VALUE", help="For the default too."
    )
    parser.add_argument("--out", type=Path, default=Path("runs/panel"))
    parser.add_argument("--workers", metavar="N", help="Runs at once; by default what fits.")
    options = parser.parse_args()
    default, changed = options.out / DEFAULT, options.out / options.name
    if changed == default and options.change:
        parser.error(f"give the change another name than {DEFAULT}")
    if changed != default and not options.change and not (default / "data/curves.csv").exists():
        parser.error(f"a change of code needs the default's runs: run `{DEFAULT}` first, without that change")

    # The change goes first, so that a mistyped setting is refused at once.
    if changed != default:
        run_study(changed, options.both, options.change, options.workers)
    run_study(default, options.both, [], options.workers)
    if changed != default:
        judge(read_curves(default), read_curves(changed))


if __name__ == "__main__":
    main()
