"""The figures of docs/robot.md: learning with and without demonstrations, and fine-tuning to a knocked camera.

python experiments/learn_on_an_arm.py SEED... > experiments/arm.csv
"""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import gymnasium

import pixelrl

EXAMPLES = Path(__file__).parents[1] / "examples"
OUT = Path("runs/arm")
REGAINED = 0.9
sys.path.insert(0, str(EXAMPLES))

from arm import demonstrate  # noqa: E402


class UntilRegained(pixelrl.Callback):
    def __init__(self, score):
        self.score = score

    def on_evaluation(self, run, score):
        return score >= REGAINED * self.score


def demonstrations(task, knocked):
    folder = OUT / "demonstrations" / f"{task}{'-knocked' * knocked}-v0"
    if not folder.exists():
        with redirect_stdout(sys.stderr):
            demonstrate(f"{task}-v3", folder, knocked)
    return folder


def trained(name, task, seed, shown=True, knocked=False, **settings):
    result = pixelrl.train(
        config=EXAMPLES / "arm.yaml",
        env_args={"name": f"{task}-v3", "camera_knocked": knocked},
        demonstrations=demonstrations(task, knocked) if shown else "",
        seed=seed,
        threads=1,
        out=OUT / f"{task}-{name.replace(' ', '_')}-{seed}",
        **settings,
    )
    print(task, name, seed, result.frames, round(result.seconds), result.score, sep=",", flush=True)
    return result


def main(seeds):
    print("task,run,seed,frames,seconds,success_rate")
    for seed in seeds:
        first = trained("demonstrated", "push", seed)
        knocked = pixelrl.evaluate(
            first.out, lambda name, **_: gymnasium.make("Arm-v0", name=name, camera_knocked=True)
        )
        print("push", "knocked", seed, 0, 0, knocked.score, sep=",", flush=True)
        until_regained = {"knocked": True, "eval_every": 500, "callbacks": [UntilRegained(first.score)]}
        trained("fine-tuned", "push", seed, init_from=first.out, **until_regained)
        trained("learnt anew", "push", seed, **until_regained)
        trained("alone", "push", seed, shown=False)
        trained("demonstrated", "button-press-topdown", seed)
        trained("alone", "button-press-topdown", seed, shown=False)


if __name__ == "__main__":
    main(map(int, sys.argv[1:]))
