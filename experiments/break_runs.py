"""Break runs on purpose, and see whether `pixelrl diagnose` names each cause, and stays quiet on healthy runs.

    python experiments/break_runs.py runs/broken runs/twenty_tasks held_out > experiments/diagnoses.csv

The second folder is a study of healthy runs. The thresholds were chosen on the set `tuning`.
A run that has finished is not trained again.
"""

import csv
import sys
from pathlib import Path
from statistics import fmean

import gymnasium
from gymnasium.envs.classic_control import PendulumEnv

import pixelrl
from pixelrl.diagnosis.causes import findings
from pixelrl.diagnosis.history import History
from pixelrl.report.results import read_study
from pixelrl.storage.run_folder import RunFolder

BRIEF = {"frames": 20_000, "eval_every": 4000, "eval_episodes": 3, "log_images": False, "threads": 1}
# The highest of 729 noisy values is bootstrapped from, with no lagging target and almost no discount.
UNCHECKED_MAXIMUM = {"agent": "qr-dqn", "quantiles": 1, "layer_norm": False, "tau": 1.0, "discount": 0.999}
UNCHECKED_MAXIMUM |= {"optimiser": "adam", "lr": 0.003, "frames": 10_000, "eval_every": 2500}
DYING_UNITS = {"encoder": "deep", "trunk_size": 50, "prediction_weight": 0.0, "optimiser": "adam", "lr": 0.1}
DYING_UNITS |= {"frames": 7000, "eval_every": 3500, "batch_size": 32}
UNCHECKED_ACTOR = {"agent": "ddpg", "layer_norm": False, "saturation_weight": 0.0, "lr": 0.01, "optimiser": "adam"}
STUCK = {"task": "gym:break_runs:StuckCamera-v0", "frames": 4000, "eval_every": 1000, "updates_per_step": 0.25}


class StuckCamera(PendulumEnv):
    """Its camera sends its first picture for ever."""

    picture = None

    def render(self):
        self.picture = super().render() if self.picture is None else self.picture
        return self.picture


# Each run's planted cause, and its settings.
SETS = {
    "tuning": [
        ("no reward", {"task": "cartpole-swingup_sparse", "max_episode_frames": 40, "frames": 6000}),
        ("tiny foreground", {"task": "point_mass-easy", "image_size": 16}),
        ("overestimated values", {"task": "cheetah-run", **UNCHECKED_MAXIMUM}),
        ("collapsed features", {"task": "cartpole-swingup", **DYING_UNITS}),
        ("harmful augmentation", {"task": "cartpole-swingup", "aug": "shift(pad=24)"}),
        ("saturated actions", {"task": "cartpole-swingup", **UNCHECKED_ACTOR}),
    ],
    "held_out": [
        ("no reward", {"task": "humanoid-walk", "frames": 10_000, "eval_episodes": 1}),
        ("still frames", STUCK),
        ("tiny foreground", {"task": "reacher-hard", "image_size": 16}),
        ("overestimated values", {"task": "walker-walk", **UNCHECKED_MAXIMUM}),
        ("collapsed features", {"task": "pendulum-swingup", **DYING_UNITS}),
        ("harmful augmentation", {"task": "cartpole-balance", "aug": "cutout(min_size=28,max_size=32)"}),
        ("saturated actions", {"task": "reacher-easy", **UNCHECKED_ACTOR}),
        ("still rising", {"task": "finger-spin", "frames": 30_000, "eval_every": 6000}),
    ],
}


def row(name: str, planted: str, folder: RunFolder) -> list[object]:
    run = History.of(folder, config := folder.config())
    named = "; ".join(finding.cause for finding in findings(run))
    return [name, planted, config.task, config.frames, round(fmean(run.scored), 1), run.has_learnt, named]


def main(out: Path, healthy: Path, names: list[str]) -> None:
    table = csv.writer(sys.stdout, lineterminator="\n")
    table.writerow(["set", "planted", "task", "frames", "score", "has_learnt", "named"])
    for name, planted, own in [(each, *run) for each in names for run in SETS[each]]:
        settings = BRIEF | own | {"seed": 1 + list(SETS).index(name)}
        folder = RunFolder(out / name / planted.replace(" ", "_"))
        if not folder.finished(settings["frames"]):
            pixelrl.train(**settings, out=folder.path, resume=True, allow_imports=True)
        table.writerow(row(name, planted, folder))
    table.writerows(row("healthy", "", run.folder) for run in read_study(healthy) if run.scores)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
else:
    gymnasium.register("StuckCamera-v0", StuckCamera, max_episode_steps=200)
