"""From a config to a trainer, with its environments, its agent and its replay."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

import torch

from pixelrl.agents.agent import Agent
from pixelrl.backend.compute import Compute
from pixelrl.backend.process import torch_threads
from pixelrl.build.agent import input_size, pytorch_threads
from pixelrl.build.device_trial import proven_or_the_cpu
from pixelrl.build.inheriting import inherit
from pixelrl.build.memory import filled_slots, refuse_oversized_batch, refuse_oversized_replay, replay_bytes, ring_slots
from pixelrl.build.rehearsal import make_rehearsed_agent
from pixelrl.build.replay import make_feed, make_ring
from pixelrl.envs.base import BaseEnv
from pixelrl.envs.beat import Beat
from pixelrl.envs.first_look import check_frames
from pixelrl.envs.make import EnvSource
from pixelrl.envs.workers.remote import open_envs
from pixelrl.errors import InputError
from pixelrl.replay.feeds import ReplayFeed
from pixelrl.replay.writer import Writer
from pixelrl.settings.config import Config
from pixelrl.settings.environment import EnvSetup
from pixelrl.settings.visual_shifts import UNSHIFTED, VisualShift, parse_shifts
from pixelrl.storage.policy_file import environment_of
from pixelrl.storage.run_folder import RunFolder
from pixelrl.support.streams import Streams, derive_seed
from pixelrl.support.terminal import progress_bar
from pixelrl.training.callbacks import Callback
from pixelrl.training.collector import Collector
from pixelrl.training.evaluator import ByShift, Evaluator
from pixelrl.training.learner import Learner
from pixelrl.training.logs import Logs
from pixelrl.training.loop import Trainer
from pixelrl.training.progress import Clock
from pixelrl.training.saver import Saver
from pixelrl.training.watchers import ProgressBar, loggers

REPLAY_SHARE_OF_GPU = 0.6


def _evaluation_kinds(config: Config) -> dict[VisualShift, tuple[str, VisualShift]]:
    shifts = [shift for shift in parse_shifts(config.eval_shifts) if shift != UNSHIFTED] + [UNSHIFTED]
    return {shift: ("evaluation", shift) for shift in shifts}


def open_environments(
    config: Config, folder: RunFolder | None, source: EnvSource, compute: Compute, cleanup: ExitStack
) -> tuple[list[BaseEnv], ByShift, Callable[[], ByShift] | None]:
    """Those for training, those for evaluating under each shift, and what opens any others for the last evaluation."""
    setup, kinds, cuda_index = environment_of(config, folder), _evaluation_kinds(config), compute.cuda_index
    training, *evaluating = open_envs(setup, [("training", UNSHIFTED), *kinds.values()], source, cuda_index, cleanup)
    check_frames(evaluating[-1][0])

    def open_for_the_score() -> ByShift:
        scored = setup.changed(render=setup.scored_render, trained=training[0].spec)
        if not setup.parsed_task.is_gymnasium and sys.platform != "win32":
            # A stock frame is slow to draw, so each of the run's threads becomes a worker that plays some episodes.
            scored = scored.changed(envs=max(setup.envs, min(compute.threads, config.eval_episodes)))
        return dict(zip(kinds, open_envs(scored, list(kinds.values()), source, cuda_index, cleanup), strict=True))

    is_a_stand_in = setup.scored_render != setup.render and setup.obs == "pixels"
    return training, dict(zip(kinds, evaluating, strict=True)), open_for_the_score if is_a_stand_in else None


def make_learner(config: Config, agent: Agent, setup: EnvSetup, waits: bool) -> Learner:
    device, need = agent.compute.device, replay_bytes(config, agent.spec)
    on_device = device.type == "cuda" and need < REPLAY_SHARE_OF_GPU * torch.cuda.mem_get_info(device)[0]
    if not on_device:
        refuse_oversized_replay(config, agent.spec)
    ring = make_ring(
        agent.spec,
        ring_slots(config),
        filled_slots(config),
        config.envs,
        device if on_device else "cpu",
        config.last_actions,
    )
    feed = make_feed(config, agent, ring, agent.streams)
    if isinstance(feed, ReplayFeed) and (priorities := feed.drawer.priorities):
        for name in ("weights", "largest", "weighted_until"):
            agent.networks.kept_array(f"priorities.{name}", getattr(priorities, name))
    clip = config.options.get("reward_clip", 0.0)
    writer = Writer(ring, feed.sampler.reward_scale, config.learning, config.action_repeat, clip)
    if isinstance(feed, ReplayFeed) and agent.settings.demonstrations:
        from pixelrl.build.demonstrations import add_demonstrations  # which needs the `data` extra

        add_demonstrations(feed, writer, agent, setup, config.assume_success)
        assert feed.demonstrations
        feed.demonstrations.ring.last_actions = config.last_actions
    return Learner(agent, writer, feed, derive_seed(config.seed, "torch"), config.envs, waits)


def make_trainer(
    config: Config, envs: list[BaseEnv], compute: Compute, cleanup: ExitStack, clock: Clock, resuming: bool = False
) -> Trainer:
    """Whatever is wrong with the input shows here, before anything is written."""
    spec, size = envs[0].spec, input_size(config)
    cleanup.enter_context(torch.random.fork_rng(devices=[] if compute.cuda_index is None else [compute.cuda_index]))
    if compute.device.type == "cpu":
        refuse_oversized_batch(config, spec)
    with torch_threads(compute.threads):
        if config.device == "auto" and compute.device.type != "cpu":
            compute = proven_or_the_cpu(config, spec, size, compute)
        agent = make_rehearsed_agent(config, spec, size, compute, Streams(config.seed))
    cleanup.enter_context(torch_threads(pytorch_threads(agent)))
    inherited_scale = None if resuming else inherit(config, agent)
    if config.real_time and (reason := agent.acting.cannot_lag):
        raise InputError(f"{config.agent} cannot act while it learns, as --real-time needs: {reason}.")

    sets_its_own_pace = envs[0].is_only_one and not agent.acting.cannot_lag
    learner = cleanup.enter_context(closing(make_learner(config, agent, envs[0].setup, waits=not sets_its_own_pace)))
    if inherited_scale:
        vars(learner.writer.reward_scale).update(vars(inherited_scale))
    beat = Beat(config.real_time) if config.real_time else None
    collector = Collector(envs, agent, config.episode_starts, clock, beat)
    return Trainer(
        collector, learner, clock, config.options.get("warmup_frames", 0), warms_up_at_random=not config.init_from
    )


def run_with_watchers(
    config: Config,
    trainer: Trainer,
    saver: Saver,
    evaluation_envs: ByShift,
    open_for_the_score: Callable[[], ByShift] | None,
    own_callbacks: Sequence[Callback],
) -> None:
    logs = Logs(saver.folder.path, saver.log_sizes, trainer.frames, trainer.progress.evaluated_at)
    evaluator = Evaluator(
        config.evaluation,
        config.eval_every,
        config.seed,
        config.frames,
        evaluation_envs,
        open_for_the_score,
        saver.obey_signals,
        saver.scoring_has_changed,
    )
    with saver.guarding(trainer), progress_bar() as bar:
        shown = ProgressBar(bar, bar.add_task(config.task, total=config.frames, completed=trainer.frames))
        # Each is told in this order, so a checkpoint holds all that was logged at its frame.
        trainer.run(config.frames, logs, [*loggers(config), shown, evaluator, saver], own_callbacks)


def make_unwatched_trainer(
    config: Config, compute: Compute, cleanup: ExitStack, folder: RunFolder | None = None
) -> Trainer:
    """To be stepped under a stopwatch. It needs no folder, and no environment for evaluation."""
    (envs,) = open_envs(environment_of(config, folder), [("training", UNSHIFTED)], None, compute.cuda_index, cleanup)
    return make_trainer(config, envs, compute, cleanup, Clock(time.perf_counter()), resuming=True)
