"""The one training loop: collect a step, store it, learn, and tell the callbacks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pixelrl.agents.agent import Agent
from pixelrl.imaging.sheets import as_pictures
from pixelrl.training.callbacks import Callback
from pixelrl.training.collector import Collector, Episode
from pixelrl.training.learner import Learner
from pixelrl.training.logs import Logs
from pixelrl.training.progress import Clock, Progress


@dataclass
class Trainer:
    collector: Collector
    learner: Learner
    clock: Clock
    warmup_frames: int
    warms_up_at_random: bool
    progress: Progress = field(default_factory=Progress)
    callbacks: Sequence[Callback] = ()
    own_callbacks: Sequence[Callback] = ()
    """A user's, which are told after the others."""
    episode: Episode = field(default_factory=Episode)
    """The training episode that ended last."""
    between_episodes: bool = False
    stopping: bool = False
    callbacks_error: BaseException | None = None
    """What one of a user's has raised."""

    def run(self, budget: int, logs: Logs, callbacks: Sequence[Callback], own_callbacks: Sequence[Callback]) -> None:
        self.logs, self.callbacks, self.own_callbacks = logs, callbacks, own_callbacks
        self.tell("on_start")
        while self.progress.frames < budget and not self.stopping:
            self.step()
            if self.between_episodes:
                self.tell("on_episode")
            self.tell("on_step")
        self._finish_learning()
        self.tell("on_end")

    def step(self) -> None:
        progress, learner = self.progress, self.learner
        warming_up = progress.frames < self.warmup_frames and not learner.updates
        if learner.agent.acting.cannot_lag:  # a user's `explore` may draw from PyTorch
            learner.seed_pytorch(progress.frames)
        action, step, ended = self.collector.take_turn(progress, warming_up and self.warms_up_at_random)
        if not step.diverged:
            learner.store(action, step)
            if action is not None and not warming_up:
                learner.learn(progress.agent_steps, progress.frames)
        self.between_episodes, self.episode = ended is not None, ended or self.episode
        if ended:
            self._make_up_for_skipped_updates()

    def _make_up_for_skipped_updates(self) -> None:
        """An environment that sets its own pace may outrun the learner, which catches up while nothing moves."""
        if self.learner.owed and not self.collector.beat:
            self.learner.begin_burst(self.learner.owed, self.frames)
            self.learner.wait()

    def _finish_learning(self) -> None:
        learner = self.learner
        self._make_up_for_skipped_updates()
        # A run that is too short to reach its first burst still learns from what it has.
        if not learner.updates and learner.agent.replays and self.frames > self.warmup_frames and not self.stopping:
            learner.begin_burst(1, self.frames)
        learner.wait()

    def tell(self, hook: str, *arguments: Any) -> None:
        for callback in self.callbacks:
            if getattr(callback, hook)(self, *arguments):
                self.stopping = True
        if self.own_callbacks:
            self._pass_on_the_logs()
            self._tell_own(hook, *arguments)
            self._pass_on_the_logs()

    def _pass_on_the_logs(self) -> None:
        scalars, images = self.logs.take_news()
        if scalars:
            self._tell_own("on_scalars", scalars)
        for tag, pictures in images.items():
            self._tell_own("on_image", tag, np.array(pictures if len(pictures) > 1 else pictures[0]))
        self.logs.take_news()  # what those two hooks log is not passed on, or there would be no end

    def _tell_own(self, hook: str, *arguments: Any) -> None:
        recordings, often = self.learner.agent.updater.recordings, hook in ("on_step", "on_scalars")
        for callback in self.own_callbacks:
            try:
                if recordings.between_calls(getattr(callback, hook), self, *arguments, often=often):
                    self.stopping = True
            except BaseException as error:
                self.callbacks_error = error
                raise

    # What a user's callback may use. docs/extending.md explains each.

    @property
    def frames(self) -> int:
        return self.progress.frames

    @property
    def updates(self) -> int:
        return self.learner.updates

    @property
    def seconds(self) -> float:
        return self.clock.seconds

    @property
    def episode_return(self) -> float:
        return self.episode.total_reward

    @property
    def out(self) -> Path:
        return self.logs.folder

    @property
    def agent(self) -> Agent:
        """Reading this waits for the updates that are under way."""
        self.learner.wait()
        return self.learner.agent

    def log_scalar(self, tag: str, value: float) -> None:
        self.logs.scalars({tag: float(value)}, self.frames)

    def log_image(self, tag: str, image: Any) -> None:
        self.logs.image(tag, as_pictures(image), self.frames)
