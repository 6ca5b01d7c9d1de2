"""Tune two settings, and give up early on the runs that trail. It needs `pip install optuna`.

python tune_with_optuna.py [TRIALS [FRAMES]]
"""

import sys

import optuna

import pixelrl


class Pruning(pixelrl.Callback):
    def __init__(self, trial: optuna.Trial) -> None:
        self.trial, self.pruned = trial, False

    def on_evaluation(self, run, score):
        self.trial.report(score, run.frames)
        self.pruned = self.trial.should_prune()
        return self.pruned


def tune(trials: int, pruner: optuna.pruners.BasePruner, **settings: object) -> optuna.Study:
    def score(trial: optuna.Trial) -> float:
        pruning = Pruning(trial)
        result = pixelrl.train(
            lr=trial.suggest_float("lr", 1e-4, 3e-3, log=True),
            discount=trial.suggest_float("discount", 0.9, 0.99),
            seed=100 + trial.number,  # so that the winner is not tuned to one seed. Report it on others.
            callbacks=[pruning],
            **settings,
        )
        if pruning.pruned:
            raise optuna.TrialPruned
        return result.score

    study = optuna.create_study(direction="maximize", pruner=pruner, sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(score, n_trials=trials)
    return study


if __name__ == "__main__":
    trials, frames = int(sys.argv[1]) if sys.argv[1:] else 20, sys.argv[2] if sys.argv[2:] else "100k"
    print(tune(trials, optuna.pruners.MedianPruner(), task="cartpole-swingup", frames=frames).best_params)
