"""The one training loop: act, step, add, then update on each batch that the replay yields."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from pixelrl.agents.agent import Agent
from pixelrl.backend.devices import seed_generators
from pixelrl.core import Feed
from pixelrl.envs.env import Env
from pixelrl.envs.episodes import team_reward
from pixelrl.errors import EnvironmentFailedError, InputError, TrainingError
from pixelrl.replay.reward_scale import RewardScale
from pixelrl.replay.ring import Ring
from pixelrl.settings.config import SCORING, Config
from pixelrl.settings.options import OffPolicySettings
from pixelrl.storage.policy_file import save_policy
from pixelrl.storage.run_folder import RunFolder
from pixelrl.support.numbers import rounded, score_text, success_text
from pixelrl.support.streams import Streams, derive_seed
from pixelrl.support.terminal import note, progress_bar
from pixelrl.training import format_1
from pixelrl.training.checkpoint import Checkpoints
from pixelrl.training.evaluator import Evaluator
from pixelrl.training.guards import DeferredSignals, FiniteWatch, check_weights
from pixelrl.training.logs import Logs


@dataclass
class Progress:
    frames: int = 0
    agent_steps: int = 0
    physics_errors: int = 0
    episode_return: float = 0.0
    episode_began: float = 0.0
    seconds: float = 0.0
    score: float = 0.0
    evaluated_at: int = 0
    log_sizes: dict[str, int] = field(default_factory=dict)


class SignalledError(Exception):
    """Leaves an evaluation, which is done again from its start."""


@dataclass
class Trainer:
    config: Config
    env: Env
    agent: Agent
    ring: Ring
    reward_scale: RewardScale
    feed: Feed
    evaluator: Evaluator
    streams: Streams
    folder: RunFolder
    started: float
    """The `perf_counter` at which `seconds` would be 0. Evaluations move it on."""
    one_environment: bool = False
    """Evaluation plays in training's environment, and so waits for the end of an episode."""

    def __post_init__(self) -> None:
        self.progress = Progress()
        self.checkpoints = Checkpoints(self.folder / "checkpoint", self.ring, self.config.model_dump())
        self.watch = FiniteWatch()
        self.signals = DeferredSignals()
        self.saved_at = 0
        self.evaluation_changed = False
        self.pace = self.config.part(OffPolicySettings)
        self.warmup_frames = self.pace.warmup_frames if self.config.has(OffPolicySettings) else 0
        self.torch_seed = derive_seed(self.config.seed, "torch")

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def step(self) -> bool:
        """One agent step and its updates. True if it ended the episode."""
        config, env, progress = self.config, self.env, self.progress
        # For dropout, or whatever else in a user's code draws from PyTorch: a resume then repeats it too.
        seed_generators(self.agent.compute.device, self.torch_seed + progress.frames)
        warming_up = progress.frames < self.warmup_frames
        action = (
            env.spec.random_action(self.streams["warmup"]) if warming_up else self.agent.act(env.obs, progress.frames)
        )
        step = env.step(action)
        progress.frames += step.frames
        if step.diverged:
            progress.physics_errors += 1
            return True

        progress.agent_steps += 1
        progress.episode_return += team_reward(step)
        reward = step.reward / config.action_repeat if config.average_reward else step.reward
        if self.pace.reward_clip:
            reward = np.clip(reward, -self.pace.reward_clip, self.pace.reward_clip)
        if config.scale_rewards:
            self.reward_scale.notice(reward if config.average_reward else reward / config.action_repeat)
        self.ring.write(step.frame, step.state, action, reward, step.terminated)
        if not warming_up:
            for batch in self.feed.batches(progress.agent_steps):
                self.watch.add(self.agent.update(batch, progress.frames))
        return step.last

    def begin_episode(self, number: int) -> None:
        first = self.env.reset(number)
        self.ring.write(first.frame, first.state, None, 0.0, False)
        self.agent.begin_episode()
        self.progress.physics_errors += self.env.failed_resets
        self.progress.episode_return, self.progress.episode_began = 0.0, self.seconds

    def log_episode(self, logs: Logs) -> None:
        self.watch.check()
        progress, seconds, length = self.progress, self.seconds, self.env.frames
        counts = (progress.frames, progress.agent_steps, self.agent.updates)
        outcome = (rounded(progress.episode_return), length, progress.physics_errors)
        logs.rows("train.csv", [(*counts, round(seconds, 2), *outcome)])
        scalars = {f"update/{name}": value for name, value in self.watch.latest.items()}
        scalars["train/episode_return"] = progress.episode_return
        scalars["speed/frames_per_second"] = length / (seconds - progress.episode_began)
        logs.scalars(scalars, progress.frames)

    def evaluate(self, logs: Logs) -> None:
        def heartbeat() -> None:
            if self.signals.pending:
                raise SignalledError

        self.watch.check()
        progress, seconds = self.progress, self.seconds
        try:
            result = self.evaluator.run(logs, progress.frames, seconds, heartbeat)
            progress.score = rounded(result.score)
            progress.evaluated_at, self.evaluation_changed = progress.frames, False
            outcome = score_text(progress.score) + success_text(result.success_rate)
            note(f"{progress.frames:>9,} frames {seconds:7.0f} s   score {outcome}")
        except SignalledError:
            pass
        self.started += self.seconds - seconds

    def save(self, logs: Logs) -> None:
        self.watch.check()
        check_weights(self.agent.networks.tensors())
        self.progress.seconds, self.progress.log_sizes = self.seconds, logs.sync()
        state: dict[str, Any] = {
            "progress": asdict(self.progress),
            "updates": self.agent.updates,
            "metrics": self.watch.latest,
            "streams": self.streams.state(),
            "reward_scale": asdict(self.reward_scale),
            "env": self.env.position(),
        }
        self.checkpoints.save(self.agent.networks.tensors(), state)
        self.saved_at = self.progress.frames
        self.save_policy("policy.safetensors")

    def save_policy(self, name: str) -> None:
        evaluated = self.progress.evaluated_at == self.progress.frames
        save_policy(self.folder / name, self.agent.policy, self.config, self.env.spec, self.progress.frames, evaluated)

    def restore(self) -> None:
        """Take up the newest checkpoint, or start. This writes nothing."""
        if not (loaded := self.checkpoints.load()):
            if self.folder.policy.exists():
                raise InputError(f"{self.folder.path} has a policy but no checkpoint to go on from. Use a new --out.")
            self.begin_episode(0)
            return
        tensors, state = loaded
        self.progress = Progress(**state["progress"])
        self.saved_at = self.progress.frames
        if self.saved_at >= self.config.frames + self.config.action_repeat:
            raise InputError(f"This run is already at {self.saved_at:,} frames. Give --frames at least that.")
        self.started -= self.progress.seconds
        if self.checkpoints.manifest["format_version"] == 1:
            tensors = format_1.named_tensors(tensors, self.agent)
        self.agent.networks.restore(tensors)
        self.agent.updates = state["updates"]
        stored = self.checkpoints.manifest["settings"]
        self.evaluation_changed = any(stored[name] != getattr(self.config, name) for name in SCORING)
        self.watch.latest = state["metrics"]
        vars(self.reward_scale).update(state.get("reward_scale", {}))
        self.streams.restore(state["streams"])
        note(f"Resuming at {self.saved_at:,} frames.")
        if not self.env.restore(state["env"]):
            note("The environment did not repeat its episode, so a new one starts. This resume is not exact.")
            self.begin_episode(state["env"]["episode"] + 1)

    def _passed(self, every: int, since: int) -> bool:
        return every > 0 and self.progress.frames // every > since // every

    def _run(self, logs: Logs, show: Callable[[], None]) -> None:
        config, progress = self.config, self.progress
        while True:
            done = progress.frames >= config.frames
            due = self._passed(config.eval_every, progress.evaluated_at) and not self.one_environment
            if due or (done and (progress.evaluated_at < progress.frames or self.evaluation_changed)):
                self.evaluate(logs)
            if self.signals.pending:
                self.save(logs)
                note(f"Saved at {progress.frames:,} frames. To go on, add --resume.")
                self.signals.deliver()
                continue
            if done or self._passed(config.checkpoint_every, self.saved_at):
                self.save(logs)
            if done and progress.evaluated_at == progress.frames:
                return

            before = progress.frames
            if self.step():
                self.log_episode(logs)
                if self.one_environment and self._passed(config.eval_every, progress.evaluated_at):
                    self.evaluate(logs)
                self.begin_episode(self.env.episode + 1)
                show()
            if self._passed(config.snapshot_every, before):
                self.save_policy(f"snapshots/{progress.frames:09}.safetensors")

    def run(self) -> Progress:
        progress = self.progress
        logs = Logs(self.folder.path, progress.log_sizes, progress.frames, progress.evaluated_at)
        with self.signals, progress_bar() as bar:
            task = bar.add_task(self.config.task, total=self.config.frames, completed=progress.frames)
            try:
                try:
                    self._run(logs, lambda: bar.update(task, completed=progress.frames))
                except FloatingPointError:
                    self.watch.check()  # an earlier update may be the cause
                    check_weights(self.agent.networks.tensors())
                    raise
            except EnvironmentFailedError as error:
                self.save(logs)
                raise EnvironmentFailedError(
                    f"{error} The run is saved at {progress.frames:,} frames. To go on, add --resume."
                ) from error
            except FloatingPointError as error:
                kept = f"The checkpoint at {self.saved_at:,} frames is intact" if self.saved_at else "Nothing was saved"
                raise TrainingError(
                    f"Stopped by {progress.frames:,} frames: {error} went NaN or infinite first. {kept}."
                    " Check the environment's rewards, or try a lower --lr."
                ) from None
        return progress
