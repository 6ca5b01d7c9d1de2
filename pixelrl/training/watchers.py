"""The callbacks that tell how training is going: in the logs, and in the terminal."""

from dataclasses import dataclass

import numpy as np
from rich.progress import Progress, TaskID

from pixelrl.diagnosis.history import History
from pixelrl.diagnosis.verdict import verdict
from pixelrl.envs.beat import LATE_SECONDS
from pixelrl.errors import InputError
from pixelrl.settings.config import Config
from pixelrl.storage.run_folder import RunFolder
from pixelrl.support.numbers import rounded
from pixelrl.support.terminal import note
from pixelrl.training.board_settings import opening_summaries
from pixelrl.training.callbacks import Callback
from pixelrl.training.loop import Trainer


@dataclass
class SettingsLog(Callback):
    config: Config

    def on_start(self, run: Trainer) -> None:
        for summary in opening_summaries(self.config, str(run.out)):
            run.logs.summary(summary, run.frames)


class TrainingLog(Callback):
    def on_step(self, run: Trainer) -> None:
        if run.learner.point:
            self._log_losses(run, run.learner.point)
            run.learner.point = {}

    def _log_losses(self, run: Trainer, means: dict[str, float]) -> None:
        run.logs.scalars({f"update/{name}": mean for name, mean in means.items()}, run.frames)

    def on_episode(self, run: Trainer) -> None:
        progress, episode, seconds = run.progress, run.episode, run.seconds
        counts = (progress.frames, progress.agent_steps, run.updates)
        outcome = (rounded(episode.total_reward), episode.frames, progress.physics_errors)
        run.logs.rows("train.csv", [(*counts, round(seconds, 2), *outcome)])
        scalars = {
            "train/episode_return": episode.total_reward,
            "speed/frames_per_second": len(run.collector.envs) * episode.frames / (seconds - episode.began),
        }
        if beat := run.collector.beat:
            scalars["speed/late_steps"] = int(np.greater(beat.delays, LATE_SECONDS).sum())
            scalars["speed/longest_delay_ms"] = 1000 * max(beat.delays, default=0)
            scalars["speed/updates_behind"] = run.learner.owed
            beat.delays.clear()
        run.logs.scalars(scalars, run.frames)

    def on_evaluation(self, run: Trainer, score: float) -> None:
        for name, image in run.agent.updater.images.items():
            run.log_image(f"update/{name}", image)
        if means := run.learner.losses.take():
            self._log_losses(run, means)


@dataclass
class Diagnosis(Callback):
    config: Config

    def on_evaluation(self, run: Trainer, score: float) -> None:
        if run.frames < self.config.frames:
            return
        try:
            history = History.of(RunFolder(run.out), self.config)
        except InputError as error:  # a log that was edited must not cost the run its last save
            note(str(error))
            return
        if history.can_be_judged and not history.has_learnt:
            note(verdict(history))


def loggers(config: Config) -> list[Callback]:
    return [SettingsLog(config), TrainingLog(), Diagnosis(config)]


@dataclass
class ProgressBar(Callback):
    bar: Progress
    task: TaskID

    def on_episode(self, run: Trainer) -> None:
        self.bar.update(self.task, completed=run.frames)
