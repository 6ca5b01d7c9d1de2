"""Filling a second ring with a run's demonstrations."""

from dataclasses import replace

from pixelrl.agents.agent import Agent
from pixelrl.build.replay import make_ring
from pixelrl.demonstrations.reading import read_episodes
from pixelrl.errors import InputError
from pixelrl.replay.draws import Drawer
from pixelrl.replay.feeds import ReplayFeed
from pixelrl.replay.writer import Writer
from pixelrl.settings.environment import EnvSetup
from pixelrl.support.terminal import note

USUAL_SHARE = 0.5
FIRST_SLOTS, NEVER_FULL = 1024, 2**40


def add_demonstrations(feed: ReplayFeed, writer: Writer, agent: Agent, setup: EnvSetup, assume_success: bool) -> None:
    path, wanted = agent.settings.demonstrations, agent.settings.demonstration_episodes
    share = USUAL_SHARE if agent.all_needs.demonstration_share is None else agent.all_needs.demonstration_share
    if not 0 < (rows := round(share * feed.batch_size)) < feed.batch_size:
        raise InputError(f"A batch of {feed.batch_size} cannot give {share:.0%} to demonstrations. Raise --batch-size.")

    ring = make_ring(agent.spec, NEVER_FULL, FIRST_SLOTS, device=feed.ring.device)
    writer, count = replace(writer, ring=ring), 0
    frames_per_second = setup.real_time * setup.action_repeat or None
    for episode in read_episodes(path, setup, agent.spec, frames_per_second, wanted, assume_success):
        count += 1
        for action, step in episode:
            writer.write(action, step)
    note(f"Learning from {count} demonstrations, of {ring.written - count:,} steps in all.")
    feed.demonstrations, feed.demonstration_rows = Drawer(ring, agent.streams["demonstrations"]), rows
