"""Whether a replay and an update fit, checked before the run and not hours into it."""

import math
from pathlib import Path

import psutil

from pixelrl.errors import InputError
from pixelrl.settings.config import Config
from pixelrl.settings.options import OffPolicySettings
from pixelrl.spec import EnvSpec

PROCESS_BYTES = 10**9
BYTES_BESIDE_FRAME = 200
FLOAT_BYTES = 4
COPIES = 3
"""A value, what a layer makes of it, and its gradient."""


def memory_limit(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The machine's memory, or less where this process's control group or one above it says so."""
    limits = [psutil.virtual_memory().total]
    for line in membership.read_text().splitlines() if membership.exists() else []:
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            for file in (cgroups / folder / "memory.max", cgroups / "memory" / folder / "memory.limit_in_bytes"):
                if file.exists() and (text := file.read_text().strip()).isdecimal():
                    limits.append(int(text))
    return min(limits)


def ring_slots(config: Config) -> int:
    """The ring's size. For a rollout it allows two slots a step, which episodes of one step need."""
    feed = config.feed
    kept = feed.replay_capacity if isinstance(feed, OffPolicySettings) else 2 * feed.rollout_steps
    return kept + config.envs * (max(config.frame_stack, config.last_actions) + 1) - 1


def filled_slots(config: Config) -> int:
    """The slots that the budget will fill, unless episodes are under 20 steps long."""
    return min(ring_slots(config), math.ceil(1.05 * config.frames / config.action_repeat) + config.envs)


def slot_bytes(config: Config, spec: EnvSpec | None) -> int:
    """Without a `spec`, it counts the images that the settings name."""
    if spec:
        return BYTES_BESIDE_FRAME + sum(part.nbytes for part in spec.parts)
    images = max(len(config.cameras), len(config.images.split(",")))
    return BYTES_BESIDE_FRAME + (config.obs == "pixels") * 3 * config.image_size**2 * images


def replay_bytes(config: Config, spec: EnvSpec | None = None) -> int:
    return filled_slots(config) * slot_bytes(config, spec)


def refuse_oversized_replay(config: Config, spec: EnvSpec | None = None, limit: int | None = None) -> None:
    need, room = replay_bytes(config, spec), max((limit or memory_limit()) - PROCESS_BYTES, 0)
    if need > room:
        fits = int(0.9 * room / slot_bytes(config, spec))
        advice = f"--replay-capacity {fits}" if config.feed.replays else f"--rollout-steps {fits // 2}"
        raise InputError(
            f"The replay would take {need / 1e9:.1f} GB, and there is room for {room / 1e9:.1f} GB."
            f" This would fit: {advice}. So would a smaller --image-size or --frames."
        )


def batch_size(config: Config) -> int:
    feed = config.feed
    return config.batch_size if isinstance(feed, OffPolicySettings) else min(config.batch_size, feed.rollout_steps)


def refuse_oversized_batch(config: Config, spec: EnvSpec) -> None:
    """A rough lower bound on an update's memory, from its largest tensors. The rehearsal then tries a real one."""
    refuse_oversized_replay(config, spec)
    options = config.options
    stacks = 2 * config.frame_stack * sum(part.nbytes for part in spec.parts) * (1 + FLOAT_BYTES)
    heads = 2 * config.hidden_size * options.get("critics", 1)
    is_contrastive = bool(options.get("prediction_weight") or "curl_weight" in options)

    def need(size: int) -> int:
        return int(config.views * size * (stacks + COPIES * FLOAT_BYTES * (heads + size * is_contrastive)))

    size, room = batch_size(config), max(memory_limit() - PROCESS_BYTES - replay_bytes(config, spec), 0)
    if need(size) > room:
        fits = next((2**power for power in range(size.bit_length(), 0, -1) if 4 * need(2**power) < room), 1)
        raise InputError(
            f"An update of --batch-size {size} would take at least {need(size) / 1e9:.1f} GB, and there is room for"
            f" {room / 1e9:.1f} GB. This would fit: --batch-size {fits}."
        )
