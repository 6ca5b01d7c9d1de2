"""From a config to the parts of a run."""

import time
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
import torch

from pixelrl.agents.actor_critic import ActorCritic
from pixelrl.agents.greedy import QuantileDQN, RadialDQN
from pixelrl.agents.learner import Compute, Learner
from pixelrl.agents.maddpg import MADDPG
from pixelrl.agents.native_tqc import NativeTQC
from pixelrl.agents.ppo import PPO
from pixelrl.agents.sac_v import ValueSAC
from pixelrl.agents.targets import head_discounts
from pixelrl.augment.compose import augmentation, output_size
from pixelrl.augment.windows import Shift
from pixelrl.core import EnvSpec, Feed
from pixelrl.encoders.conv import DeepEncoder, Encoder, PerView, UserEncoder
from pixelrl.encoders.small import SmallEncoder
from pixelrl.envs.make import EnvFunction, make_env, refuse_blank_frames
from pixelrl.errors import InputError
from pixelrl.native.deep import NativeDeepEncoder
from pixelrl.replay.ring import Ring
from pixelrl.replay.rollout import RolloutFeed
from pixelrl.replay.sampler import ReplayFeed, Sampler
from pixelrl.replay.shifting import ShiftingSampler
from pixelrl.replay.views import Viewer
from pixelrl.settings.config import Config
from pixelrl.settings.visual_shifts import UNSHIFTED, parse_shifts
from pixelrl.storage.policy_file import read_policy
from pixelrl.storage.run_folder import RunFolder, policy_path
from pixelrl.support.plugins import import_object
from pixelrl.support.streams import Streams, derive_seed
from pixelrl.training.evaluator import Evaluator
from pixelrl.training.loop import Trainer
from pixelrl.training.memory import filled_slots, refuse_oversized_replay, replay_bytes, ring_slots

RULES: dict[str, type[Learner]] = {
    "actor-critic": ActorCritic,
    "sac-v": ValueSAC,
    "qr-dqn": QuantileDQN,
    "rbf-dqn": RadialDQN,
    "ppo": PPO,
    "maddpg": MADDPG,
}
SMALLEST_INPUT = {"small": 8, "deep": 15}
REPLAY_SHARE_OF_GPU = 0.6


def input_size(config: Config) -> int:
    """The side of the images that the encoder gets; 0 from state. This also tries the augmentations."""
    if config.obs == "state":
        return 0
    size = output_size(augmentation(config.aug), config.image_size)
    if output_size(augmentation(config.strong_aug), size) != size:
        raise InputError("--strong-aug must keep the image's size. Put crop or translate in --aug.")
    if size < SMALLEST_INPUT.get(config.encoder, 1):
        raise InputError(f"{size} px is too little for the {config.encoder} encoder. Raise --image-size.")
    return size


def user_encoder(path: str, shape: tuple[int, int, int, int]) -> Encoder:
    kind = import_object(path)
    try:
        encoder = UserEncoder(kind(shape[0] * shape[3], shape[1])).eval()
        encoder(torch.zeros(2, *shape))
    except Exception as error:
        raise InputError(
            f"The encoder {path} failed: {error!r}. It must be a torch module, made with (channels, size),"
            " that maps [batch, channels, size, size] to features."
        ) from error
    return encoder


def make_encoder(config: Config, spec: EnvSpec, size: int, compute: Compute) -> Encoder:
    if config.obs == "state":
        return Encoder()
    shape = (spec.frame_stack, size, size, 3)
    if ":" in config.encoder:
        encoder = user_encoder(config.encoder, shape)
    elif config.encoder == "small":
        encoder = SmallEncoder(shape, config.encoder_channels)
    elif compute.library and compute.native_convolutions:
        encoder = NativeDeepEncoder(shape, compute.library, compute.dtype)
    else:
        encoder = DeepEncoder(shape)
    return PerView(encoder, spec.private_views) if spec.private_views else encoder


