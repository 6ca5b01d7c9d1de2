"""From a config to the ring, and to the feed that serves an agent from it."""

import numpy as np
import torch

from pixelrl.agents.agent import Agent
from pixelrl.agents.targets import head_discounts
from pixelrl.augment.compose import augmentation, augmentation_of_parts
from pixelrl.augment.windows import Shift
from pixelrl.bundle import first
from pixelrl.replay.draws import Drawer, Priorities
from pixelrl.replay.feeds import Feed, ReplayFeed, RolloutFeed
from pixelrl.replay.ring import Ring
from pixelrl.replay.sampler import Sampler
from pixelrl.replay.views import Unaugmented, Viewer
from pixelrl.settings.config import Config
from pixelrl.settings.options import Horizons
from pixelrl.spec import EnvSpec
from pixelrl.support.streams import Streams


def make_ring(
    spec: EnvSpec,
    slots: int,
    reserved: int = 0,
    lanes: int = 1,
    device: torch.device | str = "cpu",
    last_actions: int = 0,
) -> Ring:
    return Ring(
        spec.for_each(lambda part: part.shape),
        spec.action_size,
        slots=slots,
        reserved=reserved,
        frame_stack=spec.frame_stack,
        lanes=lanes,
        reward_size=max(len(spec.member_sizes), 1),
        state_size=spec.state_size,
        device=device,
        last_actions=last_actions,
        discrete=spec.actions != "continuous",
    )


def make_viewer(config: Config, agent: Agent, ring: Ring, streams: Streams) -> Viewer:
    weak, compute = augmentation_of_parts(config.aug, agent.spec), agent.compute
    viewer = Viewer(config.views, weak, streams["augmentation"], compute.device, kernels=compute.kernels)
    if agent.replays:
        viewer.next_obs = agent.settings.next_obs_aug
        if agent.settings.aug_until:
            viewer.ending = (agent.settings.aug_until, Unaugmented(agent.setup.input_size))
    if config.strong_view != "none":
        viewer.strong = (augmentation_of_parts(config.strong_view, agent.spec), streams["strong_augmentation"])
    if isinstance(shift := augmentation(config.aug), Shift):
        viewer.shift_pad = shift.reach(first(ring.frames))
    return viewer


def make_feed(config: Config, agent: Agent, ring: Ring, streams: Streams) -> Feed:
    settings, needs, viewer = agent.settings, agent.all_needs, make_viewer(config, agent, ring, streams)
    if not agent.replays:
        return RolloutFeed(ring, Sampler(viewer, 1, np.array([config.discount])), settings.rollout_steps)
    discounts = [config.discount]
    if isinstance(settings, Horizons):
        discounts = head_discounts(config.discount, settings.discount_heads, settings.discount_k)
    sampler = Sampler(viewer, settings.n_step, np.array(discounts), needs)
    drawer = Drawer(ring, streams["replay"], settings.recency)
    if needs.priority:
        drawer.priorities = Priorities(ring, needs.priority)
    pace = settings.updates_per_step, settings.update_every
    return ReplayFeed(ring, sampler, drawer, config.batch_size, *pace, settings.strong_after)
