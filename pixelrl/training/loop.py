"""The one training loop: act, step, add, then update on each batch that the replay yields."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from pixelrl.agents.agent import Agent
from pixelrl.backend.devices import seed_generators
from pixelrl.core import Array, Feed
from pixelrl.envs.base import BaseEnv
from pixelrl.envs.episodes import team_reward
from pixelrl.errors import EnvironmentFailedError, InputError, TrainingError
from pixelrl.replay.reward_scale import RewardScale
from pixelrl.replay.ring import Ring
from pixelrl.settings.config import SCORING, Config
from pixelrl.settings.options import OffPolicySettings
from pixelrl.spec import Step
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

LANE_SPACING = 10**9
"""Between the numbers of the environments' first episodes."""


@dataclass
class Progress:
    frames: int = 0
    agent_steps: int = 0
    physics_errors: int = 0
    seconds: float = 0.0
    score: float = 0.0
    evaluated_at: int = 0
    log_sizes: dict[str, int] = field(default_factory=dict)


@dataclass
class Lane:
    """One of the environments that take turns, and its episode so far."""

    env: BaseEnv
    episode_return: float = 0.0
    episode_began: float = 0.0
    starts: int = 0
    """The episode's resets so far, which go up to --episode-starts."""
    earlier_frames: int = 0
    """The episode's frames before the last of those."""


class SignalledError(Exception):
    """Leaves an evaluation, which is done again from its start."""


@dataclass
class Trainer:
    config: Config
    lanes: list[Lane]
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

    @property
    def env(self) -> BaseEnv:
        """The first, for what all have in common."""
        return self.lanes[0].env

    def begin(self) -> None:
        for number, lane in enumerate(self.lanes):
            lane.env.request(number * LANE_SPACING)

    def step(self) -> Lane | None:
        """One turn: a reset, or an agent step and its updates. Returns the lane if that ended its episode.

        The turns go round in a fixed order, so it does not matter which worker is the quicker.
        """
        agent, progress = self.agent, self.progress
        # For dropout, or whatever else in a user's code draws from PyTorch: a resume then repeats it too.
        seed_generators(agent.compute.device, self.torch_seed + progress.frames)
        warming_up = progress.frames < self.warmup_frames
        for agent.lane, env in enumerate(lane.env for lane in self.lanes):
            if env.requested is None:
                env.request(
                    env.spec.random_action(self.streams["warmup"])
                    if warming_up
                    else agent.act(env.obs, progress.frames)
                )

        agent.lane = self.ring.written % len(self.lanes)
        lane = self.lanes[agent.lane]
        request, step = lane.env.requested, lane.env.answer()
        progress.frames += step.frames
        if step.last:
            lane.env.request(lane.env.episode + 1)
        if not isinstance(request, np.ndarray):
            self.begin_episode(lane, step)
        elif step.diverged:
            progress.physics_errors += 1
        else:
            self.store(lane, request, step)
            for batch in () if warming_up else self.feed.batches(progress.agent_steps):
                self.watch.add(agent.update(batch, progress.frames))
        if not step.last:
            return None
        if lane.starts < self.config.episode_starts:
            lane.earlier_frames += lane.env.frames
            return None
        return lane

    def store(self, lane: Lane, action: Array, step: Step) -> None:
        config = self.config
        self.progress.agent_steps += 1
        lane.episode_return += team_reward(step)
        reward = step.reward / config.action_repeat if config.average_reward else step.reward
        if self.pace.reward_clip:
            reward = np.clip(reward, -self.pace.reward_clip, self.pace.reward_clip)
        if config.scale_rewards:
            self.reward_scale.notice(reward if config.average_reward else reward / config.action_repeat)
        self.ring.write(step.frame, step.state, action, reward, step.terminated)

    def begin_episode(self, lane: Lane, first: Step) -> None:
        self.ring.write(first.frame, first.state, None, 0.0, False)
        self.agent.begin_episode()
        self.progress.physics_errors += lane.env.failed_resets
        lane.starts = lane.starts % self.config.episode_starts + 1
        if lane.starts == 1:
            lane.episode_return, lane.episode_began, lane.earlier_frames = 0.0, self.seconds, 0

    def log_episode(self, logs: Logs, lane: Lane) -> None:
        self.watch.check()
        progress, seconds, length = self.progress, self.seconds, lane.earlier_frames + lane.env.frames
        counts = (progress.frames, progress.agent_steps, self.agent.updates)
        outcome = (rounded(lane.episode_return), length, progress.physics_errors)
        logs.rows("train.csv", [(*counts, round(seconds, 2), *outcome)])
        scalars = {f"update/{name}": value for name, value in self.watch.latest.items()}
        scalars["train/episode_return"] = lane.episode_return
        scalars["speed/frames_per_second"] = len(self.lanes) * length / (seconds - lane.episode_began)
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
            "lanes": [vars(lane) | {"env": lane.env.position()} for lane in self.lanes],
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
            self.begin()
            return
        tensors, state = loaded
        state = format_1.with_lanes(state)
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
        for lane, saved in zip(self.lanes, state["lanes"], strict=True):
            vars(lane).update(saved | {"env": lane.env})
            if not lane.env.restore(saved["env"]):
                lane.starts = 0
                note("The environment did not repeat its episode, so a new one starts. This resume is not exact.")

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
            if ended := self.step():
                self.log_episode(logs, ended)
                if self.one_environment and self._passed(config.eval_every, progress.evaluated_at):
                    self.evaluate(logs)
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