def copy_encoder(run: str, encoder: Encoder) -> None:
    stored = read_policy(policy_path(run))
    weights = {k.removeprefix("encoder."): v for k, v in stored.weights.items() if k.startswith("encoder.")}
    if {k: v.shape for k, v in weights.items()} != {k: v.shape for k, v in encoder.state_dict().items()}:
        old = stored.config
        raise InputError(
            f"The encoder of {run} has another shape. It was trained with --obs {old.obs} --encoder {old.encoder}"
            f" --encoder-channels {old.encoder_channels}"
            f" --image-size {old.image_size} --frame-stack {old.frame_stack} --aug '{old.aug}': use the same."
        )
    encoder.load_state_dict(weights)


def make_agent(
    config: Config, spec: EnvSpec, size: int, compute: Compute, streams: Streams, encoder_from: str = ""
) -> Learner:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(derive_seed(config.seed, "weights"))
        encoder = make_encoder(config, spec, size, compute)
        if encoder_from:
            copy_encoder(encoder_from, encoder)
        if config.freeze_encoder:
            encoder.requires_grad_(False)
        rule = NativeTQC if compute.native_update else RULES[config.kind.rule]
        return rule(config, spec, encoder, size, compute, streams)


def make_sampler(config: Config, spec: EnvSpec, compute: Compute, streams: Streams) -> Sampler:
    device, need = compute.device, replay_bytes(config, spec.private_views)
    on_device = device.type == "cuda" and need < REPLAY_SHARE_OF_GPU * torch.cuda.mem_get_info(device)[0]
    if not on_device:
        refuse_oversized_replay(config, spec.private_views)
    ring = Ring(
        spec.frame_shape,
        spec.action_size,
        slots=ring_slots(config),
        reserved=filled_slots(config),
        frame_stack=spec.frame_stack,
        reward_size=max(len(spec.member_sizes), 1),
        state_size=spec.state_size,
        device=device if on_device else "cpu",
    )
    strong = None if config.strong_aug == "none" else (augmentation(config.strong_aug), streams["strong_augmentation"])
    viewer = Viewer(config.views, augmentation(config.aug), streams["augmentation"], config.next_obs_aug, strong)
    discounts = np.array(head_discounts(config.discount, config.discount_heads, config.discount_k))
    parts = (ring, config.n_step, discounts, viewer, streams["replay"], device)
    one_picture = len(spec.frame_shape) == 3
    if compute.library and one_picture and isinstance(viewer.augment, Shift) and viewer.next_obs == "independent":
        return ShiftingSampler(*parts, compute.library, viewer.augment.reach(ring.frames))
    return Sampler(*parts)


def make_feed(config: Config, sampler: Sampler) -> Feed:
    if config.kind.on_policy:
        return RolloutFeed(sampler, config.rollout_steps)
    return ReplayFeed(sampler, config.batch_size, config.updates_per_step, config.update_every)


def make_trainer(
    config: Config,
    compute: Compute,
    folder: RunFolder,
    cleanup: ExitStack,
    function: EnvFunction | None = None,
    started: float | None = None,
) -> Trainer:
    """Whatever is wrong with the input shows here, before anything is written."""
    size, streams = input_size(config), Streams(config.seed)
    cuda_index = compute.device.index if compute.device.type == "cuda" else None
    open_env = partial(make_env, config, function=function, cuda_index=cuda_index)
    env = cleanup.enter_context(closing(open_env("training")))
    shifts = [shift for shift in parse_shifts(config.eval_shifts) if shift != UNSHIFTED] + [UNSHIFTED]
    eval_envs = {shift: cleanup.enter_context(closing(open_env("evaluation", shift))) for shift in shifts}
    refuse_blank_frames(eval_envs[UNSHIFTED])

    sampler = make_sampler(config, env.spec, compute, streams)
    agent = make_agent(config, env.spec, size, compute, streams, "" if folder.policy.exists() else config.encoder_from)
    evaluator = Evaluator(config, agent, eval_envs, sampler)
    feed = make_feed(config, sampler)
    return Trainer(config, env, agent, sampler.ring, feed, evaluator, streams, folder, started or time.perf_counter())
