"""Evaluating during training. It has its own environments and random streams, so it changes no weight."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pixelrl.envs.base import BaseEnv
from pixelrl.envs.episodes import Evaluation, play_episodes
from pixelrl.imaging.sheets import write_png
from pixelrl.settings.groups import EvaluationSettings
from pixelrl.settings.visual_shifts import UNSHIFTED, VisualShift
from pixelrl.spec import Step
from pixelrl.storage.run_folder import RunFolder
from pixelrl.storage.scores import scene
from pixelrl.support.numbers import rounded, score_text, success_text
from pixelrl.support.terminal import note
from pixelrl.training.callbacks import Callback
from pixelrl.training.inspection import Inspection
from pixelrl.training.loop import Trainer
from pixelrl.training.traces import Traces

ByShift = dict[VisualShift, list[BaseEnv]]
"""The unshifted one comes last, as its row must in eval.csv."""


def tag_suffix(shift: VisualShift) -> str:
    return "" if shift == UNSHIFTED else f"_{shift}"


@dataclass
class Evaluator(Callback):
    settings: EvaluationSettings
    every: int
    seed: int
    budget: int
    envs: ByShift
    open_for_the_score: Callable[[], ByShift] | None
    """If the last evaluation is on other frames than the earlier ones."""
    at_each_step: Callable[[Trainer], None]
    """An evaluation can take minutes, and a signal should not wait for it."""
    score_is_outdated: bool
    """A resume has asked for other episodes than those of the stored score."""

    def on_step(self, run: Trainer) -> None:
        # If training's environment is the only one, an evaluation waits for the end of its episode.
        free = run.between_episodes or not self.envs[UNSHIFTED][0].is_only_one
        if free and run.progress.passed(self.every, run.progress.evaluated_at):
            self.evaluate(run, is_last=run.frames >= self.budget)

    on_start = on_step  # the run may have been stopped in an evaluation

    def on_end(self, run: Trainer) -> None:
        is_void = self.score_is_outdated or run.progress.score_is_provisional
        if run.progress.evaluated_at < run.frames or not run.frames or is_void:
            self.evaluate(run, is_last=True)

    def evaluate(self, run: Trainer, is_last: bool) -> None:
        run.learner.wait()
        run.learner.losses.check()
        with run.clock.stopped():
            if is_last and self.open_for_the_score:
                self.envs, self.open_for_the_score = self.open_for_the_score(), None
            # All are played before any is logged, so that a run which is stopped meanwhile logs none.
            played = {shift: self._play(run, envs) for shift, envs in self.envs.items()}
            for shift, (result, _) in played.items():
                self._log(run, shift, result)
            traces = {tag_suffix(shift): own for shift, (_, own) in played.items()}
            Inspection(run, self.seed).log(traces, self.settings.log_images)
        result, progress = played[UNSHIFTED][0], run.progress
        progress.score, progress.evaluated_at, self.score_is_outdated = rounded(result.score), run.frames, False
        progress.score_is_provisional = self.open_for_the_score is not None
        outcome = score_text(progress.score) + success_text(result.success_rate)
        note(f"{run.frames:>9,} frames {run.seconds:7.0f} s   score {outcome}")
        run.tell("on_evaluation", progress.score)

    def _play(self, run: Trainer, envs: list[BaseEnv]) -> tuple[Evaluation, Traces]:
        traces = Traces()

        def watch(env: BaseEnv, episode: int, step: Step) -> None:
            self.at_each_step(run)
            traces.add(env, episode, step)

        return play_episodes(run.agent.policy, envs, self.settings.eval_episodes, watch), traces

    def _log(self, run: Trainer, shift: VisualShift, result: Evaluation) -> None:
        logs, frames, returns = run.logs, run.frames, result.returns
        mean, suffix = float(np.mean(returns)), tag_suffix(shift)
        logs.rows("eval_episodes.csv", [(frames, shift, i, rounded(value)) for i, value in enumerate(returns)])
        summary = (frames, round(run.seconds, 2), shift, rounded(mean), rounded(float(np.std(returns))), len(returns))
        logs.evaluation(summary, result.success_rate)
        run.log_scalar(f"eval/return{suffix}", mean)
        if result.success_rate is not None:
            run.log_scalar(f"eval/success_rate{suffix}", result.success_rate)
        if run.agent.spec.images:
            path = scene(shift, self.settings.backgrounds, self.settings.gb_data).picture_in(RunFolder(run.out))
            write_png(path, self.envs[shift][0].picture)
