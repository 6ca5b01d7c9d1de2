"""From a config to a trainer, with its environments, replay and agent."""

import time
from contextlib import ExitStack

import numpy as np
import torch

from pixelrl.agents.targets import head_discounts
from pixelrl.augment.compose import augmentation, augmentation_of_parts
from pixelrl.augment.windows import Shift
from pixelrl.backend.compute import Compute
from pixelrl.backend.process import torch_threads
from pixelrl.build.agent import check_batch, input_size, make_rehearsed_agent, pytorch_threads
from pixelrl.core import Feed
from pixelrl.envs.first_look import check_frames
from pixelrl.envs.make import EnvSource, is_the_only_one
from pixelrl.envs.workers.remote import open_envs
from pixelrl.replay.ring import Ring
from pixelrl.replay.rollout import RolloutFeed
from pixelrl.replay.sampler import ReplayFeed, Sampler
from pixelrl.replay.shifting import ShiftingSampler
from pixelrl.replay.views import Viewer
from pixelrl.settings.config import Config
from pixelrl.settings.options import Horizons, OffPolicySettings, PPOSettings
from pixelrl.settings.visual_shifts import UNSHIFTED, parse_shifts
from pixelrl.spec import EnvSpec
from pixelrl.storage.run_folder import RunFolder
from pixelrl.support.streams import Streams
from pixelrl.training.evaluator import Evaluator
from pixelrl.training.loop import Lane, Trainer
from pixelrl.training.memory import (
    filled_slots,
    refuse_oversized_replay,
    replay_bytes,
    ring_slots,
)

REPLAY_SHARE_OF_GPU = 0.6


def make_sampler(config: Config, spec: EnvSpec, compute: Compute, streams: Streams) -> Sampler:
    device, need = compute.device, replay_bytes(config, spec)
    on_device = device.type == "cuda" and need < REPLAY_SHARE_OF_GPU * torch.cuda.mem_get_info(device)[0]
    if not on_device:
        refuse_oversized_replay(config, spec)
    ring = Ring(
        spec.for_each(lambda part: part.shape),
        spec.action_size,
        slots=ring_slots(config),
        reserved=filled_slots(config),
        frame_stack=spec.frame_stack,
        lanes=config.envs,
        reward_size=max(len(spec.member_sizes), 1),
        state_size=spec.state_size,
        device=device if on_device else "cpu",
    )
    pace, horizons = config.part(OffPolicySettings), config.part(Horizons)
    weak, harder = (augmentation_of_parts(expression, spec) for expression in (config.aug, pace.strong_aug))
    strong = None if pace.strong_aug == "none" else (harder, streams["strong_augmentation"])
    viewer = Viewer(config.views, weak, streams["augmentation"], pace.next_obs_aug, strong, compute.kernels)
    discounts = np.array(head_discounts(config.discount, horizons.discount_heads, horizons.discount_k))
    parts = (ring, pace.n_step, discounts, viewer, streams["replay"], device)
    if compute.kernels and isinstance(shift := augmentation(config.aug), Shift) and viewer.next_obs == "independent":
        return ShiftingSampler(*parts, compute.kernels.exact, shift.reach(ring.frames), recency=pace.recency)
    return Sampler(*parts, recency=pace.recency)


def make_feed(config: Config, sampler: Sampler) -> Feed:
    if config.has(PPOSettings):
        return RolloutFeed(sampler, config.part(PPOSettings).rollout_steps)
    pace = config.part(OffPolicySettings)
    return ReplayFeed(sampler, config.batch_size, pace.updates_per_step, pace.update_every)


def make_trainer(
    config: Config,
    compute: Compute,
    folder: RunFolder,
    cleanup: ExitStack,
    source: EnvSource = None,
    started: float | None = None,
) -> Trainer:
    """Whatever is wrong with the input shows here, before anything is written."""
    size, streams = input_size(config), Streams(config.seed)
    cuda_index = compute.cuda_index
    shifts = [shift for shift in parse_shifts(config.eval_shifts) if shift != UNSHIFTED] + [UNSHIFTED]
    kinds = [("training", UNSHIFTED), *(("evaluation", shift) for shift in shifts)]
    envs, *evaluating = open_envs(config.environment, kinds, source, cuda_index, cleanup)
    eval_envs, spec = dict(zip(shifts, evaluating, strict=True)), envs[0].spec
    check_frames(eval_envs[UNSHIFTED][0])

    sampler = make_sampler(config, spec, compute, streams)
    cleanup.enter_context(torch.random.fork_rng(devices=[] if cuda_index is None else [cuda_index]))
    with torch_threads(compute.threads):
        check_batch(config, spec, size, compute.device)
        encoder_from = "" if folder.policy.exists() else config.encoder_from
        agent = make_rehearsed_agent(config, spec, size, compute, streams, encoder_from)
    cleanup.enter_context(torch_threads(pytorch_threads(agent)))
    evaluator = Evaluator(config, agent, eval_envs, sampler)
    feed = make_feed(config, sampler)
    return Trainer(
        config,
        [Lane(env) for env in envs],
        agent,
        sampler.ring,
        sampler.reward_scale,
        feed,
        evaluator,
        streams,
        folder,
        started or time.perf_counter(),
        is_the_only_one(source),
    )
